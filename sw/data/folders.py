"""A folder of pictures for each class, and what all layouts need to know of folders."""

from pathlib import Path

from PIL import Image

from sw.data.samples import Dataset, Sample
from sw.errors import InputError

HELD_OUT = "test", "val", "valid", "validation"
_VOID = "unlabelled", "unlabeled", "void", "ignore"


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def child(folder: Path | None, *names: str) -> Path | None:
    """The first of these lower-case names that the folder has, in any letter case."""
    entries = {p.name.lower(): p for p in visible(folder)} if folder and folder.is_dir() else {}
    return next((entries[name] for name in names if name in entries), None)


def picture_files(folder: Path) -> list[Path]:
    suffixes = {s for s, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    return [path for path in visible(folder) if path.suffix.lower() in suffixes]


def pictures_in(folder: Path) -> list[Sample]:
    """Those right in it, labelled with its name; none if it has anything that a data set has."""
    entries = visible(folder) if folder.is_dir() else []
    plain = not any(path.is_dir() or path.suffix.lower() == ".parquet" for path in entries)
    return _pictures(folder) if entries and plain else []


def _pictures(folder: Path) -> list[Sample]:
    return [Sample(str(path), path, folder.name) for path in picture_files(folder)]


def read_class_folders(folder: Path) -> Dataset:
    split = child(folder, "train")
    split = split if split and split.is_dir() else None
    train, held_out = _classes_in(split or folder), split and child(folder, *HELD_OUT)
    test = _classes_in(held_out) if held_out and held_out.is_dir() else None
    return Dataset(sorted({str(sample.label) for sample in train}), train, test)


def _classes_in(folder: Path) -> list[Sample]:
    samples = [sample for path in visible(folder) if path.is_dir() for sample in _pictures(path)]
    if not samples:
        raise InputError(
            f"{folder} holds no class folders with pictures, no Parquet files, no masks, and no CSV"
            " file with the columns file and label"
        )
    return samples


def class_names(folder: Path, of_masks: bool = False) -> list[str] | None:
    """A last name such as `void` stands for the pixels that masks leave out."""
    listing = child(folder, "classes.txt")
    names = read_class_names(listing) if listing else None
    return names[:-1] if names and of_masks and names[-1].lower() in _VOID else names


def numbered_classes(folder: Path, count: int) -> list[str]:
    classes = class_names(folder) or [str(number) for number in range(count)]
    if len(classes) < count:
        raise InputError(f"{folder} has {count} classes, but its classes.txt names {len(classes)}")
    return classes


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} must be saved as UTF-8") from None


def read_class_names(listing: Path) -> list[str]:
    classes = [line.strip() for line in read_text(listing).rstrip().splitlines()]
    if not all(classes or [""]) or len(set(classes)) < len(classes):
        raise InputError(f"{listing} has an empty or repeated name; line N must name label N")
    return classes
