"""Users' files as frames: whole pictures, crops and tiles of them, and tensors."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from sw.errors import InputError
from sw.inputs import read_tensor
from sw.model import Model
from sw.pictures import fitted, open_picture

MOST_TILES = 1_000_000


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


@dataclass(frozen=True)
class View:
    """A frame of input integers. `box` is its place in the picture, if it is not all of it.

    `size` is the height and width of what it shows, in the picture's pixels.
    """

    file: Path
    box: Box | None
    frame: np.ndarray
    size: tuple[int, int]


def _numbers(text: str) -> list[int]:
    parts = re.split(r"\s*[,;x]\s*|\s+", text.strip().lower())
    return [int(n) for n in parts] if all(re.fullmatch("[0-9]{1,9}", n) for n in parts) else []


@dataclass(frozen=True)
class Cut:
    """The `crop` of a picture, in tiles of a width and a height."""

    crop: Box | Literal["center"] | None = None
    tile: tuple[int, int] | None = None

    @classmethod
    def parse(cls, crop: str | None, tile: str | None) -> Cut:
        sides, edges = _numbers(tile or ""), _numbers(crop or "")
        if tile is not None and (len(sides) not in (1, 2) or 0 in sides):
            raise InputError(f"--tile takes a size in pixels, such as 64 or 80x60, not {tile!r}")
        size = (sides[0], sides[-1]) if sides else None
        if crop is not None and crop.strip().lower() in ("center", "centre"):
            return cls("center", size)
        if crop is not None and (len(edges) != 4 or 0 in edges[2:]):
            raise InputError(
                f"--crop takes center, or LEFT,TOP,WIDTH,HEIGHT in pixels, not {crop!r}"
            )
        return cls(Box(*edges) if edges else None, size)

    def boxes(self, width: int, height: int, aspect: float, source: object) -> Iterator[Box]:
        """Row by row. The last tile of a row or column moves inward, so all have one size."""
        area = self._area(width, height, aspect, source)
        across, down = self.tile or area[2:]
        if across > area.width or down > area.height:
            raise InputError(
                f"{source}: a tile of {across}x{down} does not fit into {area.width}x{area.height}"
            )
        lefts = [*range(0, area.width - across, across), area.width - across]
        tops = [*range(0, area.height - down, down), area.height - down]
        if len(lefts) * len(tops) > MOST_TILES:
            raise InputError(
                f"{source} would have more than {MOST_TILES:,} tiles; take larger ones"
            )
        return (Box(area.left + x, area.top + y, across, down) for y in tops for x in lefts)

    def _area(self, width: int, height: int, aspect: float, source: object) -> Box:
        if self.crop == "center":
            across = max(1, min(width, round(height * aspect)))
            down = max(1, min(height, round(width / aspect)))
            return Box((width - across) // 2, (height - down) // 2, across, down)
        area = self.crop or Box(0, 0, width, height)
        if area.left + area.width > width or area.top + area.height > height:
            raise InputError(
                f"{source} is {width}x{height} pixels, and the crop reaches outside it"
            )
        return area


def read_views(model: Model, files: Iterable[Path], cut: Cut) -> Iterator[View]:
    for file in files:
        if file.suffix.lower() != ".npy":
            yield from _picture_views(model, file, cut)
        elif cut != Cut():
            raise InputError(f"--crop and --tile take pictures, and {file} is a tensor")
        else:
            yield from (
                View(file, None, frame, frame.shape[1:]) for frame in read_tensor(model, file)
            )


def _picture_views(model: Model, file: Path, cut: Cut) -> Iterator[View]:
    channels, height, width = model.picture_shape
    picture = open_picture(file.read_bytes(), channels, file, model.reading)
    for box in cut.boxes(picture.shape[1], len(picture), width / height, file):
        part = picture[box.top : box.top + box.height, box.left : box.left + box.width]
        frame = model.encode(fitted(part, height, width, model.reading)[None])[0]
        yield View(file, None if cut == Cut() else box, frame, part.shape[:2])


def batches(views: Iterator[View], size: int) -> Iterator[list[View]]:
    while batch := [*islice(views, size)]:
        yield batch
