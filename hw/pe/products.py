"""Products of unsigned inputs and signed weights, as the unsigned terms of a sum.

Each form leaves its sum too large by a constant, its *excess*, which the accumulator takes off.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from amaranth import Cat, Const, Module, Signal, Value

from hw.families.portable import Bits, Portable, Product
from hw.pe.sums import Sums, Term
from hw.pipeline import ceil_div, delay

Terms = tuple[list[Term], int]  # With their excess.


@dataclass(frozen=True)
class Input:
    """One tap's input, registered plain and inverted for all the filters that share it."""

    plain: Bits
    inverted: Bits

    @classmethod
    def of(cls, m: Module, x: Value) -> Input:
        return cls([*delay(m, x)], [*delay(m, ~x)])

    @property
    def top(self) -> int:
        return (1 << len(self.plain)) - 1


def in_luts(sums: Sums, xs: Sequence[Input], ws: Sequence[Bits]) -> Terms:
    """A row for each weight bit. Every other row is chosen inside the adder that takes it.

    The sign's row is `top - x` or `top`, in the place of `-x` or 0.
    """
    bits, top, terms = len(ws[0]), xs[0].top, list[Term]()
    zeros, ones = ([Const(bit)] * len(xs[0].plain) for bit in (0, 1))
    rows = [
        (w[n], x.plain, zeros, n) if n < bits - 1 else (w[n], x.inverted, ones, n)
        for n in range(bits)
        for x, w in zip(xs, ws, strict=True)
    ]
    for number, (select, chosen, otherwise, shift) in enumerate(rows):
        if number % 2:
            terms[-1] = sums.add(terms[-1], Term(otherwise, top, 0, shift), chosen, select)
        else:
            terms.append(Term(sums.choose(select, chosen, otherwise), top, 0, shift))
    terms[-1] = sums.at(terms[-1], 1)
    return terms, len(xs) * top << bits - 1


@dataclass(frozen=True)
class Packing:
    """One multiplier serves `taps` of one sum, or one tap of several `filters`.

    Operands lie `pitch` bits apart, so that no field of the product can carry into the next.
    With the weights in reverse order, the middle field is the taps' dot product.
    """

    x_bits: int
    w_bits: int
    taps: int
    filters: int
    pitch: int
    per_dsp: int

    @property
    def packed(self) -> bool:
        return self.taps * self.filters > 1

    def tops(self, taps: int) -> list[int]:
        """Those of the fields that hold a filter's sum of `taps` products."""
        if not self.packed:
            return [(1 << self.x_bits + self.w_bits) - 1] * taps
        largest = ((1 << self.x_bits) - 1) * ((1 << self.w_bits) - 1)
        return [min(self.taps, taps - tap) * largest for tap in range(0, taps, self.taps)]

    def shared(self, sums: Sums, xs: Sequence[Input], time: int) -> Terms:
        """What takes the weights' rise off every filter's sum, from `time` on."""
        if not self.packed:
            return [], len(xs) << self.x_bits + self.w_bits - 1
        total = sums.tree([Term(x.inverted, x.top, 0, self.w_bits - 1) for x in xs])
        return [sums.at(total, max(total.time, time))], len(xs) * xs[0].top << self.w_bits - 1

    def dsps(self, taps: int, filters: int) -> float:
        return ceil_div(taps, self.taps) * ceil_div(filters, self.filters) / self.per_dsp


@cache
def best_packing(family: Portable, x_bits: int, w_bits: int, taps: int, filters: int) -> Packing:
    """The one with the fewest DSPs; at a tie, the one that leaves least for the LUTs to add."""
    largest, widest = ((1 << x_bits) - 1) * ((1 << w_bits) - 1), family.multiplier_bits
    shapes = [(1, 1, x_bits + w_bits, max(x_bits, w_bits))]
    for count in range(2, widest):
        pitch = (count * largest).bit_length()
        if count <= taps and (bits := (count - 1) * pitch + max(x_bits, w_bits)) <= widest:
            shapes.append((count, 1, pitch, bits))
        pitch = largest.bit_length()
        if count <= filters and (bits := (count - 1) * pitch + w_bits) <= widest:
            shapes.append((1, count, pitch, max(bits, x_bits)))
    packings = (Packing(x_bits, w_bits, *s[:3], family.products_per_dsp(s[3])) for s in shapes)
    return min(packings, key=lambda p: (p.dsps(taps, filters), -p.taps, p.filters))


def dsp_time(family: Portable) -> int:
    """A DSP can be far from its adders, so its product gets one more register."""
    return family.multiplier_latency + 1


class Dsps:
    """Collects an array's products, so that the family can put two in one DSP."""

    def __init__(self, m: Module, family: Portable, packing: Packing):
        self._m, self._family, self._packing = m, family, packing
        self._products: list[Product] = []

    def weight(self, w: Value) -> Bits:
        """Fields cannot borrow from each other, so a packed weight is raised to be unsigned."""
        return [*delay(self._m, raised(w) if self._packing.packed else w)]

    def terms(self, sums: Sums, xs: Sequence[Input], rows: Sequence[Sequence[Bits]]) -> list[Terms]:
        """For each of `rows`, a filter's `weight`s. What they all share is built in `sums`."""
        packing, time = self._packing, dsp_time(self._family)
        shared, excess = packing.shared(sums, xs, time)
        terms = [[*shared] for _ in rows]
        for number, top in enumerate(packing.tops(len(xs))):
            taps = slice(number * packing.taps, (number + 1) * packing.taps)
            inputs = [x.plain for x in xs[taps]]
            for first in range(0, len(rows), packing.filters):
                group = slice(first, first + packing.filters)
                product = self._product(inputs, [w for row in rows[group] for w in row[taps][::-1]])
                for place, own in enumerate(terms[group], len(inputs) - 1):
                    field = product[place * packing.pitch :][: top.bit_length()]
                    own.append(Term([*delay(self._m, field)], top, time))
        return [(own, excess) for own in terms]

    def _product(self, inputs: Sequence[Bits], weights: Sequence[Bits]) -> Value:
        """A weight by itself keeps its sign, and the product is raised instead."""
        a, b, packed = self._spaced(inputs), self._spaced(weights), self._packing.packed
        result = Signal(len(a) + len(b))
        self._products.append(Product(result, a, b if packed else b.as_signed()))
        return result if packed else raised(result)

    def _spaced(self, words: Sequence[Bits]) -> Value:
        gap = Const(0, self._packing.pitch - len(words[0]))
        return Cat(*(Cat(*word, gap) for word in words[:-1]), *words[-1])

    def build(self) -> None:
        self._family.multiply(self._m, self._products)


def raised(signed: Value) -> Value:
    """By half its range."""
    return Cat(signed[:-1], ~signed[-1])
