"""A model's designs on one board, from the smallest to the fastest, and building them all."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tabulate import tabulate

from boards.board import Board
from gen.folders import REPORT_FILE, check_folder, publish
from gen.planner import make_plan
from gen.report import Report, make_report
from sw.errors import InputError, ToolError
from sw.files import replacing
from sw.model import Model, save_model

SLOWEST_FPS, CONNECTING_SECONDS = 1e-9, 10
_TITLES = {"lut": "LUTs", "ff": "Flip-flops", "bram": "Block RAMs", "dsp": "DSPs"}

Point = dict[str, Any]
Files = dict[str, bytes]

log = logging.getLogger(__name__)


def plan_points(model: Model, board: Board, count: int) -> list[Point]:
    """Each has the `--fps` that gives it, and its `plan`. Rates rise by one ratio."""

    def point(fps: str) -> Point:
        plan = make_plan(model.graph, board, "max" if fps == "max" else float(fps))
        return {"fps": fps, "plan": make_report(model, plan)}

    points, fastest = list[Point](), point("max")
    slowest = make_report(model, make_plan(model.graph, board, SLOWEST_FPS))["fps"]
    for rate in np.geomspace(slowest, fastest["plan"]["fps"], count)[:-1]:
        digits = 10.0 ** np.floor(np.log10(rate) - 2)  # Three, rounded down.
        if not points or rate > points[-1]["plan"]["fps"]:
            points.append(point(f"{rate // digits * digits:.10g}"))
    return [*(p for p in points if p["plan"]["fps"] < fastest["plan"]["fps"]), fastest]


@contextmanager
def open_executor(cluster: str | None, jobs: int | None) -> Iterator[Executor]:
    if cluster is None:
        pool = ThreadPoolExecutor(jobs or max(1, (os.cpu_count() or 1) // 2))
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
        return
    if not find_spec("distributed"):
        raise InputError("--cluster needs lutloom's dask extra: `pip install '.[dask]'`")
    from distributed import Client

    try:
        client = Client(cluster, timeout=CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"there is no Dask scheduler at {cluster}: {error}") from None
    with client:
        yield client.get_executor(pure=False)


def build_elsewhere(inputs: Files, board: str, fps: str) -> Files:
    """Takes and gives whole files, since a worker may share no folder with its client."""
    with TemporaryDirectory(prefix="lutloom-") as name:
        for file, content in inputs.items():
            (Path(name) / file).write_bytes(content)
        command = [sys.executable, "-m", "gen", "build", "--model", f"./{next(iter(inputs))}"]
        command += ["--board", board, "--fps", fps, "--out", "out"]
        # A build changes its process's environment, so each has its own.
        here = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        done = subprocess.run(command, cwd=name, env=here, capture_output=True, text=True)
        if done.returncode:
            raise ToolError(done.stderr.rpartition("error: ")[2].strip())
        return {path.name: path.read_bytes() for path in (Path(name) / "out").glob("[!.]*")}


def build_points(
    points: list[Point], model: Model, name: str, board: str | Path, executor: Executor, out: Path
) -> None:
    """Gives each point its `build` and `folder`, or else its `error`. `board` may be a file."""
    from gen.build import EVERY_FILE

    for point in points:
        check_folder(out / f"fps-{point['fps']}", EVERY_FILE)
    inputs = _packed(model, name)
    if isinstance(board, Path):
        inputs[f"{board.stem}.yml"] = board.read_bytes()
        board = f"./{board.stem}.yml"
    futures = {executor.submit(build_elsewhere, inputs, board, p["fps"]): p for p in points}
    for future in as_completed(futures):
        point = futures[future]
        try:
            files, folder = future.result(), out / f"fps-{point['fps']}"
        except ToolError as error:
            point["error"] = str(error)
            log.warning("--fps %s failed: %s", point["fps"], error)
            continue
        with TemporaryDirectory(prefix="lutloom-") as scratch:
            for file in (names := [file for file in EVERY_FILE if file in files]):
                (Path(scratch) / file).write_bytes(files[file])
            publish(Path(scratch), folder, names, EVERY_FILE)
        point |= {"build": json.loads(files[REPORT_FILE]), "folder": str(folder)}
        log.info("Built %s", folder)


def _packed(model: Model, name: str) -> Files:
    """The model's own file comes first."""
    with TemporaryDirectory(prefix="lutloom-") as scratch:
        save_model(model, path := Path(scratch) / f"{name}.yaml")
        return {own.name: own.read_bytes() for own in (path, path.with_suffix(".safetensors"))}


def _figures(report: Report) -> dict[str, float]:
    used = report["resources" if "resources" in report else "estimated"]
    return {"Frames/s": report["fps"], **{title: used[key] for key, title in _TITLES.items()}}


def as_table(points: list[Point]) -> str:
    rows = []
    for point in points:
        report = point["build" if "build" in point else "plan"]
        figures = _figures(report)
        state = "failed" if "error" in point else "routed" if "build" in point else "planned"
        rows.append({
            "--fps": point["fps"], **figures, "MHz": report["clock_mhz"],
            "Per 1,000 LUTs": 1000 * report["fps"] / figures["LUTs"], "": state,
        })  # fmt: skip
    return tabulate(rows, "keys", floatfmt=",.1f", intfmt=",", disable_numparse=[0])


def write_plot(points: list[Point], path: Path) -> None:
    figure = Figure((9, 6), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(2, 2).flat, _TITLES.items(), strict=True):
        for kind, style, label in (("plan", ".-", "planned"), ("build", "o", "routed")):
            if rows := [_figures(point[kind]) for point in points if kind in point]:
                axes.semilogx(
                    *zip(*((r["Frames/s"], r[title]) for r in rows), strict=True),
                    style,
                    label=label,
                )
        axes.axhline(points[0]["plan"]["available"][key], color="grey", ls=":", label="the chip")
        axes.set(xlabel="Frames/s", ylabel=title, ylim=(0, None))
    figure.axes[0].legend()
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=110)
