"""A stage without a window: a join, a requantization, or both."""

from dataclasses import dataclass

from amaranth import Module, Value
from amaranth.lib import wiring

from hw.branches import Join, JoinSpec
from hw.cost import Cost
from hw.outlet import ROUND_TRIP, WORD_BY_WORD, Outlet
from hw.pipeline import delay, power_of_two, pulse
from hw.schedule import PassTable
from hw.stage import Stage, StageSpec
from hw.streams import Port
from hw.timetable import OUTLET_DELAY, Slots, Timetable, evenly


@dataclass(frozen=True)
class ElementwiseSpec(StageSpec):
    """Its one sweep describes the map after any `join`."""

    join: JoinSpec | None = None

    @property
    def inlets(self) -> list[Port]:
        return self.join.ports(self.folding.taps) if self.join else super().inlets

    @property
    def takes_turns(self) -> bool:
        return bool(self.join and self.join.in_turn(self.folding.taps))

    @property
    def cycles(self) -> int:
        return self.sweeps[0].height * self.sweeps[0].width * self.output.words

    @property
    def _front_latency(self) -> int:
        return 2

    @property
    def outlet_depth(self) -> int:
        return power_of_two(self.latency + 2 * ROUND_TRIP)

    def _front_cost(self) -> Cost:
        own = Cost(lut=2, ff=self.arithmetic.input_bits * self.folding.taps + 1)
        return own + self.join.cost(self.folding.taps) if self.join else own

    def _outlet_cost(self) -> Cost:
        return self._outlet_cost_for(WORD_BY_WORD)

    def timetable(self, period: int) -> Timetable:
        """Words flow evenly, so that each pixel takes its whole share of the period."""
        ends, word = evenly(self.output_pixels, period), period / self.cycles
        inlets, after = [], self.output.words
        for port in self.inlets:
            after = after - port.words if self.takes_turns else 0
            inlets.append(Slots(ends - after * word, ends - after * word, port.words * word))
        return Timetable(inlets, self._outlet_slots(period))

    def _outlet_slots(self, period: int) -> Slots:
        ends, words = evenly(self.output_pixels, period), self.output.words
        first, word = ends + self.latency + OUTLET_DELAY, period / (len(ends) * words)
        last = ends + (self.outlet_depth - Outlet.unanswered - OUTLET_DELAY) * word
        return Slots(first, last, words * word)

    def build(self) -> Elementwise:
        return Elementwise(self)


class Elementwise(Stage):
    """Takes a word each cycle."""

    spec: ElementwiseSpec

    def _outlet(self, bits: int) -> Outlet:
        table, spec = PassTable(WORD_BY_WORD), self.spec
        return Outlet(table, bits, spec.outlet_depth, spec.fabric, hasty=True)

    def _compute(self, m: Module, outlet: Outlet) -> tuple[Value, Value]:
        source = self.i
        if self.spec.join:
            m.submodules.join = join = Join(self.spec.join, self.spec.folding.taps)
            for port, inner in zip(self.inputs, join.inputs, strict=True):
                wiring.connect(m, wiring.flipped(port), inner)
            source = join.o
        taken = source.valid & outlet.room
        m.d.comb += [source.ready.eq(outlet.room), outlet.claim.eq(taken)]
        return pulse(m, taken), delay(m, source.payload)
