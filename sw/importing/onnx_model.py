"""A whole import: reading, any calibration, the translation, and its checks."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from sw import golden
from sw.data import open_dataset
from sw.data.folders import pictures_in
from sw.data.samples import Sample, load_labels, load_pixels
from sw.errors import InputError
from sw.importing.calibration import calibrated
from sw.importing.comparison import compare, in_source_order, source_scores
from sw.importing.layout import input_layout
from sw.importing.settings import ImportSettings
from sw.importing.source import Source, read_onnx
from sw.importing.translation import (
    NeedsCalibration,
    Translation,
    prepared,
    translate,
)
from sw.inputs import read_reals, spread
from sw.model import Model
from sw.preprocess import Preprocess

CALIBRATION_FRAMES, COMPARED_FRAMES, SCORED_FRAMES, BATCH = 256, 16, 1000, 50
# Quantizing one part can bring another to light.
MOST_CALIBRATIONS = 4

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Data:
    """Real NCHW `frames` from the training split, and pictures that are `scored`."""

    frames: np.ndarray
    scored: list[Sample]
    classes: list[str]


def import_onnx(path: Path, settings: ImportSettings | None = None, score: bool = True) -> Model:
    """With `score`, pictures also give the labels' agreement, and any accuracy before and after."""
    proto = read_onnx(path)
    try:
        return import_proto(proto, path.name, settings or ImportSettings(), score)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def import_proto(proto: onnx.ModelProto, name: str, settings: ImportSettings, score: bool) -> Model:
    original = source = prepared(Source(proto))
    shape, data = input_layout(source)[0], None
    preprocess = settings.preprocess(shape[0])
    if preprocess and (*settings.mean, *settings.std, settings.white) == (0, 1, 1):
        log.info("Pictures will enter from 0 to 1; `import --mean --std --white` can change that")
    if settings.data:
        data = _read(settings.data, shape, preprocess)
    for attempt in range(MOST_CALIBRATIONS + 1):
        try:
            translation = translate(source)
            break
        except NeedsCalibration as needs:
            if data is None:
                raise
            if attempt == MOST_CALIBRATIONS:
                raise InputError(f"{needs.reason}, even after calibration") from None
            log.info("Quantizing to 8 bits, on %d frames", len(data.frames))
            source = prepared(calibrated(source, needs, in_source_order(source, data.frames)))
    frames = _seeded(translation.model, shape)
    if data:
        frames = np.concatenate([frames, data.frames[:COMPARED_FRAMES]])
    facts: dict[str, Any] = {
        "source": name, "calibrated": source is not original, "compared_frames": len(frames),
        "greatest_difference": compare(source, translation, frames),
    }  # fmt: skip
    channels = translation.model.graph.output.channels
    classes = settings.class_names() or (
        data.classes if data and len(data.classes) == channels else []
    )
    model = replace(translation.model, preprocess=preprocess, classes=classes)
    if score and data and data.scored and model.graph.output.pixels == 1:
        facts |= _accuracy(original, translation, model, data.scored)
    return replace(model, provenance=facts)


def _read(data: Path, shape: tuple[int, int, int], preprocess: Preprocess | None) -> _Data:
    if data.suffix.lower() == ".npy":
        reals = read_reals(data, shape)
        return _Data(np.array(spread([*reals], CALIBRATION_FRAMES), np.float32), [], [])
    if preprocess is None:
        raise InputError(f"a picture cannot fill {shape[0]} channels; give --data a .npy file")
    samples, classes = pictures_in(data), list[str]()
    scored = spread(samples, SCORED_FRAMES)
    if not samples:
        dataset = open_dataset(data)
        samples, classes = dataset.train or dataset.test or [], dataset.classes
        scored = spread(dataset.test or dataset.train, SCORED_FRAMES)
    pixels = load_pixels(spread(samples, CALIBRATION_FRAMES), shape)
    return _Data(preprocess.normalize(pixels), scored, classes)


def _seeded(model: Model, shape: tuple[int, int, int]) -> np.ndarray:
    """Noise of several strengths around several levels, out to past both ends of the input."""
    assert model.input_edges is not None
    rng, edges = np.random.default_rng(0), model.input_edges[np.isfinite(model.input_edges)]
    middle, reach = (edges.max() + edges.min()) / 2, np.ptp(edges) / 2 or 1
    levels = rng.uniform(-0.5, 0.5, (COMPARED_FRAMES, shape[0], 1, 1))
    strengths = np.geomspace(0.05, 1.5, COMPARED_FRAMES).reshape(-1, 1, 1, 1)
    noise = rng.normal(size=(COMPARED_FRAMES, *shape))
    return (middle + reach * (levels + strengths * noise)).astype(np.float32)


def _accuracy(
    source: Source, translation: Translation, model: Model, samples: list[Sample]
) -> dict[str, Any]:
    """A calibrated source lacks the last quantizer, whose tensor its own output then stands for."""
    if translation.result not in source.shapes:
        translation = replace(translation, result=source.output)
    assert model.preprocess
    theirs, ours = [], []
    for start in range(0, len(samples), BATCH):
        real = model.preprocess.normalize(
            load_pixels(samples[start : start + BATCH], model.picture_shape)
        )
        theirs += source_scores(source, translation, real)[..., 0].argmax(1).tolist()
        ours += model.labels(golden.run(model.graph, model.quantize(real))).tolist()
    facts = {"scored_frames": len(samples), "label_agreement": float(np.equal(ours, theirs).mean())}
    try:
        truth = load_labels(samples, model.classes)
    except InputError:
        log.info("The pictures are not labelled with the model's classes, so accuracy is unknown")
        return facts
    accuracies = (float(np.mean(truth == labels)) for labels in (theirs, ours))
    return facts | dict(zip(("source_accuracy", "accuracy"), accuracies, strict=True))
