"""From 8-bit pixels to the network's real-valued input: one path for training and use."""

from typing import Annotated

import numpy as np
from pydantic import Field

from sw.files import Schema
from sw.pictures import Reading


class Contrast(Schema):
    """Each pixel less the mean of the square that reaches `radius` from it; edges repeat.

    With `floor`, that is divided by the square's standard deviation plus `floor`.
    """

    radius: int = Field(ge=1, le=64)
    floor: float | None = Field(None, gt=0)

    def of(self, pixels: np.ndarray) -> np.ndarray:
        """Sums are integers, so a pixel that equals its mean gives 0 on every machine."""
        count, values = (2 * self.radius + 1) ** 2, pixels.astype(np.int32)
        sums = self._box_sums(values)
        above = (values * count - sums).astype(np.float32)
        if self.floor is None:
            return above / count
        spread = count * self._box_sums(values * values).astype(np.float64) - np.square(sums * 1.0)
        return above / (np.sqrt(spread.astype(np.float32)) + count * self.floor)

    def _box_sums(self, values: np.ndarray) -> np.ndarray:
        side, margin = 2 * self.radius + 1, (self.radius + 1, self.radius)
        # Running sums may wrap round; their differences are right all the same.
        down = np.pad(values, ((0, 0), (0, 0), margin, (0, 0)), "edge").cumsum(2, np.int32)
        columns = down[:, :, side:] - down[:, :, :-side]
        across = np.pad(columns, ((0, 0), (0, 0), (0, 0), margin), "edge").cumsum(3, np.int32)
        return across[..., side:] - across[..., :-side]


Steps = Annotated[list[float], Field(min_length=1, max_length=64)]


class Preprocess(Reading):
    """After a bilinear resize of the whole picture: `contrast`, `(pixel - mean) / std`, `steps`.

    With `steps`, each channel becomes one for each step: +1 where the value reaches it, else -1.
    One step binarizes, and several make a thermometer code.
    """

    contrast: Contrast | None = None
    mean: list[float]
    std: list[Annotated[float, Field(gt=0)]]
    steps: Steps | None = None

    @property
    def channels(self) -> int:
        """Those of the network's input; the picture has one for each mean."""
        return len(self.mean) * len(self.steps or [0])

    def normalize(self, pixels: np.ndarray) -> np.ndarray:
        """Turns 8-bit NCHW pixels into real values."""
        mean, std = (np.array(v, np.float32)[:, None, None] for v in (self.mean, self.std))
        real = ((self.contrast.of(pixels) if self.contrast else pixels) - mean) / std
        if self.steps is None:
            return real
        reached = real[:, :, None] >= np.array(self.steps, np.float32)[:, None, None]
        return (reached * np.float32(2) - 1).reshape(len(real), -1, *real.shape[2:])
