"""From a model to a design: `plan`, `sim` and `build`."""

import json
import logging
import shlex
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from boards import DEFAULT_BOARD
from gen import options as o

log = logging.getLogger(__name__)


def show(report: dict[str, Any], as_json: bool) -> None:
    from gen.report import summary

    print(json.dumps(report) + "\n" if as_json else summary(report), end="")


def build(
    model: o.ModelName, board: o.BoardName = DEFAULT_BOARD, fps: o.Fps = None,
    data: o.FrameData = None, frames: o.Frames = None, verify: o.Verify = o.Depth.VERILOG,
    out: Annotated[Path | None, typer.Option(help="By default build/MODEL-BOARD.")] = None,
    as_json: o.Json = False,
) -> None:  # fmt: skip
    """Verify the hardware, then make its bitstream."""
    target, rate, loaded = o.board_named(board), o.rate_from(fps), o.model_named(model, data)
    name, netlist = o.short_name(model), verify is o.Depth.NETLIST
    out = out or Path("build") / f"{name}-{target.name}"
    from gen.boards import is_bundled
    from gen.build import build

    inputs = o.frames_to_verify(loaded, data, frames)
    show(report := build(loaded, target, rate, inputs, out, netlist=netlist, name=name), as_json)
    own = [] if is_bundled(target) else ["--board", board]
    has_sdram = report.get("memory", {}).get("kind") == "SDRAM"
    log.info(
        "Next:\n  %s\n  %s",
        shlex.join(["lutloom", "flash", str(out), *["--on", "PORT"] * has_sdram]),
        shlex.join(["lutloom", "run", "--model", model, *own, "--on", "PORT", "PICTURE"]),
    )


def plan(
    model: o.ModelName, board: o.BoardName = DEFAULT_BOARD, fps: o.Fps = None,
    as_json: o.Json = False,
) -> None:  # fmt: skip
    """Estimate the rate and the resources, in seconds."""
    started = time.monotonic()
    target, rate, loaded = o.board_named(board), o.rate_from(fps), o.model_named(model)
    from gen.planner import make_plan
    from gen.report import make_report

    report = make_report(loaded, make_plan(loaded.graph, target, rate))
    show(report | {"seconds": time.monotonic() - started}, as_json)


def sim(
    model: o.ModelName, board: o.BoardName = DEFAULT_BOARD, fps: o.Fps = None,
    data: o.FrameData = None, frames: o.Frames = None,
    waves: Annotated[
        bool, typer.Option("--waves", help="Trace a frame into build/MODEL-BOARD.vcd.")
    ] = False,
    as_json: o.Json = False,
) -> None:  # fmt: skip
    """Check the hardware against the golden model, under cocotb."""
    started = time.monotonic()
    target, rate, loaded = o.board_named(board), o.rate_from(fps), o.model_named(model, data)
    from gen.planner import make_plan
    from gen.report import make_report

    planned = make_plan(loaded.graph, target, rate)
    inputs, trace = o.frames_to_verify(loaded, data, frames), None
    if waves:
        trace = Path("build") / f"{o.short_name(model)}-{target.name}.vcd"
        trace.parent.mkdir(exist_ok=True)
    from gen.verify import verify

    report = make_report(loaded, planned, verify(planned, inputs, waves=trace))
    report |= {"waves": str(trace)} if trace else {}
    show(report | {"seconds": time.monotonic() - started}, as_json)
