"""Pictures that CSV files label, as in Kaggle's GTSRB and the Chinese traffic signs."""

import csv
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

from sw.data.folders import HELD_OUT, numbered_classes, picture_files, read_text, visible
from sw.data.samples import Dataset, Sample
from sw.errors import InputError

MOST_NUMBERED_CLASSES, DEEPEST, MOST_TITLE_LINES = 1000, 4, 20
_FILES = "path", "filepath", "filename", "file", "imagepath", "image", "imagename", "imageid", "id"
_LABELS = "classid", "label", "class", "category", "classname", "target"
_NO_DATA = "meta", "samplesubmission"
_TABLE_NAME = re.compile(r"train|test|\bval|label|annotation|\bgt\b|truth")
_KAGGLE_FRAME = re.compile(r"(\d{5})_(\d{5})_\d{5}")  # A class, a track, and a frame of it.

Row = tuple[int, dict[str, str]]


def _plain(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name.lower())


def _is_header(line: str) -> bool:
    cells = {_plain(cell).strip('"') for cell in re.split("[,;\t]", line)}
    return not cells.isdisjoint(_FILES) and not cells.isdisjoint(_LABELS)


def read_rows(listing: Path) -> tuple[list[str], list[Row]]:
    """The columns' names in lower case without separators, and each line's number and cells."""
    lines = read_text(listing).splitlines(keepends=True)
    skipped = next((n for n, x in enumerate(lines[: MOST_TITLE_LINES + 1]) if _is_header(x)), 0)
    lines[:skipped] = ["\n"] * skipped
    # A spreadsheet saves it with its own separator.
    separator = max(",;\t", key=next(filter(str.strip, lines), "").count)
    try:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{listing} is not a table: {error}") from None
    (_, header), *body = [(number, row) for number, row in rows if any(row)] or [(0, [])]
    columns = [*map(_plain, header)]
    return columns, [(number, dict(zip(columns, row, strict=False))) for number, row in body]


def class_number(label: str) -> int | None:
    small = label.isdecimal() and len(label) < 10 and int(label) < MOST_NUMBERED_CLASSES
    return int(label) if small else None


def read_tables(folder: Path) -> Dataset | None:
    """None if no table labels pictures, or if class folders say just the same."""
    files, splits, unread = _Files(folder), dict[str, list[Sample]](), list[Path]()
    for listing in visible(folder):
        if listing.suffix.lower() not in (".csv", ".tsv") or _plain(listing.stem) in _NO_DATA:
            continue
        words = re.findall("[a-z]+", listing.stem.lower())
        split = next((name for name in HELD_OUT if name in words), "train")
        if not _TABLE_NAME.search(" ".join(words)) and len(files.folders()) > 1:
            _check_stray(listing, files)
        elif samples := _read(listing, files, split):
            if split in splits:
                raise InputError(f"{folder} has a second table of {split} pictures, {listing.name}")
            splits[split] = samples
        else:
            unread.append(listing)
    if unread and not splits and _holds_no_classes(files.folders()):
        raise InputError(
            f"{unread[0]} labels no picture; it needs rows under columns such as filename and label"
        )
    test = next((splits[name] for name in HELD_OUT if name in splits), [])
    every = (train := splits.get("train", [])) + test
    if _sorted_into_folders(every, folder):
        return None
    numbers = {sample.label: class_number(str(sample.label)) for sample in every}
    if None in numbers.values():
        classes = sorted({str(sample.label) for sample in train or test})
        if len({unicodedata.normalize("NFKC", n).casefold() for n in classes}) < len(classes):
            raise InputError(f"{folder} has labels that differ only in their letter case or width")
        return Dataset(classes, train, test or None)
    train, test = ([replace(s, label=int(s.label)) for s in own] for own in (train, test))
    count = 1 + max(int(sample.label) for sample in every)
    return Dataset(numbered_classes(folder, count), train, test or None)


def _holds_no_classes(folders: list[Path]) -> bool:
    """As with `images` alone, or `train_images` beside `test_images`."""
    named = len(folders) < 2 or all(_TABLE_NAME.match(path.name.lower()) for path in folders)
    return named and not any(inner.is_dir() for path in folders for inner in visible(path))


def _sorted_into_folders(samples: list[Sample], folder: Path) -> bool:
    """Whether each label has a class folder to itself."""
    pairs = {(Path(s.name).parent.relative_to(folder).parts, s.label) for s in samples}
    if not all(own and "/".join(own[:-1]).lower() in ("", "train", *HELD_OUT) for own, _ in pairs):
        return False
    named = {(own[-1], label) for own, label in pairs}
    names, labels = {name for name, _ in named}, {label for _, label in named}
    splits = any(_TABLE_NAME.match(name.lower()) and name != label for name, label in named)
    return len(named) == len(names) == len(labels) and not splits


def _check_stray(listing: Path, files: _Files) -> None:
    """A table of any other name, beside what may be class folders, must not contradict them."""
    try:
        samples = _read(listing, files, "train")
    except InputError:
        return
    if not _sorted_into_folders(samples, listing.parent):
        raise InputError(
            f"{listing} labels pictures otherwise than their folders do; name it labels.csv to use"
            " it, or move it away"
        )


def _read(listing: Path, files: _Files, split: str) -> list[Sample]:
    columns, rows = read_rows(listing)
    file, label = (next((n for n in names if n in columns), None) for names in (_FILES, _LABELS))
    samples: dict[Path, Sample] = {}
    for number, cells in rows if file and label else []:
        name, said = cells.get(file or "", ""), cells.get(label or "", "")
        said = unicodedata.normalize("NFC", said)
        if len(found := files.find(name, split)) != 1:
            cause = f"may be {found[0]} or {found[1]}" if found else "is no picture in that folder"
            raise InputError(f"{listing}, line {number}: {name!r} {cause}")
        frame = _KAGGLE_FRAME.fullmatch(found[0].stem)
        track = int(frame[1] + frame[2]) if frame else None
        sample = samples.setdefault(found[0], Sample(str(found[0]), found[0], said, track))
        if not said or sample.label != said:
            raise InputError(f"{listing}, line {number}: {name!r} needs one label")
    return [samples[path] for path in sorted(samples)]


class _Files:
    """Finds a folder's pictures by the end of their paths, with or without a suffix."""

    def __init__(self, folder: Path):
        self._folder, self._by_name = folder, defaultdict[str, list[Path]](list)

    def _index(self, folder: Path, depth: int) -> None:
        for path in picture_files(folder):
            self._by_name[path.name.lower()].append(path)
            self._by_name[path.stem.lower()].append(path)
        for path in visible(folder) if depth else []:
            if path.is_dir():
                self._index(path, depth - 1)

    def folders(self) -> list[Path]:
        return [path for path in visible(self._folder) if path.is_dir()]

    def find(self, name: str, split: str) -> list[Path]:
        if not self._by_name:
            self._index(self._folder, DEEPEST)
        wanted = PurePosixPath(name.replace("\\", "/").lower())
        above, inside = wanted.parent.parts, len(self._folder.parts)
        places = {
            path: tuple(part.lower() for part in path.parent.parts[inside:])
            for path in self._by_name.get(wanted.name, [])
        }
        ending = [p for p, own in places.items() if own[len(own) - len(above) :] == above]
        whole = [path for path in ending if places[path] == above]
        own_split = [path for path in ending if any(split in part for part in places[path])]
        return whole or own_split or ending
