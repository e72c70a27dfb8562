"""The iCE40's SPRAM as a stage's weights, filled from the flash at power-up."""

from amaranth import Cat, ClockSignal, Const, Instance, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.pipeline import ceil_div, delay, power_of_two, pulse
from hw.sdram.flash import FLASH_PINS
from hw.sdram.loader import Loader, LoaderSpec

BANKS, BANK_BITS, BANK_WORDS = 4, 16, 1 << 14
# As the core sees what is around it. It reads the flash once it is `running`, until `settled`.
STORE = wiring.Signature({
    "flash": Out(FLASH_PINS), "running": In(1), "settled": Out(1), "loaded": Out(1),
})  # fmt: skip


def banks_for(bits: int) -> int:
    return power_of_two(ceil_div(bits, BANK_BITS))


class Spram(Component):
    """`word` follows `address` by two cycles. The image has each word's banks in turn."""

    def __init__(self, bits: int, loader: LoaderSpec):
        self._loader, self._banks = loader, banks_for(bits)
        super().__init__({"address": In(range(BANK_WORDS)), "word": Out(bits), "store": Out(STORE)})

    def elaborate(self, platform: object) -> Module:
        m, store, split = Module(), self.store, (self._banks - 1).bit_length()
        m.submodules.loader = loader = Loader(self._loader, patience=1)
        wiring.connect(m, loader.flash, wiring.flipped(store.flash))
        # The word stands still for a cycle after it is taken.
        place, written = loader.o.payload[:-BANK_BITS], loader.o.payload[-BANK_BITS:]
        m.d.sync += loader.o.ready.eq(loader.o.valid & ~loader.o.ready)
        m.d.comb += [
            loader.running.eq(store.running),
            store.settled.eq(loader.link.settled),
            store.loaded.eq(loader.link.loaded),
        ]
        address = delay(
            m, Mux(loader.link.settled, self.address[: len(place) - split], place[split:])
        )
        words = [Signal(BANK_BITS) for _ in range(self._banks)]
        for bank, word in enumerate(words):
            m.submodules += Instance(
                "SB_SPRAM256KA", i_CLOCK=ClockSignal(), i_ADDRESS=Cat(address, Const(0, 14))[:14],
                i_DATAIN=written, i_MASKWREN=Const(15, 4), i_CHIPSELECT=1, i_STANDBY=0, i_SLEEP=0,
                i_WREN=pulse(m, loader.o.valid & ~loader.o.ready & (place[:split] == bank)),
                i_POWEROFF=1, o_DATAOUT=word,
            )  # fmt: skip
        m.d.comb += self.word.eq(Cat(*words))
        return m
