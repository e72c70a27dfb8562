"""The arg-max over a pixel's channels."""

from amaranth import Cat, Module, Signal
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.counters import Odometer, odometer_cost
from hw.streams import beats


def label_bits(channels: int) -> int:
    return max(1, (channels - 1).bit_length())


class ArgMax(Component):
    """Passes one score a cycle, and puts above it the channel of its pixel's best so far.

    A pixel's last beat so carries its label. Ties go to the lowest channel. A `slow` one
    takes a score every other cycle, in two thirds of the logic.
    """

    latency = 2

    def __init__(self, bits: int, channels: int, slow: bool = False):
        self._channels, self._slow = channels, slow
        super().__init__({"i": In(beats(bits)), "o": Out(beats(bits + label_bits(channels)))})

    def elaborate(self, platform: object) -> Module:
        m, advance = Module(), self.o.ready | ~self.o.valid
        held, starting = Signal(), Signal(init=1)
        ready = advance & ~held if self._slow else advance
        taken = self.i.valid & ready
        loop = Odometer(m, taken, [self._channels])
        score, best, shown = (Signal.like(self.i.payload, reset_less=True) for _ in range(3))
        channel, label = (Signal(label_bits(self._channels), reset_less=True) for _ in range(2))
        over_last, over_best, first, second = (Signal(reset_less=True) for _ in range(4))
        m.d.comb += self.i.ready.eq(ready)
        m.d.comb += self.o.payload.eq(Cat(score if self._slow else shown, label))
        # `best` may not have seen the score before this one yet, so that is compared as well.
        with m.If(advance):
            m.d.sync += [
                over_last.eq(self.i.payload > score),
                over_best.eq(self.i.payload > best),
                channel.eq(loop.index[0]),
                held.eq(taken if self._slow else self.i.valid),
                shown.eq(score),
                self.o.valid.eq(held),
            ]
        with m.If(taken):
            m.d.sync += [score.eq(self.i.payload), starting.eq(loop.last[0])]
            m.d.sync += [first.eq(starting), second.eq(first)]
        better = over_best if self._slow else over_last & (second | over_best)
        with m.If(advance & held & (first | better)):
            m.d.sync += [best.eq(score), label.eq(channel)]
        return m


def argmax_cost(bits: int, channels: int, slow: bool = False) -> Cost:
    own = Cost(lut=(2 - slow) * bits + 16, ff=(3 - slow) * bits + 2 * label_bits(channels) + 7)
    return own + odometer_cost([channels])
