"""Between memory words and other beats: a step's weights, or a few codes of a layer's own width."""

from collections.abc import Sequence

import numpy as np
from amaranth import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.counters import Odometer, follow
from hw.pipeline import delay, fields, power_of_two, pulse, widened
from hw.sdram.controller import WORD_BITS
from hw.streams import SkidBuffer, beats
from hw.table import Table


def stored_bits(bits: int) -> int:
    """A code's place in a memory word."""
    return max(4, power_of_two(bits))


class WideGather(Component):
    """Joins `parts` memory words. Its registers span the chip, so each enable is one too."""

    def __init__(self, parts: int):
        super().__init__({"i": In(beats(WORD_BITS)), "o": Out(beats(WORD_BITS * parts))})

    def elaborate(self, platform: object) -> Module:
        m, full, places = Module(), Signal(), fields(self.o.payload, WORD_BITS)
        taken, given = self.i.valid & ~full, self.o.valid & self.o.ready
        part, word = Signal(len(places), init=1), delay(m, self.i.payload, 2)
        stepped, ended = pulse(m, taken), Odometer(m, taken, [len(places)]).carry[-1]
        m.d.comb += self.i.ready.eq(~full)
        m.d.sync += [
            full.eq(ended | (full & ~given)),
            self.o.valid.eq(pulse(m, ended, 2) | (self.o.valid & ~given)),
        ]
        with m.If(stepped):
            m.d.sync += part.eq(part.rotate_left(1))
        for own, place in zip(part, places, strict=True):
            held, enable = Signal(WORD_BITS, reset_less=True), pulse(m, stepped & own)
            m.d.comb += place.eq(held)
            with m.If(enable):
                m.d.sync += held.eq(word)
        return m


class _Packing(Component):
    """Layer n has `words[n]` words, with codes of `widths[n]`; a beat has `lanes` of `bits`."""

    def __init__(
        self,
        widths: Sequence[int],
        words: Sequence[int],
        lanes: int,
        bits: int,
        sides: tuple[int, int],
    ):
        self._widths, self._words, self._lanes, self._bits = np.array(widths), words, lanes, bits
        super().__init__({"i": In(beats(sides[0])), "o": Out(beats(sides[1]))})

    def _count(self, m: Module, step: Value) -> tuple[dict[int, Value], Value, Value]:
        """Which width applies, whether a beat ends its word, and whether those two are settled."""
        table = Table(len(self._words))
        counts = [WORD_BITS // (self._lanes * self._widths), np.array(self._words)]
        loops = Odometer(m, step, counts, table)
        follow(m, table, loops.carry[-1])
        chosen = {int(n): table.value(m, self._widths == n) for n in sorted(set(self._widths))}
        return chosen, loops.last[0], pulse(m, ~loops.carry[-1])


class Packer(_Packing):
    def __init__(self, widths: Sequence[int], words: Sequence[int], lanes: int, bits: int):
        super().__init__(widths, words, lanes, bits, (lanes * bits, WORD_BITS))

    def elaborate(self, platform: object) -> Module:
        m, taken, codes = Module(), self.i.valid & self.i.ready, fields(self.i.payload, self._bits)
        chosen, word_end, settled = self._count(m, taken)
        word = Signal(WORD_BITS, reset_less=True)
        m.d.comb += [
            self.i.ready.eq(settled & (self.o.ready | ~self.o.valid)),
            self.o.payload.eq(word),
        ]
        m.d.sync += self.o.valid.eq((taken & word_end) | (self.o.valid & ~self.o.ready))
        for width, applies in chosen.items():
            with m.If(taken & applies):
                entering = (widened(code[:width], width) for code in codes)
                m.d.sync += word.eq(Cat(word[width * self._lanes :], *entering))
        return m


class Unpacker(_Packing):
    def __init__(self, widths: Sequence[int], words: Sequence[int], lanes: int, bits: int):
        super().__init__(widths, words, lanes, bits, (WORD_BITS, lanes * bits))

    def elaborate(self, platform: object) -> Module:
        m, step, word, full = Module(), Signal(), Signal(WORD_BITS, reset_less=True), Signal()
        m.submodules.skid = skid = SkidBuffer(len(self.o.payload))
        wiring.connect(m, skid.o, wiring.flipped(self.o))
        chosen, word_end, settled = self._count(m, step)
        m.d.comb += [
            skid.i.valid.eq(full & settled),
            step.eq(skid.i.valid & skid.i.ready),
            self.i.ready.eq(~full | (step & word_end)),
        ]
        for width, applies in chosen.items():
            with m.If(applies):
                codes = zip(fields(skid.i.payload, self._bits), fields(word, width), strict=False)
                m.d.comb += [lane.eq(code) for lane, code in codes]
                with m.If(step):
                    m.d.sync += word.eq(word[width * self._lanes :])
        with m.If(self.i.ready):
            m.d.sync += [word.eq(self.i.payload), full.eq(self.i.valid)]
        return m
