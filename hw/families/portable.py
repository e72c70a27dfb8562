"""Each primitive in plain Amaranth: the definition that a family's own form must equal."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from hw.pipeline import ceil_div, delay

Bits = Sequence[Value]


@dataclass(frozen=True)
class Addition:
    """`total = base + (otherwise, or chosen if select)`, unsigned and without a register.

    Operands are lists of bits, so that a family can see the constant ones.
    """

    total: Signal
    base: Bits
    otherwise: Bits
    chosen: Bits = ()
    select: Value = field(default_factory=lambda: Const(0))


@dataclass(frozen=True)
class RamPorts:
    write: Value
    write_address: Value
    write_data: Value
    read: Value
    read_address: Value
    read_data: Signal


class Portable:
    """Sizes are those of an 18 kbit block RAM, which most families have."""

    block_shapes: tuple[tuple[int, int], ...] = (
        (512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1),
    )  # fmt: skip

    def block_width(self, depth: int) -> int | None:
        """The bits that one block gives at `depth`; None if no block is that deep."""
        return next((width for words, width in self.block_shapes if depth <= words), None)

    def blocks(self, depth: int, bits: int) -> int | None:
        width = self.block_width(depth)
        return ceil_div(bits, width) if width else None

    def add(self, m: Module, additions: Sequence[Addition]) -> None:
        """Builds neighbouring additions. All but the last must be too wide to overflow."""
        for a in additions:
            m.d.comb += a.total.eq(Cat(*a.base) + Mux(a.select, Cat(*a.chosen), Cat(*a.otherwise)))

    def copy(self, m: Module, bit: Value) -> Value:
        """A register that synthesis keeps apart from its twins, to split a large fan-out."""
        return delay(m, bit)

    def block_ram(self, m: Module, ports: RamPorts, depth: int, init: Sequence[int]) -> None:
        """Data follows its address by two cycles in which `read` is high."""
        word = self.logic_ram(m, ports, depth, init, attributes={})
        with m.If(ports.read):
            m.d.sync += ports.read_data.eq(word)

    def logic_ram(
        self, m: Module, ports: RamPorts, depth: int, init: Sequence[int], attributes: dict
    ) -> Value:
        """Returns data that follows its address by one cycle in which `read` is high."""
        memory: Memory = Memory(
            shape=len(ports.read_data), depth=depth, init=init, attrs=attributes
        )
        m.submodules += memory
        if not isinstance(ports.write, Const):
            writer = memory.write_port()
            m.d.comb += [
                writer.en.eq(ports.write),
                writer.addr.eq(ports.write_address),
                writer.data.eq(ports.write_data),
            ]
        reader, word = memory.read_port(domain="comb"), Signal.like(ports.read_data)
        m.d.comb += reader.addr.eq(ports.read_address)
        with m.If(ports.read):
            m.d.sync += word.eq(reader.data)
        return word
