"""Chooses each stage's folding and memories from the cost model, without building anything."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.optimize import LinearConstraint, milp

from boards.board import Board
from gen.carousels import Chain, carousels_for, with_chain
from gen.foldings import stages_within
from gen.loops import loops_for
from gen.lowering import Block, lower
from gen.passes import Span, Stretch, with_stretch
from gen.plan import Plan
from gen.toolchains import toolchain_of
from hw.core import Looping, Member
from hw.cost import Cost
from hw.global_pool import GlobalPoolSpec
from hw.link.spec import link_cost
from sw.errors import InputError
from sw.graph import Graph
from sw.protocol import window_bytes

Rate = float | Literal["max"] | None

# Wires grow faster than logic, so `max` leaves more of a chip free if it is larger than this.
FULLEST_CHIP_LUTS, EMPTYING = 24_288, 0.33
# A stage's wires grow crowded with its size, until the router all but stalls.
MOST_STAGE_LUTS_FOR_MAX = 15_000
# Flip-flops may fill this much more of a chip than LUTs: they take fewer wires.
FLIP_FLOP_LEEWAY = 0.04
# Without a rate, a design may spend this much on speed, which keeps its build to minutes.
DEFAULT_EXTRA_LUTS = 2500
# Near the SDRAM's limit, a little more speed takes a lot more logic; `max` gives up this much.
SDRAM_SLACK = 1.04
_RESOURCES = {"lut": "LUTs", "ff": "flip-flops", "bram": "block RAMs", "dsp": "DSPs"}
# In LUTs. They only keep a small design from taking a whole block or DSP to save a few.
_PRICES = np.array([1, 0, 40, 20])


def _budget(board: Board, fill: float | None) -> Cost:
    chip, fill = board.chip, fill or toolchain_of(board).fullest
    return Cost(fill * chip.luts, (fill + FLIP_FLOP_LEEWAY) * chip.luts, chip.block_rams, chip.dsps)


def fits(graph: Graph, board: Board) -> bool:
    try:
        _smallest(graph, board, _budget(board, None))
    except InputError:
        return False
    return True


def _smallest(graph: Graph, board: Board, budget: Cost) -> tuple[_Search, Plan]:
    """A loop is only for a model that cannot fit otherwise."""
    search = _Search(graph, board, blocks := lower(graph))
    smallest = search.cheapest(search.slowest, budget)
    looped = with_chain if board.chip.family == "ice40" else with_stretch
    if not smallest and board.memory_pins and (stretched := looped(blocks)):
        search = _Search(graph, board, stretched)
        smallest = search.cheapest(search.slowest, budget)
    if not smallest:
        raise InputError(search.shortfall(budget))
    return search, smallest


def make_plan(
    graph: Graph, board: Board, fps: Rate = None, *, mhz: float | None = None,
    fill: float | None = None,
) -> Plan:  # fmt: skip
    """The smallest design that gives `fps` at `mhz`, or the fastest within `fill` of the chip."""
    budget = _budget(board, fill)
    search, smallest = _smallest(graph, board, budget)
    mhz = mhz or smallest.mhz
    if fps is None:
        luts = min(budget.lut, smallest.needed.lut + DEFAULT_EXTRA_LUTS)
        return search.fastest(smallest, replace(budget, lut=luts))
    if fps == "max":
        share = min(1, (FULLEST_CHIP_LUTS / board.chip.luts) ** EMPTYING)
        budget = replace(budget, lut=share * budget.lut, ff=share * budget.ff)
        search.most_stage_luts = MOST_STAGE_LUTS_FOR_MAX
        best = search.fastest(smallest, budget)
        return (
            search.cheapest(int(best.cycles * SDRAM_SLACK), budget) or best
            if best.core.sdram
            else best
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


def _cramped(stage: Member) -> Member:
    return replace(stage, cramped=True) if isinstance(stage, GlobalPoolSpec) else stage


class _Search:
    def __init__(self, graph: Graph, board: Board, blocks: Sequence[Block | Span]):
        self._graph, self._board, self._blocks = graph, board, blocks
        self._family = toolchain_of(board).family
        self.most_stage_luts = math.inf
        # One lane, one value a cycle, and every pause a stage can make.
        self.slowest = 8 * max(
            b.layer.sweep.operations * (1 if b.layer.sweep.filters else x.channels)
            + x.channels * math.prod(n + 32 + 2 * max(b.layer.sweep.padding) for n in x.shape[1:])
            for b in lower(graph)
            for x in (*b.sources, b.result)
        )

    def _usage(self, cost: Cost) -> np.ndarray:
        return _usage(self._family.occupied(cost))

    def _choices(self, cycles: int) -> list[Sequence[Member]]:
        """Stages before a loop must wait while it still needs their last map."""
        choices = list[Sequence[Member]]()
        for block in reversed(self._blocks):
            if isinstance(block, Span):
                fast = [loop for loop in self._loops(block) if loop.least_period <= cycles]
                choices.append(fast)
                cycles -= max((loop.holding_cycles for loop in fast), default=0)
            else:
                stages = stages_within(block, cycles, self._family)
                choices.append([s for s in stages if s.cost.lut <= self.most_stage_luts])
            if isinstance(block, Chain):
                choices[:-1] = [[*map(_cramped, own)] for own in choices[:-1]]
        return choices[::-1]

    def _loops(self, span: Span) -> Sequence[Looping]:
        if isinstance(span, Chain):
            return carousels_for(span, self._family)
        assert isinstance(span, Stretch)
        return loops_for(span, self._family)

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
        choices = self._choices(cycles)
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
        for block, choices in zip(self._blocks, self._choices(self.slowest), strict=True):
            if not choices:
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
