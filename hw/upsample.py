"""A stage that repeats each pixel down and across."""

from dataclasses import dataclass

import numpy as np
from amaranth import Cat, Module, Signal, Value

from hw.cost import Cost
from hw.counters import Odometer, odometer_cost
from hw.elementwise import Elementwise, ElementwiseSpec
from hw.memory import BLOCK_LATENCY, Write
from hw.outlet import Outlet
from hw.pipeline import delay, power_of_two, pulse
from hw.timetable import Slots, Timetable


@dataclass(frozen=True)
class UpsampleSpec(ElementwiseSpec):
    """It reads one line out while the next comes in. A line that is not repeated is one pixel."""

    factors: tuple[int, int] = (1, 1)

    @property
    def input_pixels(self) -> int:
        return self.output_pixels // (self.factors[0] * self.factors[1])

    @property
    def line_pixels(self) -> int:
        return self.sweeps[0].width // self.factors[1] if self.factors[0] > 1 else 1

    @property
    def line_words(self) -> int:
        return self.line_pixels * self.inlets[0].words

    @property
    def reading_counts(self) -> list[int]:
        return [self.inlets[0].words, self.factors[1], self.line_pixels, self.factors[0]]

    @property
    def _front_latency(self) -> int:
        return 2 + BLOCK_LATENCY

    def _front_cost(self) -> Cost:
        word, depth = self.inlets[0].word, 2 * power_of_two(self.line_words)
        loops = odometer_cost([self.line_words, 2, *self.reading_counts], depth.bit_length())
        own = Cost(lut=8, ff=2 * word + depth.bit_length() + 6)
        return own + loops + self.fabric.cost(depth, word, True)

    def timetable(self, period: int) -> Timetable:
        line, place = np.divmod(np.arange(self.input_pixels), self.line_pixels)
        words, time = self.inlets[0].words, period * self.line_pixels / self.input_pixels
        first = (line - 1) * time + (place + 1) * words
        return Timetable(
            [Slots(first, first + time - self.line_words, words)], self._outlet_slots(period)
        )

    def build(self) -> Upsample:
        return Upsample(self)


class Upsample(Elementwise):
    """Gives a word each cycle."""

    spec: UpsampleSpec

    def _compute(self, m: Module, outlet: Outlet) -> tuple[Value, Value]:
        spec, lines = self.spec, Signal(2)
        bank, counts = power_of_two(spec.line_words), spec.reading_counts
        taken, step = self.i.valid & self.i.ready, lines.any() & outlet.room
        writing, reading = Odometer(m, taken, [spec.line_words, 2]), Odometer(m, step, counts)
        m.d.sync += lines.eq(lines + writing.carry[1] - reading.carry[-1])
        m.d.comb += [self.i.ready.eq(~lines[1]), outlet.claim.eq(step)]
        place = Cat(writing.index[0][: bank.bit_length() - 1], writing.index[1])
        write = Write(pulse(m, taken), delay(m, place), delay(m, self.i.payload))
        address = reading.address(counts, [1, 0, counts[0], 0], bank, bank.bit_length())
        word = spec.fabric.ram(m, 2 * bank, write, address, latency=BLOCK_LATENCY)
        return pulse(m, step, 1 + BLOCK_LATENCY), word
