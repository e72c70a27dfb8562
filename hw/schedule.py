"""What a pass computes, how a stage is folded, and the loop counts that follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hw.pipeline import ceil_div
from hw.table import Table

# A group's claim on memory takes this long to be answered.
SHORTEST_GROUP = 4


@dataclass(frozen=True)
class Sweep:
    """A square window moved over a map. Without `filters`, each channel stays by itself."""

    height: int
    width: int
    channels: int
    filters: int | None = None
    kernel: int = 1
    stride: int = 1
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)  # Top, left, bottom, right.
    pad_code: int = 0

    def __post_init__(self) -> None:
        if min(self.out_height, self.out_width) < 1:
            raise ValueError(f"the kernel must fit the padded map, not be {self.kernel}")

    @property
    def out_height(self) -> int:
        return (self.height + sum(self.padding[::2]) - self.kernel) // self.stride + 1

    @property
    def out_width(self) -> int:
        return (self.width + sum(self.padding[1::2]) - self.kernel) // self.stride + 1

    @property
    def out_channels(self) -> int:
        return self.filters or self.channels


@dataclass(frozen=True)
class Folding:
    """What an array handles at once; `outputs` is the results it hands on in a cycle."""

    filters: int = 1
    taps: int = 1
    pixels: int = 1
    outputs: int = 1

    def __post_init__(self) -> None:
        if min(self.filters, self.taps, self.pixels, self.outputs) < 1:
            raise ValueError(f"every factor must be at least 1, not {self}")
        if self.filters % self.outputs:
            raise ValueError(f"outputs must divide filters, not {self}")

    @property
    def drain(self) -> int:
        """Cycles to hand on one block of results."""
        return self.filters // self.outputs * self.pixels


class Schedule:
    """A *step* is one cycle of the array, a *block* is the steps of one set of sums, and a
    *group* is the blocks that finish `folding.pixels` neighbouring pixels. Sizes are in words."""

    def __init__(self, sweep: Sweep, folding: Folding):
        self.sweep, self.folding = sweep, folding
        kernel, stride, (top, left, _, _) = sweep.kernel, sweep.stride, sweep.padding
        self.pixel_words = words = ceil_div(sweep.channels, folding.taps)
        self.used_rows = (sweep.out_height - 1) * stride + kernel
        self.rows = max(self.used_rows, top + sweep.height)
        self.columns = max((sweep.out_width - 1) * stride + kernel, left + sweep.width)
        self.row_words = row = self.columns * words
        self.blocks = ceil_div(sweep.out_channels, folding.filters)
        self.row_groups = ceil_div(sweep.out_width, folding.pixels)
        dense = sweep.filters is not None
        self.counts = (
            kernel * words if dense else kernel, kernel, self.blocks,
            self.row_groups, sweep.out_height,
        )  # fmt: skip
        self.strides = (
            1 if dense else words, row, 0 if dense else 1,
            folding.pixels * stride * words, stride * row,
        )  # fmt: skip
        self.block_steps = self.counts[0] * kernel
        self.group_steps = self.block_steps * self.blocks
        self.group_cycles = max(self.group_steps, SHORTEST_GROUP)
        self.out_words = ceil_div(sweep.out_channels, folding.outputs)
        self.drained_words = self.blocks * folding.filters // folding.outputs
        self.group_words = folding.pixels * self.out_words
        # The last group of a row may reach past its end.
        self.surplus_words = -sweep.out_width % folding.pixels * self.out_words
        # Room to fill while working, also across the end of a frame.
        self.ring_words = (kernel + max(kernel, stride)) * row

    @property
    def cycles(self) -> int:
        """Per frame, when neither neighbour holds the stage up."""
        computing = self.group_cycles * self.row_groups * self.sweep.out_height
        return max(computing, self.rows * self.row_words)


class PassTable(Table):
    def __init__(self, schedules: Sequence[Schedule]):
        super().__init__(len(schedules))
        self.schedules, self.folding = schedules, schedules[0].folding

    def each(self, number: Callable[[Schedule], object]) -> np.ndarray:
        return np.array([number(schedule) for schedule in self.schedules])
