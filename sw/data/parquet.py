"""Parquet files in the Hugging Face image layout, with a label or a mask for each picture."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sw.data.folders import class_names
from sw.data.samples import Dataset, Sample
from sw.errors import InputError


def read_parquet(folder: Path, tables: list[Path]) -> Dataset:
    if (classes := class_names(folder)) is None:
        raise InputError(f"{folder} needs a classes.txt that names each label, one a line")

    def split(name: str) -> list[Sample]:
        return [s for p in tables if p.name.lower().startswith(name) for s in _read(p, classes)]

    train, test = split("train"), split("test")
    if not train and not test:
        raise InputError(f"{folder} has no rows in files named train*.parquet or test*.parquet")
    if (train + test)[0].mask is None:
        return Dataset(classes, train, test or None)
    return Dataset(class_names(folder, True) or [], train, test or None, split("val") or None)


def _read(path: Path, classes: list[str]) -> list[Sample]:
    samples = []
    try:
        table = pq.ParquetFile(path).read(["image", "label", "mask", "track_id"]).to_pylist()
        for number, row in enumerate(table):
            name, content, track = (
                f"{path.name}:{number}",
                row["image"]["bytes"],
                row.get("track_id"),
            )
            track = track if isinstance(track, int) and track >= 0 else None
            if "label" not in row and content and row["mask"]["bytes"]:
                samples.append(Sample(name, content, "", track, row["mask"]["bytes"]))
            elif content and isinstance(label := row["label"], int) and 0 <= label < len(classes):
                samples.append(Sample(name, content, classes[label], track))
            else:
                raise InputError(
                    f"{path}, row {number}: no picture, or {row['label']!r} is not a known label"
                )
    except pa.ArrowException, KeyError, TypeError:
        raise InputError(
            f"{path} is not Parquet with the columns image.bytes and label, or mask.bytes"
        ) from None
    return samples
