"""Counters whose every decision comes straight from a register."""

from collections.abc import Sequence

import numpy as np
from amaranth import Cat, Const, Module, Mux, Signal, Value, signed

from hw.cost import Cost
from hw.pipeline import delay, every
from hw.table import FIXED, Numbers, Table

Changes = Sequence[tuple[Value, Numbers]]


class Odometer:
    """Nested loops, innermost first, that advance in each cycle in which `step` is high.

    `last[n]` is high during loop n's last round; `carry[n]` is high when loop n advances, and
    `carry[-1]` when they all start over.
    """

    def __init__(self, m: Module, step: Value, counts: Sequence[Numbers], table: Table = FIXED):
        self._m, self._table = m, table
        self.index: list[Value] = []
        self.last: list[Value] = []
        self.carry = [step]
        for count in counts:
            self._add_loop(count)
            self.carry.append(step & every(self.last))

    def _add_loop(self, count: Numbers) -> None:
        m, most = self._m, int(np.max(count))
        if most == 1:
            self.index.append(Const(0))
            self.last.append(Const(1))
            return
        index, arrived = Signal(range(most)), Signal()
        last = arrived | self._table.value(m, count == 1)
        almost = index == self._table.value(m, np.maximum(count - 2, 0))
        with m.If(self.carry[-1]):
            m.d.sync += [index.eq(Mux(last, 0, index + 1)), arrived.eq(almost & ~last)]
        self.index.append(index)
        self.last.append(last)

    def reached(self, loop: int, position: Numbers, count: Numbers) -> Value:
        """High while `index[loop] >= position`, in a loop of `count` rounds."""
        m, always = self._m, self._table.value(self._m, position <= 0)
        if np.all((position <= 0) | (position >= count)):
            return always
        reached = Signal()
        arriving = self.index[loop] == self._table.value(m, np.maximum(position - 1, 0))
        with m.If(self.carry[loop]):
            m.d.sync += reached.eq((reached | arriving) & ~self.last[loop])
        return reached | always

    def address(
        self, counts: Sequence[Numbers], strides: Sequence[Numbers], lap: Numbers, bits: int,
        start: int = 0,
    ) -> Value:  # fmt: skip
        """`start + sum(index * stride)`, plus `lap` for each turn; it lags `step` by a cycle."""
        m, jumps, travelled = self._m, [], 0 * lap
        for count, stride in zip([*counts, 1], [*strides, lap], strict=True):
            jumps.append(self._table.value(m, (stride - travelled) % (1 << bits)))
            travelled = travelled + (count - 1) * stride
        jump = jumps[-1]
        for last, shorter in zip(self.last[::-1], jumps[-2::-1], strict=True):
            jump = Mux(last, jump, shorter)
        address = Signal(bits, init=start)
        m.d.sync += address.eq(address + delay(m, Mux(self.carry[0], jump, 0), reset=True))
        return address


def follow(m: Module, table: Table, step: Value, repeats: Numbers = 1) -> None:
    """Moves `table` on to its next entry after each `repeats` steps, round and round."""
    m.d.comb += table.index.eq(Odometer(m, step, [repeats, table.passes], table).index[1])


def odometer_cost(counts: Sequence[int], address_bits: int = 0) -> Cost:
    widths = [(count - 1).bit_length() for count in counts if count > 1]
    return Cost(
        lut=sum(1.7 * bits + 4 for bits in widths) + 2.2 * address_bits,
        ff=sum(widths) + len(widths) + 1.7 * address_bits,
    )


def stopwatch(m: Module, clear: Value, running: Value, bits: int) -> Value:
    """The cycles since `clear` in which `running` was high."""
    count = Signal(bits)
    m.d.sync += count.eq(Mux(clear, 0, count + running))
    return count


def window_ends(
    m: Module, step: Value, length: Numbers, span: Numbers, hop: Numbers, table: Table = FIXED,
    restart: Value = Const(0),
) -> Value:  # fmt: skip
    """High at each place in a line of `length` that ends a window of `span`, one every `hop`.

    Each of the table's passes must begin with a `restart`.
    """
    line_end = Odometer(m, step, [length], table).last[0] | restart
    first, most = int(np.ravel(span)[0]), int(max(np.max(span), np.max(hop), 2))
    ahead, ending = Signal(range(most), init=first - 1), Signal(init=first == 1)
    lead, gap, at_once, always = (
        table.value(m, n) for n in (span - 1, hop - 1, span == 1, hop == 1)
    )
    with m.If(step | restart):
        m.d.sync += [
            ahead.eq(Mux(line_end, lead, Mux(ending, gap, ahead - 1))),
            ending.eq(Mux(line_end, at_once, Mux(ending, always, ahead == 1))),
        ]
    return ending


def window_ends_cost(length: int, span: int) -> Cost:
    return odometer_cost([length, span])


def solvent(
    m: Module, table: Table, start: int, limit: int, changes: Changes, *,
    earn: Value = Const(0), spend: Value | None = None,
) -> Value:  # fmt: skip
    """Keeps a balance between `-limit` and `limit`, and returns whether it is not negative.

    `earn` or `spend` moves it by one in the next cycle; the first of `changes` whose condition
    holds moves it a cycle later. A user debits what it will need and waits for solvency, so that
    the sign bit does the work of a comparator.
    """
    shape = signed(limit.bit_length() + 1)
    bias, carry = (0, earn) if spend is None else (-1, ~spend)
    balance, change = Signal(shape, init=start), Signal(shape, init=bias)
    chosen: Value = Const(bias)
    for condition, amount in reversed(changes):
        chosen = Mux(condition, table.value(m, amount + bias), chosen)
    m.d.sync += [change.eq(chosen), balance.eq((Cat(carry, balance) + Cat(carry, change))[1:])]
    return ~balance[-1]


def balance_cost(limit: int) -> Cost:
    return Cost(lut=limit.bit_length() + 10, ff=limit.bit_length() + 4)
