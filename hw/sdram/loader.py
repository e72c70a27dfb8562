"""Fills a memory with the weights: from the flash at power-up, or else from the link."""

import hashlib
import zlib
from dataclasses import dataclass

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.link.spec import checksum
from hw.pipeline import delay
from hw.sdram.flash import FLASH_PINS, FlashReader
from hw.streams import beats

# As the link sees the loader. It takes `i` while `offering`, and is `done` after the last byte or
# a wrong first word. Until it has `settled`, it is busy with the flash.
LOADING = wiring.Signature({
    "i": Out(beats(8)), "offering": Out(1), "done": In(1), "settled": In(1), "loaded": In(1),
})  # fmt: skip


@dataclass(frozen=True)
class LoaderSpec:
    """The first word of `image` only tells it from another; it goes to the last address.

    A design that is `preloaded` takes its memory's contents on trust, for quick simulation.
    """

    image: bytes
    word_bits: int
    address_bits: int
    flash_offset: int
    preloaded: bool = False

    @classmethod
    def of(cls, contents: bytes, word_bits: int, flash_offset: int, spare: int = 1) -> LoaderSpec:
        """With addresses for `contents` and so many `spare` words."""
        size = word_bits // 8
        address_bits = (len(contents) // size + spare - 1).bit_length()
        return cls(
            hashlib.sha256(contents).digest()[:size] + contents,
            word_bits,
            address_bits,
            flash_offset,
        )


def loader_cost(word_bits: int) -> Cost:
    return Cost(lut=120 + 3.3 * word_bits, ff=70 + 3.4 * word_bits)


class Loader(Component):
    """`o` has each word above its address. Once the checksum passes, it is `loaded` for good.

    If every word waits for at least `patience` cycles, its checks get so many registers.
    """

    def __init__(self, spec: LoaderSpec, patience: int = 0):
        self._spec, self._patience = spec, patience
        super().__init__({
            "running": In(1), "link": In(LOADING), "flash": Out(FLASH_PINS),
            "o": Out(beats(spec.address_bits + spec.word_bits)),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, spec, link = Module(), self._spec, self.link
        m.submodules.reader = reader = FlashReader(spec.flash_offset)
        m.submodules.check = check = checksum(0)
        wiring.connect(m, reader.pins, wiring.flipped(self.flash))
        settled, loaded = Signal(init=spec.preloaded), Signal(init=spec.preloaded)
        word, bit, size = Signal(spec.word_bits), Signal(range(spec.word_bits)), spec.word_bits // 8
        address = Signal(spec.address_bits, init=-1)
        active = Mux(settled, link.offering, self.running)
        byte = Mux(settled, link.i.payload, reader.o.payload)
        step = active & Mux(settled, link.i.valid, reader.o.valid) & ~self.o.valid & ~link.done
        taken, last = step & bit[:3].all(), address == len(spec.image) // size - 2
        m.d.comb += [
            reader.reading.eq(self.running & ~settled),
            reader.o.ready.eq(taken),
            link.i.ready.eq(taken & settled),
            link.settled.eq(settled),
            link.loaded.eq(loaded),
            check.data.eq(byte.bit_select(bit[:3], 1)),
            check.valid.eq(step),
            self.o.payload.eq(Cat(address, word)),
        ]
        with m.If(step):
            m.d.sync += [word.eq(Cat(word[1:], check.data)), bit.eq(bit + 1)]
            m.d.sync += self.o.valid.eq(bit.all())
        m.d.sync += link.done.eq(0)
        foreign = address.all() & (check.crc != zlib.crc32(spec.image[:size]))
        whole = check.crc == zlib.crc32(spec.image)
        last, foreign, whole = (delay(m, test, self._patience) for test in (last, foreign, whole))
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [self.o.valid.eq(0), address.eq(address + 1), link.done.eq(last | foreign)]
            m.d.sync += loaded.eq(last & whole)
        with m.If(link.done | (~active & ~self.o.valid)):
            m.d.comb += check.start.eq(1)
            m.d.sync += [address.eq(-1), bit.eq(0), settled.eq(settled | link.done)]
        return m
