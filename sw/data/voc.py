"""Pictures with masks, as Pascal VOC lays them out."""

from pathlib import Path

from sw.data.folders import HELD_OUT, child, class_names, picture_files, read_text
from sw.data.samples import Dataset, Sample
from sw.errors import InputError

VOC_CLASSES = [
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair",
    "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
]  # fmt: skip


def read_voc(folder: Path) -> Dataset | None:
    """None if the folder is laid out otherwise."""
    images = child(folder, "jpegimages", "images")
    masks = child(folder, "segmentationclassaug", "segmentationclass", "masks")
    if not (images and images.is_dir() and masks and masks.is_dir()):
        return None
    classes = class_names(folder, of_masks=True)
    if classes is None and not folder.resolve().name.upper().startswith("VOC20"):
        raise InputError(f"{folder} needs a classes.txt whose line N names the masks' value N")
    pictures, samples = _by_stem(images), {}
    for stem, mask in _by_stem(masks).items():
        if stem not in pictures:
            raise InputError(f"the mask {mask} has no picture of its name in {images}")
        samples[stem] = Sample(str(pictures[stem]), pictures[stem], "", mask=mask)
    if not samples:
        raise InputError(f"{masks} holds no masks")
    lists = child(child(folder, "imagesets"), "segmentation")
    train, test = (
        _listed(child(lists, *(f"{name}.txt" for name in names)), samples)
        for names in (("train_aug", "train"), HELD_OUT)
    )
    held = set(test)
    train = train or [sample for sample in samples.values() if sample not in held]
    return Dataset(classes or VOC_CLASSES, train, test or None)


def _by_stem(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in picture_files(folder):
        if (first := files.setdefault(path.stem.lower(), path)) != path:
            raise InputError(f"{first} and {path.name} have one name; keep one of them")
    return files


def _listed(listing: Path | None, samples: dict[str, Sample]) -> list[Sample]:
    lines = read_text(listing).splitlines() if listing else []
    names = sorted({line.strip().lower() for line in lines} - {""})
    if missing := [name for name in names if name not in samples]:
        raise InputError(f"{listing} lists {missing[0]!r}, which has no mask")
    return [samples[name] for name in names]
