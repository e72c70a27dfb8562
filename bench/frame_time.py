"""Times the simulator on a design: `python -m bench.frame_time --model MODEL [OPTIONS]`."""

import resource
import time
from pathlib import Path

import numpy as np
import typer
from tabulate import tabulate

from boards import DEFAULT_BOARD
from gen import options as o
from gen.planner import make_plan
from gen.verify import open_bench


def _processor_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + used.ru_utime + used.ru_stime


def main(
    model: str = "q_a2nn_4bit", board: str = DEFAULT_BOARD, fps: str | None = None,
    data: Path | None = None, frames: int = 1,
) -> None:  # fmt: skip
    loaded = o.model_named(model, data)
    plan = make_plan(loaded.graph, o.board_named(board), o.rate_from(fps))
    inputs, started = o.frames_to_verify(loaded, data, frames), _processor_seconds()
    with open_bench(plan) as bench:
        compiled = _processor_seconds()
        ends = bench.run(inputs)
    largest = (
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    rows = {
        "latency, cycles": f"{ends[0]:,}",
        "cycles between frames": ", ".join(f"{n:,}" for n in np.diff(ends)),
        "processor seconds to compile": f"{compiled - started:.0f}",
        "processor seconds to simulate": f"{_processor_seconds() - compiled:.0f}",
        "GB of its two largest processes": f"{sum(largest) / 1e6:.1f}",
    }
    print(tabulate(rows.items(), ["", model], "github", disable_numparse=True))


if __name__ == "__main__":
    typer.run(main)
