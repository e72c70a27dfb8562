"""What follows the loop's array in every layer: requantization, and the residual sum."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth import Cat, Module, Mux, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.counters import Odometer, follow, odometer_cost
from hw.epilogue.base import Requantizer
from hw.memory import BLOCK_LATENCY, Fabric
from hw.outlet import ROUND_TRIP, WORD_BY_WORD, Outlet, outlet_cost
from hw.pipeline import delay, fields, power_of_two, pulse, widened
from hw.schedule import PassTable
from hw.streams import beats
from hw.table import Table, table_cost

# From a beat until its channel's number is there, and its first constants.
_FETCH = 2 + BLOCK_LATENCY


@dataclass(frozen=True)
class Step:
    """A requantizer, and its channel for each of each layer's filters; -1 gives code 0.

    A layer with no channels skips it. One with only a beat's worth uses those for every beat.
    """

    requantizer: Requantizer
    channels: Sequence[np.ndarray]

    def rows(self, lanes: int) -> np.ndarray:
        return np.concatenate(self.channels).reshape(-1, lanes)


@dataclass(frozen=True)
class FinishSpec:
    """Layer n gives `slices[n]` times `pixels[n]` pixels of `words[n]` beats, of `lanes` sums each.

    They take the `branch` step, then the second stream's codes if the layer `adds`, then `last`.
    """

    words: np.ndarray
    pixels: np.ndarray
    slices: np.ndarray
    adds: np.ndarray
    lanes: int
    sums: Shape
    second_bits: int
    branch: Step | None
    last: Step
    fabric: Fabric

    @property
    def steps(self) -> list[Step]:
        return [self.last] if self.branch is None else [self.branch, self.last]

    @property
    def bits(self) -> int:
        skipped = any(not len(own) for own in self.last.channels)
        return max(step.requantizer.bits for step in (self.steps if skipped else [self.last]))

    def step_latency(self, step: Step) -> int:
        return step.requantizer.latency(len(step.rows(self.lanes)), self.fabric)

    @property
    def latency(self) -> int:
        return _FETCH + sum(self.step_latency(step) + 2 for step in self.steps)

    @property
    def depth(self) -> int:
        return power_of_two(self.latency + 2 * ROUND_TRIP)

    @cached_property
    def cost(self) -> Cost:
        width, counts = (
            self.sums.width,
            [int(n.max()) for n in (self.words, self.pixels, self.slices)],
        )
        cost = odometer_cost(counts, 24) + table_cost(len(self.words), 70)
        cost += Cost(3 * width, self.latency * (width + self.second_bits) / 2) * self.lanes
        for step in self.steps:
            cost += step.requantizer.cost(len(step.rows(self.lanes)), self.fabric) * self.lanes
        return cost + outlet_cost(WORD_BY_WORD, self.bits * self.lanes, self.depth, self.fabric)


class Finish(Component):
    """Takes a beat each cycle, and lets a layer drain before it starts on the next."""

    def __init__(self, spec: FinishSpec):
        self._spec, self._table = spec, Table(len(spec.words))
        super().__init__({
            "i": In(beats(spec.sums.width * spec.lanes)),
            "second": In(beats(spec.second_bits * spec.lanes)),
            "o": Out(beats(spec.bits * spec.lanes)),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, spec, table, draining = Module(), self._spec, self._table, Signal()
        outlet = Outlet(
            PassTable(WORD_BY_WORD), len(self.o.payload), spec.depth, spec.fabric, hasty=True
        )
        m.submodules.outlet = outlet
        wiring.connect(m, outlet.o, wiring.flipped(self.o))
        adds, open_ = table.value(m, spec.adds), outlet.room & ~draining
        taken = self.i.valid & open_ & (self.second.valid | ~adds)
        m.d.comb += [
            self.i.ready.eq(taken),
            self.second.ready.eq(taken & adds),
            outlet.claim.eq(taken),
        ]
        counts = [spec.words, spec.pixels, spec.slices]
        loops = Odometer(m, taken, counts, table)
        drained = pulse(m, loops.carry[-1], spec.latency)
        follow(m, table, drained)
        m.d.sync += draining.eq(loops.carry[-1] | (draining & ~pulse(m, drained, 2)))

        sums = fields(delay(m, self.i.payload, _FETCH), spec.sums.width)
        values, time = [value.as_signed() if spec.sums.signed else value for value in sums], _FETCH
        if spec.branch:
            codes = self._requantize(m, spec.branch, loops, values, time)
            time += spec.step_latency(spec.branch) + 1
            seconds = delay(m, Mux(adds, self.second.payload, 0), time)
            pairs = zip(codes, fields(seconds, spec.second_bits), strict=True)
            values, time = [delay(m, code + second) for code, second in pairs], time + 1
        codes = self._requantize(m, spec.last, loops, values, time)
        word = Cat(widened(code[: spec.bits], spec.bits) for code in codes)
        m.d.comb += [outlet.word.eq(delay(m, word)), outlet.valid.eq(pulse(m, taken, spec.latency))]
        return m

    def _requantize(
        self, m: Module, step: Step, loops: Odometer, values: list[Value], time: int
    ) -> list[Value]:
        """`values` come `time` cycles after their beat was taken."""
        spec, table, rows = self._spec, self._table, step.rows(self._spec.lanes)
        sizes = np.array([len(own) // spec.lanes for own in step.channels])
        counts, moves = [spec.words, spec.pixels, spec.slices], sizes > 1
        laps = np.append(sizes[:-1], sizes[-1] - len(rows))
        bits = max(1, (len(rows) - 1).bit_length())
        word = loops.address(counts, [1 * moves, 0, spec.words * moves], laps, bits)
        word, used = delay(m, word, time - 1 - BLOCK_LATENCY), table.value(m, sizes > 0)
        results = []
        for lane, value in enumerate(values):
            code = step.requantizer.lane(m, value, word, rows[:, lane], spec.fabric)
            if not sizes.all():
                # Only codes skip the last step, and they are narrower than sums.
                plain = value[: spec.bits] if step is spec.last else value
                code = Mux(used, code, delay(m, plain, spec.step_latency(step)))
            results.append(delay(m, code))
        return results
