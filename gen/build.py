"""A whole build: plan, verify, make the bitstream, and only then touch the output folder."""

import json
import logging
import time
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from boards.board import Board
from gen import bitstream
from gen.boards import is_bundled
from gen.folders import REPORT_FILE, WEIGHTS_FILE, check_folder, publish
from gen.page import render_page
from gen.plan import Plan
from gen.planner import Rate, make_plan
from gen.report import Report, make_report, summary
from gen.sdram import loader_spec
from gen.toolchains import TOOLCHAINS, Toolchain, toolchain_of
from gen.verify import verify, write_core
from hw.sdram.port import SLOWEST_CORE_MHZ
from sw.errors import ToolError
from sw.model import Model

SUMMARY_FILE, PAGE_FILE = "summary.txt", "report.html"
NETLIST_FRAMES = 4
ATTEMPTS = 3
SEEDS_FOR_MAX = 2
MOST_LUTS_FOR_SEEDS = 40_000  # Beyond it, one place and route is slow enough.

log = logging.getLogger(__name__)


def files(toolchain: Toolchain) -> list[str]:
    return [*bitstream.files(toolchain), SUMMARY_FILE, PAGE_FILE, REPORT_FILE]


EVERY_FILE = sorted(
    {name for toolchain in TOOLCHAINS.values() for name in files(toolchain)} | {WEIGHTS_FILE}
)


def _needed_mhz(fps: Rate, cycles: int) -> float:
    return 0 if fps is None or fps == "max" else fps * cycles / 1e6


def _attempts(plan: Plan, fps: Rate) -> tuple[float, int]:
    """The clock to route for, and how many seeds to try."""
    toolchain = toolchain_of(plan.board)
    if plan.core.sdram:  # It waits on its SDRAM, and was timed at this ratio of the two clocks.
        return plan.mhz, 1
    needed_mhz = _needed_mhz(fps, plan.cycles)
    # One step of the PLL above the need, since it rounds down.
    mhz = toolchain.fastest_mhz if fps == "max" else max(plan.mhz, 1.03 * needed_mhz)
    several = fps == "max" and plan.cost.lut <= MOST_LUTS_FOR_SEEDS
    return min(mhz, toolchain.dsp_mhz) if plan.cost.dsp else mhz, SEEDS_FOR_MAX if several else 1


def _add_weights(plan: Plan, folder: Path, bitstream_name: str) -> list[str]:
    """Returns any new file. An iCE40 always starts from its flash, so one file holds both."""
    if plan.core.sdram:
        (folder / WEIGHTS_FILE).write_bytes(loader_spec(plan).image)
        return [WEIGHTS_FILE]
    if plan.core.loop:
        loader, path = loader_spec(plan), folder / bitstream_name
        path.write_bytes(path.read_bytes().ljust(loader.flash_offset, b"\xff") + loader.image)
    return []


def build(
    model: Model, board: Board, fps: Rate, frames: np.ndarray, out: Path, *,
    netlist: bool = False, name: str = "The model",
) -> Report:  # fmt: skip
    """Writes its `files` into `out`. If anything fails, `out` stays as it was.

    With `netlist`, the first few `frames` also go through the synthesised chip.
    """
    toolchain, few = toolchain_of(board), frames[:NETLIST_FRAMES] if netlist else None
    check_folder(out, EVERY_FILE)
    if not is_bundled(board):
        bitstream.check_pins(board)
    started, mhz, fill, problem = time.monotonic(), None, toolchain.fullest, ""
    for attempt in range(ATTEMPTS):
        plan = make_plan(model.graph, board, fps, mhz=mhz, fill=fill)
        with TemporaryDirectory(prefix="lutloom-") as scratch:
            folder = Path(scratch)
            log.info("Generating about %s LUTs for %s", f"{plan.cost.lut:,.0f}", board.name)
            verified = cache(partial(verify, plan, frames, write_core(plan, folder)))
            target, count = _attempts(plan, fps)
            seeds = [attempt * SEEDS_FOR_MAX + n + 1 for n in range(count)]
            try:
                routed = bitstream.make_bitstream(model, plan, folder, target, seeds, few, verified)
            except bitstream.RoutingError as error:
                problem, fill = str(error), 0.9 * fill
                log.warning("%s\nTrying again with at most %.0f%% of the chip", problem, 100 * fill)
                continue
            if plan.core.sdram and routed.clock_mhz < SLOWEST_CORE_MHZ:
                raise ToolError(f"{routed.clock_mhz:.0f} MHz is too slow to keep up with the SDRAM")
            report = make_report(model, plan, verified(), routed)
            if routed.clock_mhz < _needed_mhz(fps, verified().cycles_per_frame):
                problem = f"the routed design gives only {report['fps']:,.0f} frames/s"
                mhz = 0.95 * report["fps"] * plan.cycles / 1e6
                log.warning("Planning again for %.0f MHz, since %s", mhz, problem)
                continue
            report |= {
                "model": name,
                "bitstream": toolchain.bitstream,
                "seconds": time.monotonic() - started,
            }
            (folder / REPORT_FILE).write_text(json.dumps(report, indent=2) + "\n", "utf-8")
            (folder / SUMMARY_FILE).write_text(summary(report), "utf-8")
            (folder / PAGE_FILE).write_text(render_page(report), "utf-8")
            names = files(toolchain) + _add_weights(plan, folder, toolchain.bitstream)
            publish(folder, out, names, EVERY_FILE)
            return report
    raise ToolError(f"no bitstream after {ATTEMPTS} attempts: {problem}")
