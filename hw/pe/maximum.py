"""The max-pool PE."""

from amaranth import Module, Mux, Signal

from hw.component import Component
from hw.cost import Cost
from hw.families.portable import Portable
from hw.pe.array import Arithmetic
from hw.pipeline import delay, fields, less, pulse
from hw.schedule import Folding
from hw.table import Table


class Maximum(Arithmetic):
    """The largest code in each channel's window; `taps`, `filters` and `outputs` are equal."""

    weight_bits = 0
    lead = 0

    def __init__(self, top: int):
        self.input_bits, self.results = max(1, top.bit_length()), range(top + 1)

    def latency(self, folding: Folding) -> int:
        return 2

    def cost(self, folding: Folding) -> Cost:
        return Cost(lut=2 * self.input_bits, ff=2 * self.input_bits) * folding.taps + Cost(2, 4)

    def array(self, folding: Folding, table: Table, family: Portable) -> MaximumArray:
        return MaximumArray(self, folding)


class MaximumArray(Component):
    """Takes one word of a window each cycle."""

    def __init__(self, maximum: Maximum, folding: Folding):
        if folding.pixels > 1 or not folding.filters == folding.taps == folding.outputs:
            raise ValueError(f"a pool has one pixel and the same lanes throughout, not {folding}")
        self._bits, self.latency = maximum.input_bits, maximum.latency(folding)
        super().__init__(maximum.ports(folding))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        restart = delay(m, self.last | ~self.step, 2)
        lanes = fields(delay(m, self.x), self._bits), fields(self.results, self._bits)
        for x, result in zip(*lanes, strict=True):
            best = Signal(self._bits, reset_less=True)
            m.d.sync += best.eq(Mux(restart | less(best, x), x, best))
            m.d.comb += result.eq(best)
        m.d.comb += self.valid.eq(pulse(m, self.last, self.latency))
        return m
