"""Streams of one pixel's channels, `lanes` at a time, and the parts that join them.

Pixels come in raster order. Lanes past a pixel's last channel are zero.
"""

from dataclasses import dataclass
from math import gcd

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.counters import Odometer, odometer_cost
from hw.pipeline import ceil_div, chosen, fields


@dataclass(frozen=True)
class Port:
    """A stream of pixels of `channels` codes, `lanes` in a beat."""

    bits: int
    channels: int
    lanes: int

    @property
    def word(self) -> int:
        return self.bits * self.lanes

    @property
    def words(self) -> int:
        return ceil_div(self.channels, self.lanes)


@dataclass(frozen=True)
class Gain:
    """A constant `factor` on codes of `bits` bits, for a reader that needs finer steps."""

    factor: int
    bits: int

    def of(self, code: Value) -> Value:
        return sum(
            (code << n for n in range(self.factor.bit_length()) if self.factor >> n & 1),
            Const(0, 0),
        )


def beats(bits: int) -> stream.Signature:
    return stream.Signature(bits)


def chain(m: Module, source: stream.Interface, **parts: Component) -> stream.Interface:
    """Adds `parts` to `m`, feeds each from the one before, and returns the last one's output."""
    for name, part in parts.items():
        m.submodules[name] = part
        wiring.connect(m, source, part.i)
        source = part.o
    return source


class SkidBuffer(Component):
    """Passes one beat a cycle, one cycle late, with `valid` and `ready` both from registers."""

    def __init__(self, bits: int):
        super().__init__({"i": In(beats(bits)), "o": Out(beats(bits))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word, spare = (Signal.like(self.i.payload, reset_less=True) for _ in range(2))
        empty = Signal(init=1)
        m.d.comb += [self.i.ready.eq(empty), self.o.payload.eq(word)]
        with m.If(empty):
            m.d.sync += spare.eq(self.i.payload)
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += [
                word.eq(Mux(empty, self.i.payload, spare)),
                self.o.valid.eq(self.i.valid | ~empty),
                empty.eq(1),
            ]
        with m.Elif(self.i.valid):
            m.d.sync += empty.eq(0)
        return m


class _Split(Component):
    """Cuts each beat into `parts`, and drops those past the `count` of a pixel."""

    def __init__(self, bits: int, parts: int, count: int):
        self._parts, self._count = parts, count
        super().__init__({"i": In(beats(bits * parts)), "o": Out(beats(bits))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        step = self.i.valid & self.o.ready
        part, ending = _parts_of_pixel(m, step, self._parts, self._count)
        m.d.comb += [self.o.valid.eq(self.i.valid), self.i.ready.eq(self.o.ready & ending)]
        m.d.comb += self.o.payload.eq(chosen(part, fields(self.i.payload, len(self.o.payload))))
        return m


class _Gather(Component):
    """Joins `parts` beats into one, or fewer at the end of a pixel of `count` beats."""

    def __init__(self, bits: int, parts: int, count: int):
        self._parts, self._count = parts, count
        super().__init__({"i": In(beats(bits)), "o": Out(beats(bits * parts))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.i.ready.eq(self.o.ready | ~self.o.valid)
        step = self.i.valid & self.i.ready
        part, ending = _parts_of_pixel(m, step, self._parts, self._count)
        words = [Signal.like(self.i.payload, reset_less=True) for _ in part]
        m.d.comb += self.o.payload.eq(Cat(*words))
        with m.If(self.i.ready):
            m.d.sync += self.o.valid.eq(self.i.valid & ending)
            for number, word in enumerate(words):
                with m.If(part[number]):
                    m.d.sync += word.eq(self.i.payload)
                if 0 < self._count % self._parts <= number:
                    with m.Elif(part[0]):
                        m.d.sync += word.eq(0)
        return m


def _parts_of_pixel(m: Module, step: Value, parts: int, count: int) -> tuple[Signal, Value]:
    """Which part is passing (one-hot), and whether it ends its wide beat."""
    part = Signal(parts, init=1)
    ending = part[-1] | (Odometer(m, step, [count]).last[0] if count % parts else 0)
    with m.If(step):
        m.d.sync += part.eq(Mux(ending, 1, part << 1))
    return part, ending


def common_lanes(channels: int, source: int, sink: int) -> int:
    """The lanes through which `Repack` passes the channels; they set its rate."""
    return min(source, sink) if max(source, sink) >= channels else gcd(source, sink)


class Repack(Component):
    """Changes the lanes in a beat from `source` to `sink`, at `common_lanes` a cycle."""

    def __init__(self, bits: int, channels: int, source: int, sink: int):
        self._bits, self._channels, self._lanes = bits, channels, (source, sink)
        super().__init__({"i": In(beats(bits * source)), "o": Out(beats(bits * sink))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes = common_lanes(self._channels, *self._lanes)
        bits, count = self._bits * lanes, ceil_div(self._channels, lanes)
        splits, gathers = (ceil_div(side, lanes) for side in self._lanes)
        parts: dict[str, Component] = {}
        if splits > 1:
            parts |= {"split": _Split(bits, splits, count), "skid": SkidBuffer(bits)}
        if gathers > 1:
            parts["gather"] = _Gather(bits, gathers, count)
        # Payloads may differ in width here, by lanes that hold no channel.
        source = self.i
        for name, part in parts.items():
            m.submodules[name] = part
            _join(m, source, part.i)
            source = part.o
        _join(m, source, self.o)
        return m


def _join(m: Module, source: stream.Interface, sink: stream.Interface) -> None:
    m.d.comb += [
        sink.payload.eq(source.payload),
        sink.valid.eq(source.valid),
        source.ready.eq(sink.ready),
    ]


def skid_cost(bits: int) -> Cost:
    return Cost(lut=bits + 3, ff=2 * bits + 2)


def repack_cost(bits: int, channels: int, source: int, sink: int) -> Cost:
    lanes, cost = common_lanes(channels, source, sink), Cost()
    if source > lanes:
        cost += Cost(lut=0.7 * bits * source + 4, ff=source / lanes) + skid_cost(bits * lanes)
    if sink > lanes:
        cost += Cost(lut=2 * sink / lanes + 4, ff=bits * sink + sink / lanes)
    if channels % source or channels % sink:
        cost += odometer_cost([ceil_div(channels, lanes)])
    return cost
