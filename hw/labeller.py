"""A stage that turns each pixel's scores into the number of the best."""

from dataclasses import dataclass, field

from amaranth import Module, Signal, Value
from amaranth.lib import wiring

from hw.argmax import ArgMax, argmax_cost
from hw.cost import Cost
from hw.counters import Odometer, odometer_cost
from hw.elementwise import Elementwise, ElementwiseSpec
from hw.outlet import Outlet
from hw.pipeline import pulse
from hw.streams import Port
from hw.timetable import Slots, Timetable, evenly


@dataclass(frozen=True)
class LabellerSpec(ElementwiseSpec):
    """Its sweep describes the labels, and `scores` has one lane."""

    scores: Port = field(kw_only=True)

    @property
    def inlets(self) -> list[Port]:
        return [self.scores]

    @property
    def cycles(self) -> int:
        return self.input_pixels * self.scores.channels

    @property
    def _front_latency(self) -> int:
        return super()._front_latency + ArgMax.latency

    def _front_cost(self) -> Cost:
        own = argmax_cost(self.scores.bits, self.scores.channels)
        return super()._front_cost() + own + odometer_cost([self.scores.channels])

    def timetable(self, period: int) -> Timetable:
        ends = evenly(self.input_pixels, period)
        return Timetable([Slots(ends, ends, period / len(ends))], self._outlet_slots(period))

    def build(self) -> Labeller:
        return Labeller(self)


class Labeller(Elementwise):
    """Takes a score each cycle."""

    spec: LabellerSpec

    def _compute(self, m: Module, outlet: Outlet) -> tuple[Value, Value]:
        scores, label = self.spec.scores, Signal.like(self.o.payload, reset_less=True)
        m.submodules.argmax = argmax = ArgMax(scores.bits, scores.channels)
        wiring.connect(m, wiring.flipped(self.i), argmax.i)
        labelled = Odometer(m, argmax.o.valid & outlet.room, [scores.channels]).carry[-1]
        m.d.comb += [argmax.o.ready.eq(outlet.room), outlet.claim.eq(labelled)]
        m.d.sync += label.eq(argmax.o.payload[scores.bits :])
        return pulse(m, labelled), label
