"""Times the quick commands: `python -m bench.commands [--model MODEL] [--data DATA]`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

import typer
from tabulate import tabulate

from sw import cache


def timed(line: str, *more: object) -> tuple[float, dict]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "gen", *line.split(), *map(str, more), "--json"]
    fresh = {cache.VARIABLE: "off", **os.environ}
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=fresh).stdout
    return time.perf_counter() - start, json.loads(output)


def main(
    model: str = "q_a2nn_4bit", board: str = "ulx3s-85f",
    data: Annotated[Path | None, typer.Option(help="The model's data set, for `eval`.")] = None,
) -> None:  # fmt: skip
    times = {"list": timed("list")[0]}
    for line in ("plan", "plan --fps max", "sim"):
        times[line] = timed(line, "--model", model, "--board", board)[0]
    if data:
        times["eval"], metrics = timed("eval", "--model", model, "--data", data)
        print(metrics, end="\n\n")
    print(tabulate(times.items(), ["command", "seconds"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    typer.run(main)
