"""lutloom from Python: get a model, then plan, simulate and build it (docs/python.md)."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import nn

from boards import DEFAULT_BOARD
from gen import options
from gen.build import build as build_plan
from gen.planner import Rate, make_plan
from gen.report import Report, make_report
from gen.verify import verify
from sim.frames import extreme_frames, seeded_frames
from sw import golden
from sw.errors import InputError, VerificationError
from sw.importing.settings import ImportSettings
from sw.model import Model, save_model
from sw.nn.convert import convert
from sw.nn.export import export as export_graph

__all__ = [
    "ImportSettings", "InputError", "Model", "VerificationError", "build", "convert", "export",
    "load", "plan", "quantize", "run", "save", "simulate",
]  # fmt: skip

Shape = tuple[int, int, int]
Place = str | Path


def load(name: Place, settings: ImportSettings | None = None) -> Model:
    """A model's file or folder, a bundled name, or an ONNX file, which alone takes `settings`."""
    if settings and Path(name).suffix.lower() != ".onnx":
        raise InputError(f"only an ONNX file takes settings, and {name} is not one")
    return options.imported(Path(name), settings) if settings else options.model_named(str(name))


def save(model: Model, path: Place) -> None:
    """Writes a YAML file, and the weights beside it."""
    if (path := Path(path)).suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"a model's file must end in .yaml, unlike {path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    save_model(model, path)


def export(network: nn.Module, shape: Shape, settings: ImportSettings | None = None) -> Model:
    """The integer graph of a network of lutloom's layers, for frames of the CHW `shape`.

    It must give just what the network gives in eval mode. Without `settings`, it takes no pictures.
    """
    network = copy.deepcopy(network).cpu().eval()
    with torch.no_grad():
        model = export_graph(network, shape)
        tensor = model.graph.input
        frames = np.concatenate([seeded_frames(tensor, 4), extreme_frames(tensor)])
        theirs = network(torch.from_numpy(np.ldexp(frames, model.input_exponent)).float()).numpy()
    if not np.array_equal(model.scores(golden.run(model.graph, frames)).ravel(), theirs.ravel()):
        raise VerificationError("the exported graph does not equal the network in eval mode")
    if settings is None:
        return model
    return replace(model, preprocess=settings.preprocess(shape[0]), classes=settings.class_names())


def quantize(network: nn.Module, shape: Shape, settings: ImportSettings) -> Model:
    """A float CNN at 8 bits, calibrated on `settings.data`. It needs the `onnx` extra."""
    options.check_onnx_extra()
    network = copy.deepcopy(network).cpu().eval()
    with TemporaryDirectory(prefix="lutloom-") as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder) / f"{type(network).__name__}.onnx"
        try:
            torch.onnx.export(network, (torch.zeros(1, *shape),), path, verbose=False)
        except torch.onnx.OnnxExporterError as error:
            raise InputError(
                f"PyTorch cannot export the network: {error.__cause__ or error}"
            ) from error
        return options.imported(path, settings)


def run(model: Model, real: np.ndarray) -> np.ndarray:
    """The golden model's NCHW scores for real NCHW frames; the hardware gives the same."""
    return model.scores(golden.run(model.graph, _frames(model, real)))


def plan(model: Model, board: Place = DEFAULT_BOARD, fps: Rate = None) -> Report:
    return make_report(model, make_plan(model.graph, options.board_named(str(board)), _rate(fps)))


def simulate(
    model: Model, board: Place = DEFAULT_BOARD, fps: Rate = None, real: np.ndarray | None = None
) -> Report:
    """Checks the hardware against the golden model, on real NCHW frames or on seeded ones."""
    planned = make_plan(model.graph, options.board_named(str(board)), _rate(fps))
    return make_report(model, planned, verify(planned, _frames(model, real)))


def build(
    model: Model, out: Place, board: Place = DEFAULT_BOARD, fps: Rate = None,
    real: np.ndarray | None = None,
) -> Report:  # fmt: skip
    """Simulates, then writes the bitstream and its reports into the folder `out`."""
    return build_plan(
        model, options.board_named(str(board)), _rate(fps), _frames(model, real), Path(out)
    )


def _rate(fps: Rate) -> Rate:
    return options.rate_from(None if fps is None else str(fps))


def _frames(model: Model, real: np.ndarray | Sequence | None) -> np.ndarray:
    if real is None:
        return options.frames_to_verify(model, None, None)
    real = np.asarray(real)
    if real.shape[1:] != model.frame_shape or not real.size or not np.isfinite(real).all():
        raise InputError(
            f"the model takes finite frames of (N, *{model.frame_shape}), not {real.shape}"
        )
    return model.quantize(real)
