"""Everything on the chip around the core: the clocks, the host link and the self-test."""

from typing import Any

from amaranth import (
    ClockDomain,
    ClockSignal,
    DomainRenamer,
    Instance,
    Module,
    Mux,
    Signal,
    Value,
)
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.families.ecp5_pll import Ecp5Pll
from hw.families.ice40_pll import Ice40Pll
from hw.link.crossing import Crossing
from hw.link.link import Link
from hw.link.replay import Replay
from hw.link.spec import LinkSpec
from hw.sdram.system import FlashSystem, MemorySpec, MemorySystem

CORE_MODULE = "lutloom_core"
CLOCK_NETS = "board_clock", "core_clock"
POWER_UP_CYCLES = 255

Pll = Ecp5Pll | Ice40Pll


class Top(Component):
    """The link on the board's clock, and the Verilog module `CORE_MODULE` on the PLL's.

    Nothing but the PLL depends on the core's clock, which can so be chosen after routing. A core
    with weights to load has them in its SPRAM, unless there is an SDRAM's `memory`.
    """

    def __init__(self, spec: LinkSpec, pll: Pll, memory: MemorySpec | None = None):
        self._spec, self._pll, self._memory = spec, pll, memory
        super().__init__({"oscillator": In(1), "rx": In(1, init=1), "tx": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        running = self._clocks(m)
        m.submodules.link = link = DomainRenamer("board")(Link(self._spec))
        m.submodules.replay = replay = DomainRenamer("core")(Replay(self._spec.replay))
        m.submodules.inward = inward = Crossing(len(link.o.payload), "board", "core")
        m.submodules.outward = outward = Crossing(len(link.i.payload), "core", "board")
        wiring.connect(m, link.o, inward.i)
        wiring.connect(m, inward.o, replay.i)
        wiring.connect(m, replay.o, outward.i)
        wiring.connect(m, outward.o, link.i)
        m.d.comb += [link.rx.eq(self.rx | ~running), self.tx.eq(link.tx)]
        m.d.comb += [link.timing.eq(replay.timing), link.cycles.eq(replay.cycles)]
        feed, scores = replay.feed, replay.scores
        m.submodules.core = Instance(
            CORE_MODULE, i_clk=ClockSignal("core"), i_rst=0,
            i_i__valid=feed.valid, o_i__ready=feed.ready, i_i__payload=feed.payload,
            o_o__valid=scores.valid, i_o__ready=scores.ready, o_o__payload=scores.payload,
            **self._attach_memory(m, link, running),
        )  # fmt: skip
        return m

    def _attach_memory(self, m: Module, link: Link, running: Value) -> dict[str, Any]:
        """Returns the core's ports for it."""
        if not self._spec.unloaded_identity:
            return {}
        m.submodules.memory = system = MemorySystem(self._memory) if self._memory else FlashSystem()
        m.d.comb += [system.oscillator.eq(self.oscillator), system.running.eq(running)]
        wiring.connect(m, link.loader, system.link)
        return {
            "__".join(["o_memory" if member.flow == In else "i_memory", *path]): value
            for path, member, value in system.memory.signature.flatten(system.memory)
        }

    def _clocks(self, m: Module) -> Value:
        """Returns whether the PLL has settled. Everything powers up in its reset state and stays
        there until the link hears a byte, which spares the chip a reset net."""
        m.domains += [ClockDomain(name, reset_less=True) for name in ("board", "core")]
        # nextpnr's report goes by these names.
        board_clock, core_clock = (Signal(name=name, attrs={"keep": 1}) for name in CLOCK_NETS)
        lock = Signal()
        self._pll.attach(m, self.oscillator, board_clock, core_clock, lock)
        locked, running, waited = Signal(), Signal(), Signal(range(POWER_UP_CYCLES + 1))
        m.submodules.locked = FFSynchronizer(lock, locked, o_domain="board")
        m.d.board += [
            waited.eq(Mux(locked, waited + 1, 0)),
            running.eq(running | (waited == POWER_UP_CYCLES)),
        ]
        m.d.comb += [
            ClockSignal("board").eq(board_clock),
            ClockSignal("core").eq(core_clock),
        ]
        return running
