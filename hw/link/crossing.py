"""Carries a slow stream between two unrelated clocks."""

from amaranth import Module, Signal
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.streams import beats


class Crossing(Component):
    """Passes one beat in about four cycles of each clock.

    The word stands still from before its request is seen until it is answered, so only those two
    bits need synchronizers. Both domains must be reset together.
    """

    def __init__(self, bits: int, source: str, sink: str):
        self._source, self._sink = source, sink
        super().__init__({"i": In(beats(bits)), "o": Out(beats(bits))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        source, sink = m.d[self._source], m.d[self._sink]
        request, answer, seen_request, seen_answer = (Signal() for _ in range(4))
        m.submodules.there = FFSynchronizer(request, seen_request, o_domain=self._sink)
        m.submodules.back = FFSynchronizer(answer, seen_answer, o_domain=self._source)
        word = Signal.like(self.i.payload, reset_less=True)
        m.d.comb += self.o.payload.eq(word)
        with m.If(self.i.valid & self.i.ready):
            source += [word.eq(self.i.payload), request.eq(~request), self.i.ready.eq(0)]
        with m.Else():
            source += self.i.ready.eq(request == seen_answer)
        with m.If(self.o.valid & self.o.ready):
            sink += [answer.eq(~answer), self.o.valid.eq(0)]
        with m.Else():
            sink += self.o.valid.eq(seen_request != answer)
        return m
