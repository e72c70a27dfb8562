"""Moves words between streams and memories, by lists of jobs that run round and round."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.counters import Odometer, balance_cost, follow, odometer_cost, solvent
from hw.fifo import Fifo
from hw.memory import Fabric
from hw.outlet import WORD_BY_WORD, Outlet, outlet_cost
from hw.pipeline import chosen, delay, pulse
from hw.schedule import PassTable
from hw.sdram.controller import ADDRESS_BITS, MEMORY, TAG_BITS, WORD_BITS
from hw.streams import beats
from hw.table import Table, table_cost

# A turn is long enough to make a change of rows rare, and short enough for the others' buffers.
TURN_WORDS = 32
SERVING_CYCLES = 3

# A client `wants` the word at `address`; two cycles after `served`, both are about the next one.
CLIENT = wiring.Signature({
    "wants": Out(1), "served": In(1), "address": Out(ADDRESS_BITS), "written": Out(WORD_BITS),
    "arrived": In(1), "read": In(WORD_BITS),
})  # fmt: skip


@dataclass(frozen=True)
class Job:
    """`rounds` times, `hop` further on each time: `pixels` runs of `run` words, `pitch` apart.

    It starts once so many more `events` have happened than the job before it waited for.
    """

    start: int
    run: int
    pixels: int = 1
    pitch: int = 0
    rounds: int = 1
    hop: int = 0
    events: int = 0
    on_chip: bool = False

    @property
    def words(self) -> int:
        return self.run * self.pixels * self.rounds


class _Mover(Component):
    """It has one of `clients` for each memory that its jobs use, by their `on_chip`.

    `finished` has a bit for each job, high once as it ends. `early` events count as past.
    """

    def __init__(
        self, jobs: Sequence[Job], depth: int, fabric: Fabric, early: int, **ports: object
    ):
        self._jobs, self._depth, self._fabric, self._early = jobs, depth, fabric, early
        places = sorted({job.on_chip for job in jobs})
        super().__init__({
            "event": In(1), "finished": Out(len(jobs)), "sides": Out(CLIENT).array(len(places)),
            **ports,
        })  # fmt: skip
        self.clients = dict(zip(places, self.sides, strict=True))
        self._served = Cat(side.served for side in self.sides).any()

    def _walk(self, m: Module, able: Value) -> Value:
        """Returns when a job ends."""
        table, first = Table(len(self._jobs)), self._jobs[0]

        def each(name: str) -> np.ndarray:
            return np.array([getattr(job, name) for job in self._jobs])

        counts, starts = [each("run"), each("pixels"), each("rounds")], each("start")
        loops = Odometer(m, self._served, counts, table)
        strides, laps = [0 * starts + 1, each("pitch"), each("hop")], np.roll(starts, -1) - starts
        address = loops.address(counts, strides, laps, ADDRESS_BITS, first.start)
        end, events = loops.carry[-1], each("events")
        follow(m, table, end)
        limit, asking = int(events.sum()) + self._early + 1, pulse(m, end, 2)
        allowed = solvent(
            m, table, self._early - first.events, limit, [(asking, -events)], earn=self.event
        )
        settling = Signal(4)  # The next job's numbers, then its debit.
        m.d.sync += settling.eq(Mux(end, -1, settling[1:]))
        m.d.sync += self.finished.eq(Cat(end & (table.index == n) for n in range(table.passes)))
        for on_chip, client in self.clients.items():
            here = table.value(m, each("on_chip") == on_chip)
            m.d.comb += client.address.eq(address)
            m.d.comb += client.wants.eq(allowed & ~settling[0] & able & here)
        return end


class Reader(_Mover):
    """Asks only for words that its buffer of `depth` has room for."""

    def __init__(self, jobs: Sequence[Job], depth: int, fabric: Fabric, early: int):
        super().__init__(jobs, depth, fabric, early, o=Out(beats(WORD_BITS)))

    def elaborate(self, platform: object) -> Module:
        m, table = Module(), PassTable(WORD_BY_WORD)
        m.submodules.buffer = buffer = Outlet(
            table, WORD_BITS, self._depth, self._fabric, hasty=True
        )
        wiring.connect(m, buffer.o, wiring.flipped(self.o))
        first, last = self.sides[0], self.sides[-1]
        arrived = first.arrived | last.arrived
        m.d.comb += [buffer.claim.eq(self._served), buffer.valid.eq(arrived)]
        if first is last:
            m.d.comb += buffer.word.eq(first.read)
            self._walk(m, buffer.room)
            return m
        # The faster memory's words must not overtake the last job's.
        awaited, draining = Signal(range(self._depth + 1)), Signal()
        end = self._walk(m, buffer.room & ~draining)
        m.d.comb += buffer.word.eq(Mux(first.arrived, first.read, last.read))
        m.d.sync += [
            awaited.eq(awaited + self._served - arrived),
            draining.eq(end | (draining & awaited.any())),
        ]
        return m


class Writer(_Mover):
    def __init__(self, jobs: Sequence[Job], depth: int, fabric: Fabric, early: int):
        super().__init__(jobs, depth, fabric, early, i=In(beats(WORD_BITS)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.buffer = buffer = Fifo(
            WORD_BITS, self._depth - Outlet.unanswered, self._fabric
        )
        wiring.connect(m, wiring.flipped(self.i), buffer.i)
        m.d.comb += buffer.o.ready.eq(self._served)
        m.d.comb += [side.written.eq(buffer.o.payload) for side in self.sides]
        self._walk(m, buffer.o.valid)
        return m


class Arbiter(Component):
    """Serves the clients `readers` and `writers` in turn, a word in `SERVING_CYCLES`."""

    def __init__(self, readers: Sequence[Any], writers: Sequence[Any]):
        if len(readers) > 1 << TAG_BITS:
            raise ValueError(f"a tag tells {1 << TAG_BITS} readers apart, not {len(readers)}")
        self._readers, self._writers = readers, writers
        super().__init__({"memory": Out(MEMORY)})

    def elaborate(self, platform: object) -> Module:
        m, movers, requests = Module(), [*self._readers, *self._writers], self.memory.requests
        turn, waiting = Signal(len(movers), init=1), Signal(SERVING_CYCLES - 1)
        wanted = (turn & Cat(mover.wants for mover in movers)).any()
        free, offered = ~waiting[0] & ~requests.valid, requests.payload
        serving = free & wanted
        turn_end = Odometer(m, waiting[1], [TURN_WORDS]).carry[-1]
        with m.If((free & ~wanted) | turn_end):
            m.d.sync += turn.eq(turn.rotate_left(1))
        m.d.sync += [
            waiting.eq(Mux(serving, -1, waiting[1:])),
            requests.valid.eq(serving | (requests.valid & ~requests.ready)),
        ]
        for own, mover in zip(turn, movers, strict=True):
            m.d.sync += mover.served.eq(free & own & mover.wants)

        count = len(self._readers)
        with m.If(~requests.valid):
            m.d.sync += [
                offered.address.eq(chosen(turn, [mover.address for mover in movers])),
                offered.write.eq(turn[count:].any()),
                offered.tag.eq(chosen(turn[:count], [*map(Const, range(count))])),
                offered.word.eq(chosen(turn[count:], [writer.written for writer in self._writers])),
            ]
        answer, word = self.memory.answer, delay(m, self.memory.answer.word)
        for tag, reader in enumerate(self._readers):
            arrived = pulse(m, self.memory.answered & (answer.tag == tag))
            m.d.comb += [reader.arrived.eq(arrived), reader.read.eq(word)]
        return m


def mover_cost(jobs: Sequence[Job], depth: int, fabric: Fabric) -> Cost:
    """With its share of the arbiter."""
    counts = [max(getattr(job, name) for job in jobs) for name in ("run", "pixels", "rounds")]
    cost = (
        odometer_cost([*counts, len(jobs)], ADDRESS_BITS) + balance_cost(len(jobs)) + Cost(50, 40)
    )
    cost += Cost(110, 30) * (len({job.on_chip for job in jobs}) - 1)
    return cost + table_cost(len(jobs), 90) + outlet_cost(WORD_BY_WORD, WORD_BITS, depth, fabric)
