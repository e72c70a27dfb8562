"""What `eval` measures: a model's answers against a data set's labels or masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import trange

from gen.targets import Classifier
from sw.data import open_dataset
from sw.data.samples import Sample, load_labels, load_mask
from sw.errors import InputError
from sw.inputs import encode_samples, held_out_samples, spread
from sw.metrics import confusion, metrics_of
from sw.model import Model
from sw.operators import Weighted
from sw.pictures import resized_labels

BATCH, VALUES_PER_BATCH = 256, 1 << 23


@dataclass(frozen=True)
class Exam:
    """Pictures that training never saw, and unless they have masks, their `labels`."""

    model: Model
    samples: list[Sample]
    classes: Sequence[str]
    labels: np.ndarray | None

    @classmethod
    def of(cls, model: Model, data: Path, limit: int | None) -> Exam:
        dataset = open_dataset(data)
        classes = model.classes or dataset.classes
        if dataset.has_masks != model.gives_mask:
            wanted = "a mask" if model.gives_mask else "one label"
            raise InputError(f"the model gives {wanted} for each picture, unlike {data}")
        if len(classes) != model.class_count:
            raise InputError(
                "the model has no class names, and not one output for each of the data's"
            )
        if model.gives_mask and [*map(str.casefold, classes)] != [
            *map(str.casefold, dataset.classes)
        ]:
            raise InputError(f"the masks' classes must be, in order: {', '.join(classes)}")
        samples = spread(held_out_samples(model, dataset, data), limit)
        labels = None if model.gives_mask else load_labels(samples, classes)
        return cls(model, samples, classes, labels)

    def confusion(self, runner: Classifier) -> np.ndarray:
        """A mask is scored at the size of the true one."""
        count, tensor = len(self.classes), self.model.graph.input
        size = int(np.clip(VALUES_PER_BATCH // (tensor.channels * tensor.pixels), 1, BATCH))
        matrix = np.zeros((count, count), np.int64)
        for start in trange(0, len(self.samples), size, leave=False, disable=None):
            samples = self.samples[start : start + size]
            said = self.model.labels(runner.classify(encode_samples(self.model, samples)))
            if self.labels is not None:
                matrix += confusion(self.labels[start : start + size], said, count)
                continue
            for sample, mask in zip(samples, said, strict=True):
                truth = load_mask(sample, count)
                matrix += confusion(truth, resized_labels(mask, *truth.shape), count)
        return matrix

    def facts(self, matrix: np.ndarray) -> dict[str, Any]:
        graph = self.model.graph
        layers = [node.op for node in graph.nodes if isinstance(node.op, Weighted)]
        return {
            "frames": len(self.samples),
            **metrics_of(matrix, self.model.gives_mask),
            "ops_per_frame": graph.operations_per_frame,
            "weights": sum(op.weights.size for op in layers),
            "weight_bytes": -(-sum(op.weights.size * op.weight_bits for op in layers) // 8),
            "classes": [*self.classes],
            "confusion": matrix.tolist(),
        }


def as_text(facts: dict[str, Any]) -> str:
    text = "{frames:,} frames: " + "mean IoU {mean_iou:.2%}, pixel " * ("mean_iou" in facts)
    text += "accuracy {accuracy:.2%}; macro precision {precision:.2%}, recall {recall:.2%},"
    text += " F1 {f1:.2%}\n{ops_per_frame:,} operations a frame;"
    return (text + " {weights:,} weights in {weight_bytes:,} bytes").format(**facts)
