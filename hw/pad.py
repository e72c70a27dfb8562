"""Frames a map with its padding, so that the window's readers need no notion of an edge."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.counters import Odometer, odometer_cost
from hw.pipeline import pack
from hw.schedule import PassTable, Schedule
from hw.streams import SkidBuffer, beats


class Pad(Component):
    """Offers one word a cycle while there is `room`, and drops what no window reaches.

    It begins at `start`. With several passes it then takes one map, and is `busy` until that ends.
    """

    def __init__(self, table: PassTable, bits: int):
        self._table, self._bits, self._walking = table, bits, Signal()
        word = bits * table.schedules[0].lanes
        super().__init__({
            "i": In(beats(word)), "start": In(1), "room": In(1),
            "busy": Out(1), "write": Out(1), "word": Out(word),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # The position runs ahead of the data, so that the handshake depends on three registers.
        m.submodules.ahead = ahead = SkidBuffer(3)
        inside, wanted, last_word = self._walk(m, ahead.i.valid & ahead.i.ready)
        m.d.comb += [
            ahead.i.valid.eq(self._walking),
            ahead.i.payload.eq(Cat(inside, wanted, last_word)),
        ]
        inside, wanted, last_word = ahead.o.payload
        m.d.comb += [
            ahead.o.ready.eq(self.room & (self.i.valid | ~inside)),
            self.i.ready.eq(self.room & ahead.o.valid & inside),
            self.write.eq(ahead.o.valid & ahead.o.ready & wanted),
            self.word.eq(Mux(inside, self.i.payload, self._filler(m, last_word))),
            self.busy.eq(self._walking | ahead.o.valid),
        ]
        return m

    def _walk(self, m: Module, step: Value) -> tuple[Value, Value, Value]:
        """Whether a word is inside the map, whether a window reads it, and if it ends a pixel."""
        table, each = self._table, self._table.each
        rows, columns = each(lambda s: s.rows), each(lambda s: s.columns)
        position = Odometer(m, step, [each(lambda s: s.pixel_words), columns, rows], table)
        finished = position.carry[-1] if table.passes > 1 else Const(0)
        m.d.sync += self._walking.eq(self.start | (self._walking & ~finished))
        top, left = each(lambda s: s.sweep.padding[:2]).T
        inside = (
            position.reached(1, left, columns)
            & ~position.reached(1, left + each(lambda s: s.sweep.width), columns)
            & position.reached(2, top, rows)
            & ~position.reached(2, top + each(lambda s: s.sweep.height), rows)
        )
        unused = position.reached(2, each(lambda s: s.used_rows), rows)
        unused |= position.reached(1, each(lambda s: s.used_columns), columns)
        return inside, ~unused, position.last[0]

    def _filler(self, m: Module, last_word: Value) -> Value:
        taps, schedules = self._table.schedules[0].lanes, self._table.schedules
        full, last = (
            self._table.value(
                m, [pack([s.sweep.pad_code] * lanes(s), self._bits) for s in schedules]
            )
            for lanes in (lambda s: taps, lambda s: (s.sweep.channels - 1) % taps + 1)
        )
        return Mux(last_word, last, full)


def pad_cost(schedules: Sequence[Schedule], bits: int) -> Cost:
    s = max(schedules, key=lambda s: s.rows * s.row_words)
    if s.used_rows == s.rows == s.sweep.height and s.used_columns == s.columns == s.sweep.width:
        return Cost(lut=8, ff=5)
    return odometer_cost([s.pixel_words, s.columns, s.rows]) + Cost(24 + bits * s.lanes, 12)
