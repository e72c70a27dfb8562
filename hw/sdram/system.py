"""All that a core with a loop needs around it: an SDRAM and its loader, or only the flash."""

from dataclasses import dataclass

from amaranth import ClockDomain, ClockSignal, DomainRenamer, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In

from hw.component import Component
from hw.families.ecp5_pll import Ecp5Pll
from hw.link.crossing import Crossing
from hw.loop.spram import STORE
from hw.sdram.controller import ADDRESS_BITS, MEMORY
from hw.sdram.loader import LOADING, Loader, LoaderSpec
from hw.sdram.pads import attach_flash, attach_sdram
from hw.sdram.port import SdramPort

SDRAM_CLOCK_NET = "sdram_side_clock"


@dataclass(frozen=True)
class MemorySpec:
    pll: Ecp5Pll
    loader: LoaderSpec


class MemorySystem(Component):
    """`memory` is in the domain `core`; `link` and `running` are in `board`."""

    def __init__(self, spec: MemorySpec):
        self._spec = spec
        super().__init__({
            "oscillator": In(1), "running": In(1), "link": In(LOADING), "memory": In(MEMORY),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, spec, clock, lock = (
            Module(),
            self._spec,
            Signal(name=SDRAM_CLOCK_NET, attrs={"keep": 1}),
            Signal(),
        )
        m.domains.sdram = ClockDomain(reset_less=True)
        spec.pll.attach(m, self.oscillator, Signal(), clock, lock)
        m.submodules.port = port = DomainRenamer("core")(SdramPort(spec.pll.mhz))
        m.submodules.loader = loader = DomainRenamer("board")(Loader(spec.loader))
        m.submodules.crossing = crossing = Crossing(len(loader.o.payload), "board", "core")
        m.submodules.settled = FFSynchronizer(lock, port.settled, o_domain="sdram")
        wiring.connect(m, wiring.flipped(self.link), loader.link)
        wiring.connect(m, loader.o, crossing.i)
        attach_sdram(m, port.pins)
        attach_flash(m, loader.flash, ecp5=True)
        # The core asks for nothing until it has had a frame, and gets none until it is loaded.
        own, shared, load = self.memory.requests, port.memory.requests, crossing.o
        m.d.comb += [
            ClockSignal("sdram").eq(clock),
            loader.running.eq(self.running),
            shared.valid.eq(own.valid | load.valid),
            shared.payload.address.eq(Mux(own.valid, own.payload.address, load.payload)),
            shared.payload.word.eq(Mux(own.valid, own.payload.word, load.payload[ADDRESS_BITS:])),
            shared.payload.write.eq(own.payload.write | ~own.valid),
            shared.payload.tag.eq(own.payload.tag),
            own.ready.eq(shared.ready),
            load.ready.eq(shared.ready),
            self.memory.answered.eq(port.memory.answered),
            self.memory.answer.eq(port.memory.answer),
        ]
        return m


class FlashSystem(Component):
    """For a core that fills its own SPRAM. The domains are those of `MemorySystem`."""

    def __init__(self) -> None:
        super().__init__({
            "oscillator": In(1), "running": In(1), "link": In(LOADING), "memory": In(STORE),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, store, link = Module(), self.memory, self.link
        attach_flash(m, store.flash, ecp5=False)
        m.submodules += FFSynchronizer(self.running, store.running, o_domain="core")
        m.submodules += FFSynchronizer(store.loaded, link.loaded, o_domain="board")
        # One stage more, so that it never overtakes `loaded`.
        m.submodules += FFSynchronizer(store.settled, link.settled, o_domain="board", stages=3)
        return m
