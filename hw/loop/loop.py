"""The loop: a stretch of the graph, as one member of the core's pipeline.

    weights ----------.
    maps ----> stages -> finish -> pool -> results
    seconds --------------'

Its input map is written to memory, each layer reads earlier maps from there and writes its own,
and the last map is read out again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from amaranth import Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.loop.chip_memory import ChipMemory, chip_memory_cost
from hw.loop.finish import Finish, FinishSpec
from hw.loop.packing import Packer, Unpacker, WideGather
from hw.loop.transfers import Arbiter, Job, Reader, Writer, mover_cost
from hw.memory import Fabric
from hw.pipeline import ceil_div, fields, pulse
from hw.schedule import Folding, Schedule
from hw.sdram.controller import MEMORY, WORD_BITS
from hw.stage import StageSpec
from hw.streams import Port, Repack, beats, chain, repack_cost
from hw.table import table_cost
from hw.timetable import Timetable, unhurried

# In words. The streams into and out of the loop are slow, and need little.
BUFFER, SMALL_BUFFER = 512, 16


@dataclass(frozen=True)
class Map:
    """From `start`: `pixels` of `pitch` words, with each of the `channels` in `width` bits."""

    start: int
    pixels: int
    pitch: int
    channels: int
    width: int
    on_chip: bool = False

    @property
    def words(self) -> int:
        return self.pixels * self.pitch

    def whole(self, rounds: int = 1, events: int = 0) -> Job:
        run = ceil_div(self.channels * self.width, WORD_BITS)
        return Job(self.start, run, self.pixels, self.pitch, rounds, 0, events, self.on_chip)

    def sliced(self, filters: int, slices: int, events: int = 0) -> Job:
        run = filters * self.width // WORD_BITS
        return Job(self.start, run, self.pixels, self.pitch, slices, run, events, self.on_chip)


@dataclass(frozen=True, eq=False)
class LoopSpec:
    """Layer n reads map `sources[n]`, perhaps adds map `seconds[n]`, and writes map n + 1.

    Each slice of a layer is a pass of all the `stages`. One of them has its weights at the start of
    the SDRAM, in the order of their use. It takes about `cycles` a frame, and no input in the
    `holding_cycles` in which it still needs the last.
    """

    stages: Sequence[StageSpec]
    finish: FinishSpec
    pool: StageSpec | None
    maps: Sequence[Map]
    sources: Sequence[int]
    seconds: Sequence[int | None]
    inlet: Port
    output: Port
    cycles: int = 0
    holding_cycles: int = 0

    @property
    def stage(self) -> StageSpec:
        """The one whose weights are in the SDRAM."""
        return next(stage for stage in self.stages if stage.weights is None)

    def schedules(self, stage: StageSpec) -> list[Schedule]:
        """One for each layer."""
        slices = self.finish.slices
        return (
            stage.schedules if stage.slices else [stage.schedules[n - 1] for n in slices.cumsum()]
        )

    @property
    def least_period(self) -> int:
        """It leaves the stages before it at least half of the time."""
        return max(self.cycles, 2 * self.holding_cycles)

    @property
    def chip_words(self) -> int:
        return max((own.start + own.words for own in self.maps if own.on_chip), default=0)

    @property
    def joints(self) -> list[tuple[int, int, int, int]]:
        """Those of the width converters between the stages. Channels fill whole beats."""
        pairs = [(a.output, b.inlets[0]) for a, b in pairwise(self.stages)]
        return [(a.bits, max(a.lanes, b.lanes), a.lanes, b.lanes) for a, b in pairs]

    @property
    def folding(self) -> Folding:
        return self.stage.folding

    @property
    def fabric(self) -> Fabric:
        return self.stage.fabric

    @property
    def inlets(self) -> list[Port]:
        return [self.inlet]

    @property
    def input_pixels(self) -> int:
        return self.maps[0].pixels

    @property
    def output_pixels(self) -> int:
        return self.maps[-1].pixels

    @property
    def words(self) -> int:
        """Those that it takes up in the SDRAM."""
        return self.maps[-1].start + self.maps[-1].words

    @property
    def weight_words(self) -> int:
        steps = [schedule.group_steps for schedule in self.schedules(self.stage)]
        return int(self.finish.slices @ steps) * self.step_words

    @property
    def step_words(self) -> int:
        """The memory words that hold one step's weights."""
        return ceil_div(self.stage.weight_word_bits, WORD_BITS)

    @property
    def last_user(self) -> int:
        """The last layer that needs the input map."""
        return max(
            n for n, used in enumerate(zip(self.sources, self.seconds, strict=True)) if 0 in used
        )

    @cached_property
    def jobs(self) -> dict[str, list[Job]]:
        """Those of each reader and writer. `Loop` has the events that they wait for."""
        finish, maps, layers = self.finish, self.maps, range(len(self.sources))
        shares = [*zip((finish.words * finish.lanes).tolist(), finish.slices.tolist(), strict=True)]
        adding = [(n, second) for n, second in enumerate(self.seconds) if second is not None]
        jobs = {
            "weights": [Job(0, maps[0].start, events=1)],
            "maps": [
                maps[self.sources[n]].whole(shares[n][1], events)
                for n, events in zip(layers, self._waits(self.sources), strict=True)
            ],
            "output": [maps[-1].whole(events=1)],
            "input": [maps[0].whole(events=1)],
            "results": [maps[n + 1].sliced(*shares[n], int(n == layers[-1])) for n in layers],
        }
        if adding:
            waits = zip(adding, self._waits([second for _, second in adding]), strict=True)
            jobs["seconds"] = [maps[k].sliced(*shares[n], events) for (n, k), events in waits]
        return jobs

    def _waits(self, wanted: Sequence[int]) -> list[int]:
        """A frame has an event for each map as it becomes ready."""
        counts = np.maximum.accumulate(wanted) + 1
        return np.diff(counts, prepend=counts[-1] - len(self.maps)).tolist()

    def first_wait(self, name: str) -> int:
        """The first frame follows none, so its first job has this many events fewer to wait for."""
        wanted = {"maps": self.sources, "seconds": [n for n in self.seconds if n is not None]}
        return len(self.maps) - 1 - max(wanted[name]) if name in wanted else 0

    def timetable(self, period: int) -> Timetable:
        """Whole maps wait in memory, so its neighbours need no FIFOs."""
        return unhurried(self.input_pixels, self.output_pixels, period)

    @cached_property
    def cost(self) -> Cost:
        cost = self.finish.cost + chip_memory_cost(self.chip_words, self.fabric)
        for stage in self.stages:
            cost += stage.cost + table_cost(len(stage.sweeps), 330)
        cost = sum((repack_cost(*joint) for joint in self.joints), cost)
        if self.pool:
            cost += self.pool.cost + table_cost(len(self.sources), 200)
        for name, jobs in self.jobs.items():
            cost += mover_cost(jobs, _depth(name), self.fabric)
        packers = Cost(150, 110) * (len(self.jobs) - 4)
        return cost + packers + Cost(2 * self.step_words, WORD_BITS * self.step_words)

    def build(self) -> Loop:
        return Loop(self)


def _depth(name: str) -> int:
    return SMALL_BUFFER if name in ("input", "output") else BUFFER


class Loop(Component):
    """The next frame may enter once `last_user` is done, while the last result still leaves."""

    def __init__(self, spec: LoopSpec):
        self.spec = spec
        super().__init__({
            "i": In(beats(spec.inlet.word)), "o": Out(beats(spec.output.word)),
            "memory": Out(MEMORY),
        })  # fmt: skip
        self.inputs: list[stream.Interface] = [self.i]

    def elaborate(self, platform: object) -> Module:
        m, spec, jobs = Module(), self.spec, self.spec.jobs
        writers = {n: Writer(jobs[n], _depth(n), spec.fabric, 1) for n in ("input", "results")}
        readers = {
            name: Reader(own, _depth(name), spec.fabric, spec.first_wait(name))
            for name, own in jobs.items()
            if name not in writers
        }
        for name, mover in (readers | writers).items():
            m.submodules[name] = mover
        memories = {False: wiring.flipped(self.memory)}
        if spec.chip_words:
            m.submodules.chip_memory = chip = ChipMemory(spec.chip_words, spec.fabric)
            memories[True] = chip.memory
        for on_chip, memory in memories.items():
            clients = (
                [mover.clients[on_chip] for mover in movers.values() if on_chip in mover.clients]
                for movers in (readers, writers)
            )
            m.submodules["chip_arbiter" if on_chip else "arbiter"] = arbiter = Arbiter(*clients)
            wiring.connect(m, arbiter.memory, memory)
        self._order(m, readers, writers)
        self._compute(m, readers, writers["results"])

        _respace(m, self.i, spec.inlet.bits, writers["input"].i, spec.maps[0].width)
        _respace(m, readers["output"].o, spec.maps[-1].width, self.o, spec.output.bits)
        return m

    def _order(self, m: Module, readers: dict[str, Reader], writers: dict[str, Writer]) -> None:
        """A map is read only after it is written, and replaced only after it is read."""
        arrived, written = writers["input"].finished, writers["results"].finished
        waiting, busy = Signal(), Signal()
        begun = waiting & ~busy
        m.d.sync += [
            waiting.eq(arrived | (waiting & busy)),
            busy.eq(waiting & ~busy | (busy & ~written[-1])),
        ]
        events: dict[str, Value] = dict.fromkeys(("maps", "seconds"), begun | written.any())
        events |= {"weights": arrived, "output": written[-1], "input": written[self.spec.last_user]}
        events["results"] = readers["output"].finished
        for name, mover in (readers | writers).items():
            m.d.comb += mover.event.eq(pulse(m, events[name]))

    def _compute(self, m: Module, readers: dict[str, Reader], results: Writer) -> None:
        spec, jobs, lanes = self.spec, self.spec.jobs, self.spec.finish.lanes
        stages = [stage.build() for stage in spec.stages]
        m.submodules.stage0 = first = stages[0]
        m.submodules.finish = finish = Finish(spec.finish)
        steps = chain(m, readers["weights"].o, gather=WideGather(spec.step_words))
        port = next(stage.w for stage in stages if stage.spec.weights is None)
        _respace(m, steps, len(steps.payload), port, len(port.payload))
        _respace(m, readers["maps"].o, spec.maps[0].width, first.i, first.spec.inlets[0].bits)
        source = first.o
        for number, joint in enumerate(spec.joints, 1):
            parts = {f"repack{number}": Repack(*joint), f"stage{number}": stages[number]}
            source = chain(m, source, **parts)
        wiring.connect(m, source, finish.i)
        if "seconds" in jobs:
            widths = [spec.maps[n].width for n in spec.seconds if n is not None]
            words = [job.words for job in jobs["seconds"]]
            unpacker = Unpacker(widths, words, lanes, spec.finish.second_bits)
            wiring.connect(m, chain(m, readers["seconds"].o, unpacker=unpacker), finish.second)
        source = chain(m, finish.o, pool=spec.pool.build()) if spec.pool else finish.o
        words = [job.words for job in jobs["results"]]
        packer = Packer([own.width for own in spec.maps[1:]], words, lanes, spec.finish.bits)
        wiring.connect(m, chain(m, source, packer=packer), results.i)


def _respace(
    m: Module, source: stream.Interface, given: int, sink: stream.Interface, taken: int
) -> None:
    """Joins two streams whose codes lie `given` and `taken` bits apart."""
    places = zip(fields(sink.payload, taken), fields(source.payload, given), strict=True)
    m.d.comb += [place.eq(code) for place, code in places]
    m.d.comb += [sink.valid.eq(source.valid), source.ready.eq(sink.ready)]
