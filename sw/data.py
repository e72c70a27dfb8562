"""Labelled pictures, from Parquet files, one folder per class, or GTSRB's own layout."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from sw.errors import InputError
from sw.gtsrb import Sign, read_gtsrb
from sw.preprocess import decode

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.05


@dataclass(frozen=True)
class Sample:
    name: str
    content: bytes | Path
    label: str | int  # A class's name, or its number in a data set that has no names.
    track: int | None = None  # Pictures of one object, such as the frames of a film, share it.

    def read(self) -> bytes:
        return self.content.read_bytes() if isinstance(self.content, Path) else self.content

    def digest(self) -> int:
        """Identifies the picture by its bytes, whatever its name or folder."""
        return int.from_bytes(hashlib.sha256(self.read()).digest()[:8], "little", signed=True)


@dataclass(frozen=True)
class Dataset:
    """`test` is None for a folder that brings no split of its own."""

    classes: list[str]
    train: list[Sample]
    test: list[Sample] | None


def open_dataset(folder: Path) -> Dataset:
    if not folder.is_dir():
        raise InputError(f"there is no data folder {folder}")
    entries = _visible(folder)
    if tables := [path for path in entries if path.suffix.lower() == ".parquet"]:
        return _read_parquet(folder, tables)
    splits = {path.name.lower(): path for path in entries if path.is_dir()}
    if "train" in splits:
        train = _read_class_folders(splits["train"])
        held_out = [splits[n] for n in ("test", "val", "valid", "validation") if n in splits]
        test = _read_class_folders(held_out[0]) if held_out else None
    elif signs := read_gtsrb(folder):
        return _numbered(folder, *signs)
    else:
        train, test = _read_class_folders(folder), None
    return Dataset(sorted({str(sample.label) for sample in train}), train, test)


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


def load_pixels(samples: Sequence[Sample], shape: tuple[int, int, int]) -> np.ndarray:
    pixels = np.empty((len(samples), *shape), np.uint8)
    for index, sample in enumerate(samples):
        pixels[index] = decode(sample.read(), shape, sample.name)
    return pixels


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


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def pictures_in(folder: Path) -> list[Sample]:
    """Those right in it, labelled with its name; none if it has anything that a data set has."""
    entries = _visible(folder) if folder.is_dir() else []
    plain = not any(path.is_dir() or path.suffix.lower() == ".parquet" for path in entries)
    return _pictures(folder) if entries and plain else []


def _pictures(folder: Path) -> list[Sample]:
    suffixes = {s for s, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    paths = (path for path in _visible(folder) if path.suffix.lower() in suffixes)
    return [Sample(str(path), path, folder.name) for path in paths]


def _read_class_folders(folder: Path) -> list[Sample]:
    samples = [sample for path in _visible(folder) if path.is_dir() for sample in _pictures(path)]
    if not samples:
        raise InputError(f"{folder} holds neither Parquet files nor class folders with pictures")
    return samples


def _numbered(folder: Path, train: list[Sign], test: list[Sign]) -> Dataset:
    count = 1 + max(sign.label for sign in train + test)
    classes = _class_names(folder) or [str(number) for number in range(count)]
    if len(classes) < count:
        raise InputError(f"{folder} has {count} classes, but its classes.txt names {len(classes)}")
    kept, held = (
        [Sample(str(s.path), s.path, s.label, s.track) for s in signs] for signs in (train, test)
    )
    return Dataset(classes, kept, held or None)


def _class_names(folder: Path) -> list[str] | None:
    listing = next((p for p in _visible(folder) if p.name.lower() == "classes.txt"), None)
    return read_class_names(listing) if listing else None


def read_class_names(listing: Path) -> list[str]:
    try:
        classes = [line.strip() for line in listing.read_text("utf-8-sig").rstrip().splitlines()]
    except UnicodeDecodeError:
        raise InputError(f"{listing} must be saved as UTF-8") from None
    if not all(classes or [""]) or len(set(classes)) < len(classes):
        raise InputError(f"{listing} has an empty or repeated name; line N must name label N")
    return classes


def _read_parquet(folder: Path, tables: list[Path]) -> Dataset:
    if (classes := _class_names(folder)) is None:
        raise InputError(f"{folder} needs a classes.txt that names each label, one a line")
    train, test = (
        [s for p in tables if p.name.lower().startswith(split) for s in _read_table(p, classes)]
        for split in ("train", "test")
    )
    if not train and not test:
        raise InputError(f"{folder} has no rows in files named train*.parquet or test*.parquet")
    return Dataset(classes, train, test or None)


def _read_table(path: Path, classes: list[str]) -> list[Sample]:
    try:
        table = pq.ParquetFile(path).read(["image", "label", "track_id"]).to_pylist()
        rows = [(row["image"]["bytes"], row["label"]) for row in table]
    except (pa.ArrowException, KeyError, TypeError):
        raise InputError(f"{path} is not Parquet with the columns image.bytes and label") from None
    for row, (content, label) in enumerate(rows):
        if content is None or not isinstance(label, int) or not 0 <= label < len(classes):
            raise InputError(f"{path}, row {row}: no picture, or {label!r} is not a known label")
    tracks = [row.get("track_id") for row in table]
    tracks = [track if isinstance(track, int) and track >= 0 else None for track in tracks]
    return [
        Sample(f"{path.name}:{row}", content, classes[label], tracks[row])
        for row, (content, label) in enumerate(rows)
    ]
