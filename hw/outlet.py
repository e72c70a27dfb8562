"""The FIFO behind an array, which also puts its results back into raster order."""

from collections.abc import Sequence

from amaranth import Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.counters import Odometer, balance_cost, odometer_cost, solvent
from hw.memory import Fabric, Write
from hw.pipeline import ceil_div, delay, power_of_two, pulse, pulse_while
from hw.schedule import Folding, PassTable, Schedule, Sweep
from hw.streams import SkidBuffer, beats, skid_cost
from hw.table import Numbers

# From a group's last word, through the FIFO, to the answer to the next claim.
ROUND_TRIP = 10
WORD_BY_WORD = [Schedule(Sweep(1, 1, 1), Folding())]


def outlet_depth(schedules: Sequence[Schedule], latency: int) -> int:
    """A group being computed, one being read, and those that are in the pipeline meanwhile."""
    groups = [2 + ceil_div(latency + ROUND_TRIP, s.group_cycles) for s in schedules]
    return power_of_two(max(n * s.group_words for n, s in zip(groups, schedules, strict=True)))


class Outlet(Component):
    """Takes a group's words (pixels innermost) without ever refusing, and streams them out.

    Two cycles after a `claim`, `room` says whether one more group fits. `done` marks a pass's
    last word. A `hasty` user claims single words, without waiting for each answer.
    """

    unanswered = 2

    def __init__(
        self, table: PassTable, word: int, depth: int, fabric: Fabric, *, hasty: bool = False
    ):
        self._table, self._depth, self._fabric = table, depth, fabric
        self._room = depth - hasty * self.unanswered
        super().__init__({
            "claim": In(1), "room": Out(1), "valid": In(1), "word": In(word), "done": Out(1),
            "o": Out(beats(word)),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, table, each, depth = Module(), self._table, self._table.each, self._depth
        words, drained = each(lambda s: s.out_words), each(lambda s: s.drained_words)
        size, surplus = each(lambda s: s.group_words), each(lambda s: s.surplus_words)
        row = each(lambda s: s.sweep.out_width) * words
        counts: list[Numbers] = [table.folding.pixels, drained, each(lambda s: s.row_groups)]
        counts.append(each(lambda s: s.sweep.out_height) if table.passes > 1 else 1)
        loops = Odometer(m, self.valid, counts, table)
        # Surplus pixels land past the row's end, where the next group overwrites them.
        bits = (depth - 1).bit_length()
        address = loops.address(counts, [words, 1, size, row], row * counts[-1], bits)
        wanted = self.valid & ~loops.reached(1, words, drained)
        write = Write(pulse(m, wanted), address, delay(m, self.word))
        group_end, row_end, pass_end = (pulse(m, carry) for carry in loops.carry[2:])

        pop = Signal()
        stored = solvent(
            m, table, -1, depth, [(row_end, size - surplus), (group_end, size)], spend=pop
        )
        space = [(self.claim & row_end, surplus - size), (self.claim, -size), (row_end, surplus)]
        m.d.comb += [
            self.room.eq(solvent(m, table, self._room, depth, space, earn=pulse(m, pop))),
            self.done.eq(pass_end),
        ]
        self._read(m, write, stored, pop)
        return m

    def _read(self, m: Module, write: Write, stored: Value, pop: Signal) -> None:
        m.submodules.skid = skid = SkidBuffer(len(self.word))
        wiring.connect(m, skid.o, wiring.flipped(self.o))
        address = Signal.like(write.address)
        latency = self._fabric.latency(self._depth, len(self.word), True)
        with m.If(pop):
            m.d.sync += address.eq(address + 1)
        m.d.comb += [
            pop.eq(stored & skid.i.ready),
            skid.i.valid.eq(pulse_while(m, stored, skid.i.ready, latency)),
            skid.i.payload.eq(
                self._fabric.ram(m, self._depth, write, address, enable=skid.i.ready)
            ),
        ]


class OneWord(Outlet):
    """The least outlet: a claim is for one word, and has room once the one before has left."""

    def elaborate(self, platform: object) -> Module:
        m, claims, word = Module(), Signal(2), Signal.like(self.word, reset_less=True)
        left = self.o.valid & self.o.ready
        m.d.sync += [
            claims.eq(claims + self.claim - left),
            self.o.valid.eq(self.valid | (self.o.valid & ~left)),
        ]
        with m.If(self.valid):
            m.d.sync += word.eq(self.word)
        m.d.comb += [self.room.eq(~claims[1]), self.o.payload.eq(word)]
        return m


def outlet_cost(schedules: Sequence[Schedule], word: int, depth: int, fabric: Fabric) -> Cost:
    s, address = max(schedules, key=lambda s: s.group_words), (depth - 1).bit_length()
    loops = odometer_cost([s.folding.pixels, s.drained_words, s.row_groups], address)
    control = Cost(lut=address + 8, ff=word + address + 6) + balance_cost(depth) * 2
    return loops + control + fabric.cost(depth, word, True) + skid_cost(word)
