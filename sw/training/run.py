"""A whole run: the data, each phase of the recipe's method, then the export."""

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
from sw.nn.binary import SignNorm
from sw.nn.export import export
from sw.nn.layers import Requantizing
from sw.recipe import Recipe
from sw.training.batches import Pictures
from sw.training.memory import keep_freed_memory
from sw.training.methods import method_for
from sw.training.phase import Phase, accuracy, predict

EXPORT_CHECK_PICTURES, UNTRAINED_CHECK_PICTURES = 2048, 32
GREATEST_EXPORT_LOSS = 0.005

log = logging.getLogger(__name__)


def train(recipe: Recipe, data: Path, out: Path) -> Model:
    """Writes `out/model.yaml`. Called again, it resumes from the checkpoints in `out`."""
    dataset = open_dataset(data)
    with torch.random.fork_rng():
        torch.manual_seed(recipe.seed)
        method = method_for(recipe, len(dataset.classes))
    used = dataset.train if dataset.test else hold_out(dataset.train, TEST_SHARE, recipe.seed)[0]
    fitted, held = hold_out(used, VALIDATION_SHARE, recipe.seed)
    if len(dataset.classes) < 2 or not held:
        raise InputError(f"{data} needs at least 2 classes, with 3 training pictures in each")
    shape, preprocess = (recipe.picture.channels, *recipe.picture.size), method.preprocess
    fit, validation = (
        Pictures(load_pixels(samples, shape), load_labels(samples, dataset.classes), preprocess)
        for samples in (fitted, held)
    )
    content = np.array([sample.digest() for sample in fitted]).tobytes() + fit.labels.tobytes()
    phases = [_phase(recipe, name, later, content, out) for name, later in method.phases.items()]
    if (out / "model.yaml").exists() and not phases[0].checkpoint.exists():
        raise InputError(f"{out} already holds a model; choose another output folder")
    out.mkdir(parents=True, exist_ok=True)
    keep_freed_memory()
    try:
        with FileLock(out / ".lock", blocking=False):
            phases[-1].epochs_done()  # Refuses another run's checkpoint before any time is spent.
            scores = []
            for phase in phases:
                loss = method.loss(phase.name)
                phase.run(loss, recipe, fit, validation)
                scores.append(round(accuracy(loss.network, validation), 4))
            model = export(loss.network, (preprocess.channels, *recipe.picture.size))
            model = replace(model, preprocess=preprocess, classes=dataset.classes)
            trained = any(phase.schedule.epochs for phase in phases)
            provenance = {
                "trained": trained,
                "data": data.resolve().name,
                **{
                    f"{phase.name}_validation_accuracy": score
                    for phase, score in zip(phases[:-1], scores, strict=False)
                },
                "validation_accuracy": scores[-1],
                "float_norm_agreement": _check_export(model, loss.network, fit, trained),
                "recipe": recipe.model_dump(mode="json"),
            }
            model = replace(
                model, provenance=provenance, seen=np.unique([s.digest() for s in used])
            )
            save_model(model, out / "model.yaml")
    except Timeout:
        raise InputError(f"another run is training in {out}") from None
    return model


def _phase(recipe: Recipe, name: str, ignored: set[str], content: bytes, out: Path) -> Phase:
    fingerprint = hashlib.sha256(recipe.model_dump_json(exclude=ignored).encode() + content)
    return Phase(name, getattr(recipe, name), out / f"{name}.safetensors", fingerprint.hexdigest())


def _check_export(model: Model, network: nn.Module, pictures: Pictures, trained: bool) -> float:
    """Returns the share of labels that freezing the norms leaves unchanged."""
    count = EXPORT_CHECK_PICTURES if trained else UNTRAINED_CHECK_PICTURES
    chosen = np.random.default_rng(0).permutation(len(pictures))[:count]
    pictures = replace(pictures, pixels=pictures.pixels[chosen], labels=pictures.labels[chosen])
    batches = (model.quantize(inputs.numpy()) for inputs, _ in pictures.in_order())
    scores = np.concatenate([golden.run(model.graph, frames)[:, :, 0, 0] for frames in batches])
    if not np.array_equal(np.ldexp(scores, model.output_exponent), predict(network, pictures)):
        raise VerificationError("the exported graph does not equal the network in eval mode")
    for layer in network.modules():
        if isinstance(layer, Requantizing | SignNorm):
            layer.frozen = False
    integer, real = scores.argmax(1), predict(network, pictures).argmax(1)
    agreement = float((integer == real).mean())
    log.info("export: %.2f%% of labels agree with the network under float norms", 100 * agreement)
    lost = int((real == pictures.labels).sum() - (integer == pictures.labels).sum())
    # On a small set, one picture near a tie is already more than half a point.
    if trained and lost > max(1, GREATEST_EXPORT_LOSS * len(pictures)):
        raise VerificationError(f"freezing the norms loses {lost} of {len(pictures)} pictures")
    return round(agreement, 4)
