"""Lattice iCE40: no RAM in its LUTs, and one logic cell for a LUT, its carry and its flip-flop."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from amaranth import Cat, ClockSignal, Const, Instance, Module, Signal, Value
from amaranth.lib.memory import Memory

from hw.cost import Cost
from hw.families.portable import (
    MUX_LUTS,
    Addition,
    Portable,
    Product,
    RamPorts,
    connect_writer,
    long_addition,
)
from hw.pipeline import fields, pack, widened

# The share of flip-flops that follow no LUT of their own, and so take a cell each.
LONE_FLIP_FLOPS = 0.33

# SB_MAC16's registers and outputs, as one multiplier and as two of half its width.
_WHOLE = {"PIPELINE_16x16_MULT_REG2": 1, "TOPOUTPUT_SELECT": 3, "BOTOUTPUT_SELECT": 3}
_HALVES = {
    "MODE_8x8": 1, "TOP_8x8_MULT_REG": 1, "BOT_8x8_MULT_REG": 1,
    "TOPOUTPUT_SELECT": 2, "BOTOUTPUT_SELECT": 2,
}  # fmt: skip
_WRITE_PINS = {"WCLK": 1, "WCLKE": 1, "WE": 1, "WADDR": 11, "MASK": 16, "WDATA": 16}
_IDLE_PINS = "AHOLD", "BHOLD", "IRSTTOP", "IRSTBOT"


class Ice40(Portable):
    block_shapes = ((256, 16), (512, 8), (1024, 4), (2048, 2))
    block_output_registers = False
    clears_after_adding = True
    logic_ram_style = "logic"
    multiplier_bits = 16
    multiplier_latency = 2

    def products_per_dsp(self, bits: int) -> int:
        return 2 if 2 * bits <= self.multiplier_bits else 1

    def logic_ram_cost(self, depth: int, bits: int) -> Cost:
        return Cost(lut=MUX_LUTS * (depth - 1) * bits + depth, ff=depth * bits)

    def occupied(self, cost: Cost) -> Cost:
        return replace(cost, lut=cost.lut + LONE_FLIP_FLOPS * cost.ff)

    def add(self, m: Module, additions: Sequence[Addition]) -> None:
        long_addition(m, additions)

    def multiply(self, m: Module, products: Sequence[Product]) -> None:
        """Yosys can miscompile an inferred multiplier that has registers."""

        def mode(p: Product) -> tuple[int, bool, bool]:
            sharing = self.products_per_dsp(max(len(p.a), len(p.b)))
            return sharing, p.a.shape().signed, p.b.shape().signed

        for (sharing, a_signed, b_signed), group in groupby(sorted(products, key=mode), mode):
            alike, bits = [*group], self.multiplier_bits // sharing
            settings = {"A_REG": 1, "B_REG": 1, "A_SIGNED": a_signed, "B_SIGNED": b_signed}
            settings |= _HALVES if sharing == 2 else _WHOLE
            cell: dict[str, Any] = {f"p_{key}": Const(value) for key, value in settings.items()}
            cell |= {f"i_{pin}": Const(0) for pin in _IDLE_PINS}
            for first in range(0, len(alike), sharing):
                own, results = alike[first : first + sharing], Signal(32)
                a, b = (
                    Cat(*(widened(p.a, bits) for p in own)),
                    Cat(*(widened(p.b, bits) for p in own)),
                )
                m.submodules += Instance(
                    "SB_MAC16", i_CLK=ClockSignal(), i_CE=Const(1), i_A=widened(a, 16),
                    i_B=widened(b, 16), o_O=results, **cell,
                )  # fmt: skip
                for product, result in zip(own, fields(results, 2 * bits), strict=False):
                    m.d.comb += product.result.eq(result)

    def block_ram(self, m: Module, ports: RamPorts, depth: int, init: Sequence[int]) -> None:
        """The second register is in logic cells."""
        word = self._rom(m, ports, init) if init else self._ram(m, ports, depth)
        with m.If(ports.read):
            m.d.sync += ports.read_data.eq(word)

    def _rom(self, m: Module, ports: RamPorts, words: Sequence[int]) -> Value:
        """Yosys 0.71 loses bits of an inferred ROM that does not fill its blocks."""
        if not (width := self.block_width(len(words))):
            raise ValueError(f"a block RAM is at most 2048 words deep, not {len(words)}")
        # Each of the 256 rows interleaves the bits of `pitch` words.
        pitch, bits = 16 // width, list[Value]()
        mode, address = pitch.bit_length() - 1, widened(ports.read_address, 11)
        for low in range(0, len(ports.read_data), width):
            rows, data = [0] * 256, Signal(16)
            for place, word in enumerate(words):
                own = [word >> low + bit & 1 for bit in range(width)]
                rows[place % 256] |= pack(own, pitch) << place // 256
            cell: dict[str, Any] = {
                f"p_INIT_{n:X}": Const(pack(rows[16 * n : 16 * n + 16], 16), 256) for n in range(16)
            }
            cell |= {f"i_{pin}": Const(0, size) for pin, size in _WRITE_PINS.items()}
            m.submodules += Instance(
                "SB_RAM40_4K", p_READ_MODE=mode, p_WRITE_MODE=mode, i_RCLK=ClockSignal(),
                i_RCLKE=ports.read, i_RE=Const(1), i_RADDR=address, o_RDATA=data, **cell,
            )  # fmt: skip
            bits += [data[bit * pitch + (pitch - 1) // 2] for bit in range(width)]
        return Cat(*bits)

    def _ram(self, m: Module, ports: RamPorts, depth: int) -> Value:
        attributes = {"ram_style": "block", "no_rw_check": "1"}
        memory: Memory = Memory(shape=len(ports.read_data), depth=depth, init=[], attrs=attributes)
        m.submodules += memory
        connect_writer(m, memory, ports)
        reader = memory.read_port()
        m.d.comb += [reader.addr.eq(ports.read_address), reader.en.eq(ports.read)]
        return reader.data
