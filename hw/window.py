"""The window buffer: a ring of padded rows, read in the order that the array needs."""

from collections.abc import Sequence

import numpy as np
from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.counters import (
    Changes,
    Odometer,
    balance_cost,
    odometer_cost,
    solvent,
    window_ends,
    window_ends_cost,
)
from hw.memory import BLOCK_LATENCY, Fabric, Write
from hw.pad import Pad, pad_cost
from hw.pipeline import delay, power_of_two, pulse
from hw.schedule import REFILL_CYCLES, Folding, PassTable, Schedule
from hw.streams import beats
from hw.timetable import Slots, window_slots

# Words that arrive while a freed one is on its way to being written again.
SLIDING_SLACK = 16


def _in_hand(folding: Folding) -> int:
    """Writes are counted a cycle late, and strips two, so that many words are kept in hand."""
    return 1 + (folding.reading == "strips")


def window_lag(folding: Folding) -> int:
    """Cycles from a step's first read until the window shows that step."""
    return folding.pixels - 1 if folding.reading == "shifted" else 0


def ring_depth(schedules: Sequence[Schedule], bits: int, fabric: Fabric) -> int:
    """What the rows need, or all of the block RAM that they occupy anyway."""
    first, words = schedules[0], max(s.ring_words for s in schedules)
    if len(schedules) > 1:  # A pass does not begin to fill before the one before has ended.
        words = max(s.first_words + s.line_words for s in schedules) + REFILL_CYCLES
    elif first.one_row:  # A quarter of the row bridges the pauses of the stage before.
        words = 2 * (first.first_words + first.line_words) + first.row_words // 4 + SLIDING_SLACK
    depth, word = power_of_two(max(words, 2 * _in_hand(first.folding))), bits * first.word_codes
    blocks = fabric.family.blocks(depth, word)
    while blocks and fabric.in_blocks(depth, word, True):
        if fabric.family.blocks(2 * depth, word) != blocks:
            break
        depth *= 2
    return depth


def window_timing(schedule: Schedule, bits: int, fabric: Fabric, period: int) -> Slots:
    room = ring_depth([schedule], bits, fabric) - _in_hand(schedule.folding)
    return window_slots(schedule, room, period)


class Window(Component):
    """Reads `taps` channels for each of `pixels` neighbouring windows in every `step`.

    A group of steps never stalls: it begins once its rows are in and `room` has answered its
    `claim`. `x` follows `step` and `block_end` by `latency` cycles. There are three readings:

    - copies: each pixel has its own copy of the ring, so any stride works without a crossbar.
    - shifted: steps run along a kernel row, and each pixel takes the word that its neighbour has
      just used. Two copies serve any number of pixels.
    - strips: a word of the ring holds all the columns under a group, and a step is a kernel row.
      That gives layers with few channels enough taps.
    """

    latency = 2 + BLOCK_LATENCY

    def __init__(self, table: PassTable, bits: int, fabric: Fabric):
        self._table, self._bits, self._fabric = table, bits, fabric
        self._depth = ring_depth(table.schedules, bits, fabric)
        self._reading = Signal(name="reading")
        if table.folding.reading == "strips" and table.passes > 1:
            raise ValueError(f"strips need a single pass, not {table.passes}")
        super().__init__({
            "i": In(beats(bits * table.schedules[0].lanes)), "start": In(1), "filling": Out(1),
            "claim": Out(1), "room": In(1), "step": Out(1), "block_end": Out(1),
            "x": Out(bits * table.folding.taps * table.folding.pixels),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, table, each = Module(), self._table, self._table.each
        m.submodules.pad = pad = Pad(table, self._bits)
        wiring.connect(m, wiring.flipped(self.i), pad.i)
        counts, strides = list(each(lambda s: s.counts).T), list(each(lambda s: s.strides).T)
        loops, lag = Odometer(m, self._reading, counts, table), window_lag(table.folding)
        block_end, group_end = loops.carry[-5], loops.carry[-3]
        write, begun = self._write(m, pad), Signal()
        freed, needs = self._accounts(m, loops, begun)
        limit = self._depth + max(int(np.max(words)) for _, words in freed[1:])
        start = self._depth - 1 - _in_hand(table.folding)
        room = solvent(m, table, start, limit, freed, spend=write.enable)
        m.d.comb += [pad.room.eq(room), pad.start.eq(self.start), self.filling.eq(pad.busy)]
        filled = solvent(m, table, 0, limit, needs, earn=write.enable)
        self._launch(m, filled & self.room, block_end, group_end, begun)

        frame_words = each(lambda s: s.used_rows * s.row_words)
        address = loops.address(counts, strides, frame_words, len(write.address))
        m.d.comb += [
            self.step.eq(pulse(m, self._reading, lag)),
            self.block_end.eq(pulse(m, block_end, lag)),
            self.x.eq(self._operands(m, write, address, loops.last[0])),
        ]
        return m

    def _write(self, m: Module, pad: Pad) -> Write:
        enable, word = pulse(m, pad.write), delay(m, pad.word)
        if self._table.folding.reading == "strips":
            (s,) = self._table.schedules
            strip = Signal(self._bits * s.word_codes, reset_less=True)
            with m.If(enable):
                m.d.sync += strip.eq(Cat(strip[len(word) :], word))
            hop = s.folding.pixels * s.sweep.stride
            full = window_ends(m, enable, s.columns, s.group_columns, hop)
            enable, word = pulse(m, enable & full), strip
        address = Signal(range(self._depth))
        m.d.sync += address.eq(address + enable)
        return Write(enable, address, word)

    def _accounts(self, m: Module, loops: Odometer, begun: Value) -> tuple[Changes, Changes]:
        """When words become free, and when more are needed. Drives `claim`.

        A word is free once its last read has left the address pipeline. As a group begins it
        claims for the next; `start` claims for a pass's first.
        """
        table, (last_group, last_row) = self._table, loops.last[-2:]
        reading = 2 + window_lag(table.folding)
        row_read = pulse(m, loops.carry[-2], reading)
        next_row, next_frame = begun & last_group, begun & last_group & last_row
        m.d.comb += self.claim.eq(
            self.start | (begun if table.passes == 1 else begun & ~next_frame)
        )
        kernel_words = table.each(lambda s: s.first_words)
        stride_words = table.each(lambda s: s.line_words)
        freed = [(row_read & delay(m, last_row, reading), kernel_words), (row_read, stride_words)]
        if table.passes == 1:
            return freed, [(self.start | next_frame, -kernel_words), (next_row, -stride_words)]
        return freed, [(self.start, -kernel_words), (next_row & ~last_row, -stride_words)]

    def _launch(
        self, m: Module, granted: Value, block_end: Value, group_end: Value, begun: Signal
    ) -> None:
        waiting, permitted = Signal(), Signal()
        rests = self._table.each(lambda s: s.rest)
        working = Signal() if rests.any() else self._reading
        launch = permitted & (~working | group_end)
        goes_on = launch | (working & ~group_end)
        if rests.any():
            resting = Signal()
            rested = Odometer(m, resting, [np.maximum(rests, 1)], self._table).last[0]
            pausing = (block_end & self._table.value(m, rests > 0)) | (resting & ~rested)
            m.d.sync += [resting.eq(pausing), self._reading.eq(goes_on & ~pausing)]
        m.d.sync += [
            waiting.eq(pulse(m, self.claim) | (waiting & ~granted)),
            permitted.eq((waiting & granted) | (permitted & ~launch)),
            working.eq(goes_on),
            begun.eq(launch),
        ]

    def _operands(self, m: Module, write: Write, address: Value, run_end: Value) -> Value:
        folding, first = self._table.folding, self._table.schedules[0]
        if folding.reading == "copies":
            return Cat(*(self._bank(m, write, address, pixel) for pixel in range(folding.pixels)))
        word = self._bank(m, write, address, 0)
        if folding.reading == "strips":
            pitch, size = self._bits * first.lanes * first.sweep.stride, self._bits * folding.taps
            return Cat(*(word[pixel * pitch :][:size] for pixel in range(folding.pixels)))
        # One copy runs ahead, so that a kernel row's first words are ready to be loaded together.
        lag, ahead = window_lag(folding), [word]
        while len(ahead) < lag:
            ahead.insert(0, delay(m, ahead[0]))
        run_start = Signal(init=1)
        with m.If(self._reading):
            m.d.sync += run_start.eq(run_end)
        loading = delay(m, run_start, self.latency + lag - 1)
        x = Signal(len(self.x), reset_less=True)
        entering = self._bank(m, write, delay(m, address, lag - 1), lag)
        m.d.sync += x.eq(Cat(Mux(loading, Cat(*ahead), x[len(word) :]), entering))
        return x

    def _bank(self, m: Module, write: Write, address: Value, pixel: int) -> Value:
        pitch = self._table.each(lambda s: s.sweep.stride * s.pixel_words)
        shifted = address + self._table.value(m, pixel * pitch % self._depth)
        own = delay(m, shifted[: len(address)])
        return self._fabric.ram(m, self._depth, write, own, latency=BLOCK_LATENCY)


def window_cost(schedules: Sequence[Schedule], bits: int, fabric: Fabric) -> Cost:
    depth, first = ring_depth(schedules, bits, fabric), schedules[0]
    address, word, pixels = (depth - 1).bit_length(), bits * first.word_codes, first.folding.pixels
    counts = [max(column) for column in zip(*(s.counts for s in schedules), strict=True)]
    bank = fabric.cost(depth, word, True) + Cost(lut=address, ff=address)
    cost = Cost(lut=16, ff=bits * first.lanes + address + 10) + balance_cost(depth) * 2
    cost += pad_cost(schedules, bits) + odometer_cost(counts, address)
    if first.folding.reading == "strips":
        return cost + bank + window_ends_cost(first.columns, first.group_columns) + Cost(ff=word)
    if first.folding.reading == "shifted":
        return cost + bank * 2 + Cost(lut=word, ff=2 * word + address + 5) * (pixels - 1)
    return cost + bank * pixels
