"""The self-test: repeats the last frame as fast as the core takes it, and counts the cycles."""

from dataclasses import dataclass

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from hw.argmax import label_bits
from hw.component import Component
from hw.cost import Cost
from hw.counters import Odometer, odometer_cost, stopwatch
from hw.memory import Fabric, Write
from hw.pipeline import pulse, pulse_while
from hw.streams import Port, beats


@dataclass(frozen=True)
class ReplaySpec:
    """Around a core that turns `pixels` of `inlet` into `score_pixels` of `scores` in `cycles`.

    It keeps `kept_pixels`, a divisor of `pixels`, and times `timed_frames`.
    """

    inlet: Port
    pixels: int
    scores: Port
    score_pixels: int
    cycles: int
    kept_pixels: int
    timed_frames: int
    fabric: Fabric

    @property
    def result_bits(self) -> int:
        return self.scores.bits + label_bits(self.scores.channels)

    @property
    def count_bits(self) -> int:
        """With room for a board whose own clock is faster than the core's."""
        return (8 * self.timed_frames * self.cycles).bit_length()

    @property
    def depth(self) -> int:
        return self.kept_pixels * self.inlet.words

    @property
    def cost(self) -> Cost:
        loops = [self.depth, self.pixels // self.kept_pixels, 2 * self.timed_frames + 1]
        loops += [self.scores.channels * self.score_pixels, self.timed_frames, 2]
        own = Cost(lut=2 * self.count_bits + 10, ff=self.count_bits + 6) + odometer_cost(loops)
        return own + self.fabric.cost(self.depth, self.inlet.word, True)


class Replay(Component):
    """Passes a beat in two cycles from `i` to `feed`, through its memory, and `scores` to `o`.

    A beat with its top bit set feeds the memory's pixels round and round instead: `timed_frames`
    frames to fill the core, as many while `timing`, and one more, whose scores alone go to `o`.
    """

    def __init__(self, spec: ReplaySpec):
        self._spec = spec
        super().__init__({
            "i": In(beats(spec.inlet.word + 1)), "feed": Out(beats(spec.inlet.word)),
            "scores": In(beats(spec.result_bits)), "o": Out(beats(spec.result_bits)),
            "timing": Out(1), "cycles": Out(spec.count_bits),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, spec, stored, replaying = Module(), self._spec, Signal(), Signal()
        taken, test, pop = self.i.valid & ~stored, self.i.payload[-1], stored & self.feed.ready
        place = Odometer(m, pop, [spec.depth, spec.pixels // spec.kept_pixels])
        frames = Odometer(m, place.carry[-1] & replaying, [2 * spec.timed_frames + 1])
        with m.If(taken):
            m.d.sync += [stored.eq(1), replaying.eq(test)]
        with m.Elif((pop & ~replaying) | frames.carry[-1]):
            m.d.sync += stored.eq(0)
        write, ready = Write(taken & ~test, place.index[0], self.i.payload[:-1]), self.feed.ready
        latency = spec.fabric.latency(spec.depth, spec.inlet.word, True)
        m.d.comb += [
            self.i.ready.eq(~stored),
            self.feed.valid.eq(pulse_while(m, stored, ready, latency)),
            self.feed.payload.eq(
                spec.fabric.ram(m, spec.depth, write, write.address, enable=ready)
            ),
        ]

        dropping, start = Signal(), pulse(m, taken & test)
        counts = [spec.scores.channels * spec.score_pixels, spec.timed_frames, 2]
        dropped = Odometer(m, self.scores.valid & dropping, counts)
        m.d.sync += [dropping.eq(start | (dropping & ~dropped.carry[-1]))]
        m.d.sync += self.timing.eq(dropped.last[-1])
        m.d.comb += [
            self.cycles.eq(stopwatch(m, start, self.timing, spec.count_bits)),
            self.o.valid.eq(self.scores.valid & ~dropping),
            self.o.payload.eq(self.scores.payload),
            self.scores.ready.eq(self.o.ready | dropping),
        ]
        return m
