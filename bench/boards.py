"""The table of boards in docs/results.md: `python -m bench.boards [--model MODEL] [BOARD...]`.

Each gets a build with its netlist simulated, and frames through its pins to time the link.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from tabulate import tabulate

from bench.commands import timed
from boards import BOARD_FILES
from gen.boards import load_board
from gen.chip import simulated_board
from gen.options import model_named
from gen.planner import make_plan
from sim.frames import seeded_frames
from sw import protocol

LINK_SECONDS = 0.2


def sustained(name: str, board: str) -> tuple[float, float]:
    """Frames/s from the first byte to the last answer, and their bytes' share of baud / 10."""
    model, target = model_named(name), load_board(board)
    count = max(20, round(LINK_SECONDS * protocol.link_fps(model, target.baud)))
    with simulated_board(model, make_plan(model.graph, target)) as simulated:
        simulated.classify(seeded_frames(model.graph.input, count))
    fps = count / simulated.seconds
    return fps, fps * protocol.frame_bytes(model.graph.input) / (target.baud / 10)


def row(model: str, board: str) -> dict[str, str]:
    with TemporaryDirectory() as out:
        _, report = timed("build --verify netlist --model", model, "--board", board, "--out", out)
        clocks = json.loads((Path(out) / "nextpnr.json").read_text())["fmax"]
    limit = next(clock["achieved"] for net, clock in clocks.items() if "core_clock" not in net)
    fps, share = sustained(model, board)
    return {
        "Board": f"`{board}`",
        "LUTs": f"{report['resources']['lut']:,}",
        "Block RAMs": str(report["resources"]["bram"]),
        "Core MHz, and its limit": f"{report['clock_mhz']:.1f}, {report['fmax_mhz']:.1f}",
        "Link MHz, and its limit": f"{load_board(board).clock_mhz:g}, {limit:.1f}",
        "Core frames/s": f"{report['fps']:,.0f}",
        "Link frames/s": f"{fps:,.1f}",
        "Of baud/10": f"{share:.1%}",
    }


def main(
    boards: Annotated[list[str] | None, typer.Argument()] = None, model: str = "bnn_gtsrb_tiny"
) -> None:
    rows = [row(model, board) for board in boards or BOARD_FILES]
    print(tabulate(rows, "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    typer.run(main)
