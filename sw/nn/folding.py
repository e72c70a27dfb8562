"""Folds a norm or an average, with the quantizer after it, into one integer operator."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sw.nn.quantize import Grid
from sw.operators import SLOPE_UNIT, LeakyRescale, Rescale, Scaling, TensorType, Threshold
from sw.staircase import Staircase, spare_bits

SCALE_TERMS = 3
SCALE_BITS, FINE_SCALE_BITS = 12, 17


@dataclass(frozen=True)
class Affine:
    """`(sum - centre) * gain + bias`, with one float64 of each per channel."""

    gain: Tensor
    centre: Tensor
    bias: Tensor

    @classmethod
    def of_norm(cls, norm: nn.BatchNorm2d, step: Tensor | float = 1.0) -> Affine:
        """`norm` in eval mode, of sums that are `step` apart."""
        state = {name: value.double() for name, value in norm.state_dict().items()}
        gain = state["weight"] / (state["running_var"] + norm.eps).sqrt()
        return cls(gain * step, state["running_mean"] / step, state["bias"])

    def real(self, sums: Tensor) -> Tensor:
        gain, centre, bias = (v[:, None, None] for v in (self.gain, self.centre, self.bias))
        return (sums - centre) * gain + bias

    def codes(self, sums: Tensor, grid: Grid) -> Tensor:
        return grid.codes(self.real(sums))

    def thresholds(self, grid: Grid, sums: TensorType) -> Threshold:
        def codes(rows: np.ndarray) -> np.ndarray:
            return (
                self.codes(torch.from_numpy(rows)[:, None].double(), grid)[:, 0].numpy() - grid.low
            )

        signs, top = np.where(self.gain.numpy() < 0, -1, 1), grid.high - grid.low
        return Staircase.of(codes, top, signs, sums.low, sums.high).thresholds(grid.low)

    def rescale(self, grid: Grid, *, multiplied: bool = False, fine: bool = False) -> Scaling:
        """Unless `multiplied` or `fine`, each scale is `SCALE_TERMS` signed powers of two.

        A scale's error vanishes at `centre`.
        """
        gain, centre, bias = self.gain.numpy(), self.centre.numpy(), self.bias.numpy()
        bits = FINE_SCALE_BITS if fine else SCALE_BITS
        shift = min(max(bits - math.frexp(abs(gain).max() / grid.step)[1], 0), 32)
        unit = 2.0**shift / grid.step
        nearest = round if multiplied or fine else _few_powers
        scales = np.array([*map(nearest, gain * unit)], np.int64)
        offsets = np.floor(bias * unit - centre * scales + 2.0**shift / 2).astype(np.int64)
        spare = spare_bits(scales, shift)
        scales, offsets, shift = scales >> spare, offsets >> spare, shift - spare
        plain = Rescale(scales=scales, offsets=offsets, shift=shift, low=grid.low, high=grid.high)
        if grid.slope == 1 or grid.low >= 0:
            return plain
        return LeakyRescale(
            **plain.model_dump(exclude={"op"}), slope=round(grid.slope * SLOPE_UNIT)
        )


def _few_powers(value: float) -> int:
    total = 0
    for _ in range(SCALE_TERMS):
        if abs(rest := value - total) > 0.5:
            power = 1 << max(0, math.floor(math.log2(abs(rest) * 4 / 3)))
            total += power if rest > 0 else -power
    return total
