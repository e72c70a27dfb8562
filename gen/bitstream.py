"""From a verified core to a bitstream that meets timing."""

import json
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from amaranth import Module, Signal
from amaranth.back.rtlil import convert

from boards.board import Board
from gen.chip import TOP_FILE, NetlistCheck, check_netlist, write_top
from gen.critical_path import named_path
from gen.layout import lay_out, run_nextpnr, write_constraints
from gen.plan import Plan
from gen.synthesis import netlist_sources, synthesise
from gen.toolchains import Toolchain, toolchain_of
from gen.tools import run_tool, stop_tools, write_verilog
from gen.verify import CORE_FILE
from hw.cost import Cost
from hw.families.ecp5_pll import Ecp5Pll
from hw.top import Pll
from sw.errors import InputError, ToolError
from sw.model import Model

# A router that has not finished by then is going round in circles.
ROUTING_SECONDS_PER_LUT = 0.25
LOWERINGS = 3
STOPPING_SECONDS = 0.1
# nextpnr rounds periods, so its constraint can be a little above the PLL's clock.
CLOCK_MARGIN = 1.001
# Of its two names, core_clock and core_clk, synthesis may keep either.
_CORE_CLOCK = "core_cl"
_ENDS = "from", "to"

log = logging.getLogger(__name__)


class RoutingError(ToolError):
    """nextpnr found no placement or routing; a smaller design may have one."""


@dataclass(frozen=True)
class Routed:
    clock_mhz: float
    fmax_mhz: float
    resources: Cost
    critical_path: dict[str, Any]
    netlist: NetlistCheck | None


def files(toolchain: Toolchain) -> list[str]:
    logs = "yosys.log", "nextpnr.log", "nextpnr.json"
    return [CORE_FILE, TOP_FILE, toolchain.constraints, *logs, toolchain.bitstream]


def check_pins(board: Board) -> None:
    """Routes next to nothing, so that a slip in a board file shows before the long steps."""
    m, toolchain = Module(), toolchain_of(board)
    oscillator, rx, tx = (Signal(name=name) for name in ("oscillator", "rx", "tx"))
    clocks = [Signal() for _ in range(3)]
    toolchain.pll(board.clock_mhz, toolchain.planned_mhz).attach(m, oscillator, *clocks)
    m.d.comb += tx.eq(rx & clocks[-1])
    with TemporaryDirectory(prefix="lutloom-") as name:
        write_verilog(
            convert(m, "top", ports=[oscillator, rx, tx]), (folder := Path(name)) / TOP_FILE
        )
        synthesise(folder, [TOP_FILE], "top", toolchain)
        write_constraints(board, folder)
        try:
            run_nextpnr(board, folder, 1)
        except ToolError as error:
            causes = [line for line in str(error).splitlines() if line.startswith("ERROR")]
            raise InputError(
                f"{board.name} does not suit its chip: {(causes or [str(error)])[0]}"
            ) from None


def make_bitstream(
    model: Model, plan: Plan, folder: Path, mhz: float, seeds: Sequence[int],
    netlist_frames: np.ndarray | None = None, meanwhile: Callable[[], object] = lambda: None,
) -> Routed:  # fmt: skip
    """Leaves its `files` in `folder`, which must hold the core, clocked at `mhz` or near it.

    While the tools run, so does `meanwhile`, and the netlist must get `netlist_frames` right.

    nextpnr's choices do not depend on the target, so a layout that misses it only needs its PLL
    set to what it reached.
    """
    toolchain = toolchain_of(plan.board)
    pll = toolchain.pll(plan.board.clock_mhz, mhz)
    write_top(model, plan, pll, folder)
    write_constraints(plan.board, folder, memories=plan.core.loop is not None)
    log.info("Synthesising")
    checked = None
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        synthesis = pool.submit(synthesise, folder, [TOP_FILE, CORE_FILE], "top", toolchain)

        def route(seed: int) -> float:
            synthesis.result()
            return _route(plan, folder, seed)

        attempts = {seed: pool.submit(route, seed) for seed in seeds}
        try:
            meanwhile()
            netlist = synthesis.result()
            log.info("Placing and routing")
            if netlist_frames is not None:
                sources = netlist_sources(folder, toolchain)
                checked = check_netlist(model, plan, sources, pll.mhz, netlist_frames)
            wait(attempts.values())
        except BaseException:
            jobs: list[Future] = [synthesis, *attempts.values()]
            jobs = [job for job in jobs if not job.cancel()]
            while wait(jobs, STOPPING_SECONDS).not_done:  # A job may be between two tools.
                stop_tools(folder)
            raise
    routed = [seed for seed in seeds if not attempts[seed].exception()] or seeds
    fmax, seed = max((attempts[seed].result(), seed) for seed in routed)
    for _ in range(LOWERINGS):
        if fmax < CLOCK_MARGIN * pll.mhz:
            pll, fmax = _lowered(plan, folder, seed, pll, fmax)
            write_top(model, plan, pll, folder)

    report = json.loads((folder / f"{seed}.json").read_text())
    for net, clock in report["fmax"].items():
        if clock["achieved"] < (pll.mhz if _CORE_CLOCK in net else clock["constraint"]):
            raise RoutingError(f"the clock {net} still fails timing")
    run_tool(
        toolchain.packer, toolchain.packer_options.format(layout=f"{seed}.txt").split(), folder
    )
    (folder / f"{seed}.json").replace(folder / "nextpnr.json")
    (folder / f"{seed}.log").replace(folder / "nextpnr.log")
    paths = (p for p in report["critical_paths"] if all(_CORE_CLOCK in p[end] for end in _ENDS))
    path = named_path(next(paths)["path"], netlist, [block.title for block in plan.blocks])
    return Routed(pll.mhz, fmax, toolchain.used(report, netlist), path, checked)


def _lowered(plan: Plan, folder: Path, seed: int, pll: Pll, fmax: float) -> tuple[Pll, float]:
    """Sets an ECP5's dividers in its layout. An iCE40's are scattered, so it is routed again."""
    layout, limit = folder / f"{seed}.txt", fmax / CLOCK_MARGIN
    slower = toolchain_of(plan.board).pll(pll.input_mhz, limit)
    log.info("The design reaches %.1f MHz, and gets a clock of %.2f MHz", fmax, slower.mhz)
    if isinstance(pll, Ecp5Pll) and (text := pll.retuned(layout.read_text(), limit)):
        layout.write_text(text)
        with (folder / f"{seed}.log").open("a") as file:
            file.write(f"lutloom: the core's PLL was then set to {slower.mhz:.2f} MHz.\n")
        return slower, fmax
    _retune(folder / "top.json", slower)
    return slower, _route(plan, folder, seed)


def _retune(netlist: Path, pll: Pll) -> None:
    """Changes the PLL's dividers and nothing else, so that the same seed routes the same way."""
    design = json.loads(netlist.read_text())
    parameters = design["modules"]["top"]["cells"]["pll"]["parameters"]
    parameters |= {name: f"{value:032b}" for name, value in pll.dividers().items()}
    netlist.write_text(json.dumps(design))


def _route(plan: Plan, folder: Path, seed: int) -> float:
    """Returns the highest clock that the core allows."""
    log_file = folder / f"{seed}.log"
    try:
        lay_out(plan.board, folder, seed, 600 + ROUTING_SECONDS_PER_LUT * plan.cost.lut)
    except ToolError as error:
        if log_file.exists() and "Device utilisation" in log_file.read_text(errors="replace"):
            raise RoutingError(str(error)) from None
        raise
    clocks = json.loads((folder / f"{seed}.json").read_text())["fmax"]
    return next(clock["achieved"] for net, clock in clocks.items() if _CORE_CLOCK in net)
