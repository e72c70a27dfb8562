"""A network's outputs and figures in eval mode, which runs on the CPU and so on exact integers."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from sw.data.samples import IGNORED
from sw.metrics import confusion, metrics_of
from sw.training.batches import Pictures


def _outputs(network: nn.Module, pictures: Pictures) -> Iterator[np.ndarray]:
    network = network if next(network.parameters()).is_cpu else copy.deepcopy(network).cpu()
    network.eval()
    for inputs, _ in pictures.in_order(network):
        with torch.no_grad():
            outputs = network(inputs)
        yield outputs.numpy()


def predict(network: nn.Module, pictures: Pictures) -> np.ndarray:
    return np.concatenate([*_outputs(network, pictures)])


def labels_of(outputs: np.ndarray) -> np.ndarray:
    """Of rows of class scores, or of masks with their one channel."""
    return outputs.argmax(1) if outputs.ndim == 2 else outputs[:, 0].astype(np.uint8)


def measure(network: nn.Module, pictures: Pictures) -> dict[str, float]:
    predicted = np.concatenate([*map(labels_of, _outputs(network, pictures))])
    masks, labels = predicted.ndim > 1, pictures.labels
    known = labels[labels != IGNORED] if masks else labels
    classes = 1 + int(max(predicted.max(), known.max(initial=0)))
    return metrics_of(confusion(labels, predicted, classes), masks)
