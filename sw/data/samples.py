"""Labelled pictures: their splits, their pixels, and their labels or masks."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from sw.errors import InputError
from sw.pictures import PLAIN, Reading, fitted, open_picture, readable

IGNORED = 255  # In a mask.
TEST_SHARE = 0.2
VALIDATION_SHARE = 0.05


@dataclass(frozen=True)
class Sample:
    name: str
    content: bytes | Path
    label: str | int  # A class's name, or its number in a data set that has no names.
    track: int | None = None  # Pictures of one object, such as the frames of a film, share it.
    mask: bytes | Path | None = None  # A label for each pixel, in the place of `label`.

    def read(self) -> bytes:
        return _bytes(self.content)

    def digest(self) -> int:
        """Identifies the picture by its bytes, whatever its name or folder."""
        return int.from_bytes(hashlib.sha256(self.read()).digest()[:8], "little", signed=True)


@dataclass(frozen=True)
class Dataset:
    """`test` is None for a folder that brings no split of its own."""

    classes: list[str]
    train: list[Sample]
    test: list[Sample] | None
    validation: list[Sample] | None = None

    @property
    def has_masks(self) -> bool:
        return (self.test or self.train)[0].mask is not None


def _bytes(content: bytes | Path) -> bytes:
    return content.read_bytes() if isinstance(content, Path) else content


def hold_out(samples: list[Sample], share: float, seed: int) -> tuple[list[Sample], list[Sample]]:
    """Splits each class into (kept, held out). A track, or copies of a picture, stay together."""
    keys = [sample.digest() if sample.track is None else sample.track for sample in samples]
    by_class: dict[str | int, set[int]] = {}
    for sample, key in zip(samples, keys, strict=True):
        by_class.setdefault(sample.label, set()).add(key)
    held: set[int] = set()
    for members in by_class.values():
        count = min(len(members) - 1, max(1, round(share * len(members))))
        order = np.random.default_rng(seed).permutation(sorted(members))
        held.update(order[:count].tolist())
    pairs = list(zip(samples, keys, strict=True))
    return [s for s, key in pairs if key not in held], [s for s, key in pairs if key in held]


def load_pixels(
    samples: Sequence[Sample], shape: tuple[int, int, int], reading: Reading = PLAIN
) -> np.ndarray:
    pixels = np.empty((len(samples), *shape), np.uint8)
    for index, sample in enumerate(samples):
        picture = open_picture(sample.read(), shape[0], sample.name, reading)
        if sample.mask and (size := _open_mask(sample).shape) != picture.shape[:2]:
            raise InputError(f"{sample.name} has {picture.shape[:2]} pixels, but its mask {size}")
        pixels[index] = fitted(picture, *shape[1:], reading)
    return pixels


def load_mask(sample: Sample, classes: int) -> np.ndarray:
    """At its own size. The value after the last class is ignored too."""
    mask = _open_mask(sample)
    if len(strangers := mask[(mask > classes) & (mask != IGNORED)]):
        raise InputError(
            f"the mask of {sample.name} has the value {strangers[0]}, but there are {classes}"
            f" classes, and {IGNORED} for pixels without one"
        )
    return np.where(mask < classes, mask, IGNORED).astype(np.uint8)


def _open_mask(sample: Sample) -> np.ndarray:
    with readable(f"the mask of {sample.name}"):
        picture = ImageOps.exif_transpose(Image.open(BytesIO(_bytes(sample.mask or b""))))
        values = np.atleast_3d(np.asarray(picture))[..., : 3 if "RGB" in picture.mode else 1]
    if values.dtype.kind == "f" or (values != values[..., :1]).any():
        raise InputError(f"the mask of {sample.name} must hold class numbers, not colours")
    return values[..., 0].astype(np.uint32)


def load_labels(samples: Sequence[Sample], classes: Sequence[str]) -> np.ndarray:
    """Matches classes by name, so that a folder with some of them still scores correctly."""
    numbers: dict[str | int, int] = {number: number for number in range(len(classes))}
    numbers |= {name.casefold(): number for number, name in enumerate(classes)}
    numbers |= {name: number for number, name in enumerate(classes)}
    labels = [numbers.get(s.label, numbers.get(str(s.label).casefold())) for s in samples]
    if None in labels:
        stranger = samples[labels.index(None)].label
        raise InputError(f"the data's class {stranger!r} is not one of: {', '.join(classes)}")
    return np.array(labels, np.int64)
