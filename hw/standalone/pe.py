"""A processing element by itself, with plain ports; and the one that needs no array."""

from collections.abc import Sequence
from dataclasses import dataclass

from amaranth import Module, Shape, Value
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.families.portable import Portable
from hw.pe.sign_plus import not_negative
from hw.pipeline import delay, fields, pulse

BIT = range(2)


@dataclass(frozen=True)
class PeSize:
    """`filters` sums of `lanes` operands in each of `steps` cycles. Shifts reach `max_shift`."""

    lanes: int
    steps: int
    filters: int
    bits: int
    weight_bits: int
    max_shift: int
    dsps: bool

    @property
    def taps(self) -> int:
        return self.lanes * self.steps


@dataclass(frozen=True)
class Bus:
    """A port of `count` fields, the first in the lowest bits."""

    count: int
    values: range
    meaning: str

    @property
    def shape(self) -> Shape:
        return Shape.cast(self.values)

    @property
    def width(self) -> int:
        return self.count * self.shape.width


def signed_range(bits: int) -> range:
    return range(-(1 << bits - 1), 1 << bits - 1)


class StandalonePe(Component):
    """Takes `inputs` in `steps` consecutive cycles of `i_valid`. `latency` cycles after the last,
    `o_valid` marks `y`. `settings` must stand still from before the first until then."""

    steps: int
    latency: int

    def __init__(self, inputs: dict[str, Bus], output: Bus, settings: dict[str, Bus] | None = None):
        self.inputs, self.output, self.settings = inputs, output, settings or {}
        ports = {name: In(bus.width) for name, bus in (inputs | self.settings).items()}
        super().__init__({"i_valid": In(1), **ports, "o_valid": Out(1), "y": Out(output.width)})

    def _fields(self, name: str) -> list[Value]:
        bus = (self.inputs | self.settings)[name]
        parts = fields(getattr(self, name), bus.shape.width)
        return [part.as_signed() if bus.shape.signed else part for part in parts]

    def _give(self, m: Module, last: Value, results: Sequence[Value]) -> None:
        """`results` must come a cycle before `latency`."""
        m.d.comb += self.o_valid.eq(pulse(m, last, self.latency))
        for field, result in zip(fields(self.y, self.output.shape.width), results, strict=True):
            m.d.comb += field.eq(delay(m, result))


class SignPlusPe(StandalonePe):
    steps, latency = 1, 2

    def __init__(self, size: PeSize, family: Portable):
        values = signed_range(size.bits)
        inputs = {
            "x": Bus(size.lanes, values, "Each lane's sum"),
            "lower": Bus(size.lanes, values, "The sign-plus threshold"),
            "upper": Bus(size.lanes, values, "The sign-minus threshold"),
            "sign": Bus(size.lanes, BIT, "The result from `lower` to `upper`; 1 is +1 and 0 is -1"),
        }
        super().__init__(inputs, Bus(size.lanes, BIT, "Each lane's sign; 1 is +1 and 0 is -1"))

    def elaborate(self, platform: object) -> Module:
        m, results = Module(), []
        for x, lower, upper, sign in zip(*map(self._fields, self.inputs), strict=True):
            plus, minus = (not_negative(m, rest, len(x) + 1) for rest in (x - lower, upper - x))
            results.append((plus & minus) == delay(m, sign))
        self._give(m, self.i_valid, results)
        return m
