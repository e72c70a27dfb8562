"""Each primitive in plain Amaranth: the definition that a family's own form must equal."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from hw.cost import Cost
from hw.pipeline import ceil_div, delay

MUX_LUTS = 0.67  # For each bit of each input after the first.

Bits = Sequence[Value]


@dataclass(frozen=True)
class Addition:
    """`total = base + (otherwise, or chosen if select) + carry`, unsigned and without a register.

    Operands are lists of bits, so that a family can see the constant ones.
    """

    total: Signal
    base: Bits
    otherwise: Bits
    chosen: Bits = ()
    select: Value = field(default_factory=lambda: Const(0))
    carry: Value = field(default_factory=lambda: Const(0))

    @property
    def shape(self) -> tuple:
        """All that its circuit depends on: the widths, and the bits that are constants."""
        operands = self.base, self.otherwise, self.chosen, [self.select, self.carry]
        return len(self.total), *(
            tuple(bit.value if isinstance(bit, Const) else None for bit in bits)
            for bits in operands
        )

    def with_operands(self, inputs: list[Signal]) -> Addition:
        """One of the same shape on new signals, which it adds to `inputs`."""
        width, *operands = self.shape
        bits: list[Bits] = [[Signal() if n is None else Const(n) for n in own] for own in operands]
        inputs += [bit for own in bits for bit in own if isinstance(bit, Signal)]
        return Addition(Signal(width), bits[0], bits[1], bits[2], *bits[3])


def long_addition(m: Module, additions: Sequence[Addition]) -> None:
    """Builds neighbours as one. A column whose two operands are the same bit shows the carry that
    reaches it, and passes that bit on as the next one."""
    columns: list[tuple[Value, Value, Value]] = []
    for addition in additions:
        carry, width = addition.carry, len(addition.total)
        if columns and all(isinstance(bit, Const) for bit in columns[-1][:2]):
            columns[-1] = carry, carry, columns[-1][2]
        elif not isinstance(carry, Const):
            columns.append((carry, carry, Signal()))
        other = addition.otherwise
        if not isinstance(addition.select, Const):
            m.d.comb += (word := Signal(width)).eq(
                Mux(addition.select, Cat(*addition.chosen), Cat(*other))
            )
            other = [*word[: max(len(addition.chosen), len(other))]]
        base, other = ([*bits, *[Const(0)] * width][:width] for bits in (addition.base, other))
        columns += zip(base, other, addition.total, strict=True)
    a, b, totals = (Cat(*side) for side in zip(*columns, strict=True))
    m.d.comb += totals.eq(a + b)


@dataclass(frozen=True)
class Product:
    """`result` becomes the low bits of `a * b`; either operand may be signed."""

    result: Signal
    a: Value
    b: Value


@dataclass(frozen=True)
class RamPorts:
    write: Value
    write_address: Value
    write_data: Value
    read: Value
    read_address: Value
    read_data: Signal


def connect_writer(m: Module, memory: Memory, ports: RamPorts) -> None:
    if not isinstance(ports.write, Const):
        writer = memory.write_port()
        m.d.comb += [
            writer.en.eq(ports.write),
            writer.addr.eq(ports.write_address),
            writer.data.eq(ports.write_data),
        ]


class Portable:
    """Sizes are those of the 18 kbit block RAM and 18-bit multiplier that most families have."""

    block_shapes: tuple[tuple[int, int], ...] = (
        (512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1),
    )  # fmt: skip
    block_output_registers = True
    clears_after_adding = False  # The LUT of a carry chain has room for that, but not for a choice.
    logic_ram_style = "distributed"
    multiplier_bits = 18
    multiplier_latency = 3

    def products_per_dsp(self, bits: int) -> int:
        """For operands of at most `bits`."""
        return 1

    def logic_ram_cost(self, depth: int, bits: int) -> Cost:
        """Six LUTs hold sixteen words of four bits."""
        pages = ceil_div(depth, 16)
        return Cost(lut=6 * pages * ceil_div(bits, 4) + MUX_LUTS * (pages - 1) * bits + pages)

    def occupied(self, cost: Cost) -> Cost:
        """What logic of that size takes up on the chip."""
        return cost

    def block_width(self, depth: int) -> int | None:
        """The bits that one block gives at `depth`; None if no block is that deep."""
        return next((width for words, width in self.block_shapes if depth <= words), None)

    def blocks(self, depth: int, bits: int) -> int | None:
        width = self.block_width(depth)
        return ceil_div(bits, width) if width else None

    def add(self, m: Module, additions: Sequence[Addition]) -> None:
        """Builds neighbouring additions. All but the last must be too wide to overflow."""
        for a in additions:
            other = Mux(a.select, Cat(*a.chosen), Cat(*a.otherwise))
            m.d.comb += a.total.eq(Cat(*a.base) + other + a.carry)

    def multiply(self, m: Module, products: Sequence[Product]) -> None:
        """Each takes `multiplier_latency` cycles, and operands of at most `multiplier_bits`."""
        for p in products:
            m.d.comb += p.result.eq(delay(m, p.a * p.b, self.multiplier_latency))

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
        connect_writer(m, memory, ports)
        reader, word = memory.read_port(domain="comb"), Signal.like(ports.read_data)
        m.d.comb += reader.addr.eq(ports.read_address)
        with m.If(ports.read):
            m.d.sync += word.eq(reader.data)
        return word
