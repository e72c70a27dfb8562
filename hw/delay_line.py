"""A delay that is counted in words of a stream, such as a line buffer."""

import numpy as np
from amaranth import Module, Signal, Value

from hw.cost import Cost
from hw.counters import Odometer, odometer_cost
from hw.memory import BLOCK_LATENCY, Fabric, Write
from hw.pipeline import power_of_two
from hw.table import FIXED, Numbers, Table

SHORTEST_VARIED = BLOCK_LATENCY + 1


def _ram_cost(depth: int, bits: int, fabric: Fabric) -> Cost:
    return fabric.cost(depth, bits, True) + odometer_cost([depth]) + Cost(ff=depth.bit_length())


def _in_registers(depth: int, bits: int, fabric: Fabric) -> bool:
    if depth <= BLOCK_LATENCY or not bits:
        return True
    ram = _ram_cost(depth, bits, fabric)
    return depth * bits <= ram.lut + ram.ff + fabric.block_worth * ram.bram


def delay_line_cost(depth: int, bits: int, fabric: Fabric) -> Cost:
    if _in_registers(depth, bits, fabric):
        return Cost(ff=depth * bits)
    return _ram_cost(depth, bits, fabric)


def delay_line(
    m: Module, word: Value, depths: Numbers, step: Value, fabric: Fabric, table: Table = FIXED
) -> Value:
    """What `word` was so many steps ago. Depths that differ are at least `SHORTEST_VARIED`."""
    depth = int(np.max(depths))
    if np.min(depths) < depth:
        size = power_of_two(depth)
        read, written = Signal(range(size)), Signal(range(size))
        lag = table.value(m, (1 + fabric.latency(size, len(word), True) - depths) % size)
        with m.If(step):
            m.d.sync += [written.eq(written + 1), read.eq(written + lag)]
        return fabric.ram(m, size, Write(step, written, word), read, enable=step)
    if _in_registers(depth, len(word), fabric):
        for _ in range(depth):
            word, before = Signal(len(word), reset_less=True), word
            with m.If(step):
                m.d.sync += word.eq(before)
        return word
    # The memory's own output registers make up the rest of the delay.
    count = depth + 1 - fabric.latency(depth, len(word), True)
    read, written = Signal(range(depth)), Signal(range(depth), init=count - 1)
    m.d.comb += read.eq(Odometer(m, step, [count]).index[0])
    with m.If(step):
        m.d.sync += written.eq(read)
    return fabric.ram(m, depth, Write(step, written, word), read, enable=step)
