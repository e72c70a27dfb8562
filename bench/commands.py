"""Times the quick commands: `python -m bench.commands [--model MODEL] [--data DATA]`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from tabulate import tabulate

from sw import cache


class Usage(NamedTuple):
    """The processor's time includes the tools', and the memory is the largest process's."""

    seconds: float
    processor_seconds: float
    mebibytes: float


def measured(line: str, *more: object) -> tuple[Usage, str]:
    """Runs a command without the cache, and returns what it printed."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "gen", *line.split(), *map(str, more)]
    fresh = {cache.VARIABLE: "off", **os.environ}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=fresh) as process:
        assert process.stdout
        output, (_, status, used) = process.stdout.read(), os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    seconds = time.perf_counter() - start
    return Usage(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024), output


def timed(line: str, *more: object) -> tuple[float, dict]:
    usage, output = measured(line, *more, "--json")
    return usage.seconds, json.loads(output)


def main(
    model: str = "q_a2nn_4bit", board: str = "ulx3s-85f",
    data: Annotated[Path | None, typer.Option(help="The model's data set, for `eval`.")] = None,
) -> None:  # fmt: skip
    times = {line: measured(line)[0].seconds for line in ("--help", "list")}
    for line in ("plan", "plan --fps max", "sim"):
        times[line] = timed(line, "--model", model, "--board", board)[0]
    if data:
        times["eval"], metrics = timed("eval", "--model", model, "--data", data)
        print(metrics, end="\n\n")
    print(tabulate(times.items(), ["command", "seconds"], "github", floatfmt=".2f"))


if __name__ == "__main__":
    typer.run(main)
