"""The arg-max over a pixel's channels."""

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.cost import Cost
from hw.counters import Odometer, odometer_cost
from hw.streams import beats


def label_bits(channels: int) -> int:
    return max(1, (channels - 1).bit_length())


class ArgMax(wiring.Component):
    """Passes one score a cycle, and puts above it the channel of its pixel's best so far.

    A pixel's last beat so carries its label. Ties go to the lowest channel.
    """

    latency = 1

    def __init__(self, bits: int, channels: int):
        self._channels = channels
        super().__init__({"i": In(beats(bits)), "o": Out(beats(bits + label_bits(channels)))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        taken = self.i.valid & self.i.ready
        loop = Odometer(m, taken, [self._channels])
        score, best = (Signal.like(self.i.payload, reset_less=True) for _ in range(2))
        label, first = Signal(label_bits(self._channels), reset_less=True), Signal(init=1)
        m.d.comb += [
            self.i.ready.eq(self.o.ready | ~self.o.valid),
            self.o.payload.eq(Cat(score, label)),
        ]
        with m.If(self.i.ready):
            m.d.sync += [self.o.valid.eq(self.i.valid), score.eq(self.i.payload)]
        with m.If(taken):
            m.d.sync += first.eq(loop.last[0])
            with m.If(first | (self.i.payload > best)):
                m.d.sync += [best.eq(self.i.payload), label.eq(loop.index[0])]
        return m


def argmax_cost(bits: int, channels: int) -> Cost:
    own = Cost(lut=bits + 10, ff=2 * bits + label_bits(channels) + 2)
    return own + odometer_cost([channels])
