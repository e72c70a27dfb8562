"""From a picture's file to 8-bit pixels: one path for training and use."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Annotated

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageOps
from pydantic import Field

from sw.errors import InputError
from sw.files import Schema, later

MOST_BANDS, MOST_VALUES = 16, 1 << 29
FULL_WHITE, WHITE_QUANTILE = 65535, 0.999
_MODES = {1: "L", 3: "RGB"}
_TIFF, _PNG, _PNG_DEPTH = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), b"\x89PNG", slice(24, 25)


class Reading(Schema):
    """`bands` count from 1. In a picture of more than 8 bits, the value `white` becomes 255.

    The network sees the share `crop` of each side: the centre, or in training a random part.
    """

    bands: list[Annotated[int, Field(ge=1)]] | None = later(
        None, min_length=1, max_length=MOST_BANDS
    )
    white: float | None = later(None, gt=0)
    crop: float = later(1.0, ge=0.5, le=1)

    def uncropped(self, height: int, width: int) -> tuple[int, int]:
        return round(height / self.crop), round(width / self.crop)


PLAIN = Reading()


def decode(
    encoded: bytes, shape: tuple[int, int, int], source: object, reading: Reading = PLAIN
) -> np.ndarray:
    """Returns a picture's 8-bit pixels in the CHW `shape`."""
    return fitted(open_picture(encoded, shape[0], source, reading), *shape[1:], reading)


def fitted(picture: np.ndarray, height: int, width: int, reading: Reading) -> np.ndarray:
    return centre(resized(picture, *reading.uncropped(height, width)), height, width)


def centre(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    top, left = (pixels.shape[-2] - height) // 2, (pixels.shape[-1] - width) // 2
    return pixels[..., top : top + height, left : left + width]


def resized(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    """From HWC to CHW."""
    parts = [picture] if picture.shape[2] == 3 else picture.transpose(2, 0, 1)
    sized = (Image.fromarray(p).resize((width, height), Image.Resampling.BILINEAR) for p in parts)
    return np.dstack([*map(np.asarray, sized)]).transpose(2, 0, 1)


def resized_labels(labels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Each pixel takes the label at its centre."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip((height, width), labels.shape, strict=True)
    )
    return labels[rows[:, None], columns]


def open_picture(encoded: bytes, channels: int, source: object, reading: Reading) -> np.ndarray:
    """Upright, with 8-bit HWC pixels."""
    if channels not in _MODES and not reading.bands:
        raise InputError(f"{source}: a picture cannot fill {channels} channels; give a .npy file")
    values = _values(encoded, source, reading)
    if values.dtype != np.uint8:
        # Sensors fill only the low bits, and would be read as nearly black.
        if not (white := reading.white or _obvious_white(values)):
            raise InputError(
                f"{source} has more than 8 bits a pixel, and the model knows no scale for them;"
                " save it with 8"
            )
        values = (np.nan_to_num(values * np.float32(255 / white)).clip(0, 255) + 0.5).astype("u1")
    if values.shape[2] == channels:
        return values
    picture = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
    return np.atleast_3d(np.asarray(picture.convert(_MODES[channels])))


def measure_white(pictures: Iterable[tuple[bytes, object]], reading: Reading) -> float | None:
    """The value that nearly all deep pixels stay below; None if the pictures have 8 bits."""
    opened = (_values(encoded, source, reading) for encoded, source in pictures)
    deep = [v.ravel()[:: 1 + 2 * (v.size >> 15)] for v in opened if v.dtype != np.uint8]
    if not deep:
        return None
    values = np.nan_to_num(np.concatenate(deep))
    white = np.quantile(values, WHITE_QUANTILE, method="higher")
    return _obvious_white(white) or float(white.clip(0) or 1)


def _obvious_white(values: np.ndarray) -> int | None:
    return FULL_WHITE if values.dtype == np.uint16 and values.max() > FULL_WHITE // 2 else None


def _values(encoded: bytes, source: object, reading: Reading) -> np.ndarray:
    """The chosen bands; or else one grey or three colours, without alpha."""
    with readable(source):
        values, alpha = _bands(encoded, source)
    if values.ndim != 3 or not values.size or values.dtype.kind not in "uif":
        raise InputError(f"{source} is no flat picture, but holds {values.dtype}{values.shape}")
    count = values.shape[2]
    if reading.bands:
        if max(reading.bands) > count:
            raise InputError(f"{source} has {count} bands, and no band {max(reading.bands)}")
        return values[..., np.array(reading.bands) - 1]
    if count - alpha not in _MODES:
        raise InputError(f"{source} has {count} bands; a recipe chooses some with picture.bands")
    return values[..., : count - alpha]


def _bands(encoded: bytes, source: object) -> tuple[np.ndarray, bool]:
    """And whether the last is alpha. Pillow would cut deep colours to 8 bits, and drop bands."""
    if encoded.startswith(_TIFF) and (found := _tiff_bands(encoded, source)):
        return found
    picture: Image.Image = Image.open(BytesIO(encoded))
    if encoded.startswith(_PNG) and encoded[_PNG_DEPTH] == b"\x10":
        values = np.atleast_3d(imagecodecs.png_decode(encoded))
        turn = picture.getexif().get(ExifTags.Base.Orientation, 1)
        return _upright(values, turn), values.shape[2] % 2 == 0
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):
        return np.atleast_3d(
            np.asarray(picture, np.float32 if picture.mode == "F" else "u2")
        ), False
    picture = picture if picture.mode in ("L", "RGBA") else picture.convert("RGB")
    return np.atleast_3d(np.asarray(picture)), picture.mode == "RGBA"


def _tiff_bands(encoded: bytes, source: object) -> tuple[np.ndarray, bool] | None:
    with tifffile.TiffFile(BytesIO(encoded)) as file:
        page = file.pages.first
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if max(ends, default=0) > len(encoded):  # tifffile would fill the rest with zeros.
            raise InputError(f"{source} is cut short")
        alpha = bool(page.extrasamples and page.extrasamples[-1])
        plain = page.photometric > tifffile.PHOTOMETRIC.RGB or page.samplesperpixel == 1
        if plain and page.bitspersample <= 8:
            return None
        if page.size > MOST_VALUES:
            raise InputError(f"{source} has more than the limit of {MOST_VALUES:,} values")
        values = page.asarray()
        values = np.moveaxis(values, 0, 2) if page.axes == "SYX" else np.atleast_3d(values)
        return _upright(values, page.tags.valueof("Orientation", 1)), alpha


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """EXIF numbers four ways to flip, and then the same with rows and columns swapped."""
    swapped, flip = divmod(orientation - 1 if 1 <= orientation <= 8 else 0, 4)
    values = values.swapaxes(0, 1) if swapped else values
    return np.flip(values, [(), (1,), (0, 1), (0,)][flip])


@contextmanager
def readable(source: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.UnidentifiedImageError:
        raise InputError(f"{source} is not a picture in a known format") from None
    except Exception as error:  # The decoders' errors share no base class.
        raise InputError(f"{source} cannot be read as a picture: {error}") from None
