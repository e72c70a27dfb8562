"""Lattice ECP5: instantiated carry chains, and block RAMs and multipliers with their registers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from amaranth import ClockSignal, Const, Instance, Module, Signal, Value

from hw.families.portable import Addition, Bits, Portable, Product, RamPorts, long_addition
from hw.pipeline import ceil_div, pack, widened

ZERO, ONE = Const(0), Const(1)
_DSP_REGISTERS = "INPUTA", "INPUTB", "PIPELINE", "OUTPUT"


class _Column(NamedTuple):
    """Half a CCU2C: one bit of `base + (chosen if select else otherwise)`.

    One that `feeds` only shows the carry that reaches it, and passes `base` on as the next.
    """

    base: Value = ZERO
    select: Value = ZERO
    otherwise: Value = ZERO
    chosen: Value = ZERO
    total: Value | None = None
    feeds: bool = False

    @property
    def empty(self) -> bool:
        pins = self.base, self.otherwise, self.chosen
        return all(isinstance(pin, Const) and not pin.value for pin in pins)

    def ports(self, half: int) -> dict[str, Any]:
        pins = self.base, self.select, self.otherwise, self.chosen
        table = 0
        for row in range(16):
            a, b, c, d = (
                pin.value if isinstance(pin, Const) else row >> n & 1 for n, pin in enumerate(pins)
            )
            # Rows 0 to 3 double as the carry that a column makes when it does not pass one on.
            table |= (a if row < 4 else 0 if self.feeds else a ^ (d if b else c)) << row
        ports: dict[str, Any] = {f"p_INIT{half}": Const(table, 16), f"p_INJECT1_{half}": "NO"}
        for name, pin in zip("ABCD", pins, strict=True):
            ports[f"i_{name}{half}"] = ONE if isinstance(pin, Const) else pin  # High needs no wire.
        if self.total is not None:
            ports[f"o_S{half}"] = self.total
        return ports


def _bit(bits: Bits, index: int) -> Value:
    return bits[index] if index < len(bits) else ZERO


def _columns(addition: Addition) -> Iterator[_Column]:
    for n, total in enumerate(addition.total):
        selects = n < max(len(addition.chosen), len(addition.otherwise))
        yield _Column(
            _bit(addition.base, n), addition.select if selects else ZERO,
            _bit(addition.otherwise, n), _bit(addition.chosen, n), total,
        )  # fmt: skip


class Ecp5(Portable):
    _replaced: dict[tuple, Sequence[Addition]] | None = None

    @contextmanager
    def word_wide(self) -> Iterator[dict[tuple, Sequence[Addition]]]:
        """Meanwhile, each chain is a plain `long_addition`; it collects one of each shape."""
        self._replaced = {}
        try:
            yield self._replaced
        finally:
            self._replaced = None

    def add(self, m: Module, additions: Sequence[Addition]) -> None:
        """One carry chain serves them all, since none passes a carry to the next.

        An open carry input saves nextpnr's feed-in cell; the first column stops whatever arrives
        on it. An addition's carry comes in through the empty top column of the one before.
        """
        if self._replaced is not None:
            self._replaced[tuple(addition.shape for addition in additions)] = additions
            long_addition(m, additions)
            return
        columns = [_Column()]
        for addition in additions:
            if not isinstance(addition.carry, Const):
                total = columns.pop().total if columns[-1].empty else None
                columns.append(_Column(addition.carry, total=total, feeds=True))
            columns += _columns(addition)
        columns += [_Column()] * (len(columns) % 2)
        carry_in: dict[str, Any] = {}
        for start in range(0, len(columns), 2):
            carry = Signal()
            ports = columns[start].ports(0) | columns[start + 1].ports(1)
            m.submodules += Instance("CCU2C", o_COUT=carry, **carry_in, **ports)
            carry_in = {"i_CIN": carry}

    def multiply(self, m: Module, products: Sequence[Product]) -> None:
        """Yosys never infers a multiplier's registers, without which it stops near 145 MHz."""
        for product in products:
            cell: dict[str, Any] = {"i_CLK0": ClockSignal(), "i_CE0": ONE, "i_RST0": ZERO}
            cell |= {f"p_REG_{name}_CLK": "CLK0" for name in _DSP_REGISTERS} | {"p_GSR": "DISABLED"}
            for side, operand in (("A", product.a), ("B", product.b)):
                cell |= {f"i_{side}{n}": bit for n, bit in enumerate(widened(operand, 18))}
                cell |= {f"i_SIGNED{side}": Const(operand.shape().signed), f"i_SOURCE{side}": ZERO}
            cell |= {f"o_P{n}": bit for n, bit in enumerate(product.result)}
            m.submodules += Instance("MULT18X18D", **cell)

    def copy(self, m: Module, bit: Value) -> Value:
        copy = Signal()
        m.submodules += Instance("FD1S3AX", a_keep=1, i_CK=ClockSignal(), i_D=bit, o_Q=copy)
        return copy

    def block_ram(self, m: Module, ports: RamPorts, depth: int, init: Sequence[int]) -> None:
        """Yosys never infers the output register, without which a block stops near 150 MHz."""
        width = self.block_width(depth)
        if width is None:
            raise ValueError(f"a block RAM is at most 16384 words deep, not {depth}")
        for low in range(0, len(ports.read_data), width):
            words = [word >> low & ((1 << width) - 1) for word in init]
            cell = _block_ports(ports, slice(low, low + width), width) | _contents(words, width)
            m.submodules += Instance("DP16KD", **cell)


def _block_ports(ports: RamPorts, lanes: slice, width: int) -> dict[str, Any]:
    """Port A writes and port B reads; at 36 bits each borrows the other's data pins."""
    unused = {1: 0, 2: 1, 4: 2, 9: 3, 18: 4, 36: 5}[width]
    byte_enables = [ONE] * (width // 9 if width >= 18 else 0)
    write_address = byte_enables + [ZERO] * (unused - len(byte_enables)) + [*ports.write_address]
    read_address = [ZERO] * unused + [*ports.read_address]
    cell: dict[str, Any] = {"p_GSR": "DISABLED", "p_RESETMODE": "SYNC"}
    for side, address, enable, write in (
        ("A", write_address, ports.write, ONE),
        ("B", read_address, ports.read, ZERO),
    ):
        cell |= {f"p_DATA_WIDTH_{side}": width, f"p_REGMODE_{side}": "OUTREG"}
        cell |= {f"i_CLK{side}": ClockSignal(), f"i_CE{side}": enable, f"i_WE{side}": write}
        cell |= {f"i_OCE{side}": ports.read, f"i_RST{side}": ZERO}
        cell |= {f"i_CS{side}{n}": ZERO for n in range(3)}
        cell |= {f"i_AD{side}{n}": _bit(address, n) for n in range(14)}
    written = [*ports.write_data[lanes]]
    cell |= {f"i_DI{'AB'[n // 18]}{n % 18}": _bit(written, n) for n in range(36)}
    for n, bit in enumerate(ports.read_data[lanes]):
        cell[f"o_DO{'AB'[n // 18] if width == 36 else 'B'}{n % 18}"] = bit
    return cell


def _contents(words: list[int], width: int) -> dict[str, Any]:
    """INITVAL rows hold sixteen 18-bit cells at a pitch of 20; narrow words skip each ninth bit."""
    if width < 9:
        words = [pack(words[n : n + 8 // width], width) for n in range(0, len(words), 8 // width)]
    if width < 18:
        words = [pack(words[n : n + 2], 9) for n in range(0, len(words), 2)]
    if width == 36:
        words = [half for word in words for half in (word % (1 << 18), word >> 18)]
    return {
        f"p_INITVAL_{row:02X}": Const(pack(words[16 * row : 16 * row + 16], 20), 320)
        for row in range(ceil_div(len(words), 16))
    }
