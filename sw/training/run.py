"""A whole run: float teacher, quantized student, export."""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import nn

from sw import golden
from sw.data import TEST_SHARE, VALIDATION_SHARE, hold_out, load_labels, load_pixels, open_dataset
from sw.errors import InputError, VerificationError
from sw.model import Model, save_model
from sw.nn.export import export
from sw.nn.layers import Requantizing
from sw.nn.network import build_network, preprocess_for
from sw.recipe import Recipe
from sw.training.batches import Pictures
from sw.training.losses import FeatureDebiased, Supervised
from sw.training.memory import keep_freed_memory
from sw.training.phase import Phase, accuracy, predict

EXPORT_CHECK_PICTURES = 2048
GREATEST_EXPORT_LOSS = 0.005

log = logging.getLogger(__name__)


def train(recipe: Recipe, data: Path, out: Path) -> Model:
    """Writes `out/model.yaml`. Called again, it resumes from the checkpoints in `out`."""
    dataset = open_dataset(data)
    with torch.random.fork_rng():
        torch.manual_seed(recipe.seed)
        teacher = build_network(recipe, len(dataset.classes), quantized=False)
        student = build_network(recipe, len(dataset.classes), quantized=True)
    used = dataset.train if dataset.test else hold_out(dataset.train, TEST_SHARE, recipe.seed)[0]
    fitted, held = hold_out(used, VALIDATION_SHARE, recipe.seed)
    if len(dataset.classes) < 2 or not held:
        raise InputError(f"{data} needs at least 2 classes, with 3 training pictures in each")
    shape, preprocess = (
        (recipe.picture.channels, *recipe.picture.size),
        preprocess_for(recipe.picture),
    )
    fit, validation = (
        Pictures(load_pixels(samples, shape), load_labels(samples, dataset.classes), preprocess)
        for samples in (fitted, held)
    )
    first, second = _phases(recipe, np.array([s.digest() for s in fitted]), fit.labels, out)
    if (out / "model.yaml").exists() and not first.checkpoint.exists():
        raise InputError(f"{out} already holds a model; choose another output folder")
    out.mkdir(parents=True, exist_ok=True)
    keep_freed_memory()
    try:
        with FileLock(out / ".lock", blocking=False):
            second.epochs_done()  # Refuses another run's checkpoint before any time is spent.
            first.run(Supervised(teacher), recipe, fit, validation)
            student.load_state_dict(teacher.state_dict(), strict=False)
            distilled = recipe.student.feature_debias > 0
            loss = (
                FeatureDebiased(student, teacher, recipe.student)
                if distilled
                else Supervised(student)
            )
            second.run(loss, recipe, fit, validation)

            model = replace(export(student, shape), preprocess=preprocess, classes=dataset.classes)
            trained = recipe.teacher.epochs + recipe.student.epochs > 0
            provenance = {
                "trained": trained,
                "data": data.resolve().name,
                "teacher_validation_accuracy": round(accuracy(teacher, validation), 4),
                "validation_accuracy": round(accuracy(student, validation), 4),
                "float_norm_agreement": _check_export(model, student, fit, trained),
                "recipe": recipe.model_dump(mode="json"),
            }
            model = replace(
                model, provenance=provenance, seen=np.unique([s.digest() for s in used])
            )
            save_model(model, out / "model.yaml")
    except Timeout:
        raise InputError(f"another run is training in {out}") from None
    return model


def _phases(recipe: Recipe, digests: np.ndarray, labels: np.ndarray, out: Path) -> list[Phase]:
    def phase(name: str, ignored: set[str]) -> Phase:
        settings = recipe.model_dump_json(exclude=ignored).encode()
        fingerprint = hashlib.sha256(settings + digests.tobytes() + labels.tobytes()).hexdigest()
        return Phase(name, getattr(recipe, name), out / f"{name}.safetensors", fingerprint)

    return [phase("teacher", {"quantization", "student"}), phase("student", set())]


def _check_export(model: Model, network: nn.Module, pictures: Pictures, trained: bool) -> float:
    """Returns the share of labels that freezing the norms leaves unchanged."""
    chosen = np.random.default_rng(0).permutation(len(pictures))[:EXPORT_CHECK_PICTURES]
    pictures = replace(pictures, pixels=pictures.pixels[chosen], labels=pictures.labels[chosen])
    scores = golden.run(model.graph, model.encode(pictures.pixels))[:, :, 0, 0]
    if not np.array_equal(np.ldexp(scores, model.output_exponent), predict(network, pictures)):
        raise VerificationError("the exported graph does not equal the network in eval mode")
    for layer in network.modules():
        if isinstance(layer, Requantizing):
            layer.frozen = False
    integer, real = scores.argmax(1), predict(network, pictures).argmax(1)
    agreement = float((integer == real).mean())
    log.info("export: %.2f%% of labels agree with the network under float norms", 100 * agreement)
    lost = int((real == pictures.labels).sum() - (integer == pictures.labels).sum())
    # On a small set, one picture near a tie is already more than half a point.
    if trained and lost > max(1, GREATEST_EXPORT_LOSS * len(pictures)):
        raise VerificationError(f"freezing the norms loses {lost} of {len(pictures)} pictures")
    return round(agreement, 4)
