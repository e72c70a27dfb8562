"""Simulates a plan's Verilog against the golden model."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from amaranth.back.rtlil import convert

from gen.loop_time import SDRAM_MHZ
from gen.plan import Plan
from gen.quick_core import REPLACEMENT, prove_chains
from gen.sdram import loader_spec, memory_contents, write_sdram_port
from gen.tools import write_verilog
from hw.core import Core
from hw.families.ecp5 import Ecp5
from hw.top import CORE_MODULE
from sim.beats import Layout
from sim.core import CoreBench, Flash, Mismatch, Probe, Sdram
from sw.graph import INPUT

CORE_FILE = "core.v"
STALL = 0.3
STALLED_FRAMES = 3
TIMED_FRAMES, MOST_TIMED_FRAMES = 8, 48
VALUES_PER_RUN = 1 << 23
MOST_BRIEF_CYCLES = 4_000_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verification:
    frames: int
    cycles_per_frame: int
    latency_cycles: int
    replaced: str = ""


def write_core(plan: Plan, folder: Path) -> Path:
    # No name or path from the user's machine or model goes into the Verilog.
    write_verilog(convert(Core(plan.core), CORE_MODULE, emit_src=False), folder / CORE_FILE)
    return folder / CORE_FILE


def _quick_family(plan: Plan) -> Ecp5 | None:
    """Only a loop's frames are slow enough to repay a second form of the core."""
    family = plan.core.fabric.family
    return family if plan.core.sdram and isinstance(family, Ecp5) else None


def _simulated_core(plan: Plan, built: Path | None, folder: Path) -> Path:
    if not (family := _quick_family(plan)):
        return built or write_core(plan, folder)
    with family.word_wide() as chains:
        verilog = write_core(plan, folder)
    prove_chains([*chains.values()], folder)
    return verilog


def _memory(plan: Plan, folder: Path) -> Sdram | Flash | None:
    if plan.core.sdram:
        return Sdram(write_sdram_port(folder), memory_contents(plan), SDRAM_MHZ, plan.mhz)
    if plan.core.loop:
        return Flash(loader_spec(plan).image, loader_spec(plan).flash_offset, plan.mhz)
    return None


@contextmanager
def open_bench(
    plan: Plan, verilog: Path | None = None, traced: bool = False, brief: bool = False
) -> Iterator[CoreBench]:
    """Compiles `verilog`, or else the plan's core, for simulation."""
    probes = [
        Probe(f"layer {b.title!r}", Layout(b.nodes[-1].name, b.result, stage.output.lanes))
        for b, stage in zip(plan.blocks, plan.stages, strict=True)
    ]
    source = Layout(INPUT, plan.graph.input, plan.core.inlet.lanes)
    with TemporaryDirectory(prefix="lutloom-") as name:
        log.info("Compiling the simulator")
        verilog = _simulated_core(plan, verilog, Path(name))
        patience = 2 * plan.cycles + 50_000
        memory = _memory(plan, Path(name))
        yield CoreBench(
            Path(name), verilog, plan.graph, source, probes, patience, traced, memory, brief
        )


def verify(
    plan: Plan, frames: np.ndarray, verilog: Path | None = None, waves: Path | None = None
) -> Verification:
    """Runs `frames` back to back, and the first few again with both ends stalling.

    `waves` gets a trace of the first frame, or of the frames that lead up to a fault.
    """
    brief = plan.cycles * (len(frames) + TIMED_FRAMES + STALLED_FRAMES) <= MOST_BRIEF_CYCLES
    with open_bench(plan, verilog, bool(waves), brief) as bench:
        log.info("Simulating %d frames against the golden model", len(frames))
        try:
            cycles, latency = steady_timing(
                plan, lambda count: bench.run(frames[np.arange(count) % len(frames)])
            )
            _run_the_rest(plan, bench, frames)
            bench.run(frames[: 1 if plan.core.sdram else STALLED_FRAMES], stall=STALL)
        except Mismatch as fault:
            if waves:
                log.info("Tracing the fault into %s", waves)
                with suppress(Mismatch):
                    bench.run(fault.frames, fault.stall, waves=waves)
            raise
        if waves:
            log.info("Tracing a frame into %s", waves)
            bench.run(frames[:1], waves=waves)
    return Verification(len(frames), cycles, latency, REPLACEMENT * bool(_quick_family(plan)))


def _run_the_rest(plan: Plan, bench: CoreBench, frames: np.ndarray) -> None:
    count = max(1, VALUES_PER_RUN // sum(b.result.channels * b.result.pixels for b in plan.blocks))
    for start in range(_timed_frames(plan), len(frames), count):
        bench.run(frames[start : start + count], first=start)


def _timed_frames(plan: Plan) -> int:
    """A loop's frames are slow to simulate, and it holds only one at a time."""
    return 2 if plan.core.sdram else TIMED_FRAMES


def steady_timing(plan: Plan, frame_ends: Callable[[int], np.ndarray]) -> tuple[int, int]:
    """The cycles of a frame and the latency, from a bench that times so many frames.

    The rate is steady only once the buffers have filled. Until then a backlog can flatter it, and
    so can a slow, short branch that starts ahead of a long one.
    """
    for count in (_timed_frames(plan), MOST_TIMED_FRAMES):
        ends = frame_ends(count)
        cycles = int(np.diff(ends)[min(count // 2, count - 2) :].max())
        if cycles >= plan.cycles or plan.core.loop:
            break
    return cycles, int(ends[0])
