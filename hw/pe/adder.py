"""The adder PE: L1 distances from `min(x, w)`, with no subtraction or absolute value in a lane.

Since `|x - w| = x + w - 2 min(x, w)`, a lane only compares and then adds the smaller operand,
and the carry chain's own LUT makes that choice. All filters share the sum of `x`; the sum of `w`
is a constant that belongs to the epilogue.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from amaranth import Cat, Const, Module, Mux, Signal, Value

from hw.component import Component
from hw.cost import Cost
from hw.counters import odometer_cost
from hw.families.portable import Bits, Portable
from hw.pe.array import Arithmetic
from hw.pe.sums import FILTERS_PER_CONTROL, Sums, Term, chain_luts, drain, draining, tree_widths
from hw.pipeline import delay, fields, less, pulse
from hw.schedule import Folding
from hw.table import Table

CHAINED_TAPS = 4
COMPARE_LATENCY = 2


@dataclass(frozen=True)
class Operands:
    """One pass: lanes see `(x + x_offset) << x_shift` and `w << w_shift`.

    `x` and `w` are at most `x_top` and `w_top`. A window has `taps` of them, and no filter's
    weights sum to more than `w_sum`. The result is `2 * sum(min) - (sum(x) << x_shift)`.
    """

    x_top: int
    w_top: int
    taps: int
    w_sum: int
    x_shift: int = 0
    w_shift: int = 0
    x_offset: int = 0

    def __post_init__(self) -> None:
        if min(self.x_shift, self.w_shift) != 0:
            raise ValueError(f"one shift must be 0 and the other not negative, not {self}")

    @property
    def min_top(self) -> int:
        return min((self.x_top + self.x_offset) << self.x_shift, self.w_top << self.w_shift)

    @property
    def results(self) -> range:
        top = (self.w_sum << self.w_shift) + (self.taps * self.x_offset << self.x_shift)
        return range(-(self.taps * self.x_top << self.x_shift), top + 1)


class Adder(Arithmetic):
    lead = 3

    def __init__(self, passes: Sequence[Operands]):
        self.passes = passes
        self.input_bits = max(1, *(p.x_top.bit_length() for p in passes))
        self.weight_bits = max(1, *(p.w_top.bit_length() for p in passes))
        self.results = range(
            min(p.results.start for p in passes), max(p.results.stop for p in passes)
        )
        self.lane_bits = max(1, *(p.min_top.bit_length() for p in passes))
        self.min_sum = max(1, *(min(p.w_sum << p.w_shift, p.taps * p.min_top) for p in passes))
        self.x_sum = max(1, *(p.taps * p.x_top for p in passes))
        self.barrel = len({(p.x_shift, p.w_shift) for p in passes}) > 1
        self.conditioning = int(self.barrel) + any(p.x_offset for p in passes)

    def sum_time(self, taps: int) -> int:
        """Cycles from the operands to the accumulators' input."""
        lanes, inputs = _shape(taps, self.lane_bits)[1], _input_shape(taps, self.input_bits)[1]
        return self.conditioning + COMPARE_LATENCY + max(lanes, inputs)

    def latency(self, folding: Folding) -> int:
        return self.sum_time(folding.taps) + 3 + self.barrel

    def cost(self, folding: Folding) -> Cost:
        taps, bits, first = folding.taps, self.lane_bits, self.passes[0]
        chains = -(-taps // CHAINED_TAPS)
        shifted = not self.barrel and first.x_shift + first.w_shift > 0
        compared = min(self.input_bits, self.weight_bits) if shifted else bits
        compare = max(1, compared - 1 if shifted or compared > 4 else compared - 2)
        dot = _sum_cost(_shape(taps, bits)[0], self.min_sum)
        dot += Cost(lut=compare * taps + bits * chains, ff=taps)
        skew = sum(map(_skew, range(taps)))
        x_side = _sum_cost(_input_shape(taps, self.input_bits)[0], self.x_sum)
        x_side += Cost(ff=self.input_bits * (skew + (2 + self.conditioning) * taps))
        x_side += Cost(lut=bits, ff=bits) * (0 if shifted else taps)
        x_side += Cost(lut=2 * bits) * (self.conditioning * taps)
        w_side = Cost(lut=2 * bits * self.barrel * taps)
        w_side += Cost(ff=self.weight_bits * (skew + (2 + self.conditioning) * taps))
        width = self.result_shape.width
        rest = odometer_cost([folding.drain]) + Cost(lut=4, ff=2 * self.latency(folding))
        rest += Cost(lut=width + 4, ff=width) * folding.outputs
        pixel = dot * folding.filters + x_side + Cost(ff=2 * folding.filters / FILTERS_PER_CONTROL)
        return pixel * folding.pixels + w_side * folding.filters + rest

    def array(self, folding: Folding, table: Table, family: Portable) -> AdderArray:
        return AdderArray(self, folding, table, family)


def _skew(tap: int) -> int:
    """A tap joins its chain this many cycles after the chain's first two."""
    return max(0, tap % CHAINED_TAPS - 1)


@cache
def _shape(taps: int, bits: int) -> tuple[list[int], int]:
    """The widths of a dot product's additions, and the cycles they take."""
    top, widths, terms = (1 << bits) - 1, [], []
    for start in range(0, taps, CHAINED_TAPS):
        length = min(CHAINED_TAPS, taps - start)
        widths += [(top * n).bit_length() for n in range(2, length + 1)]
        terms.append((max(1, length - 1), top * length))
    tree, time = tree_widths(terms)
    return widths + tree, time


@cache
def _input_shape(taps: int, bits: int) -> tuple[list[int], int]:
    return tree_widths([(_skew(tap) - 1, (1 << bits) - 1) for tap in range(taps)])


def _sum_cost(widths: list[int], total: int) -> Cost:
    """Additions, their accumulator and its place in the drain."""
    bits = total.bit_length()
    return Cost(lut=chain_luts(widths) + chain_luts([bits]) + bits, ff=sum(widths) + 2 * bits)


@dataclass(frozen=True)
class _Operand:
    """`key` is what lanes compare; `bits`, a cycle later, is what they add."""

    key: Value
    bits: Bits


class AdderArray(Component):
    """`filters * taps * pixels` lanes, each taking one pair of operands a cycle.

    Shifts that differ between passes get a barrel shifter on each operand, shared by all the
    lanes that use it; a shift that does not is only wiring.
    """

    def __init__(self, adder: Adder, folding: Folding, table: Table, family: Portable):
        self._adder, self._folding, self._table, self._family = adder, folding, table, family
        first = adder.passes[0]
        self._wired = (0, 0) if adder.barrel else (first.x_shift, first.w_shift)
        self.latency = adder.latency(folding)
        super().__init__(adder.ports(folding))

    def elaborate(self, platform: object) -> Module:
        m, adder, folding = Module(), self._adder, self._folding
        xs = [fields(x, adder.input_bits) for x in fields(self.x, adder.input_bits * folding.taps)]
        ws = [
            fields(w, adder.weight_bits) for w in fields(self.w, adder.weight_bits * folding.taps)
        ]
        weights = [[self._weight(m, w, tap) for tap, w in enumerate(taps)] for taps in ws]
        time = adder.sum_time(folding.taps)
        # Each is a cycle early, for the copies that spread it over the array.
        restart = delay(m, delay(m, self.last | ~self.step), time - 1)
        load = pulse(m, self.last, time)
        minima, inputs = {}, []
        for pixel, taps in enumerate(xs):
            operands = [self._input(m, x, tap) for tap, x in enumerate(taps)]
            for number, row in enumerate(weights):
                if number % FILTERS_PER_CONTROL == 0:
                    restarts, loads = self._family.copy(m, restart), self._family.copy(m, load)
                minima[number, pixel] = self._sum_of_minima(m, operands, row, restarts), loads
            inputs.append((self._sum_of_inputs(m, taps, restarts), loads))

        x_sum = drain(m, inputs, cyclic=True)
        x_sum = delay(m, x_sum << self._each(m, "x_shift"), adder.barrel)
        for lane, result in enumerate(fields(self.results, adder.result_shape.width)):
            order = range(lane, folding.filters, folding.outputs)
            total = drain(m, [minima[f, p] for f in order for p in range(folding.pixels)])
            difference = (delay(m, total, adder.barrel) << 1) - x_sum
            m.d.comb += result.eq(delay(m, difference))

        draining(m, self.valid, pulse(m, self.last, self.latency - adder.lead - 1), folding.drain)
        return m

    def _each(self, m: Module, name: str) -> Value:
        return self._table.value(m, [getattr(operands, name) for operands in self._adder.passes])

    def _input(self, m: Module, x: Value, tap: int) -> _Operand:
        adder, (x_shift, w_shift) = self._adder, self._wired
        if any(p.x_offset for p in adder.passes):
            x = delay(m, x + self._each(m, "x_offset"))
        if adder.barrel:
            # Past the largest weight, all that matters is that `x` is not the smaller.
            wide = x << self._each(m, "x_shift")
            bits = max(1, *((p.w_top << p.w_shift).bit_length() for p in adder.passes))
            x = delay(m, Mux(wide[bits:].any(), (1 << bits) - 1, wide[:bits]))
        x = delay(m, x, _skew(tap))
        # Either choice is right on a tie, so `w // 2 < ceil(x / 2)` will do, in one LUT fewer.
        key = x[w_shift:] if x_shift or w_shift else _increment(x[1:], x[0])
        return _Operand(delay(m, key), self._lane_bits(delay(m, x, COMPARE_LATENCY), x_shift))

    def _weight(self, m: Module, w: Value, tap: int) -> _Operand:
        adder, (x_shift, w_shift) = self._adder, self._wired
        if adder.barrel:
            bits = max(1, *((p.w_top << p.w_shift).bit_length() for p in adder.passes))
            w = (w << self._each(m, "w_shift"))[:bits]
        w = delay(m, w, adder.conditioning + _skew(tap) + 1)
        key = w[x_shift:] if x_shift or w_shift else w[1:]
        return _Operand(key, self._lane_bits(delay(m, w), w_shift))

    def _lane_bits(self, code: Value, shift: int) -> Bits:
        return ([Const(0)] * shift + [*code])[: self._adder.lane_bits]

    def _sum_of_minima(
        self, m: Module, xs: list[_Operand], ws: list[_Operand], restart: Value
    ) -> Signal:
        sums, top = Sums(m, self._family), (1 << self._adder.lane_bits) - 1
        terms: list[Term] = []
        for tap, (x, w) in enumerate(zip(xs, ws, strict=True)):
            # The operand whose low bits the keys leave out must win only when strictly smaller.
            low, high = (x, w) if self._wired[1] else (w, x)
            select = delay(m, less(low.key, high.key))
            if tap % CHAINED_TAPS:
                terms[-1] = sums.add(terms[-1], Term(high.bits, top, _skew(tap)), low.bits, select)
            else:
                terms.append(Term([*Mux(select, Cat(*low.bits), Cat(*high.bits))], top))
        terms[-1] = sums.at(terms[-1], max(1, terms[-1].time))
        return self._finish(sums, terms, self._adder.min_sum, restart)

    def _sum_of_inputs(self, m: Module, xs: list[Value], restart: Value) -> Signal:
        # These registers are the lanes' own, which synthesis merges.
        early, top = self._adder.conditioning + COMPARE_LATENCY - 1, (1 << len(xs[0])) - 1
        terms = [
            Term([*delay(m, x, early + _skew(tap))], top, _skew(tap) - 1)
            for tap, x in enumerate(xs)
        ]
        return self._finish(Sums(m, self._family), terms, self._adder.x_sum, restart)

    def _finish(self, sums: Sums, terms: list[Term], top: int, restart: Value) -> Signal:
        time = self._adder.sum_time(self._folding.taps) - self._adder.conditioning - COMPARE_LATENCY
        total = sums.accumulate(sums.at(sums.tree(terms), time), top, restart)
        sums.build()
        return total


def _increment(value: Value, carry: Value) -> Value:
    """`value + carry` as gates, which on a few bits are cheaper than a carry chain."""
    bits = []
    for bit in value:
        bits.append(bit ^ carry)
        carry = bit & carry
    return Cat(*bits, carry)
