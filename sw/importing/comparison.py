"""Runs a source beside its translation, and fails where they differ."""

import numpy as np
import torch

from sw import golden
from sw.errors import VerificationError
from sw.graph import INPUT
from sw.importing.builder import Checkpoint
from sw.importing.layout import input_layout
from sw.importing.source import Source
from sw.importing.translation import Translation
from sw.importing.values import MARGIN, Value

# Of real scores: a share of the largest, beside one step of their grid.
SCORE_TOLERANCE = 1e-3


def in_source_order(source: Source, frames: np.ndarray) -> np.ndarray:
    """Real NCHW frames as the source takes them, each with its batch of 1."""
    return frames.reshape(len(frames), -1)[:, input_layout(source)[1]]


def _gathered(tensor: np.ndarray, value: Value) -> np.ndarray:
    """The source's values, in the CHW order of their node."""
    inside, ordered = value.places != MARGIN, np.empty(value.type.channels * value.type.pixels)
    ordered[value.places[inside]] = tensor.reshape(value.places.shape)[inside]
    return ordered.reshape(value.type.channels, -1)


def source_scores(source: Source, translation: Translation, frames: np.ndarray) -> np.ndarray:
    """In NCHW order, before any function that the host applies."""
    tensors = (source.run(frame)[translation.result] for frame in in_source_order(source, frames))
    return np.array([_gathered(tensor, translation.output) for tensor in tensors])


def compare(source: Source, translation: Translation, frames: np.ndarray) -> int:
    """Each layer gets the source's own input. Returns the greatest difference, in steps."""
    model, worst = translation.model, 0
    marks: dict[str, list[Checkpoint]] = {name: [] for name in model.graph.types}
    for mark in translation.checkpoints:
        marks.get(mark.value.node, []).append(mark)
    for frame, given in zip(frames, in_source_order(source, frames), strict=True):
        theirs, ours = source.run(given), {INPUT: model.quantize(frame[None]).astype(np.int64)}
        for name, node in [(INPUT, None), *((node.name, node) for node in model.graph.nodes)]:
            if node:
                inputs = (torch.from_numpy(ours[own]) for own in node.inputs)
                ours[name] = golden.apply(node.op, *inputs).numpy()
            for mark in marks[name]:
                ours[name], steps = _checked(
                    mark, ours[name], theirs[mark.tensor], translation.exact
                )
                worst = max(worst, steps)
        output = translation.output
        real = _gathered(theirs[translation.result], output)
        scores = ours[output.node].reshape(real.shape) * output.gain[0] + output.offset[0]
        allowed = SCORE_TOLERANCE * abs(real).max() + output.gain[0] * (not translation.exact)
        if not (error := abs(scores - real).max()) <= allowed + 1e-9:
            raise VerificationError(f"the imported scores are up to {error:.4g} off the source's")
    return worst


def _checked(
    mark: Checkpoint, ours: np.ndarray, tensor: np.ndarray, exact: bool
) -> tuple[np.ndarray, int]:
    """Returns the source's integers."""
    value, rows = mark.value, ours.reshape(mark.value.type.channels, -1)
    theirs = (_gathered(tensor, value) - value.offset[:, None]) / value.gain[:, None]
    if mark.clamped:
        theirs = theirs.clip(value.type.low, value.type.high)
    steps = (abs(theirs - rows) * abs(value.gain / mark.spacing)[:, None]).max()
    if not steps <= (not exact) + 0.05:
        raise VerificationError(
            f"the imported tensor {mark.tensor!r} differs from the source's by {steps:.3g} steps,"
            f" and may differ by {int(not exact)}"
        )
    return np.rint(theirs).astype(np.int64).reshape(ours.shape), round(steps)
