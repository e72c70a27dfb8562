"""What an ONNX file does not say about itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sw.data.folders import read_class_names
from sw.errors import InputError
from sw.preprocess import Preprocess


@dataclass(frozen=True)
class ImportSettings:
    """A pixel is scaled to run from 0 to `white`; then it becomes `(value - mean) / std`.

    `classes` are names, or a file with one a line. `data` calibrates any float parts.
    """

    data: Path | None = None
    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)
    white: float = 1.0
    classes: Sequence[str] | Path = ()

    def preprocess(self, channels: int) -> Preprocess | None:
        """None if no picture has so many channels."""
        numbers = [*self.mean, *self.std, self.white]
        if not all(abs(n) < math.inf for n in numbers) or min(*self.std, self.white) <= 0:
            raise InputError("mean, std and white must be finite, and the last two above 0")
        if channels not in (1, 3):
            if self != ImportSettings(self.data, classes=self.classes):
                raise InputError(f"it takes {channels} channels, so it cannot preprocess pictures")
            return None
        if {len(self.mean), len(self.std)} - {1, channels}:
            raise InputError(
                f"mean and std need one number, or one for each of {channels} channels"
            )
        mean, std = (
            [n * 255 / self.white for n in own] * (channels // len(own))
            for own in (self.mean, self.std)
        )
        return Preprocess(mean=mean, std=std)

    def class_names(self) -> list[str]:
        if isinstance(self.classes, Path):
            return read_class_names(self.classes)
        if not all(self.classes) or len({*self.classes}) < len(self.classes):
            raise InputError("a class name is empty or repeated")
        return [*self.classes]
