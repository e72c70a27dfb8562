"""The accelerator: a graph of stages, between an input stream and a stream of scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from amaranth import Cat, Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hw.argmax import ArgMax, argmax_cost, label_bits
from hw.branches import Fork
from hw.buffering import Branch, size_fifos
from hw.component import Component
from hw.cost import Cost
from hw.elementwise import ElementwiseSpec
from hw.fifo import FIFO_LATENCY, Fifo, fifo_cost
from hw.loop.carousel import Carousel, CarouselSpec
from hw.loop.loop import Loop, LoopSpec
from hw.loop.spram import STORE
from hw.memory import Fabric
from hw.pipeline import ceil_div, fields
from hw.sdram.controller import MEMORY
from hw.stage import StageSpec
from hw.streams import Port, Repack, SkidBuffer, beats, chain, common_lanes, repack_cost, skid_cost
from hw.timetable import Slots, evenly

FIFO_BLOCK_WORTH = 110

Looping = LoopSpec | CarouselSpec
Member = StageSpec | Looping


@dataclass(frozen=True)
class Edge:
    """From the stream numbered `source` to an `inlet` of the stage that makes stream `sink`.

    Stream 0 is the core's input, and the sink after the last stage is the arg-max. There may
    be a FIFO of so many words `before` the width converter, and one `after` it.
    """

    source: int
    sink: int
    inlet: int
    given: Port
    taken: Port
    pixels: int
    before: int = 0
    after: int = 0

    @property
    def joint(self) -> tuple[int, int, int, int]:
        return self.given.bits, self.given.channels, self.given.lanes, self.taken.lanes

    @property
    def pace(self) -> int:
        """Cycles a pixel."""
        return ceil_div(self.given.channels, common_lanes(*self.joint[1:]))


def _words(pixels: int, port: Port) -> int:
    return pixels and pixels * port.words + FIFO_LATENCY


@dataclass(frozen=True)
class CoreSpec:
    """Stage n makes stream n + 1 from the streams `sources[n]`; the last gives the scores."""

    stages: Sequence[Member]
    sources: Sequence[Sequence[int]]

    @property
    def inlet(self) -> Port:
        return self.stages[0].inlets[0]

    @property
    def fabric(self) -> Fabric:
        return Fabric(self.stages[0].fabric.family, FIFO_BLOCK_WORTH)

    @property
    def loop(self) -> Looping | None:
        """The member that runs several layers in turn, on weights that must be loaded."""
        return next((stage for stage in self.stages if isinstance(stage, Looping)), None)

    @property
    def sdram(self) -> LoopSpec | None:
        """That member, if it needs an SDRAM."""
        return self.loop if isinstance(self.loop, LoopSpec) else None

    @property
    def cramped(self) -> bool:
        """Behind a carousel there is time to spare, and no room."""
        return isinstance(self.loop, CarouselSpec)

    @property
    def branches(self) -> bool:
        return any(len(sources) > 1 for sources in self.sources)

    @cached_property
    def _bare_edges(self) -> list[Edge]:
        given, last = [self.inlet, *(stage.output for stage in self.stages)], len(self.stages)
        edges = [
            Edge(source, number + 1, inlet, given[source], stage.inlets[inlet], stage.input_pixels)
            for number, (stage, sources) in enumerate(zip(self.stages, self.sources, strict=True))
            for inlet, source in enumerate(sources)
        ]
        scores = replace(given[last], lanes=1)
        return [*edges, Edge(last, last + 1, 0, given[last], scores, self.stages[-1].output_pixels)]

    @cached_property
    def cycles(self) -> int:
        """Per frame: the slowest stage's, or the slowest stream's."""
        streams = (edge.pixels * edge.pace for edge in self._bare_edges)
        cycles = [stage.cycles for stage in self.stages]
        if self.loop:  # The stages before it wait while it holds its input.
            before = cycles[: self.stages.index(self.loop)]
            cycles.append(max(before, default=0) + self.loop.holding_cycles)
        return max(*streams, *cycles)

    @cached_property
    def edges(self) -> list[Edge]:
        """With the FIFOs that the core needs to reach `cycles`."""
        period, edges = self.cycles, self._bare_edges
        tables = [stage.timetable(period) for stage in self.stages]
        frames, scores = evenly(edges[0].pixels, period), evenly(edges[-1].pixels, period)
        inlets = [*(table.inlets for table in tables), [Slots(scores - period, scores, 1)]]
        branches = [
            Branch(e.sink, inlets[e.sink - 1][e.inlet], e.pace, period, self._is_rushed(e))
            for e in edges
        ]
        sources = [Slots(frames, frames + np.inf, self.inlet.words), *(t.outlet for t in tables)]
        readers: list[list[Branch]] = [[] for _ in sources]
        for edge, branch in zip(edges, branches, strict=True):
            readers[edge.source].append(branch)
        size_fifos(sources, readers, period)
        return [
            replace(e, before=_words(b.before, e.given), after=_words(b.after, e.taken))
            for e, b in zip(edges, branches, strict=True)
        ]

    def _is_rushed(self, edge: Edge) -> bool:
        """Converters into a join that takes turns work in turn too, unless they can run ahead."""
        sink = self.stages[edge.sink - 1] if edge.sink <= len(self.stages) else None
        if not (isinstance(sink, ElementwiseSpec) and sink.takes_turns):
            return False
        turns = sum(e.pace * e.pixels for e in self._bare_edges if e.sink == edge.sink)
        return turns > self.cycles and edge.pace > edge.taken.words

    def readers(self, source: int) -> list[Edge]:
        return [edge for edge in self.edges if edge.source == source]

    @cached_property
    def cost(self) -> Cost:
        scores = self.stages[-1].output
        cost = skid_cost(self.inlet.word) + argmax_cost(scores.bits, scores.channels, self.cramped)
        for edge in self.edges:
            cost += repack_cost(*edge.joint) + fifo_cost(edge.given.word, edge.before, self.fabric)
            cost += fifo_cost(edge.taken.word, edge.after, self.fabric)
            cost += skid_cost(edge.given.word) * (len(self.readers(edge.source)) > 1)
        return sum((stage.cost for stage in self.stages), cost)


class Core(Component):
    """Frames stream into `i` back to back; `o` has one score a beat, with `ArgMax`'s label.

    For benches, `probe_taken` and `probe_words` show what leaves each stage. It powers up
    in its reset state, so the reset may be tied low. A core with a loop also has a `memory` port.
    """

    def __init__(self, spec: CoreSpec):
        self.spec, scores = spec, spec.stages[-1].output
        self.probe_bits = max(stage.output.word for stage in spec.stages)
        super().__init__({
            "i": In(beats(spec.inlet.word)),
            "o": Out(beats(scores.bits + label_bits(scores.channels))),
            "probe_taken": Out(len(spec.stages)),
            "probe_words": Out(len(spec.stages) * self.probe_bits),
            **({"memory": Out(MEMORY if spec.sdram else STORE)} if spec.loop else {}),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, scores = Module(), self.spec.stages[-1].output
        source = chain(m, wiring.flipped(self.i), inlet=SkidBuffer(len(self.i.payload)))
        stages = [stage.build() for stage in self.spec.stages]
        argmax = ArgMax(scores.bits, scores.channels, self.spec.cramped)
        sinks, outputs = [*(stage.inputs for stage in stages), [argmax.i]], [s.o for s in stages]
        for number, output in enumerate([source, *outputs]):
            if number:
                m.submodules[f"stage{number - 1}"] = stages[number - 1]
            for edge, branch in self._branches(m, number, output):
                wiring.connect(m, self._along(m, edge, branch), sinks[edge.sink - 1][edge.inlet])
        for loop in (stage for stage in stages if isinstance(stage, Loop | Carousel)):
            wiring.connect(m, loop.memory, wiring.flipped(self.memory))
        m.submodules.argmax = argmax
        wiring.connect(m, argmax.o, wiring.flipped(self.o))
        m.d.comb += self.probe_taken.eq(Cat(*(o.valid & o.ready for o in outputs)))
        for word, output in zip(fields(self.probe_words, self.probe_bits), outputs, strict=True):
            m.d.comb += word.eq(output.payload)
        return m

    def _branches(
        self, m: Module, number: int, source: stream.Interface
    ) -> list[tuple[Edge, stream.Interface]]:
        edges = self.spec.readers(number)
        if len(edges) == 1:
            return [(edges[0], source)]
        m.submodules[f"fork{number}"] = fork = Fork(len(source.payload), len(edges))
        wiring.connect(m, source, fork.i)
        return [*zip(edges, fork.o, strict=True)]

    def _along(self, m: Module, edge: Edge, source: stream.Interface) -> stream.Interface:
        fabric, name = self.spec.fabric, f"{edge.sink - 1}_{edge.inlet}"
        parts = {
            f"fifo{name}": edge.before and Fifo(edge.given.word, edge.before, fabric),
            f"repack{name}": Repack(*edge.joint),
            f"late_fifo{name}": edge.after and Fifo(edge.taken.word, edge.after, fabric),
        }
        return chain(m, source, **{n: p for n, p in parts.items() if isinstance(p, Component)})
