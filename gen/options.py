"""The options that commands share, and their meaning."""

import math
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from boards import BOARD_FILES
from boards.board import Board
from sw import zoo
from sw.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from gen.planner import Rate
    from sw.importing.settings import ImportSettings
    from sw.model import Model

SEEDED_FRAMES = 8
MOST_OPERATIONS_FOR_MANY_FRAMES = 1e9
MOST_FRAMES = 100_000


class Depth(StrEnum):
    VERILOG = "verilog"
    NETLIST = "netlist"


class Family(StrEnum):
    ECP5 = "ecp5"
    ICE40 = "ice40"
    PORTABLE = "portable"


class Memory(StrEnum):
    RAM = "ram"
    FLASH = "flash"


ModelName = Annotated[
    str, typer.Option("--model", help="A model, an ONNX file, or a bundled name.")
]
BoardName = Annotated[
    str, typer.Option("--board", help=f"A board file, or {', '.join(BOARD_FILES)}.")
]
AnyBoard = Annotated[
    str | None,
    typer.Option(
        "--board", help="The board to simulate, or the board file that has the baud rate."
    ),
]
Verify = Annotated[
    Depth, typer.Option(case_sensitive=False, help="netlist also simulates what Yosys made of it.")
]
Fps = Annotated[
    str | None,
    typer.Option(
        metavar="N|max",
        help="The smallest design that reaches N frames/s, or the fastest that fits."
        " Without it, one that builds in minutes.",
    ),
]
Data = Annotated[
    Path, typer.Option(help="Class folders, pictures with a CSV or masks, or Parquet.")
]
FrameData = Annotated[Path | None, typer.Option(help="Verify with this data set's pictures.")]
Frames = Annotated[
    int | None,
    typer.Option(
        min=1, max=MOST_FRAMES, help="Frames to verify; by default 8, and 3 extreme ones."
    ),
]
On = Annotated[str, typer.Option(metavar="golden|sim|PORT", help="Where the model runs.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]


def model_named(name: str, data: Path | None = None) -> Model:
    """An ONNX file is imported with the default settings, and `data` for any float parts."""
    path = zoo.find_model(name)
    if path.suffix.lower() == ".onnx":
        from sw.importing.settings import ImportSettings

        return imported(path, ImportSettings(data), score=False)
    from sw.model import load_model

    return load_model(path)


def check_onnx_extra() -> None:
    if not all(map(find_spec, ("onnx", "onnxruntime", "qonnx"))):
        raise InputError("this needs lutloom's onnx extra: `pip install '.[onnx]'` in its folder")


def imported(path: Path, settings: ImportSettings, score: bool = True) -> Model:
    check_onnx_extra()
    from sw.importing.onnx_model import import_onnx

    return import_onnx(path, settings, score)


def short_name(model: str) -> str:
    path = zoo.find_model(model).resolve()
    return path.parent.name if path.stem == "model" else path.stem


def board_named(name: str) -> Board:
    from gen.boards import load_board

    return load_board(name)


def rate_from(text: str | None) -> Rate:
    if text is None:
        return None
    if text.lower() == "max":
        return "max"
    try:
        if 0 < (rate := float(text)) < math.inf:
            return rate
    except ValueError:
        pass
    raise InputError(f"--fps takes `max` or a number above 0, such as 2500, not {text!r}")


def frames_to_verify(model: Model, data: Path | None, count: int | None) -> np.ndarray:
    """`count` frames in all. Real ones are never displaced by the extremes."""
    import numpy as np

    from sim.frames import extreme_frames, seeded_frames
    from sw.inputs import real_frames

    if count is None and model.graph.operations_per_frame > MOST_OPERATIONS_FOR_MANY_FRAMES:
        count = 2
    tensor, usual = model.graph.input, count or SEEDED_FRAMES
    frames = real_frames(model, data, usual) if data else seeded_frames(tensor, usual)
    if data and count:
        return frames
    return np.concatenate([frames[:1], extreme_frames(tensor), frames[1:]])[:count]
