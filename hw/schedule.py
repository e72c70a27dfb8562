"""What a pass computes, how a stage is folded, and the loop counts that follow."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from hw.pipeline import ceil_div
from hw.table import Table

# A group's claim on memory takes this long to be answered.
SHORTEST_GROUP = 4
# From the last read of a word, through its replacement, to the first read of that.
REFILL_CYCLES = 12
# A wait of this share of the time is not worth a memory of twice the depth.
NEGLIGIBLE_SHARE = 0.015

# How neighbouring pixels get their operands; `hw.window` has the circuits.
Reading = Literal["copies", "shifted", "strips"]


@dataclass(frozen=True)
class Sweep:
    """A window moved over a map.

    Without `filters`, each channel stays by itself, and gives `multiplier` results. If they are
    `interleaved`, all the channels of a word give their first, then all their second, and so on.
    """

    height: int
    width: int
    channels: int
    filters: int | None = None
    kernel: tuple[int, int] = (1, 1)  # Height, width.
    stride: int = 1
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)  # Top, left, bottom, right.
    pad_code: int = 0
    dilation: int = 1
    multiplier: int = 1
    interleaved: bool = False

    def __post_init__(self) -> None:
        if min(self.out_height, self.out_width) < 1:
            raise ValueError(f"the kernel must fit the padded map, not be {self.kernel}")

    @cached_property
    def reach(self) -> tuple[int, int]:
        """The rows and columns that a window spans."""
        rows, columns = ((side - 1) * self.dilation + 1 for side in self.kernel)
        return rows, columns

    @cached_property
    def out_height(self) -> int:
        return (self.height + sum(self.padding[::2]) - self.reach[0]) // self.stride + 1

    @cached_property
    def out_width(self) -> int:
        return (self.width + sum(self.padding[1::2]) - self.reach[1]) // self.stride + 1

    @property
    def out_channels(self) -> int:
        return self.filters or self.channels * self.multiplier

    @property
    def operations(self) -> int:
        taps = self.kernel[0] * self.kernel[1] * (self.channels if self.filters else 1)
        return taps * self.out_channels * self.out_height * self.out_width

    def allows(self, folding: Folding) -> bool:
        if self.filters is None:  # Results must come in the order of their channels.
            share, rest = divmod(folding.filters, folding.taps)
            whole = share == self.multiplier or (folding.taps == 1 and self.multiplier % share == 0)
            ordered = share == 1 if self.interleaved else whole
            return folding.reading == "copies" and ordered and not rest
        if folding.reading == "strips":
            return self.dilation == 1 and folding.taps == self.kernel[1] * self.channels
        if folding.reading == "shifted":
            return self.dilation == self.stride == 1 and 2 <= folding.pixels <= self.kernel[1] + 1
        return True


@dataclass(frozen=True)
class Folding:
    """What an array handles at once; `outputs` is the results it hands on in a cycle.

    DSPs multiply for `dsp_taps` of the taps, and with `dsp_scale` in the epilogue. A `snug`
    ring has no words to spare, which can cost some cycles in each row.
    """

    filters: int = 1
    taps: int = 1
    pixels: int = 1
    outputs: int = 1
    reading: Reading = "copies"
    dsp_taps: int = 0
    dsp_scale: bool = False
    snug: bool = False

    def __post_init__(self) -> None:
        if min(self.filters, self.taps, self.pixels, self.outputs) < 1:
            raise ValueError(f"every factor must be at least 1, not {self}")
        if not 0 <= self.dsp_taps <= self.taps:
            raise ValueError(f"dsp_taps must be some of the taps, not {self}")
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
        if not sweep.allows(folding):
            raise ValueError(f"the folding must suit {sweep}, not be {folding}")
        self.sweep, self.folding = sweep, folding
        (height, width), stride, (top, left, _, _) = sweep.kernel, sweep.stride, sweep.padding
        (rows, columns), dilation = sweep.reach, sweep.dilation
        strips, dense = folding.reading == "strips", sweep.filters is not None
        self.lanes = sweep.channels if strips else folding.taps  # Those of an input beat.
        self.pixel_words = words = ceil_div(sweep.channels, self.lanes)
        self.blocks = ceil_div(sweep.out_channels, folding.filters)
        self.row_groups = ceil_div(sweep.out_width, folding.pixels)
        self.group_columns = (folding.pixels - 1) * stride + columns
        self.used_rows = (sweep.out_height - 1) * stride + rows
        self.rows = max(self.used_rows, top + sweep.height)
        # A map of one row can pass through the ring a group at a time.
        self.one_row = self.rows == 1 and self.row_groups > 1 and not strips
        places = self.row_groups * folding.pixels if strips or self.one_row else sweep.out_width
        spanned = (places - 1) * stride + columns
        self.columns = max(spanned, left + sweep.width)
        self.used_columns = spanned if self.one_row else self.columns
        self.row_words = row = self.row_groups if strips else self.used_columns * words
        self.word_codes = self.lanes * (self.group_columns if strips else 1)  # In the ring.
        self.hop_words = 1 if strips else folding.pixels * stride * words
        run = [(words if dense else 1, 1), (width, dilation * words)]
        along_row = {
            "copies": [(width * words, 1), (1, 0)] if dense and dilation == 1 else run,
            "shifted": [(width, words), (words, 1)],
            "strips": [(1, 0)],
        }[folding.reading]
        own_words = 1 if dense else words
        # The ring is filled and freed by *lines*: rows, or else the groups of the only row.
        lines = [(self.row_groups, self.hop_words), (sweep.out_height, stride * row)]
        if self.one_row:
            lines = [(1, 0), lines[0]]
        self.first_words = self.group_columns * words if self.one_row else rows * row
        self.line_words = lines[1][1]
        self.counts, self.strides = zip(
            *along_row, (height, dilation * row), (self.blocks // own_words, 0), (own_words, 1),
            *lines, strict=True,
        )  # fmt: skip
        self.block_steps = math.prod(self.counts[:-4])
        self.group_steps = self.block_steps * self.blocks
        # A block that is shorter than its drain must wait for it.
        self.rest = max(0, folding.drain - self.block_steps)
        self.group_cycles = max(self.group_steps + self.rest * self.blocks, SHORTEST_GROUP)
        self.out_words = ceil_div(sweep.out_channels, folding.outputs)
        self.drained_words = self.blocks * folding.filters // folding.outputs
        self.group_words = folding.pixels * self.out_words
        # The last group of a row may reach past its end.
        self.surplus_words = -sweep.out_width % folding.pixels * self.out_words
        # Room to fill while working, also across the end of a frame.
        self.ring_words = (rows + max(rows, stride)) * row
        refill = 2 * stride * self.columns * words + REFILL_CYCLES
        # A frame of one line leaves the ring all at once, so the next must be in it by then.
        whole = sweep.out_height == 1 and not self.one_row
        row_cycles = self.row_groups * self.group_cycles
        # A ring that fills its memory may take its last word late, each time that it is renewed.
        renewal = row_cycles * (sweep.out_height if rows > stride else 1)
        brimming = self.ring_words.bit_count() == 1 and not self.one_row
        late = brimming and NEGLIGIBLE_SHARE * renewal < REFILL_CYCLES
        self.hurried = whole or late or refill > row_cycles
        self.ring_words += REFILL_CYCLES * (self.hurried and not folding.snug)

    @property
    def cycles(self) -> int:
        """Per frame, when neither neighbour holds the stage up."""
        computing = self.group_cycles * self.row_groups * self.sweep.out_height
        waits = REFILL_CYCLES * self.sweep.out_height * (self.hurried and self.folding.snug)
        return max(computing, self.rows * self.columns * self.pixel_words) + waits


class PassTable(Table):
    """A schedule runs once for each of its `slices`, equal shares of a layer's filters."""

    def __init__(self, schedules: Sequence[Schedule], slices: Sequence[int] = ()):
        super().__init__(len(schedules))
        self.slices = np.array(slices or [1] * len(schedules))
        self.schedules, self.folding = schedules, schedules[0].folding

    def each(self, number: Callable[[Schedule], object]) -> np.ndarray:
        return np.array([number(schedule) for schedule in self.schedules])
