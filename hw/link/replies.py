"""Turns the core's scores into the board's messages, seven bits a byte."""

from collections.abc import Sequence

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.counters import Odometer
from hw.link.spec import LinkSpec
from hw.pipeline import fields
from hw.streams import beats


def _septets(value: Value, count: int = 0) -> list[Value]:
    return fields(Cat(value, Const(0, max(0, 7 * count - len(value)))), 7)


class Replies(Component):
    """Gives a byte a cycle. `checksum` must cover each earlier one that was `checked`.

    A self-test's reply also has `cycles` and `ticks`, which must be standing still by then.
    The other ports meet those of `Requests`.
    """

    def __init__(self, spec: LinkSpec):
        self._spec, counts = spec, spec.replay.count_bits
        super().__init__({
            "i": In(beats(spec.replay.result_bits)), "o": Out(beats(8)),
            "checked": Out(1), "checksum": In(32), "cycles": In(counts), "ticks": In(counts),
            "answered": Out(1), "silent": Out(1), "greet": In(1), "complain": In(1),
            "unchecked": In(1), "muted": In(1), "testing": In(1),
            **({"loaded": In(1)} if spec.unloaded_identity else {}),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, spec, words, scores = (
            Module(),
            self._spec,
            self._spec.vocabulary,
            self._spec.replay.scores,
        )
        place, offered = Signal(range(len(spec.identity))), Signal()
        sent = offered & (self.o.ready | self.muted)
        loops = Odometer(
            m, self.i.valid & self.i.ready, [scores.channels, spec.replay.score_pixels]
        )
        m.d.comb += self.o.valid.eq(offered & ~self.muted)

        def say(parts: Sequence[Value], when: Value = Const(1), checked: bool = True) -> Value:
            """Returns when the last part goes."""
            index = place[: (len(parts) - 1).bit_length()]
            last = index == len(parts) - 1
            m.d.comb += [offered.eq(when), self.o.payload.eq(Array(parts)[index])]
            m.d.comb += self.checked.eq(checked)
            with m.If(sent):
                m.d.sync += place.eq(Mux(last, 0, place + 1))
            return sent & last

        with m.FSM():
            with m.State("silent"):
                m.d.comb += self.silent.eq(1)
                with m.If(self.greet):
                    m.next = "identity"
                with m.Elif(self.complain):
                    m.next = "error"
                with m.Elif(self.i.valid):
                    m.next = "marker"
            with m.State("identity"), m.If(say(self._identity(), checked=False)):
                m.next = "silent"
            with m.State("error"), m.If(say([Const(words.error)])):
                m.next = "silent"
            with m.State("marker"), m.If(say([Mux(self.testing, words.timed, words.result)])):
                m.next = "score"
            with m.State("score"), m.If(say(_septets(self.i.payload[: scores.bits]), self.i.valid)):
                with m.If(loops.last[0]):
                    m.next = "label"
                with m.Else():
                    m.d.comb += self.i.ready.eq(1)
            with m.State("label"), m.If(say(_septets(self.i.payload[scores.bits :]))):
                m.d.comb += self.i.ready.eq(1)
                with m.If(~loops.last[1]):
                    m.next = "score"
                with m.Elif(self.testing):
                    m.next = "counts"
                with m.Else():
                    m.next = "checksum"
            cycles, ticks = (_septets(n, words.count_septets) for n in (self.cycles, self.ticks))
            with m.State("counts"), m.If(say(cycles + ticks)):
                m.next = "checksum"
            with m.State("checksum"), m.If(say(_septets(self.checksum), ~self.unchecked, False)):
                m.d.comb += self.answered.eq(1)
                m.next = "silent"
        return m

    def _identity(self) -> list[Value]:
        if unloaded := self._spec.unloaded_identity:
            return [
                Mux(self.loaded, *pair) for pair in zip(self._spec.identity, unloaded, strict=True)
            ]
        return [*map(Const, self._spec.identity)]
