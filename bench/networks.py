"""Plans, simulates and builds seeded networks that nothing was tuned for.

`python -m bench.networks --out DIR [--seed N] [--until plan|sim|build] [--only NAME]`
"""

import json
import math
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from PIL import Image
from tabulate import tabulate

from bench.commands import timed
from gen import api
from sw.files import write_yaml
from sw.model import Model

Recipe = dict[str, Any]
Draw = Callable[[int, int], int]
SCHEDULE = {"epochs": 0, "learning_rate": 0.01}
STEPS = "plan", "sim", "build"


def _layers(draw: Draw, kind: str, side: int, widths: list[int], residual: bool = False) -> Recipe:
    layers: list[Recipe] = []
    for width in widths:
        layer = {"kind": kind, "filters": draw(width, width * 3 // 2)}
        layers += [layer, *[{"kind": "residual", "layers": [layer, layer]}] * residual]
        layers.append({"kind": "max_pool"})
    return {
        "picture": {"size": [draw(side, side * 5 // 4), draw(side, side * 5 // 4)]},
        "network": {"layers": layers[:-1], "classifier": kind},
        "quantization": {"bits": 4 if kind == "adder" else 8},
        "teacher": SCHEDULE, "student": SCHEDULE,
    }  # fmt: skip


def _binary(draw: Draw, side: int, widths: list[int]) -> Recipe:
    blocks = [{"filters": draw(n, n * 3 // 2), "kernel": draw(3, 4), "pool": 2} for n in widths]
    return {
        "picture": {"size": [draw(side, side * 5 // 4), draw(side, side * 5 // 4)], "steps": [0]},
        "network": {"blocks": blocks, "half": {"kernel": 2}}, "training": SCHEDULE,
    }  # fmt: skip


def _plane(draw: Draw, side: int, widths: list[int]) -> Recipe:
    necks = []
    for width in widths:
        own = {"filters": draw(width, width * 3 // 2), "expansion": draw(2, 4)}
        necks += [own | {"stride": 2}, own]
    return {
        "picture": {"size": [draw(side, side * 5 // 4), draw(side, side * 5 // 4)]},
        "network": {"bottlenecks": necks, "head": 2 * widths[-1]}, "training": SCHEDULE,
    }  # fmt: skip


def recipes(seed: int) -> dict[str, tuple[str, Recipe]]:
    """Each with its board."""
    rng = np.random.default_rng(seed)

    def draw(low: int, high: int) -> int:
        return int(rng.integers(low, high + 1))

    return {
        "adder_small": ("icebreaker", _layers(draw, "adder", 16, [5, 9])),
        "adder_large": ("ulx3s-25f", _layers(draw, "adder", 48, [12, 24, 48])),
        "adder_residual": ("ulx3s-25f", _layers(draw, "adder", 24, [10, 20], residual=True)),
        "binary_small": ("icebreaker", _binary(draw, 24, [8, 16])),
        "binary_large": ("ulx3s-25f", _binary(draw, 64, [24, 48, 64])),
        "conv_small": ("icebreaker", _layers(draw, "conv", 14, [4, 7])),
        "conv_large": ("ulx3s-25f", _layers(draw, "conv", 40, [12, 24, 32])),
        "conv_residual": ("ulx3s-25f", _layers(draw, "conv", 20, [8, 14], residual=True)),
        "plane_small": ("ulx3s-25f", _plane(draw, 24, [8])),
        "plane_large": ("ulx3s-45f", _plane(draw, 56, [12, 24])),
    }


def noise_pictures(folder: Path, count: int = 42) -> Path:
    rng = np.random.default_rng(0)
    for number in range(count):
        (own := folder / str(number % 7)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (24, 24, 3), np.uint8)).save(own / f"{number}.png")
    return folder


def count_lanes(report: dict) -> int:
    """Those that have weights."""
    names = tuple(f"{layer['name']} + " for layer in report["layers"])
    weighted = [stage for stage in report["stages"] if f"{stage['name']} + ".startswith(names)]
    return sum(s["filters"] * s["pixels"] * _taps(s, report) for s in weighted)


def _taps(stage: dict, report: dict) -> int:
    first = stage["name"].split(" + ")[0]
    separate = any(own["name"] == first and own["kind"] == "depthwise" for own in report["layers"])
    return 1 if separate else stage["taps"]


def rates_kept(model: Model, board: str, most: float) -> bool:
    """Whether lower rates get a plan that gives them, and a higher one is refused."""
    try:
        api.plan(model, board, 1.5 * most)
    except api.InputError:
        return all(api.plan(model, board, n)["fps"] >= n for n in most * np.array([0.1, 0.4, 0.99]))
    return False


def measure(folder: Path, board: str, steps: tuple[str, ...]) -> dict[str, Any]:
    start, model = time.perf_counter(), api.load(folder)
    most = api.plan(model, board, "max")["fps"]
    row: dict[str, Any] = {"api.plan, s": time.perf_counter() - start}
    row["--fps N kept"] = rates_kept(model, board, most)
    for step in steps:
        out = ["--out", folder / "build"] * (step == "build")
        seconds, report = timed(f"{step} --fps max --model", folder, "--board", board, *out)
        row[f"{step}, s"] = seconds
    limited = report["cycles_per_frame"] < 1.2 * model.graph.input.pixels
    lanes = count_lanes(report)
    busy = math.nan if limited else report["ops_per_frame"] / (lanes * report["cycles_per_frame"])
    row |= {"frames/s": report["fps"], "lanes": lanes, "busy": busy}
    row["cycles / plan"] = report["cycles_per_frame"] / report["estimated_cycles_per_frame"]
    if used := report.get("resources"):
        row |= {"MHz": report["clock_mhz"], "LUTs": used["lut"]}
        row["LUTs / plan"] = used["lut"] / report["estimated"]["lut"]
        row |= {f"{key} - plan": used[key] - report["estimated"][key] for key in ("bram", "dsp")}
    return row


def main(
    out: Annotated[Path, typer.Option()], seed: int = 1, until: str = "build",
    only: Annotated[list[str] | None, typer.Option()] = None,
) -> None:  # fmt: skip
    data, rows = noise_pictures(out / "noise"), []
    for name, (board, recipe) in recipes(seed).items():
        if only and name not in only:
            continue
        write_yaml(file := out / f"{name}.yaml", json.loads(json.dumps(recipe)))  # No aliases.
        timed("train --recipe", file, "--data", data, "--out", folder := out / f"{name}-{seed}")
        try:
            figures = measure(folder, board, STEPS[: STEPS.index(until) + 1])
        except (subprocess.CalledProcessError, api.InputError) as error:
            figures = {"failed": str(error)[-60:]}
        rows.append({"network": name, "board": board, **figures})
        typer.echo(rows[-1], err=True)
    print(tabulate(rows, "keys", "github", floatfmt=",.3f", intfmt=","))
    if shares := [(row["busy"], row["lanes"]) for row in rows if row.get("busy", 0) > 0]:
        busy, lanes = np.transpose(shares)
        print(f"\nBusy, weighted by lanes: {np.average(busy, weights=lanes):.1%}")


if __name__ == "__main__":
    typer.run(main)
