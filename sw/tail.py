"""What the host does to an imported model's output integers."""

from typing import Literal

import numpy as np
from pydantic import Field
from scipy import special

from sw.files import Schema


class Tail(Schema):
    """`function` of `integer * scale + offset`. None of them changes a label."""

    scale: float = Field(gt=0)
    offset: float = 0.0
    function: Literal["softmax", "log_softmax", "sigmoid", "tanh"] | None = None

    def of(self, outputs: np.ndarray) -> np.ndarray:
        """For CHW or NCHW integers."""
        real = outputs * self.scale + self.offset
        if self.function in ("softmax", "log_softmax"):
            return getattr(special, self.function)(real, axis=-3)
        return {"sigmoid": special.expit, "tanh": np.tanh, None: np.asarray}[self.function](real)
