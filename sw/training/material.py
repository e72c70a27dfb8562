"""A data set as a recipe takes it: split, decoded, and ready for batches."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sw.data import open_dataset
from sw.data.samples import (
    IGNORED,
    TEST_SHARE,
    VALIDATION_SHARE,
    Sample,
    hold_out,
    load_labels,
    load_mask,
    load_pixels,
)
from sw.errors import InputError
from sw.inputs import spread
from sw.pictures import Reading, measure_white, resized_labels
from sw.preprocess import Preprocess
from sw.recipe import AnyPicture
from sw.training.batches import Pictures

WHITE_PICTURES = 512


@dataclass(frozen=True)
class Split:
    """Validation pictures come out of the training ones, unless the data set has its own."""

    name: str
    classes: list[str]
    fitted: list[Sample]
    held: list[Sample]
    test: list[Sample]

    @classmethod
    def of(cls, data: Path, seed: int, masks: bool) -> Split:
        dataset = open_dataset(data)
        if dataset.has_masks != masks:
            wanted = "a mask" if masks else "one label"
            raise InputError(f"the recipe needs {wanted} for each picture, which {data} lacks")
        used, test = dataset.train, dataset.test
        if not test:
            used, test = hold_out(used, TEST_SHARE, seed)
        fitted, held = used, dataset.validation
        if not held:
            fitted, held = hold_out(used, VALIDATION_SHARE, seed)
        if len(dataset.classes) < 2 or not held or len(fitted) < 2:
            raise InputError(f"{data} needs at least 2 classes, with 3 training pictures in each")
        if masks and len(dataset.classes) >= IGNORED:
            raise InputError(f"{data} has more than the limit of {IGNORED - 1} classes for masks")
        return cls(data.resolve().name, dataset.classes, fitted, held, test)


class Material:
    """`reading` is the recipe's, with a scale for deep pictures if the data has some."""

    def __init__(self, split: Split, picture: AnyPicture):
        self.split, self._picture = split, picture
        self.reading = Reading(bands=picture.bands, white=picture.white, crop=picture.crop)
        if picture.white is None:
            some = ((s.read(), s.name) for s in spread(split.fitted, WHITE_PICTURES))
            self.reading = self.reading.model_copy(update={"white": measure_white(some, picture)})
        self._decoded: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def pictures(self, part: str, preprocess: Preprocess) -> Pictures:
        """`part` names a list of the split."""
        if part not in self._decoded:
            self._decoded[part] = self._decode(getattr(self.split, part))
        return Pictures(*self._decoded[part], preprocess, self._picture.size)

    def _decode(self, samples: list[Sample]) -> tuple[np.ndarray, np.ndarray]:
        size, classes = self.reading.uncropped(*self._picture.size), self.split.classes
        whole = self.reading.model_copy(update={"crop": 1.0})
        pixels = load_pixels(samples, (self._picture.channels, *size), whole)
        if samples[0].mask is None:
            return pixels, load_labels(samples, classes)
        masks = np.array([resized_labels(load_mask(s, len(classes)), *size) for s in samples])
        if samples is self.split.fitted and len(np.setdiff1d(masks, IGNORED)) < 2:
            raise InputError(f"the masks need 2 classes; the value {IGNORED} stands for none")
        return pixels, masks

    @cached_property
    def digests(self) -> np.ndarray:
        """Those of the fitted pictures, then of the validation ones."""
        return np.array([sample.digest() for sample in self.split.fitted + self.split.held])
