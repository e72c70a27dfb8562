"""A design before it is built: its stages, the self-test that fits beside them, and its cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from boards.board import Board
from gen.loop_time import loop_mhz
from gen.lowering import Block, joined
from gen.passes import Span
from gen.toolchains import toolchain_of
from hw.core import CoreSpec, Member
from hw.cost import Cost
from hw.link.replay import ReplaySpec
from hw.link.spec import link_cost
from hw.memory import Fabric
from hw.sdram.controller import WORD_BITS
from hw.sdram.loader import loader_cost
from hw.sdram.port import PORT_COST
from sw.graph import Graph
from sw.protocol import window_bytes

FEWEST_KEPT_BEATS, FEWEST_TIMED_CYCLES = 16, 1 << 16


@dataclass(frozen=True)
class Plan:
    """One stage for each block."""

    graph: Graph
    board: Board
    blocks: Sequence[Block | Span]
    stages: Sequence[Member]

    @cached_property
    def core(self) -> CoreSpec:
        return joined(self.blocks, self.stages)

    @property
    def cycles(self) -> int:
        return self.core.cycles

    @property
    def mhz(self) -> float:
        """The clock that it is planned for."""
        loop = self.core.sdram
        return loop_mhz(loop) if loop else toolchain_of(self.board).planned_mhz

    @cached_property
    def replay(self) -> ReplaySpec:
        """The self-test keeps as much of a frame as fits into the block RAM that is left."""
        least = self._smallest_replay
        spare = max(0, self.board.chip.block_rams - self.needed.bram) + least.cost.bram
        larger = (replace(least, kept_pixels=n) for n in _divisors(least.pixels)[::-1])
        return next(
            (r for r in larger if r.cost.lut < math.inf and 0 < r.cost.bram <= spare), least
        )

    @cached_property
    def _smallest_replay(self) -> ReplaySpec:
        core, source, scores = self.core, self.graph.input, self.graph.output
        kept = [n for n in _divisors(source.pixels) if n * core.inlet.words <= FEWEST_KEPT_BEATS]
        # A short branch starts ahead of a long one, and flatters the rate until it is caught up.
        timed = max(
            1 if core.loop else 24 if core.branches else 4,
            math.ceil(FEWEST_TIMED_CYCLES / core.cycles),
        )
        return ReplaySpec(
            core.inlet, source.pixels, replace(core.stages[-1].output, lanes=1), scores.pixels,
            core.cycles, max(kept, default=1), timed, Fabric(toolchain_of(self.board).family),
        )  # fmt: skip

    @cached_property
    def needed(self) -> Cost:
        """With the smallest self-test."""
        return self._cost_with(self._smallest_replay)

    @property
    def cost(self) -> Cost:
        return self._cost_with(self.replay)

    def _cost_with(self, replay: ReplaySpec) -> Cost:
        family = replay.fabric.family
        link = link_cost(self.core.inlet.word, window_bytes(self.board.baud), family)
        memories = (PORT_COST + loader_cost(WORD_BITS)) * (self.core.sdram is not None)
        return family.occupied(self.core.cost + link + replay.cost + memories)


def _divisors(number: int) -> list[int]:
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)})
