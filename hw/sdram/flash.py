"""Reads an SPI flash with its plain read command, which every such chip has."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.streams import beats

_READ = 0x03
FLASH_PINS = wiring.Signature({
    "selected": Out(1), "clock": Out(1), "to_flash": Out(1), "from_flash": In(1),
})  # fmt: skip


class FlashReader(Component):
    """Gives the bytes from `offset` on while `reading`, which may be high only once.

    A bit takes two cycles, and the flash's clock stops while a byte waits.
    """

    def __init__(self, offset: int):
        self._offset = offset
        super().__init__({"reading": In(1), "o": Out(beats(8)), "pins": Out(FLASH_PINS)})

    def elaborate(self, platform: object) -> Module:
        m, pins, bit, asking = Module(), self.pins, Signal(5), Signal(init=1)
        request = Const(_READ << 24 | self._offset, 32)[::-1]
        m.d.comb += pins.to_flash.eq(request.bit_select(bit, 1))
        m.d.sync += [
            pins.selected.eq(self.reading),
            pins.clock.eq(self.reading & pins.selected & ~pins.clock & ~self.o.valid),
            self.o.valid.eq(Mux(pins.clock, ~asking & bit[:3].all(), self.o.valid & ~self.o.ready)),
        ]
        # The flash changes its bit only after the clock falls, so that is when it is surest.
        with m.If(pins.clock):
            m.d.sync += [bit.eq(bit + 1), asking.eq(asking & ~bit.all())]
            m.d.sync += self.o.payload.eq(Cat(pins.from_flash, self.o.payload))
        return m
