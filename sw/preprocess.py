"""From picture files to the network's real-valued input: one path for training and use."""

from io import BytesIO
from typing import Annotated

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field

from sw.errors import InputError
from sw.files import Schema

_MODES = {1: "L", 3: "RGB"}


class Preprocess(Schema):
    """Each channel becomes `(pixel - mean) / std`, after a bilinear resize of the whole picture."""

    mean: list[float]
    std: list[Annotated[float, Field(gt=0)]]

    def normalize(self, pixels: np.ndarray) -> np.ndarray:
        """Turns 8-bit NCHW pixels into real values."""
        mean, std = (np.array(v, np.float32)[:, None, None] for v in (self.mean, self.std))
        return (pixels - mean) / std


def decode(encoded: bytes, shape: tuple[int, int, int], source: object) -> np.ndarray:
    """Returns a picture's 8-bit pixels in the CHW `shape`."""
    channels, height, width = shape
    if channels not in _MODES:
        raise InputError(f"{source}: a picture cannot fill {channels} channels; give a .npy file")
    try:
        picture = ImageOps.exif_transpose(Image.open(BytesIO(encoded)))
        # Pillow would clip deeper pixels to 255 without a word.
        if picture.mode.startswith(("I", "F")):
            raise InputError(f"{source} has more than 8 bits a pixel; save it with 8")
        picture = picture.convert(_MODES[channels])
    except Image.UnidentifiedImageError:
        raise InputError(f"{source} is not a picture in a known format") from None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{source} cannot be read as a picture: {error}") from None
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))
    return pixels.reshape(height, width, channels).transpose(2, 0, 1)
