"""GTSRB as its makers pack it: PPM files, listed in `GT-*.csv` files with semicolons."""

import re
from pathlib import Path

from sw.data.folders import numbered_classes
from sw.data.samples import Dataset, Sample
from sw.data.tables import class_number, read_rows
from sw.errors import InputError

DEEPEST = 4  # As in GTSRB/Final_Training/Images/00000/GT-00000.csv.
_FRAME = re.compile(r"(\d{1,9})_\d+")  # A track, then a frame of it.


def read_gtsrb(folder: Path) -> Dataset | None:
    """None if `folder` is laid out otherwise.

    A class's list lies among its pictures. The test labels are a download of their own, so they
    may lie anywhere above the test pictures.
    """
    lists = sorted(
        path
        for depth in range(DEEPEST + 1)
        for path in folder.glob("*/" * depth + "[Gg][Tt]-*.[Cc][Ss][Vv]")
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )
    if not lists:
        return None
    by_class = [path for path in lists if path.stem[3:].isdecimal()]
    if len({int(path.stem[3:]) for path in by_class}) < len(by_class):
        raise InputError(f"{folder} holds more than one training set; name the folder of one")
    train = [sign for path in by_class for sign in _signs(path, path.parent, tracks=True)]
    labelled = [path for path in lists if path.name.lower() == "gt-final_test.csv"]
    if len({path.read_bytes() for path in labelled}) > 1:
        raise InputError(f"{labelled[0]} and {labelled[-1]} differ; keep one of them")
    unlabelled = [path for path in lists if path.name.lower() == "gt-final_test.test.csv"]
    if unlabelled and not labelled:
        raise InputError(
            f"{folder} has test pictures but no GT-final_test.csv with their classes;"
            " unpack GTSRB_Final_Test_GT.zip there"
        )
    test = []
    if labelled:
        places = [path.parent for path in unlabelled] or [
            *folder.glob("**/[Ff]inal_[Tt]est/[Ii]mages"), labelled[0].parent,
        ]  # fmt: skip
        test = _signs(labelled[0], places[0], tracks=False)
    if not train and not test:
        return None
    count = 1 + max(int(sign.label) for sign in train + test)
    return Dataset(numbered_classes(folder, count), train, test or None)


def _signs(listing: Path, pictures: Path, *, tracks: bool) -> list[Sample]:
    columns, body = read_rows(listing)
    if not {"filename", "classid"} <= set(columns):
        raise InputError(f"{listing} needs the columns Filename and ClassId in its first line")
    if not body:
        raise InputError(f"{listing} lists no pictures")
    files, signs = {path.name.lower(): path for path in pictures.iterdir()}, []
    for number, cells in body:
        name, label = cells.get("filename", ""), cells.get("classid", "")
        if class_number(label) is None:
            raise InputError(f"{listing}, line {number}: {label!r} is not a class's number")
        if (path := files.pop(name.lower(), None)) is None:
            raise InputError(f"{listing}, line {number}: {name!r} is repeated or not in {pictures}")
        frame = _FRAME.fullmatch(path.stem) if tracks else None
        track = 1000 * int(label) + int(frame[1]) if frame else None
        signs.append(Sample(str(path), path, int(label), track))
    return signs
