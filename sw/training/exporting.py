"""Exports a trained network, and checks the graph on training pictures."""

import copy
import logging
from dataclasses import replace

import numpy as np
from torch import nn

from sw import golden
from sw.errors import VerificationError
from sw.model import Model
from sw.nn.binary import SignNorm
from sw.nn.export import export
from sw.nn.layers import Requantizing
from sw.training.batches import Pictures
from sw.training.scoring import labels_of, predict

CHECK_PICTURES, FEW_CHECK_PICTURES = 2048, 32
GREATEST_LOSS = 0.005

log = logging.getLogger(__name__)


class _AccuracyLost(VerificationError):
    pass


def checked_export(network: nn.Module, pictures: Pictures, trained: bool) -> tuple[Model, float]:
    """Also returns the share of labels that freezing the norms leaves unchanged.

    Rounded scales add up through a deep network of few bits. It is then left with finer ones.
    """
    try:
        return _checked_export(network, pictures, trained)
    except _AccuracyLost as lost:
        log.info("export: %s, so the scales get more bits", lost)
    for layer in network.modules():
        if isinstance(layer, Requantizing):
            layer.fine = True
    return _checked_export(network, pictures, trained)


def _with_float_norms(network: nn.Module, pictures: Pictures) -> np.ndarray:
    network = copy.deepcopy(network)
    for layer in network.modules():
        if isinstance(layer, Requantizing | SignNorm):
            layer.frozen = False
    return predict(network, pictures)


def _checked_export(network: nn.Module, pictures: Pictures, trained: bool) -> tuple[Model, float]:
    preprocess = pictures.preprocess
    model = replace(
        export(network, (preprocess.channels, *pictures.seen_size)), preprocess=preprocess
    )
    count = CHECK_PICTURES if trained and not model.gives_mask else FEW_CHECK_PICTURES
    chosen = np.random.default_rng(0).permutation(len(pictures))[:count]
    pictures = replace(pictures, pixels=pictures.pixels[chosen], labels=pictures.labels[chosen])
    batches = (model.quantize(inputs.numpy()) for inputs, _ in pictures.in_order(network))
    outputs = np.concatenate([golden.run(model.graph, frames) for frames in batches])
    frozen = predict(network, pictures)
    if not np.array_equal(model.scores(outputs).ravel(), frozen.ravel()):
        raise VerificationError("the exported graph does not equal the network in eval mode")
    integer, real = labels_of(frozen), labels_of(_with_float_norms(network, pictures))
    truth = pictures.labels
    agreement = float((integer == real).mean())
    log.info("export: %.2f%% of labels agree with the network under float norms", 100 * agreement)
    lost = int((real == truth).sum() - (integer == truth).sum())
    # On a small set, one picture near a tie is already more than half a point.
    if trained and lost > max(1, GREATEST_LOSS * truth.size):
        raise _AccuracyLost(f"freezing the norms loses {lost} of {truth.size} labels")
    return model, round(agreement, 4)
