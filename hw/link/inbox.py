"""The buffer for the host's bytes, and the credits that keep it from overflowing."""

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.memory import Fabric, Write
from hw.streams import beats


class Inbox(Component):
    """Holds `window` bytes, and gives one in three cycles. `restart` empties it.

    `credit` counts the bytes that have left, in units of `window / credits`. It is `due` from each
    change until it has been `told`.
    """

    def __init__(self, window: int, credits: int, credit_bits: int, fabric: Fabric):
        if window & window - 1 or window % credits or credits >> credit_bits:
            raise ValueError(f"the window must be a power of two of {credits} credits: {window}")
        self._window, self._unit, self._fabric = window, window // credits, fabric
        super().__init__({
            "arrived": In(1), "byte": In(8), "restart": In(1), "o": Out(beats(8)),
            "credit": Out(credit_bits), "due": Out(1), "told": In(1),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, unit_bits = Module(), self._unit.bit_length() - 1
        written, read = Signal(range(2 * self._window)), Signal(unit_bits + len(self.credit))
        taken, fetched = self.o.valid & self.o.ready, Signal()
        write = Write(self.arrived, written, self.byte)
        m.d.comb += [
            self.o.payload.eq(self._fabric.ram(m, self._window, write, read)),
            self.credit.eq(read[unit_bits:]),
        ]
        m.d.sync += [
            written.eq(written + self.arrived),
            read.eq(read + taken),
            fetched.eq((written != read[: len(written)]) & ~taken),
            self.o.valid.eq(fetched & ~taken),
            self.due.eq((taken & read[:unit_bits].all()) | (self.due & ~self.told)),
        ]
        with m.If(self.restart):
            m.d.sync += [state.eq(0) for state in (written, read, fetched, self.o.valid, self.due)]
        return m
