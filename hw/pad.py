"""Frames a map with its padding, so that the window's readers need no notion of an edge."""

from collections.abc import Sequence

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.cost import Cost
from hw.counters import Odometer, odometer_cost
from hw.pipeline import pack
from hw.schedule import PassTable, Schedule
from hw.streams import beats


class Pad(wiring.Component):
    """Offers one word a cycle while there is `room`, and drops rows that no window reaches.

    With several passes it takes one map after each `start`, and is `busy` until that ends.
    """

    def __init__(self, table: PassTable, bits: int):
        self._table, self._bits = table, bits
        word = bits * table.folding.taps
        super().__init__({
            "i": In(beats(word)), "start": In(1), "room": In(1),
            "busy": Out(1), "write": Out(1), "word": Out(word),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, table, each = Module(), self._table, self._table.each
        step = Signal()
        rows, columns = each(lambda s: s.rows), each(lambda s: s.columns)
        position = Odometer(m, step, [each(lambda s: s.pixel_words), columns, rows], table)
        top, left = each(lambda s: s.sweep.padding[:2]).T
        inside = (
            position.reached(1, left, columns)
            & ~position.reached(1, left + each(lambda s: s.sweep.width), columns)
            & position.reached(2, top, rows)
            & ~position.reached(2, top + each(lambda s: s.sweep.height), rows)
        )
        if table.passes > 1:
            m.d.sync += self.busy.eq(self.start | (self.busy & ~position.carry[-1]))
        running = self.room & (self.busy if table.passes > 1 else Const(1))
        m.d.comb += [
            step.eq(running & (self.i.valid | ~inside)),
            self.i.ready.eq(running & inside),
            self.write.eq(step & ~position.reached(2, each(lambda s: s.used_rows), rows)),
            self.word.eq(Mux(inside, self.i.payload, self._filler(m, position.last[0]))),
        ]
        return m

    def _filler(self, m: Module, last_word: Value) -> Value:
        taps, schedules = self._table.folding.taps, self._table.schedules
        full, last = (
            self._table.value(m, [pack([s.sweep.pad_code] * lanes(s), self._bits) for s in schedules])
            for lanes in (lambda s: taps, lambda s: (s.sweep.channels - 1) % taps + 1)
        )
        return Mux(last_word, last, full)


def pad_cost(schedules: Sequence[Schedule]) -> Cost:
    s = max(schedules, key=lambda s: s.rows * s.row_words)
    if s.used_rows == s.rows == s.sweep.height and s.columns == s.sweep.width:
        return Cost(lut=2)
    return odometer_cost([s.pixel_words, s.columns, s.rows]) + Cost(lut=18, ff=4)
