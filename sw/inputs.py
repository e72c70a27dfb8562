"""A model's input integers, from tensors and data sets."""

import logging
from pathlib import Path

import numpy as np

from sw.data import open_dataset
from sw.data.samples import Dataset, Sample, load_pixels
from sw.errors import InputError
from sw.model import Model

log = logging.getLogger(__name__)


def read_tensor(model: Model, path: Path) -> np.ndarray:
    return model.quantize(read_reals(path, model.frame_shape))


def read_reals(path: Path, shape: tuple[int, int, int]) -> np.ndarray:
    """The frames of a .npy file of real NCHW values. Those of one pixel may also be rows."""
    try:
        real = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(f"{path} is not a NumPy array of numbers: {error}") from None
    short = real.ndim == 2 and (*real.shape[1:], 1, 1) == shape
    if (real.shape[-3:] != shape and not short) or real.ndim > 4 or real.size == 0:
        raise InputError(f"{path} has the shape {real.shape}; the model takes (frames, *{shape})")
    if real.dtype.kind not in "fiu" or not np.isfinite(real).all():
        raise InputError(f"{path} must hold finite real numbers")
    return np.asarray(real).reshape(-1, *shape)


def encode_samples(model: Model, samples: list[Sample]) -> np.ndarray:
    return model.encode(load_pixels(samples, model.picture_shape, model.reading))


def spread[T](samples: list[T], limit: int | None) -> list[T]:
    """At most `limit`, evenly spaced, since folders list one class after another."""
    count = min(len(samples), limit or len(samples))
    return [samples[n * len(samples) // count] for n in range(count)]


def real_frames(model: Model, data: Path, count: int) -> np.ndarray:
    dataset = open_dataset(data)
    return encode_samples(model, spread(dataset.test or dataset.train, count))


def held_out_samples(model: Model, dataset: Dataset, source: object = "the data") -> list[Sample]:
    """The test split; for a folder without one, the pictures that training never saw."""
    samples = dataset.test or dataset.train
    seen = np.isin([sample.digest() for sample in samples], model.seen)
    if seen.all():
        raise InputError(f"the model was trained on every picture that {source} offers for testing")
    if dataset.test and seen.any():
        log.warning("%d of the test pictures are also training pictures", seen.sum())
    elif seen.any():
        log.info("Leaving out the %d pictures that the model was trained on", seen.sum())
    return dataset.test or [sample for sample, used in zip(samples, seen, strict=True) if not used]
