"""From a model to a design: `plan`, `sim`, `build` and `explore`."""

import json
import logging
import shlex
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from boards import DEFAULT_BOARD
from gen import options as o
from sw.errors import InputError, ToolError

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


def explore(
    model: o.ModelName, board: o.BoardName = DEFAULT_BOARD,
    points: Annotated[int, typer.Option(min=2, max=100, help="At most so many designs.")] = 8,
    building: Annotated[bool, typer.Option("--build", help="Verify and route each.")] = False,
    jobs: Annotated[int | None, typer.Option(min=1, help="Local builds at once.")] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Build on this Dask scheduler's workers.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="By default build/MODEL-BOARD-explore.")] = None,
    as_json: o.Json = False,
) -> None:  # fmt: skip
    """Show rate against resources, as a table and a plot."""
    if (cluster or jobs) and not building:
        raise InputError("--cluster and --jobs say where builds run, so they need --build")
    target, loaded, name = o.board_named(board), o.model_named(model), o.short_name(model)
    out = out or Path("build") / f"{name}-{target.name}-explore"
    from gen import explore as e
    from gen.boards import is_bundled
    from gen.folders import check_writable

    check_writable(out)
    found = e.plan_points(loaded, target, points)
    if building:
        with e.open_executor(cluster, jobs) as executor:
            own = target.name if is_bundled(target) else Path(board)
            e.build_points(found, loaded, name, own, executor, out)
    out.mkdir(parents=True, exist_ok=True)
    e.write_plot(found, plot := out / "explore.png")
    print(
        json.dumps({"points": found, "plot": str(plot)})
        if as_json
        else f"{e.as_table(found)}\n{plot}"
    )
    if failed := [point["fps"] for point in found if "error" in point]:
        raise ToolError(f"these rates did not build: {', '.join(failed)}")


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
