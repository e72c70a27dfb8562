"""Block RAM that answers like the SDRAM, for the maps that fit on the chip."""

from amaranth import Module
from amaranth.lib.wiring import In

from hw.component import Component
from hw.cost import Cost
from hw.memory import BLOCK_LATENCY, Fabric, Write
from hw.pipeline import delay, power_of_two, pulse
from hw.sdram.controller import MEMORY, WORD_BITS


class ChipMemory(Component):
    """Takes a request in any cycle. Its blocks lie far apart, so each side has a spare register."""

    def __init__(self, words: int, fabric: Fabric):
        self._depth, self._fabric = power_of_two(words), fabric
        super().__init__({"memory": In(MEMORY)})

    def elaborate(self, platform: object) -> Module:
        m, requests, latency = Module(), self.memory.requests, BLOCK_LATENCY + 2
        asked, address = requests.payload, delay(m, requests.payload.address)
        write = Write(pulse(m, requests.valid & asked.write), address, delay(m, asked.word))
        word = self._fabric.ram(m, self._depth, write, address, latency=BLOCK_LATENCY)
        m.d.comb += [
            requests.ready.eq(1),
            self.memory.answered.eq(pulse(m, requests.valid & ~asked.write, latency)),
            self.memory.answer.tag.eq(delay(m, asked.tag, latency)),
            self.memory.answer.word.eq(delay(m, word)),
        ]
        return m


def chip_memory_cost(words: int, fabric: Fabric) -> Cost:
    """With its arbiter."""
    if not words:
        return Cost()
    return fabric.cost(power_of_two(words), WORD_BITS, True) + Cost(70, 4 * WORD_BITS + 60)
