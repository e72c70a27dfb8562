"""An 8N1 UART. A phase accumulator times the bits, so the baud rate need not divide the clock."""

from fractions import Fraction

from amaranth import Cat, Module, Signal, Value
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.streams import beats

FEWEST_CYCLES_PER_BIT = 6
_PHASE_BITS = 12


def _ticks(m: Module, cycles_per_bit: Fraction, running: Value, first: Fraction) -> Value:
    """While `running`: high after `first` cycles, then once in each bit."""
    if cycles_per_bit < FEWEST_CYCLES_PER_BIT:
        raise ValueError(f"a bit needs {FEWEST_CYCLES_PER_BIT} cycles, not {float(cycles_per_bit)}")
    turn = 1 << (_PHASE_BITS + int(cycles_per_bit).bit_length())
    phase = Signal(range(turn))
    advanced = phase + round(turn / cycles_per_bit)
    with m.If(running):
        m.d.sync += phase.eq(advanced)
    with m.Else():
        m.d.sync += phase.eq(round(turn * (1 - first / cycles_per_bit)))
    return running & advanced[len(phase)]


class Receiver(Component):
    """Raises `valid` for one cycle after each byte with a good stop bit."""

    def __init__(self, cycles_per_bit: Fraction):
        self._cycles_per_bit = cycles_per_bit
        super().__init__({"line": In(1, init=1), "valid": Out(1), "byte": Out(8)})

    def elaborate(self, platform: object) -> Module:
        m, line, left = Module(), Signal(init=1), Signal(range(11))
        m.submodules.synchronizer = FFSynchronizer(self.line, line, init=1)
        # The edge is seen half a cycle late on average, and a tick comes half a cycle late.
        tick = _ticks(m, self._cycles_per_bit, left != 0, self._cycles_per_bit / 2 - 1)
        m.d.sync += self.valid.eq(tick & (left == 1) & line)
        with m.If((left == 0) & ~line):
            m.d.sync += left.eq(10)
        with m.Elif(tick & (left == 10) & line):  # A glitch, not a start bit.
            m.d.sync += left.eq(0)
        with m.Elif(tick):
            m.d.sync += left.eq(left - 1)
            with m.If(left > 1):
                m.d.sync += self.byte.eq(Cat(self.byte[1:], line))
        return m


class Transmitter(Component):
    """Sends one byte in each ten bit times. `bit_sent` ends each of its eight bits on `line`."""

    def __init__(self, cycles_per_bit: Fraction):
        self._cycles_per_bit = cycles_per_bit
        super().__init__({"i": In(beats(8)), "line": Out(1, init=1), "bit_sent": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, left, waiting = Module(), Signal(range(11)), Signal(8)
        m.d.comb += self.i.ready.eq(left == 0)
        tick = _ticks(m, self._cycles_per_bit, left != 0, self._cycles_per_bit)
        m.d.comb += self.bit_sent.eq(tick & (left != 10) & (left != 1))
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [self.line.eq(0), waiting.eq(self.i.payload), left.eq(10)]
        with m.Elif(tick):
            m.d.sync += [Cat(self.line, waiting).eq(Cat(waiting, 1)), left.eq(left - 1)]
        return m
