"""Times the quick commands on the bundled model: `python -m bench.commands [--data DATA]`."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

import typer
from tabulate import tabulate

MODEL = "--model q_a2nn_4bit.yaml"


def timed(line: str, *more: object) -> tuple[float, dict]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "gen", *line.split(), *map(str, more), "--json"]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return time.perf_counter() - start, json.loads(output)


def main(data: Annotated[Path | None, typer.Option(help="EuroSAT, for `eval`.")] = None) -> None:
    lines = "list", f"plan {MODEL}", f"plan {MODEL} --fps max", f"sim {MODEL}"
    times = {line: timed(line)[0] for line in lines}
    if data:
        times[f"eval {MODEL}"], metrics = timed(f"eval {MODEL} --data", data)
        print(metrics, end="\n\n")
    print(tabulate(times.items(), ["command", "seconds"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    typer.run(main)
