"""Chooses each stage's folding and memories from the cost model, without building anything."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.optimize import LinearConstraint, milp

from boards.board import Board
from gen.foldings import stages_within
from gen.lowering import Block, joined, lower
from gen.toolchains import toolchain_of
from hw.core import CoreSpec
from hw.cost import Cost
from hw.link.replay import ReplaySpec
from hw.link.spec import link_cost
from hw.memory import Fabric
from hw.stage import StageSpec
from sw.errors import InputError
from sw.graph import Graph
from sw.protocol import window_bytes

Rate = float | Literal["max"] | None

# Wires grow faster than logic, so `max` leaves more of a chip free if it is larger than this.
FULLEST_CHIP_LUTS, EMPTYING = 24_288, 0.25
# Without a rate, a design may spend this much on speed, which keeps its build to minutes.
DEFAULT_EXTRA_LUTS = 2500
FEWEST_KEPT_BEATS, FEWEST_TIMED_CYCLES = 16, 1 << 16
_RESOURCES = {"lut": "LUTs", "ff": "flip-flops", "bram": "block RAMs", "dsp": "DSPs"}
# In LUTs. They only keep a small design from taking a whole block or DSP to save a few.
_PRICES = np.array([1, 0, 40, 20])


@dataclass(frozen=True)
class Plan:
    """One stage for each block."""

    graph: Graph
    board: Board
    blocks: list[Block]
    stages: list[StageSpec]

    @cached_property
    def core(self) -> CoreSpec:
        return joined(self.blocks, self.stages)

    @property
    def cycles(self) -> int:
        return self.core.cycles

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
        timed = max(24 if core.branches else 4, math.ceil(FEWEST_TIMED_CYCLES / core.cycles))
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
        return family.occupied(self.core.cost + link + replay.cost)


def _divisors(number: int) -> list[int]:
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)})


def _budget(board: Board, fill: float | None) -> Cost:
    chip, fill = board.chip, fill or toolchain_of(board).fullest
    return Cost(fill * chip.luts, fill * chip.luts, chip.block_rams, chip.dsps)


def fits(graph: Graph, board: Board) -> bool:
    search = _Search(graph, board)
    return search.cheapest(search.slowest, _budget(board, None)) is not None


def make_plan(
    graph: Graph, board: Board, fps: Rate = None, *, mhz: float | None = None,
    fill: float | None = None,
) -> Plan:  # fmt: skip
    """The smallest design that gives `fps` at `mhz`, or the fastest within `fill` of the chip."""
    search, mhz = _Search(graph, board), mhz or toolchain_of(board).planned_mhz
    budget = _budget(board, fill)
    smallest = search.cheapest(search.slowest, budget)
    if smallest is None:
        raise InputError(search.shortfall(budget))
    if fps is None:
        luts = min(budget.lut, smallest.needed.lut + DEFAULT_EXTRA_LUTS)
        return search.fastest(smallest, replace(budget, lut=luts))
    if fps == "max":
        share = min(1, (FULLEST_CHIP_LUTS / board.chip.luts) ** EMPTYING)
        return search.fastest(
            smallest, replace(budget, lut=share * budget.lut, ff=share * budget.ff)
        )
    if plan := search.cheapest(int(min(mhz * 1e6 / fps, search.slowest)), budget):
        return plan
    best = search.fastest(smallest, budget)
    block, _ = max(zip(best.blocks, best.stages, strict=True), key=lambda pair: pair[1].cycles)
    raise InputError(
        f"{fps:,.0f} frames/s cannot fit {board.name}: its fastest design is planned at"
        f" {int(mhz * 1e6 / best.cycles):,} frames/s, held back by {block.title!r} with"
        f" {best.cost.lut:,.0f} LUTs, {best.cost.bram} block RAMs and {best.cost.dsp} DSPs in use;"
        " ask for less, or take a larger board"
    )


def _usage(cost: Cost) -> np.ndarray:
    return np.array([getattr(cost, resource) for resource in _RESOURCES], float)


class _Search:
    def __init__(self, graph: Graph, board: Board):
        self._graph, self._board, self._blocks = graph, board, lower(graph)
        self._family = toolchain_of(board).family
        # One lane, one value a cycle, and every pause a stage can make.
        self.slowest = 8 * max(
            b.layer.sweep.operations * (1 if b.layer.sweep.filters else x.channels)
            + x.channels * math.prod(n + 32 + 2 * max(b.layer.sweep.padding) for n in x.shape[1:])
            for b in self._blocks
            for x in b.sources
        )

    def _usage(self, cost: Cost) -> np.ndarray:
        return _usage(self._family.occupied(cost))

    def fastest(self, best: Plan, budget: Cost) -> Plan:
        too_fast = max(tensor.pixels for tensor in self._graph.types.values()) - 1
        while best.cycles > 1.005 * too_fast + 1:
            cycles = max(too_fast + 1, math.isqrt(best.cycles * too_fast))
            if plan := self.cheapest(cycles, budget):
                best = plan
            else:
                too_fast = cycles
        return best

    def cheapest(self, cycles: int, budget: Cost) -> Plan | None:
        if cycles < max(self._graph.output.channels * self._graph.output.pixels, 1):
            return None
        choices = [stages_within(block, cycles, self._family) for block in self._blocks]
        if not all(choices):
            return None
        stages = [stage for options in choices for stage in options]
        usage = np.array([self._usage(stage.cost) for stage in stages]).T
        one_each = np.repeat(np.eye(len(choices)), [len(options) for options in choices], axis=1)
        room = _usage(budget)
        # What lies between and around the stages is known only once they are chosen.
        for _ in range(4):
            solution = milp(
                _PRICES @ usage,
                integrality=1,
                bounds=(0, 1),
                constraints=[LinearConstraint(usage, ub=room), LinearConstraint(one_each, 1, 1)],
            )
            if not solution.success:
                break
            chosen = np.flatnonzero(solution.x > 0.5)
            plan = Plan(self._graph, self._board, self._blocks, [stages[n] for n in chosen])
            if (_usage(plan.needed) <= _usage(budget)).all():
                return plan
            room = np.minimum(room, _usage(budget) - _usage(plan.needed) + usage[:, chosen].sum(1))
        return None

    def shortfall(self, budget: Cost) -> str:
        """Why even the smallest design does not fit."""
        start, way_out = (
            f"the model cannot fit {self._board.name}",
            "shrink it, or take a larger board",
        )
        least = []
        for block in self._blocks:
            if not (choices := stages_within(block, self.slowest, self._family)):
                return f"{start}: {block.title!r} needs more block RAM than any chip has; shrink it"
            least.append(np.min([self._usage(stage.cost) for stage in choices], axis=0))
        link = link_cost(0, window_bytes(self._board.baud), self._family)
        needs = np.sum(least, axis=0) + self._usage(link)
        scarce = int(np.argmax(needs / _usage(budget)))
        worst, resource = int(np.argmax(np.array(least)[:, scarce])), [*_RESOURCES.values()][scarce]
        limit = f"where {_usage(budget)[scarce]:,.0f} can be used"
        if needs[scarce] <= _usage(budget)[scarce]:
            limit += ", and more to stay within the chip's other resources"
        return (
            f"{start}: it needs at least {needs[scarce]:,.0f} {resource} {limit};"
            f" {self._blocks[worst].title!r} alone takes {least[worst][scarce]:,.0f}; {way_out}"
        )
