"""The confusion matrix, and its accuracy and macro averages over the classes that occur."""

import numpy as np


def confusion(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """A row for each true class. Labels past the last class are left out."""
    counted = labels < classes
    pairs = labels[counted].astype(np.int64) * classes + predicted[counted]
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def metrics_of(matrix: np.ndarray, masks: bool = False) -> dict[str, float]:
    occurs = matrix.any(0) | matrix.any(1)
    right, said, true = matrix.diagonal()[occurs], matrix.sum(0)[occurs], matrix.sum(1)[occurs]
    shares = {
        "precision": right / np.maximum(said, 1),
        "recall": right / np.maximum(true, 1),
        "f1": 2 * right / (said + true),
        **({"mean_iou": right / (said + true - right)} if masks else {}),
    }
    means = {key: float(share.sum() / max(1, len(share))) for key, share in shares.items()}
    return {"accuracy": float(right.sum() / max(1, true.sum())), **means}
