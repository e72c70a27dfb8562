"""The XNOR-popcount PE, which counts one bit for every two taps.

The two differences `x ^ w` of a pair of taps sum to `2 f + odd(x) - odd(w)`, where `odd` tells
whether the pair's two bits differ and `f` is a single LUT of all four. Every filter shares the sum
of `odd(x)`, and the sum of `odd(w)` is a constant that belongs to the epilogue. So the counting
tree is half the usual size. Wider inputs take one such tree for each of their bits.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from amaranth import Cat, Const, Module, Signal, Value

from hw.component import Component
from hw.cost import Cost
from hw.counters import odometer_cost
from hw.families.portable import Bits, Portable
from hw.pe.array import Arithmetic
from hw.pe.sums import FILTERS_PER_CONTROL, DrySums, Sums, Term, chain_luts, drain, draining
from hw.pipeline import ceil_div, delay, fields, pulse
from hw.schedule import Folding
from hw.table import Table


def odd_pairs(weights: np.ndarray, taps: int) -> np.ndarray:
    """`odd(w)` by (filter, pair), for (filter, run, tap) bits that are read `taps` at a time."""
    steps = np.pad(weights, ((0, 0), (0, 0), (0, -weights.shape[2] % taps)))
    steps = np.pad(steps.reshape(len(weights), -1, taps), ((0, 0), (0, 0), (0, taps % 2)))
    return (steps[..., ::2] ^ steps[..., 1::2]).reshape(len(weights), -1)


class Xnor(Arithmetic):
    """Gives `sum(~x if w else x) + top * sum(odd(w))`, where `top` is an input of all ones.

    A window has `taps` inputs in `pairs` pairs, and no filter has more than `odd` odd ones.
    """

    weight_bits = 1
    lead = 3

    def __init__(self, input_bits: int, taps: int, pairs: int, odd: int):
        top, self._sizes = (1 << input_bits) - 1, (input_bits, taps, pairs, odd)
        self.input_bits, self.results = input_bits, range(top * (taps + odd) + 1)
        self.x_sum, self.f_sum = top * pairs, max(1, min(top * pairs, self.results[-1] // 2))

    @classmethod
    def covering(cls, layers: Sequence[Xnor]) -> Xnor:
        return cls(*map(max, zip(*(layer._sizes for layer in layers), strict=True)))

    def sum_time(self, taps: int) -> int:
        """Cycles from the operands to the accumulators' input."""
        return 1 + _best_tree(ceil_div(taps, 2), self.input_bits)[1]

    def latency(self, folding: Folding) -> int:
        return self.sum_time(folding.taps) + 3

    def cost(self, folding: Folding) -> Cost:
        pairs, filters, taps = ceil_div(folding.taps, 2), folding.filters, folding.taps
        tree = _best_tree(pairs, self.input_bits)[2] + Cost(lut=pairs * self.input_bits)
        dot, shared = (
            tree + Cost(lut=chain_luts([bits]) + bits, ff=2 * bits)
            for bits in (self.f_sum.bit_length(), self.x_sum.bit_length())
        )
        registers = Cost(ff=taps * self.input_bits + 2 * filters / FILTERS_PER_CONTROL)
        width = self.result_shape.width
        rest = odometer_cost([folding.drain]) + Cost(lut=4, ff=2 * self.latency(folding))
        rest += Cost(lut=width + 4, ff=width) * folding.outputs
        return (
            (dot * filters + shared + registers) * folding.pixels + Cost(ff=taps * filters) + rest
        )

    def array(self, folding: Folding, table: Table, family: Portable) -> XnorArray:
        return XnorArray(self, folding, family)


def _halves(bits: int) -> tuple[int, int]:
    """Two counts and one more bit, as the carry, fill an adder exactly."""
    left = (1 << (bits - 1).bit_length() - 1) - 1
    return left, bits - 1 - left


def _leaves(bits: int) -> list[int]:
    """The sizes of the groups of two or three bits at the start of a counting tree."""
    if bits <= 3:
        return [bits] * (bits > 1)
    return [size for half in _halves(bits) for size in _leaves(half)]


def _count(sums: Sums, bits: Bits) -> Term:
    # Whole words go into the first level, which keeps the Verilog small and quick to simulate.
    sizes, rest = _leaves(len(bits)), iter(bits)
    words = [Cat(*(next(rest) if size > n else Const(0) for size in sizes)) for n in range(3)]
    leaves = iter(sums.count_threes(*words))

    def count(size: int) -> Term:
        if size <= 3:
            return Term([next(rest)], 1) if size == 1 else Term(next(leaves), size, 1)
        a, b = map(count, _halves(size))
        time = max(a.time, b.time, 1)
        carry = sums.at(count(1), time).bits[0]
        return sums.add(sums.at(a, time), sums.at(b, time), carry=carry)

    return count(len(bits))


def _tree(sums: Sums, pairs: list[Bits], by_plane: bool) -> tuple[Term, Value]:
    """The sum of the pairs' numbers, and a bit that is left for the accumulator's carry."""
    spare: Bits = [Const(0)]
    if by_plane:
        planes = [list(plane) for plane in zip(*pairs, strict=True)]
        if len(pairs) > 3:
            spare = [planes[0].pop()]
        counts = [_count(sums, plane) for plane in planes]
        terms = [
            Term([*[Const(0)] * n, *count.bits], count.top << n, count.time)
            for n, count in enumerate(counts)
        ]
    else:
        terms = [Term(bits, (1 << len(bits)) - 1) for bits in pairs]
    total = sums.tree([sums.at(term, max(1, term.time)) for term in terms])
    return total, sums.at(Term(spare, 1), total.time).bits[0]


@cache
def _best_tree(pairs: int, planes: int) -> tuple[bool, int, Cost]:
    """Whether to count each bit of the inputs by itself, the cycles that takes, and the cost."""
    trees = []
    for by_plane in (True, False):
        sums = DrySums()
        total, _ = _tree(sums, [[DrySums.BIT] * planes] * pairs, by_plane)
        trees.append((by_plane, total.time, sums.cost))
    return min(trees, key=lambda tree: tree[2].lut + tree[2].ff / 2)


class _Pairs:
    """Each pair's `first` operand and whether it is `odd`, as words with the pairs innermost."""

    def __init__(self, m: Module, operands: Value, bits: int):
        taps = [*fields(operands, bits), Const(0, bits)]
        self.count = len(taps) // 2
        self.first, second = Signal(self.count * bits), Signal(self.count * bits)
        for word, side in ((self.first, taps[::2]), (second, taps[1::2])):
            m.d.comb += word.eq(Cat(*(tap[n] for n in range(bits) for tap in side[: self.count])))
        self.odd = self.first ^ second

    def f(self, weights: _Pairs) -> Value:
        bits = len(self.first) // self.count
        first, odd = weights.first.replicate(bits), weights.odd.replicate(bits)
        unlike = self.odd ^ odd
        return unlike & odd | ~unlike & (self.first ^ first)


class XnorArray(Component):
    """`filters * taps * pixels` lanes, each taking one input and one weight bit a cycle."""

    def __init__(self, xnor: Xnor, folding: Folding, family: Portable):
        self._xnor, self._folding, self._family = xnor, folding, family
        self.latency = xnor.latency(folding)
        super().__init__(xnor.ports(folding))

    def elaborate(self, platform: object) -> Module:
        m, xnor, folding, bits = Module(), self._xnor, self._folding, self._xnor.input_bits
        # A register inside a block RAM is far from the lanes, so the operands need one more. Else
        # that cycle is better spent after the first LUT, whose flip-flop is free.
        early = int(self._family.block_output_registers)
        xs = [_Pairs(m, x, bits) for x in fields(delay(m, self.x, early), bits * folding.taps)]
        ws = [_Pairs(m, w, 1) for w in fields(delay(m, self.w, early), folding.taps)]
        time = xnor.sum_time(folding.taps)
        # Each is a cycle early, for the copies that spread it over the array.
        restart, load = delay(m, self.last | ~self.step, time), pulse(m, self.last, time)
        counts, shared = {}, []
        for pixel, inputs in enumerate(xs):
            for number, weights in enumerate(ws):
                if number % FILTERS_PER_CONTROL == 0:
                    restarts, loads = self._family.copy(m, restart), self._family.copy(m, load)
                lanes = delay(m, inputs.f(weights), 1 - early)
                counts[number, pixel] = self._sum(m, lanes, xnor.f_sum, restarts), loads
            odd = delay(m, inputs.odd, 1 - early)
            shared.append((self._sum(m, odd, xnor.x_sum, restarts), loads))

        x_sum = drain(m, shared, cyclic=True)
        for lane, result in enumerate(fields(self.results, xnor.result_shape.width)):
            order = range(lane, folding.filters, folding.outputs)
            total = drain(m, [counts[f, p] for f in order for p in range(folding.pixels)])
            m.d.comb += result.eq(delay(m, (total << 1) + x_sum))
        draining(m, self.valid, pulse(m, self.last, self.latency - xnor.lead - 1), folding.drain)
        return m

    def _sum(self, m: Module, word: Value, top: int, restart: Value) -> Signal:
        sums, count = Sums(m, self._family), len(word) // self._xnor.input_bits
        named = Signal.like(word, name="lanes")  # Slicing a signal is quicker than an expression.
        m.d.comb += named.eq(word)
        bits = [*named]
        pairs: list[Bits] = [bits[n::count] for n in range(count)]
        total, carry = _tree(sums, pairs, _best_tree(len(pairs), len(pairs[0]))[0])
        running = sums.accumulate(total, top, restart, carry)
        sums.build()
        return running
