"""The whole chip: its top level, its netlist as Verilog, and either one on a simulated board."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from amaranth.back.rtlil import convert

from gen.link import link_spec
from gen.plan import Plan
from gen.sdram import loader_spec, memory_contents, memory_spec
from gen.toolchains import toolchain_of
from gen.tools import write_verilog
from gen.verify import write_core
from hw.top import Pll, Top
from sim.pins import Memories, PinBench, Speeds
from sw import golden
from sw.errors import VerificationError
from sw.host import SelfTest
from sw.model import Model

TOP_FILE = "top.v"
# A beat takes about this many of the core's cycles to cross from the link's clock.
CROSSING_CYCLES = 8

log = logging.getLogger(__name__)


def write_top(model: Model, plan: Plan, pll: Pll, folder: Path, preloaded: bool = False) -> Path:
    top = Top(link_spec(model, plan), pll, memory_spec(plan, preloaded))
    write_verilog(convert(top, "top", emit_src=False), folder / TOP_FILE)
    return folder / TOP_FILE


class SimulatedBoard(PinBench):
    """Every answer is also checked against the golden model."""

    def __init__(
        self,
        folder: Path,
        sources: Sequence[Path],
        model: Model,
        plan: Plan,
        mhz: float,
        preloaded: bool = False,
    ):
        replay, board, self._graph = plan.replay, plan.board, model.graph
        beats = max(replay.pixels * replay.inlet.words, replay.score_pixels * replay.scores.words)
        seconds = max(plan.cycles, CROSSING_CYCLES * beats, 100) / mhz / 1e6
        speeds = Speeds(board.clock_hz, board.baud, seconds, 2 * len(plan.stages) + 2)
        memories = None
        if plan.core.loop:
            loader, sdram = loader_spec(plan), b"" if plan.core.sdram else None
            memories = Memories(sdram, loader.image, loader.flash_offset)
        if plan.core.sdram and preloaded:
            memories = Memories(memory_contents(plan), b"", 0)
        super().__init__(folder, sources, model, speeds, memories)

    def classify(self, frames: np.ndarray) -> np.ndarray:
        golden.check(self._graph, frames, outputs := super().classify(frames), "at the pins")
        return outputs

    def self_test(self, frame: np.ndarray) -> SelfTest:
        test = super().self_test(frame)
        golden.check(self._graph, test.frame[None], test.output[None], "in the self-test")
        return test


@contextmanager
def simulated_board(model: Model, plan: Plan, preloaded: bool = True) -> Iterator[SimulatedBoard]:
    """The plan's Verilog, at the planned clock. An SDRAM is `preloaded`, or filled from flash."""
    pll = toolchain_of(plan.board).pll(plan.board.clock_mhz, plan.mhz)
    with TemporaryDirectory(prefix="lutloom-") as name:
        log.info("Compiling the simulator")
        sources = [write_top(model, plan, pll, Path(name), preloaded), write_core(plan, Path(name))]
        yield SimulatedBoard(Path(name), sources, model, plan, pll.mhz, preloaded)


@dataclass(frozen=True)
class NetlistCheck:
    frames: int
    cycles_per_frame: int


def check_netlist(
    model: Model, plan: Plan, sources: Sequence[Path], mhz: float, frames: np.ndarray
) -> NetlistCheck:
    """Sends `frames` to the netlist's pins, then self-tests it."""
    with TemporaryDirectory(prefix="lutloom-") as name:
        log.info("Simulating the netlist at its pins")
        board = SimulatedBoard(Path(name), sources, model, plan, mhz)
        try:
            board.classify(frames)
            test = board.self_test(frames[0])
        except VerificationError as error:
            raise VerificationError(f"synthesis changed the design: {error}") from None
    return NetlistCheck(len(frames), round(test.cycles / test.frames))
