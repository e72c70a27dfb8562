"""A FIFO between two unrelated clocks, whose every decision comes from a register.

Amaranth's own passes a word in each cycle, for which it compares and counts in one: too slow here.
"""

from amaranth import Module, Signal, Value
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.streams import beats


def _gray(count: Value) -> Value:
    return count ^ count[1:]


class ClockFifo(Component):
    """Holds `2**depth_bits` words. Each side passes one in two of its cycles."""

    def __init__(self, bits: int, source: str, sink: str, depth_bits: int = 4):
        self._source, self._sink, self._depth_bits = source, sink, depth_bits
        super().__init__({"i": In(beats(bits)), "o": Out(beats(bits))})

    def elaborate(self, platform: object) -> Module:
        m, size, word = Module(), self._depth_bits, Signal.like(self.o.payload, reset_less=True)
        put, got = self.i.valid & self.i.ready, self.o.valid & self.o.ready
        write_at, written, seen_written = self._count(m, put, self._source, self._sink)
        read_at, read, seen_read = self._count(m, got, self._sink, self._source)
        memory: Memory = Memory(shape=len(word), depth=1 << size, init=[])
        m.submodules.memory = memory
        writer, reader = memory.write_port(domain=self._source), memory.read_port(domain="comb")
        # The free place may take anything until it is counted.
        m.d.comb += [writer.en.eq(self.i.ready), writer.addr.eq(write_at), reader.addr.eq(read_at)]
        m.d.comb += [writer.data.eq(self.i.payload), self.o.payload.eq(word)]
        full = written == seen_read ^ (3 << size - 1)
        m.d[self._source] += self.i.ready.eq(~full & ~put)
        m.d[self._sink] += [self.o.valid.eq((read != seen_written) & ~got), word.eq(reader.data)]
        return m

    def _count(self, m: Module, step: Value, own: str, other: str) -> tuple[Value, Value, Value]:
        """A count of `step`, its Gray code, and that code in the `other` domain."""
        count, code, seen = (Signal(self._depth_bits + 1) for _ in range(3))
        following = Signal.like(count, init=1)
        with m.If(step):
            m.d[own] += [
                count.eq(following),
                code.eq(_gray(following)),
                following.eq(following + 1),
            ]
        m.submodules += FFSynchronizer(code, seen, o_domain=other)
        return count, code, seen
