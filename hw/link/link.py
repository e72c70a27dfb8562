"""The link's parts, joined. It runs on the board's own slow clock."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.link.inbox import Inbox
from hw.link.replies import Replies
from hw.link.requests import Requests
from hw.link.spec import LinkSpec, checksum
from hw.link.uart import Receiver, Transmitter
from hw.memory import Fabric
from hw.sdram.loader import LOADING
from hw.streams import beats


class Link(Component):
    """Between the pins and `Replay`, whose `timing` it measures with its own clock."""

    def __init__(self, spec: LinkSpec):
        self._spec, replay = spec, spec.replay
        super().__init__({
            "rx": In(1, init=1), "tx": Out(1, init=1),
            "o": Out(beats(replay.inlet.word + 1)), "i": In(beats(replay.result_bits)),
            "timing": In(1), "cycles": In(replay.count_bits),
            **({"loader": Out(LOADING)} if spec.unloaded_identity else {}),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, spec, words = Module(), self._spec, self._spec.vocabulary
        fabric = Fabric(spec.replay.fabric.family)
        m.submodules.receiver = receiver = Receiver(spec.cycles_per_bit)
        m.submodules.inbox = inbox = Inbox(spec.window, words.credits, words.credit_bits, fabric)
        m.submodules.requests = requests = Requests(spec)
        m.submodules.replies = replies = Replies(spec)
        m.submodules.transmitter = transmitter = Transmitter(spec.cycles_per_bit)
        m.submodules.timing = FFSynchronizer(self.timing, requests.timing)
        m.submodules.check = check = checksum(spec.tag)
        wiring.connect(m, inbox.o, requests.i)
        wiring.connect(m, requests.o, wiring.flipped(self.o))
        wiring.connect(m, wiring.flipped(self.i), replies.i)
        if spec.unloaded_identity:
            wiring.connect(m, requests.loader, wiring.flipped(self.loader))
            m.d.comb += replies.loaded.eq(self.loader.loaded)
        for name in ("greet", "complain", "unchecked", "muted", "testing", "ticks"):
            m.d.comb += getattr(replies, name).eq(getattr(requests, name))
        m.d.comb += [
            requests.answered.eq(replies.answered),
            requests.silent.eq(replies.silent & transmitter.i.ready),
            replies.cycles.eq(self.cycles),
            receiver.line.eq(self.rx),
            inbox.arrived.eq(receiver.valid),
            inbox.byte.eq(receiver.byte),
            inbox.restart.eq(requests.greet),
            # A credit goes first, even in the middle of a message.
            inbox.told.eq(transmitter.i.ready),
            replies.o.ready.eq(transmitter.i.ready & ~inbox.due),
            transmitter.i.valid.eq(inbox.due | replies.o.valid),
            transmitter.i.payload.eq(
                Mux(inbox.due, words.credit | inbox.credit, replies.o.payload)
            ),
            self.tx.eq(transmitter.line),
        ]
        # The checksum is taken from the line, which is cheaper than a byte at a time.
        checked = Signal()
        with m.If(transmitter.i.ready):
            m.d.sync += checked.eq(replies.checked & ~inbox.due)
        m.d.comb += [
            check.start.eq(requests.greet),
            check.valid.eq(transmitter.bit_sent & checked),
            check.data.eq(transmitter.line),
            replies.checksum.eq(check.crc),
        ]
        return m
