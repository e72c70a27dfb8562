"""From a verified core to a bitstream that meets timing."""

import json
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from gen.planner import Plan
from gen.synthesis import synthesise, used_resources
from gen.tools import run_tool, write_verilog
from gen.verify import CORE_FILE
from hw.cost import Cost
from hw.families.ecp5_pll import Pll
from hw.link import LinkSpec
from hw.top import Top
from sw import protocol
from sw.errors import ToolError
from sw.model import Model

BITSTREAM_FILE = "top.bit"
FILES = (CORE_FILE, "top.v", "top.lpf", "yosys.log", "nextpnr.log", "nextpnr.json", BITSTREAM_FILE)

# A router that has not finished by then is going round in circles.
ROUTING_SECONDS_PER_LUT = 0.25
LOWERINGS = 3
_CORE_CLOCK, _BOARD_CLOCK = "$glbnet$core_clock", "$glbnet$board_clock"

log = logging.getLogger(__name__)


class RoutingError(ToolError):
    """nextpnr found no placement or routing; a smaller design may have one."""


@dataclass(frozen=True)
class Routed:
    clock_mhz: float
    fmax_mhz: float
    resources: Cost


def link_spec(model: Model, plan: Plan) -> LinkSpec:
    source, scores, board = model.graph.input, model.graph.output, plan.board
    return LinkSpec(
        pixels=source.pixels, channels=source.channels, bits=source.bits,
        lanes=plan.stages[0].folding.taps, scores=scores.channels, score_bits=scores.bits,
        tag=protocol.model_tag(model), window=protocol.WINDOW_BYTES, credit=protocol.CREDIT_BYTES,
        credit_byte=protocol.CREDIT, cycles_per_bit=Fraction(board.clock_hz, board.baud),
        timeout_cycles=round(protocol.TIMEOUT_SECONDS * board.clock_hz),
    )  # fmt: skip


def make_bitstream(model: Model, plan: Plan, folder: Path, mhz: float, seeds: Sequence[int]) -> Routed:
    """Leaves `FILES` in `folder`, which must hold the core, clocked at `mhz` or as near as routes.

    nextpnr's choices do not depend on the target, so a placement that misses it is routed again
    with the PLL set to what it reached.
    """
    pll = Pll.fastest(plan.board.clock_hz / 1e6, mhz)
    _write_top(model, plan, pll, folder)
    log.info("Synthesising")
    synthesise(folder, ["top.v", CORE_FILE], "top")

    def attempt(seed: int) -> tuple[float, int]:
        _nextpnr(plan, folder, seed, "--json top.json --lpf top.lpf --no-route --write {}.placed")
        return _route(plan, folder, seed, pll), seed

    log.info("Placing and routing")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        attempts = [pool.submit(attempt, seed) for seed in seeds]
    fmax, seed = max(a.result() for a in [a for a in attempts if not a.exception()] or attempts)
    for _ in range(LOWERINGS):
        if fmax < pll.mhz:
            pll = Pll.fastest(pll.input_mhz, fmax)
            log.info("The design reaches %.1f MHz: routing again for %.2f MHz", fmax, pll.mhz)
            _write_top(model, plan, pll, folder)
            fmax = _route(plan, folder, seed, pll)

    report = json.loads((folder / f"{seed}.json").read_text())
    if late := [n for n, c in report["fmax"].items() if c["achieved"] < c["constraint"]]:
        raise RoutingError(f"the clock {late[0]} still fails timing")
    run_tool("ecppack", ["--compress", f"{seed}.config", BITSTREAM_FILE], folder)
    (folder / f"{seed}.json").replace(folder / "nextpnr.json")
    (folder / f"{seed}.log").replace(folder / "nextpnr.log")
    return Routed(pll.mhz, fmax, used_resources(report))


def _write_top(model: Model, plan: Plan, pll: Pll, folder: Path) -> None:
    top = Top(link_spec(model, plan), pll)
    files = plan.board.platform().prepare(top, "top", emit_src=False).files
    (folder / "top.lpf").write_text(files["top.lpf"])
    write_verilog(files["top.il"], folder / "top.v")


def _route(plan: Plan, folder: Path, seed: int, pll: Pll) -> float:
    """Routes a seed's placement with `pll` in it, and returns the core's highest clock."""
    placed = folder / f"{seed}.placed"
    design = json.loads(placed.read_text())
    for cell in design["modules"]["top"]["cells"].values():
        if cell["type"] == "EHXPLLL":
            cell["parameters"] |= {name: f"{value:032b}" for name, value in pll.dividers().items()}
    placed.write_text(json.dumps(design))
    clocks = {_CORE_CLOCK: pll.mhz, _BOARD_CLOCK: pll.input_mhz}
    lines = (f'FREQUENCY NET "{net}" {mhz} MHZ;\n' for net, mhz in clocks.items())
    (folder / f"{seed}.lpf").write_text("".join(lines))
    _nextpnr(
        plan, folder, seed,
        "--json {0}.placed --lpf {0}.lpf --no-pack --no-place --textcfg {0}.config --report {0}.json",
    )  # fmt: skip
    return json.loads((folder / f"{seed}.json").read_text())["fmax"][_CORE_CLOCK]["achieved"]


def _nextpnr(plan: Plan, folder: Path, seed: int, job: str) -> None:
    board = plan.board
    arguments = (
        f"-q {board.chip.nextpnr_flag} --package {board.package} --speed {board.platform().speed}"
        f" --seed {seed} --timing-allow-fail --log {seed}.log {job.format(seed)}"
    )
    try:
        run_tool("nextpnr-ecp5", arguments.split(), folder, 600 + ROUTING_SECONDS_PER_LUT * plan.cost.lut)
    except ToolError as error:
        started = folder / f"{seed}.log"
        if started.exists() and "Device utilisation" in started.read_text():
            raise RoutingError(str(error)) from None
        raise
