"""Pipelined sums on carry chains: trees, accumulators and the drain behind them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from hw.cost import Cost
from hw.counters import Odometer
from hw.families.portable import Addition, Bits, Portable
from hw.pipeline import delay

# A longer carry chain saves a column, but timing analysis walks its whole length.
CHAIN_COLUMNS = 18
FILTERS_PER_CONTROL = 4
_ZERO = Const(0)


@dataclass(frozen=True)
class Term:
    """An unsigned value of at most `top` that is ready `time` cycles after the operands.

    It counts `2**shift` times.
    """

    bits: Bits
    top: int
    time: int = 0
    shift: int = 0


class Sums:
    """Collects the additions of one dot product, and builds them on shared carry chains."""

    def __init__(self, m: Module, family: Portable):
        self._m, self._family = m, family
        self._additions: list[Addition] = []

    def add(
        self, base: Term, other: Term, chosen: Bits = (), select: Value = Const(0),
        carry: Value = Const(0),
    ) -> Term:  # fmt: skip
        """Registers `base + (chosen if select else other) + carry`.

        `chosen` is bounded like `other`, which must not have the smaller shift.
        """
        below = other.shift - base.shift
        top = base.top + (other.top + (not isinstance(carry, Const)) << below)
        upper, lower = base.bits[below:], [*base.bits, *[_ZERO] * below][:below]
        total = self._total((top >> below).bit_length(), upper, other.bits, chosen, select, carry)
        return Term(self._registered([*lower, *total], 1), top, other.time + 1, base.shift)

    def _total(self, width: int, *operands: Any) -> Bits:
        self._additions.append(Addition(total := Signal(width), *operands))
        return [*total]

    def choose(self, select: Value, chosen: Bits, otherwise: Bits) -> Bits:
        """In plain LUTs, without a register."""
        word = Signal(len(chosen), name="row")  # Slicing a signal is quicker than an expression.
        self._m.d.comb += word.eq(Mux(select, Cat(*chosen), Cat(*otherwise)))
        return [*word]

    def count_threes(self, a: Value, b: Value, c: Value) -> list[Bits]:
        """Counts each column of three words, in plain LUTs: quick enough to follow other logic."""
        low, high = (delay(self._m, word) for word in (a ^ b ^ c, a & b | c & (a | b)))
        return [[*count] for count in zip(low, high, strict=True)]

    def _registered(self, bits: Bits, cycles: int) -> Bits:
        return [*delay(self._m, Cat(*bits), cycles)]

    def tree(self, terms: Sequence[Term]) -> Term:
        """Adds the two earliest terms until one is left."""
        terms = list(terms)
        while len(terms) > 1:
            early, late, *terms = sorted(terms, key=lambda term: (term.time, term.shift, term.top))
            low, high = sorted([self.at(early, late.time), late], key=lambda term: term.shift)
            terms.append(self.add(low, high))
        return terms[0]

    def at(self, term: Term, time: int) -> Term:
        if time == term.time or all(isinstance(bit, Const) for bit in term.bits):
            return replace(term, time=time)
        return replace(term, bits=self._registered(term.bits, time - term.time), time=time)

    def accumulate(
        self, term: Term, top: int, restart: Value, carry: Value = Const(0),
        start: Value = Const(0, 0),
    ) -> Signal:  # fmt: skip
        """The running sum: only `start + term + carry` in the cycle after `restart`."""
        total, running = Signal(top.bit_length()), Signal(top.bit_length(), reset_less=True)
        # Bits that a restart leaves at 0 can be cleared after the addition instead of before it.
        early = (term.top + 1).bit_length()
        early = early if self._family.clears_after_adding and not len(start) else len(total)
        self._m.d.sync += running.eq(Cat(total[:early], Mux(restart, 0, total[early:])))
        # It overflows while the array idles, so it shares its chain with no other.
        first = [Const.cast(bit) if isinstance(start, Const) else bit for bit in start]
        first = first if early >= len(total) else [_ZERO] * early + [*running[early:]]
        self._family.add(self._m, [Addition(total, term.bits, [*running], first, restart, carry)])
        return running

    def build(self) -> None:
        for chain in chains([len(addition.total) for addition in self._additions]):
            # Earlier additions have the slower inputs, so they go where the chain ends.
            self._family.add(self._m, [self._additions[n] for n in reversed(chain)])


class DrySums(Sums):
    """Builds nothing, and tells what `Sums` would have cost."""

    BIT = Signal()  # Stands for any bit that is not a constant.

    def __init__(self) -> None:
        self._widths: list[int] = []
        self._luts = self._flip_flops = 0

    def _total(self, width: int, *operands: Any) -> Bits:
        self._widths.append(width)
        return [self.BIT] * width

    def count_threes(self, a: Value, b: Value, c: Value) -> list[Bits]:
        self._luts, self._flip_flops = self._luts + 2 * len(a), self._flip_flops + 2 * len(a)
        return [[self.BIT] * 2] * len(a)

    def choose(self, select: Value, chosen: Bits, otherwise: Bits) -> Bits:
        self._luts += len(chosen)
        return [self.BIT] * len(chosen)

    def _registered(self, bits: Bits, cycles: int) -> Bits:
        self._flip_flops += cycles * sum(not isinstance(bit, Const) for bit in bits)
        return [self.BIT] * len(bits)

    @property
    def cost(self) -> Cost:
        return Cost(lut=self._luts + chain_luts(self._widths), ff=self._flip_flops)


def chains(widths: Sequence[int]) -> list[list[int]]:
    """Groups neighbouring additions, by number, into chains of at most `CHAIN_COLUMNS`."""
    groups: list[list[int]] = []
    columns = CHAIN_COLUMNS
    for number, width in enumerate(widths):
        if columns + width > CHAIN_COLUMNS:
            groups.append([])
            columns = 1
        groups[-1].append(number)
        columns += width
    return groups


def chain_luts(widths: Sequence[int]) -> int:
    return sum((sum(widths[n] for n in chain) + 2) // 2 * 2 for chain in chains(widths))


def tree_widths(terms: Sequence[tuple[int, int]]) -> tuple[list[int], int]:
    """For terms of (time, top): the widths of `Sums.tree`'s additions, and its result's time."""
    terms, widths = list(terms), []
    while len(terms) > 1:
        early, late, *terms = sorted(terms)
        terms.append((late[0] + 1, early[1] + late[1]))
        widths.append(terms[-1][1].bit_length())
    return widths, terms[0][0]


def drain(m: Module, sums: Sequence[tuple[Value, Value]], *, cyclic: bool = False) -> Value:
    """Takes each (sum, load) when `load` is high, then shows the sums one a cycle, in order."""
    held = [Signal(len(total), reset_less=True) for total, _ in sums]
    for (total, load), here, behind in zip(sums, held, [*held[1:], None], strict=True):
        last = held[0] if cyclic else total
        m.d.sync += here.eq(Mux(load, total, last if behind is None else behind))
    return held[0]


def draining(m: Module, valid: Signal, start: Value, cycles: int) -> None:
    """Holds `valid` high for `cycles` cycles after each `start`."""
    counted = Odometer(m, valid, [cycles]).last[0]
    m.d.sync += valid.eq(start | (valid & ~counted))
