"""A global pool: a stage that folds pixels in as they arrive, instead of storing the map."""

from dataclasses import dataclass

import numpy as np
from amaranth import Cat, Module, Mux, Signal, Value

from hw.cost import Cost
from hw.counters import Odometer, odometer_cost
from hw.memory import BLOCK_LATENCY, Write
from hw.outlet import OneWord, Outlet
from hw.pe.maximum import Maximum
from hw.pipeline import delay, fields, pulse
from hw.stage import Stage, StageSpec
from hw.timetable import OUTLET_DELAY, Slots, Timetable

# From taking a word until its running result can be read again.
TURNAROUND = BLOCK_LATENCY + 3
ADMISSION = 3  # Cycles between two frames.


class Running(Maximum):
    """The sum of `pixels` codes, or with `largest` their maximum."""

    def __init__(self, top: int, pixels: int, largest: bool):
        super().__init__(top)
        self.pixels, self.largest = pixels, largest
        self.results = range((top if largest else top * pixels) + 1)


@dataclass(frozen=True)
class GlobalPoolSpec(StageSpec):
    """Its one sweep describes the result, a single pixel. A `cramped` one has a register for an
    outlet, so each result must leave before the next is made."""

    arithmetic: Running
    cramped: bool = False

    @property
    def words(self) -> int:
        return self.schedules[0].pixel_words

    @property
    def input_pixels(self) -> int:
        return self.arithmetic.pixels

    @property
    def _pace(self) -> int:
        return self.words * (TURNAROUND if self.words < TURNAROUND else 1)

    @property
    def cycles(self) -> int:
        """A new frame is admitted while the last word's pause, if it has one, is running."""
        leaving = self.cramped * self.words * (self.latency + 2 * TURNAROUND)
        return self._pace * self.input_pixels + ADMISSION * (self.words >= TURNAROUND) + leaving

    def timetable(self, period: int) -> Timetable:
        """A frame may pass at any time in its period, and its result may wait for the next."""
        first = np.arange(1, self.input_pixels + 1) * self._pace
        made = np.array([period + self.latency + OUTLET_DELAY + self.words])
        inlet = Slots(first, first + period - self.cycles, self._pace)
        return Timetable([inlet], Slots(made, made + period - self.words, self.words))

    def _front_cost(self) -> Cost:
        word = self.arithmetic.result_shape.width * self.folding.taps
        loops = odometer_cost([self.words, self.arithmetic.pixels])
        datapath = Cost(lut=1.5 * word + 12, ff=6 * word + 4 * self.words.bit_length() + 12)
        return loops + datapath + self.fabric.cost(max(2, self.words), word, True)

    def _outlet_cost(self) -> Cost:
        return Cost(4, self.output.word + 2) if self.cramped else super()._outlet_cost()

    def build(self) -> GlobalPool:
        return GlobalPool(self)


class GlobalPool(Stage):
    """Takes a word each cycle, or each `TURNAROUND` cycles if a pixel has fewer words."""

    spec: GlobalPoolSpec

    def _outlet(self, bits: int) -> Outlet:
        return (
            OneWord(self.table, bits, 1, self.spec.fabric)
            if self.spec.cramped
            else super()._outlet(bits)
        )

    def _compute(self, m: Module, outlet: Outlet) -> tuple[Value, Value]:
        spec, running = self.spec, self.spec.arithmetic
        taken = self.i.valid & self.i.ready
        loops = Odometer(m, taken, [spec.words, running.pixels])
        self._admit(m, outlet, taken, taken & loops.last[1] if spec.cramped else loops.carry[-1])

        width = running.result_shape.width
        result = Signal(width * spec.folding.taps, reset_less=True)
        later = BLOCK_LATENCY + 2
        write = Write(pulse(m, taken, later), delay(m, loops.index[0], later), result)
        stored = spec.fabric.ram(
            m, max(2, spec.words), write, loops.index[0], latency=BLOCK_LATENCY
        )
        fresh = delay(m, ~loops.reached(1, 1, running.pixels), BLOCK_LATENCY)
        before = fields(delay(m, Mux(fresh, 0, stored)), width)
        codes = fields(delay(m, self.i.payload, BLOCK_LATENCY + 1), running.input_bits)
        folded = [
            (Mux(code > old, code, old) if running.largest else code + old)[:width]
            for code, old in zip(codes, before, strict=True)
        ]
        m.d.sync += result.eq(Cat(*folded))
        return pulse(m, taken & loops.last[1], later), result

    def _admit(self, m: Module, outlet: Outlet, taken: Value, filled: Value) -> None:
        """Words come in once the outlet has room, until they have `filled` that."""
        claim, waiting, admitted = Signal(), Signal(), Signal()
        m.d.sync += [
            claim.eq(self._woken(m) | filled),
            waiting.eq(pulse(m, claim) | (waiting & ~outlet.room)),
            admitted.eq((waiting & outlet.room) | (admitted & ~filled)),
        ]
        recent = Signal(TURNAROUND - 1 if self.spec.words < TURNAROUND else 0)
        m.d.sync += recent.eq(Cat(taken, recent))
        m.d.comb += [outlet.claim.eq(claim), self.i.ready.eq(admitted & ~recent.any())]
