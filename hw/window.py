"""The window buffer: a ring of padded rows, read in the order that the array needs."""

from collections.abc import Sequence

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.counters import Odometer, balance_cost, odometer_cost, solvent
from hw.memory import BLOCK_LATENCY, Fabric, Write
from hw.pad import Pad, pad_cost
from hw.pipeline import delay, power_of_two, pulse
from hw.schedule import PassTable, Schedule
from hw.streams import beats


def ring_depth(schedules: Sequence[Schedule], bits: int, fabric: Fabric) -> int:
    """What the rows need, or all of the block RAM that they occupy anyway."""
    depth = power_of_two(max(s.ring_words for s in schedules))
    word = bits * schedules[0].folding.taps
    blocks = fabric.family.blocks(depth, word)
    while blocks and fabric.in_blocks(depth, word, True):
        if fabric.family.blocks(2 * depth, word) != blocks:
            break
        depth *= 2
    return depth


class Window(Component):
    """Reads `taps` channels for each of `pixels` neighbouring windows in every `step`.

    Each pixel has its own copy of the ring, so any stride works without a crossbar. A group of
    steps never pauses: it begins once its rows are in and `room` has answered its `claim`.
    `x` follows `step` and the flags by `latency` cycles.
    """

    latency = 2 + BLOCK_LATENCY

    def __init__(self, table: PassTable, bits: int, fabric: Fabric):
        self._table, self._bits, self._fabric = table, bits, fabric
        self._depth = ring_depth(table.schedules, bits, fabric)
        word = bits * table.folding.taps
        super().__init__({
            "i": In(beats(word)), "start": In(1), "filling": Out(1), "claim": Out(1), "room": In(1),
            "step": Out(1), "block_end": Out(1), "group_end": Out(1),
            "x": Out(word * table.folding.pixels),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, table, each = Module(), self._table, self._table.each
        m.submodules.pad = pad = Pad(table, self._bits)
        wiring.connect(m, wiring.flipped(self.i), pad.i)
        counts, strides = list(each(lambda s: s.counts).T), list(each(lambda s: s.strides).T)
        loops = Odometer(m, self.step, counts, table)
        _, _, block_end, group_end, row_end, _ = loops.carry
        last_group, last_row = loops.last[3:]
        kernel_words = each(lambda s: s.sweep.kernel * s.row_words)
        stride_words = each(lambda s: s.sweep.stride * s.row_words)
        limit = self._depth + int(stride_words.max())

        bits = (self._depth - 1).bit_length()
        write = Write(pulse(m, pad.write), Signal(bits), delay(m, pad.word))
        m.d.sync += write.address.eq(write.address + write.enable)

        # A word is free once its last read has left the address pipeline. Writes are counted a
        # cycle late, so one word is kept in hand.
        row_read, frame_read = pulse(m, row_end, 2), delay(m, last_row, 2)
        freed = [(row_read & frame_read, kernel_words), (row_read, stride_words)]
        room = solvent(m, table, self._depth - 2, limit, freed, spend=write.enable)
        m.d.comb += [pad.room.eq(room), pad.start.eq(self.start), self.filling.eq(pad.busy)]

        # As a group begins it claims for the next; `start` claims for a pass's first.
        begun = Signal()
        next_row, next_frame = begun & last_group, begun & last_group & last_row
        if table.passes == 1:
            needs = [(self.start | next_frame, -kernel_words), (next_row, -stride_words)]
            m.d.comb += self.claim.eq(self.start | begun)
        else:
            needs = [(self.start, -kernel_words), (next_row & ~last_row, -stride_words)]
            m.d.comb += self.claim.eq(self.start | (begun & ~next_frame))
        filled = solvent(m, table, 0, limit, needs, earn=write.enable)
        self._launch(m, filled & self.room, group_end, begun)

        frame_words = each(lambda s: s.used_rows * s.row_words)
        address = loops.address(counts, strides, frame_words, bits)
        m.d.comb += [
            self.block_end.eq(block_end),
            self.group_end.eq(group_end),
            self.x.eq(self._banks(m, write, address)),
        ]
        return m

    def _launch(self, m: Module, granted: Value, group_end: Value, begun: Signal) -> None:
        waiting, permitted = Signal(), Signal()
        launch = permitted & (~self.step | group_end)
        m.d.sync += [
            waiting.eq(pulse(m, self.claim) | (waiting & ~granted)),
            permitted.eq((waiting & granted) | (permitted & ~launch)),
            self.step.eq(launch | (self.step & ~group_end)),
            begun.eq(launch),
        ]

    def _banks(self, m: Module, write: Write, address: Value) -> Value:
        pitch = self._table.each(lambda s: s.sweep.stride * s.pixel_words)
        words = []
        for pixel in range(self._table.folding.pixels):
            shifted = address + self._table.value(m, pixel * pitch % self._depth)
            own = delay(m, shifted[: len(address)])
            words.append(self._fabric.ram(m, self._depth, write, own, latency=BLOCK_LATENCY))
        return Cat(*words)


def window_cost(schedules: Sequence[Schedule], bits: int, fabric: Fabric) -> Cost:
    depth, folding = ring_depth(schedules, bits, fabric), schedules[0].folding
    address, word = (depth - 1).bit_length(), bits * folding.taps
    counts = [max(column) for column in zip(*(s.counts for s in schedules), strict=True)]
    bank = fabric.cost(depth, word, True) + Cost(lut=address, ff=address)
    control = Cost(lut=16, ff=word + address + 10) + balance_cost(depth) * 2
    return (
        pad_cost(schedules, bits) + odometer_cost(counts, address) + control + bank * folding.pixels
    )
