"""Accuracy, and macro averages over the classes that occur."""

import numpy as np


def classification_metrics(labels: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    classes = np.union1d(labels, predicted)
    right, said, true = (
        np.bincount(values, minlength=classes[-1] + 1)[classes]
        for values in (labels[labels == predicted], predicted, labels)
    )
    return {
        "frames": len(labels),
        "accuracy": float(right.sum() / len(labels)),
        "precision": float(np.mean(right / np.maximum(said, 1))),
        "recall": float(np.mean(right / np.maximum(true, 1))),
        "f1": float(np.mean(2 * right / (said + true))),
    }
