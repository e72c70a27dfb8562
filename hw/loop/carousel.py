"""The carousel: a chain of layers on one stage, whose results come round again through a FIFO.

    i --> stage -> pool across -> pool down, tables -> o
           ^  ^                                   |
       SPRAM  '-------------- FIFO <--------------'

A last layer that gives sums leaves before the second pool, which so handles only narrow codes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth import Module, Mux, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.fifo import Fifo, fifo_cost
from hw.loop.spram import BANK_BITS, STORE, Spram, banks_for
from hw.memory import Fabric
from hw.outlet import ROUND_TRIP
from hw.schedule import Folding
from hw.sdram.loader import LoaderSpec, loader_cost
from hw.stage import LINGERING_CYCLES, StageSpec
from hw.streams import Port, Repack, beats, chain, repack_cost
from hw.table import table_cost
from hw.tail import Tail, TailSpec
from hw.timetable import Timetable, unhurried
from hw.weights import weight_rows

# Past the UP5K's bitstream.
FLASH_OFFSET = 128 << 10


@dataclass(frozen=True, eq=False)
class CarouselSpec:
    """Every pass but the last has filters that fill whole words. No more than `queued` words are
    ever on their way round. The last pass skips `down` if it `gives_sums`."""

    stage: StageSpec
    across: TailSpec
    down: TailSpec
    queued: int
    gives_sums: bool

    @property
    def folding(self) -> Folding:
        return self.stage.folding

    @property
    def fabric(self) -> Fabric:
        return self.stage.fabric

    @property
    def inlets(self) -> list[Port]:
        return self.stage.inlets

    @property
    def output(self) -> Port:
        bits = (self.across if self.gives_sums else self.down).output_bits
        return Port(bits, self.stage.sweeps[-1].out_channels, self.folding.outputs)

    @property
    def input_pixels(self) -> int:
        return self.stage.input_pixels

    @property
    def output_pixels(self) -> int:
        return self.across.pools[-1].out_height * self.across.pools[-1].out_width

    @property
    def joint(self) -> tuple[int, int, int, int]:
        """That of the width converter before the FIFO."""
        return self.inlets[0].bits, self.folding.taps, self.folding.outputs, self.folding.taps

    @cached_property
    def pass_cycles(self) -> list[int]:
        """A group waits for room in the outlet, if that cannot hold it beside the last one."""
        stage, cycles = self.stage, []
        for s in stage.schedules:
            crowded = 2 * s.group_words - stage.outlet_depth
            wait = max(0, crowded + stage.latency + ROUND_TRIP - s.group_cycles * (crowded <= 0))
            ends = s.first_words + stage.latency + s.group_words + LINGERING_CYCLES
            cycles.append(s.cycles + wait * s.row_groups * s.sweep.out_height + ends)
        return cycles

    @property
    def cycles(self) -> int:
        return sum(self.pass_cycles)

    least_period = cycles

    @property
    def holding_cycles(self) -> int:
        """Those in which it takes no input."""
        return sum(self.pass_cycles[1:])

    @cached_property
    def loader(self) -> LoaderSpec:
        stage = self.stage
        bits, width = stage.arithmetic.weight_bits, BANK_BITS * banks_for(stage.weight_word_bits)
        passes = zip(stage.weights or [], stage.schedules, strict=True)
        image = np.concatenate([weight_rows(codes, s, bits, width) for codes, s in passes])
        return LoaderSpec.of(image.tobytes(), BANK_BITS, FLASH_OFFSET, banks_for(width))

    def timetable(self, period: int) -> Timetable:
        return unhurried(self.input_pixels, self.output_pixels, period)

    @cached_property
    def cost(self) -> Cost:
        word, lanes, fabric = self.inlets[0].word, self.folding.outputs, self.fabric
        cost = self.stage.cost + self.across.cost(lanes, fabric) + self.down.cost(lanes, fabric)
        cost += repack_cost(*self.joint) + fifo_cost(word, self.queued, fabric)
        cost += table_cost(len(self.stage.sweeps), 330) + loader_cost(BANK_BITS)
        return cost + Cost(word + 20, 10)

    def build(self) -> Carousel:
        return Carousel(self)


class Carousel(Component):
    """A pass ends only when its last word has left the pools, so that all parts share one table."""

    def __init__(self, spec: CarouselSpec):
        self.spec = spec
        super().__init__({
            "i": In(beats(spec.inlets[0].word)), "o": Out(beats(spec.output.word)),
            "memory": Out(STORE),
        })  # fmt: skip
        self.inputs: list[stream.Interface] = [self.i]

    def elaborate(self, platform: object) -> Module:
        m, spec, lanes = Module(), self.spec, self.spec.folding.outputs
        m.submodules.stage = stage = spec.stage.build()
        m.submodules.spram = spram = Spram(spec.stage.weight_word_bits, spec.loader)
        wiring.connect(m, spram.store, wiring.flipped(self.memory))
        m.d.comb += [spram.address.eq(stage.address), stage.word.eq(spram.word)]
        table, passes = stage.table, np.arange(stage.table.passes)
        first, last = (table.value(m, passes == passes[end]) for end in (0, -1))
        across, down = (Tail(own, lanes, spec.fabric, table) for own in (spec.across, spec.down))
        m.submodules.down, m.submodules.repack = down, (repack := Repack(*spec.joint))
        pooled = chain(m, stage.o, across=across)
        if spec.gives_sums:
            _steer(m, pooled, last, self.o, down.i)
            wiring.connect(m, down.o, repack.i)
        else:
            wiring.connect(m, pooled, down.i)
            _steer(m, down.o, last, self.o, repack.i)
        queue = chain(m, repack.o, fifo=Fifo(len(self.i.payload), spec.queued, spec.fabric))
        m.d.comb += [
            across.start.eq(stage.start),
            down.start.eq(stage.start),
            stage.busy.eq(across.o.valid | down.o.valid),
            stage.i.valid.eq(Mux(first, self.i.valid, queue.valid)),
            stage.i.payload.eq(Mux(first, self.i.payload, queue.payload)),
            self.i.ready.eq(stage.i.ready & first),
            queue.ready.eq(stage.i.ready & ~first),
        ]
        return m


def _steer(
    m: Module, source: stream.Interface, choice: Value, chosen: stream.Interface,
    otherwise: stream.Interface,
) -> None:  # fmt: skip
    """`otherwise` may have narrower codes, in the low bits of as many lanes."""
    m.d.comb += [
        chosen.valid.eq(source.valid & choice),
        otherwise.valid.eq(source.valid & ~choice),
        source.ready.eq(Mux(choice, chosen.ready, otherwise.ready)),
        chosen.payload.eq(source.payload),
        otherwise.payload.eq(source.payload),
    ]
