"""Labelled pictures, in any of the layouts that docs/data.md lists."""

from pathlib import Path

from sw.data.folders import child, read_class_folders, visible
from sw.data.gtsrb import read_gtsrb
from sw.data.parquet import read_parquet
from sw.data.samples import Dataset
from sw.data.tables import read_tables
from sw.data.voc import read_voc
from sw.errors import InputError


def open_dataset(folder: Path) -> Dataset:
    if not folder.is_dir():
        raise InputError(f"there is no data folder {folder}")
    if tables := [path for path in visible(folder) if path.suffix.lower() == ".parquet"]:
        return read_parquet(folder, tables)
    signs = None if child(folder, "train") else read_gtsrb(folder)
    return signs or read_voc(folder) or read_tables(folder) or read_class_folders(folder)
