"""A stage's weights: in ROM, in a memory outside it, or loaded for each pass through a port."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.counters import Odometer, odometer_cost, solvent
from hw.families.portable import MUX_LUTS
from hw.memory import Fabric, Write
from hw.pipeline import ceil_div, delay, pack, power_of_two, pulse
from hw.schedule import Folding, PassTable, Schedule
from hw.streams import beats
from hw.window import Window

MOST_PAGES = 9


def weight_runs(weights: np.ndarray, folding: Folding) -> np.ndarray:
    """(filter, y, x, channel) codes as (filter, run, tap): no step takes taps from two runs."""
    filters, _, width, channels = weights.shape
    return weights.reshape(filters, -1, channels * (width if folding.reading == "strips" else 1))


def weight_words(weights: np.ndarray, schedule: Schedule, bits: int) -> list[int]:
    return [pack(step, bits) for step in weight_steps(weights, schedule).tolist()]


def weight_steps(weights: np.ndarray, schedule: Schedule) -> np.ndarray:
    """Orders (filter, y, x, channel) codes into a row for each step of a group."""
    folding = schedule.folding
    runs, taps = weight_runs(weights, folding), folding.taps if schedule.sweep.filters else 1
    spare = (0, -len(runs) % folding.filters), (0, 0), (0, -runs.shape[2] % taps)
    padded = np.pad(runs, spare)
    if folding.reading == "shifted":
        padded = padded.reshape(len(padded), *weights.shape[1:3], -1, taps).swapaxes(2, 3)
    blocks = padded.reshape(schedule.blocks, folding.filters, -1, taps)
    return blocks.swapaxes(1, 2).reshape(schedule.group_steps, -1)


def weight_rows(weights: np.ndarray, schedule: Schedule, bits: int, width: int) -> np.ndarray:
    """The `weight_words` as little-endian bytes, `width` bits for each."""
    steps = weight_steps(weights.astype(np.uint16), schedule)
    rows = (steps[..., None] >> np.arange(bits, dtype=np.uint16) & 1).astype(np.uint8)
    rows = rows.reshape(len(steps), -1)
    return np.packbits(np.pad(rows, [(0, 0), (0, width - rows.shape[1])]), bitorder="little")


def _ports(bits: int) -> dict[str, wiring.Member]:
    """`w` follows `step` by `Window.latency`; a pass may start once the weights are `loaded`."""
    return {"step": In(1), "pass_end": In(1), "loaded": Out(1), "w": Out(bits)}


def _step_number(m: Module, step: Value, table: PassTable) -> Value:
    return Odometer(m, pulse(m, step), [table.each(lambda s: s.group_steps)], table).index[0]


def _place(m: Module, step: Value, table: PassTable) -> Value:
    """Among all the passes' words."""
    sizes = table.each(lambda s: s.group_steps)
    return _step_number(m, step, table) + table.value(m, sizes.cumsum() - sizes)


def _paged_cost(depth: int, size: int, bits: int, fabric: Fabric) -> Cost:
    full, rest = divmod(depth, size)
    cost = fabric.cost(size, bits, False) * full + fabric.cost(rest, bits, False) * (rest > 0)
    pages = ceil_div(depth, size)
    return cost + Cost(lut=MUX_LUTS * (pages - 1) * bits, ff=bits) if pages > 1 else cost


@lru_cache(1 << 16)
def _page_size(depth: int, bits: int, fabric: Fabric) -> int:
    """Blocks come in powers of two, which an uncut 3x3 layer leaves nearly half empty."""

    def price(size: int) -> float:
        cost = _paged_cost(depth, size, bits, fabric)
        return cost.lut + fabric.block_worth * cost.bram

    sizes = [size for size, _ in fabric.family.block_shapes if size < depth <= MOST_PAGES * size]
    return min([depth, *sizes], key=price)


class WeightRom(Component):
    def __init__(self, table: PassTable, words: Sequence[int], bits: int, fabric: Fabric):
        self._table, self._words, self._fabric = table, words, fabric
        super().__init__(_ports(bits))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        address = _place(m, self.step, self._table)
        bits, fabric, latency = len(self.w), self._fabric, Window.latency - 1
        size = _page_size(len(self._words), bits, fabric)
        if size >= len(self._words):
            word = fabric.rom(m, self._words, bits, address, latency)
        else:
            word = fabric.paged_rom(m, self._words, bits, address, size=size, latency=latency)
        m.d.comb += [self.w.eq(word), self.loaded.eq(1)]
        return m


class WeightAddresser(Component):
    """For a memory of every pass's `weight_words`, whose `word` follows `address` by two cycles."""

    def __init__(self, table: PassTable, bits: int):
        self._table, depth = table, sum(s.group_steps for s in table.schedules)
        super().__init__({"address": Out(range(depth)), "word": In(bits), **_ports(bits)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        address = _place(m, pulse(m, self.step), self._table)
        m.d.comb += [self.address.eq(address), self.w.eq(self.word), self.loaded.eq(1)]
        return m


def buffer_depth(schedules: Sequence[Schedule]) -> int:
    """The largest pass, and a start on the next: a slow source then never has to wait."""
    return power_of_two(ceil_div(8 * max(s.group_steps for s in schedules), 7))


class WeightBuffer(Component):
    """A ring that takes every pass's `weight_words` in turn, as far ahead as it has room for."""

    def __init__(self, table: PassTable, bits: int, fabric: Fabric):
        self._table, self._fabric = table, fabric
        super().__init__({"i": In(beats(bits)), **_ports(bits)})

    def elaborate(self, platform: object) -> Module:
        m, table, depth = Module(), self._table, buffer_depth(self._table.schedules)
        sizes, taken = table.each(lambda s: s.group_steps), self.i.valid & self.i.ready
        place, first, settling = Signal(range(depth)), Signal(range(depth)), Signal(4)
        write = Write(pulse(m, taken), place, delay(m, self.i.payload))
        m.d.sync += [
            place.eq(place + write.enable),
            settling.eq(Mux(self.pass_end, -1, settling[1:])),
        ]
        m.d.sync += first.eq(first + Mux(self.pass_end, table.value(m, sizes), 0))
        # The table shows the next pass two cycles after this one's end.
        needs = [(pulse(m, self.pass_end, 2), -sizes)]
        filled = solvent(m, table, -int(sizes[0]), depth, needs, earn=write.enable)
        address, latency = _step_number(m, self.step, table) + first, Window.latency - 1
        m.d.comb += [
            self.i.ready.eq(
                solvent(m, table, depth - 1, depth, [(self.pass_end, sizes)], spend=taken)
            ),
            self.loaded.eq(filled & ~settling[0]),
            self.w.eq(self._fabric.ram(m, depth, write, address, latency=latency)),
        ]
        return m


def step_counter_cost(schedules: Sequence[Schedule]) -> Cost:
    most = max(s.group_steps for s in schedules)
    return odometer_cost([most]) + Cost(ff=2 * most.bit_length())


def weights_cost(schedules: Sequence[Schedule], bits: int, fabric: Fabric, port: bool) -> Cost:
    sizes, counter = [s.group_steps for s in schedules], step_counter_cost(schedules)
    if port:
        return counter * 2 + Cost(20, bits) + fabric.cost(buffer_depth(schedules), bits, True)
    depth = sum(sizes)
    return counter + _paged_cost(depth, _page_size(depth, bits, fabric), bits, fabric)
