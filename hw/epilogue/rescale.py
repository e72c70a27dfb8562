"""A per-channel scale made of shifts and adds."""

import numpy as np
from amaranth import Cat, Module, Mux, Shape, Signal, Value

from hw.cost import Cost
from hw.epilogue.scaling import Leak, Scaling, signed_powers
from hw.memory import BLOCK_LATENCY, Fabric
from hw.pipeline import delay
from hw.table import Numbers


class _Term:
    """One signed power of two for each channel; a sign of 0 leaves the term out."""

    def __init__(self, powers: list[tuple[int, int]]):
        signs, exponents = np.array(powers).T
        self.least = int(exponents[signs != 0].min())
        self.used, self.negative = signs != 0, signs < 0
        self.shifts = np.where(self.used, exponents - self.least, 0)
        self.shift_bits = int(self.shifts.max()).bit_length()


class Rescale(Scaling):
    """Takes a barrel shifter and an adder for each signed power of two in a scale."""

    def __init__(
        self, scales: np.ndarray, offsets: np.ndarray, shift: Numbers, top: int, values: range,
        leak: Leak | None = None, ties: int | None = None,
    ):  # fmt: skip
        super().__init__(scales, offsets, shift, top, values, leak, ties)
        powers = [signed_powers(int(scale)) for scale in self._scales]
        self._terms = [
            _Term([p[n] if n < len(p) else (0, 0) for p in powers])
            for n in range(max(map(len, powers)))
        ]
        # The circuit inverts bits, and ~v is -v - 1.
        self._offsets += sum(term.negative * (1 << term.least) for term in self._terms)
        self._value_bits = len(values).bit_length()

    @property
    def _total_latency(self) -> int:
        return 2 + len(self._terms)

    def _total_cost(self, words: int, fabric: Fabric) -> Cost:
        cost = fabric.cost(words, self._width, False)
        for number, term in enumerate(self._terms):
            width = self._value_bits + int(term.shifts.max())
            cost += fabric.cost(words, term.shift_bits + 2, False)
            cost += Cost(lut=width * (0.8 * term.shift_bits + 1), ff=2 * width + 5 * number)
            cost += Cost(lut=self._width - term.least + 4, ff=self._width + self._value_bits)
        return cost

    def _total(
        self, m: Module, value: Value, word: Value, channels: np.ndarray, fabric: Fabric
    ) -> Value:
        offsets = (self._offsets[channels] % (1 << self._width)).tolist()
        total = fabric.rom(m, offsets, self._width, word, BLOCK_LATENCY + 2)
        for number, term in enumerate(self._terms):
            words = (term.shifts << 2 | term.negative << 1 | term.used)[channels].tolist()
            control = fabric.rom(m, words, term.shift_bits + 2, word, BLOCK_LATENCY + number)
            coarse = delay(m, delay(m, value, number) << Cat(0, 0, control[4:]))
            used, negative, fine = (
                delay(m, control[0]),
                delay(m, control[1]),
                delay(m, control[2:4]),
            )
            shifted = Signal(Shape(len(value) + int(term.shifts.max()) + 1, signed=True))
            m.d.comb += shifted.eq(Mux(used, (coarse << fine) ^ -negative, 0))
            added = total + (delay(m, shifted) << term.least)
            total = delay(m, added[: self._width])
        return total
