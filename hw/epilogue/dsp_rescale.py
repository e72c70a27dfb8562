"""A per-channel scale in a DSP."""

from functools import cached_property
from math import ceil

import numpy as np
from amaranth import Module, Shape, Signal, Value

from hw.cost import Cost
from hw.epilogue.scaling import Leak, Scaling
from hw.families.portable import Portable, Product
from hw.memory import BLOCK_LATENCY, Fabric
from hw.pipeline import ceil_div, delay, fields
from hw.table import Numbers


def _signed_bits(numbers: np.ndarray) -> int:
    return Shape.cast(range(min(numbers.min(), -1), numbers.max() + 1)).width


class DspRescale(Scaling):
    """A value that is wider than a multiplier takes one for each of its limbs."""

    def __init__(
        self, scales: np.ndarray, offsets: np.ndarray, shift: Numbers, top: int, values: range,
        leak: Leak | None = None, ties: int | None = None, *, family: Portable,
    ):  # fmt: skip
        super().__init__(scales, offsets, shift, top, values, leak, ties)
        self._family, self._scale_bits = family, _signed_bits(self._scales)
        if self._scale_bits > family.multiplier_bits:
            raise ValueError(f"a scale must fit a DSP, not take {self._scale_bits} bits")
        self._value_bits = Shape.cast(range(values.start, max(values.stop, 2))).width
        self._limbs = ceil_div(self._value_bits, family.multiplier_bits)

    @cached_property
    def _word_bits(self) -> int:
        return self._scale_bits + _signed_bits(self._offsets)

    @property
    def _total_latency(self) -> int:
        return self._family.multiplier_latency + 1 + self._limbs

    def _total_cost(self, words: int, fabric: Fabric) -> Cost:
        waiting = (self._word_bits - self._scale_bits) * (self._family.multiplier_latency + 1)
        sharing = self._family.products_per_dsp(max(self._value_bits, self._scale_bits))
        own = Cost(self._width + 4, 2 * self._width - self._shift) * self._limbs
        own += Cost(ff=waiting, dsp=ceil(self._limbs / sharing))
        return own + fabric.cost(words, self._word_bits, False)

    def _total(
        self, m: Module, value: Value, word: Value, channels: np.ndarray, fabric: Fabric
    ) -> Value:
        # One word holds both constants: flip-flops to delay the offset are cheaper than a block.
        bits, family = self._scale_bits, self._family
        both = self._offsets[channels].astype(object) << bits | self._scales[channels] % (1 << bits)
        words = (both % (1 << self._word_bits)).tolist()
        constants = fabric.rom(m, words, self._word_bits, word, BLOCK_LATENCY)
        scale, offset = constants[:bits].as_signed(), constants[bits:].as_signed()
        limbs = fields(value, family.multiplier_bits)
        limbs[-1] = limbs[-1].as_signed() if value.shape().signed else limbs[-1]
        products = [Product(Signal(len(limb) + bits), limb, scale) for limb in limbs]
        family.multiply(m, products)
        total = delay(m, offset, family.multiplier_latency + 1)
        for number, product in enumerate(products):
            part = delay(m, product.result, 1 + number).as_signed()
            added = Signal(self._width)
            m.d.comb += added.eq(total + part.shift_left(number * family.multiplier_bits))
            total = delay(m, added)
        return total
