"""What follows a per-channel scale and offset: the shift, a LeakyReLU and the clamp."""

from abc import abstractmethod
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from amaranth import Array, Cat, Const, Module, Mux, Shape, Value

from hw.cost import Cost
from hw.epilogue.base import Requantizer
from hw.memory import BLOCK_LATENCY, Fabric
from hw.pipeline import delay
from hw.table import Numbers


def signed_powers(number: int) -> list[tuple[int, int]]:
    """The fewest (sign, exponent) pairs that sum to `number`, largest first."""
    terms, exponent = [], 0
    while number:
        if number % 2:
            terms.append((2 - number % 4, exponent))
            number -= terms[-1][0]
        number, exponent = number // 2, exponent + 1
    return terms[::-1]


@dataclass(frozen=True)
class Leak:
    """A negative value is multiplied by `slope`, whose denominator is a power of two, and rounded
    with ties going up. Then `low` is taken off, which gives the code. The channels that are
    `straight` have a slope of 1."""

    slope: Fraction
    low: int
    straight: np.ndarray | bool = False

    @property
    def latency(self) -> int:
        return len(signed_powers(self.slope.numerator)) + 1

    def of(self, m: Module, value: Value, straight: Value) -> Value:
        (_, first), *others = signed_powers(self.slope.numerator)
        unit, sloped = self.slope.denominator, value.shift_left(first)
        for sign, exponent in others:
            part = value.shift_left(exponent)
            sloped, value = delay(m, sloped + part if sign > 0 else sloped - part), delay(m, value)
        fraction = unit.bit_length() - 1
        plain = value.shift_left(fraction)
        leaking = value[-1] & ~delay(m, straight, len(others))
        chosen = delay(m, Mux(leaking, sloped, plain)[: len(plain)].as_signed())
        return delay(m, (chosen + (unit // 2 - self.low * unit)).shift_right(fraction))


class Scaling(Requantizer):
    """The code is `(value * scale + offset) >> shift`, after any `leak`, clamped to `0..top`.

    Each different shift among the channels costs a multiplexer's input. With `ties` of 0 or 1, a
    total that is a whole code gives that code or the one below, whichever ends in that bit.
    """

    def __init__(
        self, scales: np.ndarray, offsets: np.ndarray, shift: Numbers, top: int, values: range,
        leak: Leak | None = None, ties: int | None = None,
    ):  # fmt: skip
        self.bits, self._top, self._leak = max(1, top.bit_length()), top, leak
        # One less makes such a total end in ones, and leaves only its last bit to be set.
        self._ties, offsets = ties, offsets - (ties == 1)
        shifts, kinds = np.unique(np.broadcast_to(shift, scales.shape), return_inverse=True)
        self._shifts, self._shift = shifts.tolist(), int(shifts[0])
        modes = 2 * kinds + (leak.straight if leak else 0)
        self.uniform = len(set(scales)) == len(set(offsets)) == len(set(modes)) == 1
        # The last channel is the one that gives 0.
        lowest = min(leak.low, 0) // leak.slope << self._shift if leak else 0
        self._scales, self._offsets = np.append(scales, 0), np.append(offsets, lowest)
        self._modes = np.append(modes, 0)
        ends = np.outer(self._scales, [values[0], values[-1]]) + self._offsets[:, None]
        self._width = Shape.cast(range(min(ends.min(), -1), max(ends.max(), 1) + 1)).width
        self._width = max(self._width, self._shifts[-1] + self.bits + 1)

    @property
    @abstractmethod
    def _total_latency(self) -> int: ...

    @abstractmethod
    def _total_cost(self, words: int, fabric: Fabric) -> Cost: ...

    @abstractmethod
    def _total(
        self, m: Module, value: Value, word: Value, channels: np.ndarray, fabric: Fabric
    ) -> Value:
        """`value * scale + offset`, in `_width` bits of two's complement."""

    def latency(self, words: int, fabric: Fabric) -> int:
        shifting = len(self._shifts) > 1
        return self._total_latency + shifting + (self._leak.latency if self._leak else 0) + 2

    def cost(self, words: int, fabric: Fabric) -> Cost:
        cost = self._total_cost(words, fabric) + Cost(lut=self.bits + 8, ff=2 * self.bits)
        cost += Cost(self._shift / 3 + 2, 1) * (self._ties is not None)
        if self._leak:
            width = self._width - self._shift + self._leak.slope.denominator.bit_length()
            cost += Cost(width + 1, width) * self._leak.latency
        if bits := int(self._modes.max()).bit_length():
            cost += fabric.cost(words, bits, False) + Cost(ff=bits * self._total_latency)
        return cost + Cost(1, 1) * ((self._width - self._shift) * (len(self._shifts) - 1))

    def lane(
        self, m: Module, value: Value, word: Value, channels: np.ndarray, fabric: Fabric
    ) -> Value:
        total = self._total(m, value, word, channels, fabric)
        bits = max(1, int(self._modes.max()).bit_length())
        mode = fabric.rom(m, self._modes[channels].tolist(), bits, word, BLOCK_LATENCY)
        mode = delay(m, mode, self._total_latency)
        result, straight = (
            total[self._shift :].as_signed(),
            mode[0] if self._modes.any() else Const(0),
        )
        if len(self._shifts) > 1:
            choices = Array(total[shift:].as_signed() for shift in self._shifts)
            result, straight = delay(m, choices[mode[1:]]), delay(m, straight)
        if self._leak:
            result = self._leak.of(m, result, straight)
        code = result[:-1]
        below, above = delay(m, result[-1]), delay(m, code > self._top)
        kept = delay(m, code[: self.bits])
        if self._ties is not None:
            dropped = total[: self._shift]
            tied = delay(m, dropped.all() & (code != self._top) if self._ties else ~dropped.any())
            kept = Cat(Mux(tied, self._ties, kept[0])[0], kept[1:])
        clamped = Mux(below, 0, Mux(above, self._top, kept))
        return delay(m, clamped[: self.bits])
