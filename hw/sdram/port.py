"""The controller on its own clock, behind asynchronous FIFOs."""

from amaranth import DomainRenamer, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.sdram.clock_fifo import ClockFifo
from hw.sdram.controller import ANSWER, MEMORY, PINS, REQUEST, Controller

PORT_COST = Cost(lut=620, ff=760)
# Answers cannot wait, so the core must take them as fast as they come.
SLOWEST_CORE_MHZ = 70


class SdramPort(Component):
    """`memory` is in the domain `sync`, of at least `SLOWEST_CORE_MHZ`, and `pins` in `sdram`."""

    def __init__(self, mhz: float):
        self._mhz = mhz
        super().__init__({"settled": In(1), "memory": In(MEMORY), "pins": Out(PINS)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.controller = controller = DomainRenamer("sdram")(Controller(self._mhz))
        there = ClockFifo(REQUEST.size, "sync", "sdram")
        back = ClockFifo(ANSWER.size, "sdram", "sync")
        m.submodules.there, m.submodules.back = there, back
        wiring.connect(m, controller.pins, wiring.flipped(self.pins))
        outer, inner = self.memory, controller.memory
        m.d.comb += [
            controller.settled.eq(self.settled),
            there.i.valid.eq(outer.requests.valid),
            there.i.payload.eq(outer.requests.payload),
            outer.requests.ready.eq(there.i.ready),
            inner.requests.valid.eq(there.o.valid),
            inner.requests.payload.eq(there.o.payload),
            there.o.ready.eq(inner.requests.ready),
            back.i.valid.eq(inner.answered),
            back.i.payload.eq(inner.answer),
            back.o.ready.eq(1),
            outer.answered.eq(back.o.valid),
            outer.answer.eq(back.o.payload),
        ]
        return m
