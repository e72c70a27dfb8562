"""What follows a stage's outlet: a max-pool on the passing stream, then a table for each channel.

A step function may come before the pool if it never falls, and the table restores the rest of it.
So the pool works on a bit or two instead of on whole sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from amaranth import Array, Cat, Const, EnableInserter, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.counters import Odometer, odometer_cost, window_ends, window_ends_cost
from hw.delay_line import SHORTEST_VARIED, delay_line, delay_line_cost
from hw.memory import Fabric
from hw.pipeline import ceil_div, delay, fields, less, pack, pulse
from hw.schedule import Sweep
from hw.streams import SkidBuffer, beats, skid_cost
from hw.table import FIXED, Table

WIDEST_ONE_CYCLE_MAXIMUM = 3


@dataclass(frozen=True)
class _Axis:
    """For each pass. Neighbours are `distance` words apart in the stream."""

    length: np.ndarray
    span: np.ndarray
    hop: np.ndarray
    distance: np.ndarray

    @property
    def widest(self) -> int:
        return int(self.span.max())

    @property
    def delays(self) -> np.ndarray:
        """A pass that compares nothing can do with any."""
        used = self.distance[self.span > 1]
        return np.where(self.span > 1, self.distance, used.max() if len(used) else 1)


@dataclass(frozen=True, eq=False)
class TailSpec:
    """One of `pools` for each pass; they have no padding, and it does only their `directions`.

    A channel's code `n` becomes `tables[channel, n]`, with every pass's channels in turn.
    """

    pools: Sequence[Sweep]
    input_bits: int
    tables: np.ndarray | None = None
    directions: Sequence[Literal["across", "down"]] = "across", "down"

    @property
    def wide(self) -> bool:
        """Whether a maximum takes two cycles."""
        return self.input_bits > WIDEST_ONE_CYCLE_MAXIMUM

    @property
    def pool(self) -> Sweep:
        return self.pools[0]

    @cached_property
    def output_bits(self) -> int:
        if self.tables is None:
            return self.input_bits
        return max(1, int(self.tables.max()).bit_length())

    @cached_property
    def kinds(self) -> tuple[np.ndarray, np.ndarray]:
        """The different tables, and the one that each channel takes."""
        return np.unique(np.asarray(self.tables), axis=0, return_inverse=True)

    def words(self, lanes: int) -> np.ndarray:
        return np.array([ceil_div(pool.channels, lanes) for pool in self.pools])

    def axes(self, lanes: int) -> list[_Axis]:
        numbers = [(p.height, p.width, *p.kernel, p.stride, p.out_width) for p in self.pools]
        (height, width, rows, columns, stride, kept), words = np.array(numbers).T, self.words(lanes)
        axes = {
            "across": _Axis(width, columns, stride, words),
            "down": _Axis(height, rows, stride, words * kept),
        }
        own = (axes[direction] for direction in self.directions)
        return [a for a in own if a.widest > 1 or (np.minimum(a.hop, a.length) > 1).any()]

    def allows(self, lanes: int) -> bool:
        return all(
            len({*a.delays}) == 1 or min(a.delays) >= SHORTEST_VARIED for a in self.axes(lanes)
        )

    def latency(self, lanes: int) -> int:
        wide = self.wide
        pooling = sum(wide + (1 + wide) * (a.widest - 1).bit_length() for a in self.axes(lanes))
        return pooling + 2 * (self.tables is not None) + 1

    def cost(self, lanes: int, fabric: Fabric) -> Cost:
        bits, cost = self.input_bits, skid_cost(self.output_bits * lanes)
        maximum = Cost(lut=2 * bits + 4, ff=4 * bits + 1) if self.wide else Cost(bits, bits)
        for axis in self.axes(lanes):
            others, length = (axis.widest - 1) * lanes, int(axis.length.max())
            cost += odometer_cost([int(axis.distance.max())]) + maximum * others
            cost += window_ends_cost(length, axis.widest)
            cost += delay_line_cost(int(axis.delays.max()), others * bits, fabric)
        if self.tables is not None:
            words, kind = ceil_div(len(self.tables), lanes), (len(self.kinds[0]) - 1).bit_length()
            lane = Cost(
                kind * ceil_div(words, 10) + self.output_bits * max(1, (1 << bits) / 32),
                kind + bits + self.output_bits,
            )
            cost += odometer_cost([words]) + lane * lanes
        return cost


class Tail(Component):
    """Takes one word a cycle. With a `table`, each pass begins with a `start` while it is empty."""

    def __init__(self, spec: TailSpec, lanes: int, fabric: Fabric, table: Table = FIXED):
        self._spec, self._lanes, self._fabric, self._table = spec, lanes, fabric, table
        super().__init__({
            "i": In(beats(spec.input_bits * lanes)), "o": Out(beats(spec.output_bits * lanes)),
            "start": In(1),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, flow = Module(), Module()
        m.submodules.skid = skid = SkidBuffer(len(self.o.payload))
        # Registers of `flow` move whenever the skid buffer has room; those of `m` with each word.
        m.submodules.flow = EnableInserter(skid.i.ready)(flow)
        wiring.connect(m, skid.o, wiring.flipped(self.o))
        valid, word, table = self.i.valid, self.i.payload, self._table
        for axis in self._spec.axes(self._lanes):
            taken = valid & skid.i.ready
            moved = Odometer(m, taken, [axis.distance], table).carry[-1]
            wanted = window_ends(m, moved, axis.length, axis.span, axis.hop, table, self.start)
            earlier = Signal((axis.widest - 1) * len(word))
            later = Cat(word, earlier)[: len(earlier)]
            m.d.comb += earlier.eq(delay_line(m, later, axis.delays, taken, self._fabric, table))
            others = [
                Mux(table.value(m, axis.span > age), other, 0)
                for age, other in enumerate(fields(earlier, len(word)), 1)
            ]
            word, cycles = self._largest(flow, [word, *others])
            valid = pulse(flow, valid & wanted, cycles)
        if self._spec.tables is not None:
            place = self._place(m, valid & skid.i.ready)
            valid, word = pulse(flow, valid, 2), self._look_up(flow, word, place)
        m.d.comb += [self.i.ready.eq(skid.i.ready), skid.i.valid.eq(valid), skid.i.payload.eq(word)]
        return m

    def _place(self, m: Module, step: Value) -> Value:
        """That of the passing word's channels among all the tables."""
        words = self._spec.words(self._lanes)
        pixel = Odometer(m, step, [words], self._table)
        if len(words) == 1:
            return pixel.index[0]
        place = Signal(range(ceil_div(len(self._spec.kinds[1]), self._lanes)))
        first = self._table.value(m, words.cumsum() - words)
        with m.If(step | self.start):
            m.d.sync += place.eq(Mux(pixel.last[0] | self.start, first, place + 1))
        return place

    def _largest(self, m: Module, words: list[Value]) -> tuple[Value, int]:
        """Each lane's maximum, and the cycles that it takes."""
        bits, wide = self._spec.input_bits, self._spec.wide
        words, cycles = [delay(m, word, wide) for word in words], int(wide)

        def larger(a: Value, b: Value) -> Value:
            if wide:
                return delay(m, Mux(delay(m, (a - b)[-1]), delay(m, b), delay(m, a)))
            return delay(m, Mux(less(a, b), b, a))

        while len(words) > 1:
            pairs = zip(words[::2], words[1::2], strict=False)
            unpaired = [delay(m, words[-1], 1 + wide)] if len(words) % 2 else []
            words = [
                Cat(*map(larger, fields(a, bits), fields(b, bits), strict=True)) for a, b in pairs
            ]
            words, cycles = words + unpaired, cycles + 1 + wide
        return words[0], cycles

    def _look_up(self, m: Module, word: Value, place: Value) -> Value:
        spec, lanes, (tables, kinds) = self._spec, self._lanes, self._spec.kinds
        # A lane past the last channel takes one more table, of zeros.
        kinds = np.pad(kinds.ravel(), (0, -len(kinds) % lanes), constant_values=len(tables))
        kind_bits, codes = max(1, int(kinds.max()).bit_length()), []
        entries = np.zeros((1 << kind_bits, 1 << spec.input_bits), np.int64)
        entries[: len(tables), : tables.shape[1]] = tables
        columns = [
            Const(pack((entries.ravel() >> bit).tolist(), 1), entries.size)
            for bit in range(spec.output_bits)
        ]
        rows = [Const(pack(row, kind_bits), lanes * kind_bits) for row in kinds.reshape(-1, lanes)]
        chosen = fields(delay(m, Array(rows)[place]), kind_bits)
        for code, kind in zip(fields(delay(m, word), spec.input_bits), chosen, strict=True):
            codes.append(delay(m, Cat(column.bit_select(Cat(code, kind), 1) for column in columns)))
        return Cat(*codes)
