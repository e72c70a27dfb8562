"""Reads the host's commands, and turns a frame's bytes into the core's beats."""

from amaranth import Array, Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.counters import Odometer, stopwatch
from hw.link.spec import LinkSpec, checksum
from hw.pipeline import fields
from hw.sdram.loader import LOADING
from hw.streams import beats

MOST_OWED = 15


class Requests(Component):
    """Takes a bit a cycle. A beat of `o` with its top bit set asks for the self-test, and
    `ticks` then counts the cycles of `timing`.

    A frame enters the core before its checksum is known, so the reply to it may not end while it
    is `unchecked`. After a fault, the frame is finished with junk, which brings the core back to a
    frame's start; replies are `muted` until the core is empty, and only a hello is then heard.
    """

    def __init__(self, spec: LinkSpec):
        self._spec = spec
        super().__init__({
            "i": In(beats(8)), "o": Out(beats(spec.replay.inlet.word + 1)),
            "answered": In(1), "silent": In(1), "greet": Out(1), "complain": Out(1),
            "unchecked": Out(1), "muted": Out(1), "testing": Out(1),
            "timing": In(1), "ticks": Out(spec.replay.count_bits),
            **({"loader": Out(LOADING)} if spec.unloaded_identity else {}),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, spec, words, byte = Module(), self._spec, self._spec.vocabulary, self.i.payload
        m.submodules.check = check = checksum(spec.tag)
        owed, begin, in_frame = Signal(range(MOST_OWED + 1)), Signal(), Signal()
        unpacking, filling, bit, place = Signal(), Signal(), Signal(3), Signal(2)
        settled = (owed == 0) & self.silent & ~self.o.valid
        if loader := self.loader if spec.unloaded_identity else None:
            settled &= loader.settled
        offered = unpacking & (self.i.valid | filling)
        bit_used, frame_end = self._unpack(m, offered, check.data)
        expired = self._time(m, in_frame & ~self.i.valid)
        m.d.sync += [owed.eq(owed + begin - self.answered), bit.eq(bit + check.valid)]
        m.d.comb += [
            check.start.eq(self.greet),
            check.data.eq(byte.bit_select(bit, 1)),
            self.i.ready.eq(check.valid & bit.all()),
            self.unchecked.eq(in_frame & (owed == 1)),
            self.muted.eq(filling),
        ]
        with m.FSM():
            with m.State("closed"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid & (byte == words.hello)):
                    m.next = "greeting"
            with m.State("greeting"), m.If(settled):
                m.d.comb += self.greet.eq(1)
                m.next = "open"
            with m.State("open"), m.If(self.i.valid & (owed != MOST_OWED)):
                m.d.comb += self.i.ready.eq(1)
                with m.If(byte == words.frame):
                    m.d.comb += begin.eq(1)
                    m.next = "body"
                with m.Elif(byte == words.hello):
                    m.next = "greeting"
                with m.Elif(byte == words.test):
                    m.next = "test asked"
                with m.Else():
                    m.next = "failed"
                if loader:
                    with m.If(~loader.loaded & (byte != words.hello)):
                        m.d.comb += begin.eq(0)
                        m.next = "failed"
                        if spec.takes_weights:
                            with m.If(byte == words.weights):
                                m.next = "weights"
            if loader and spec.takes_weights:
                with m.State("weights"):
                    wiring.connect(m, wiring.flipped(self.i), wiring.flipped(loader.i))
                    m.d.comb += [in_frame.eq(1), loader.offering.eq(1)]
                    with m.If(loader.done & loader.loaded):
                        m.next = "open"
                    with m.Elif(loader.done | expired):
                        m.next = "failed"
            with m.State("body"):
                m.d.comb += [in_frame.eq(1), unpacking.eq(1), check.valid.eq(bit_used)]
                m.d.sync += [filling.eq(filling | expired), place.eq(0)]
                with m.If(frame_end):
                    m.next = "spare bits"
            with m.State("spare bits"):
                m.d.comb += [in_frame.eq(1), check.valid.eq(bit.any())]
                with m.If(~bit.any() & filling):
                    m.next = "failed"
                with m.Elif(~bit.any()):
                    m.next = "checksum"
            with m.State("checksum"):
                m.d.comb += [in_frame.eq(1), self.i.ready.eq(1)]
                m.d.sync += place.eq(place + self.i.valid)
                with m.If(expired | (self.i.valid & (byte != Array(fields(check.crc, 8))[place]))):
                    m.next = "failed"
                with m.Elif(self.i.valid & place.all()):
                    m.next = "open"
            with m.State("failed"):
                m.d.comb += self.muted.eq(1)
                m.d.sync += filling.eq(0)
                with m.If(settled):
                    m.d.comb += self.complain.eq(1)
                    m.next = "closed"
            with m.State("test asked"), m.If(settled):
                m.d.comb += begin.eq(1)
                m.d.sync += self.o.valid.eq(1)
                m.next = "testing"
            with m.State("testing"):
                m.d.comb += [self.testing.eq(1), self.o.payload[-1].eq(1)]
                with m.If(settled):
                    m.next = "open"
        return m

    def _unpack(self, m: Module, offered: Value, bit: Value) -> tuple[Value, Value]:
        """Shifts bits into `o`. Returns when one has been used, and when the frame is complete."""
        inlet, word = self._spec.replay.inlet, Signal(len(self.o.payload) - 1)
        step, pixels = offered & ~self.o.valid, self._spec.replay.pixels
        loops = Odometer(m, step, [inlet.word, inlet.words, pixels])
        used = inlet.bits * (inlet.channels - (inlet.words - 1) * inlet.lanes)
        padding = loops.last[1] & loops.reached(0, used, inlet.word)
        m.d.comb += self.o.payload[:-1].eq(word)
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(step):
            m.d.sync += [word.eq(Cat(word[1:], bit & ~padding)), self.o.valid.eq(loops.last[0])]
        return step & ~padding, loops.carry[-1]

    def _time(self, m: Module, waiting: Value) -> Value:
        """One counter makes `ticks`, and returns when `waiting` has lasted too long."""
        limit = self._spec.timeout_bits
        bits = max(limit + 1, len(self.ticks))
        count = stopwatch(m, ~waiting & ~self.testing, waiting | self.timing, bits)
        m.d.comb += self.ticks.eq(count)
        return count[limit]
