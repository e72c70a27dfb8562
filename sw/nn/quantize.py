"""Power-of-two grids for activations and weights: the paper's rules and the unsigned scheme."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from sw.recipe import Quantization

RANGE_MOMENTUM = 0.9
THRESHOLD_BITS = 4
# Squared error gives rare large values too much say, and absolute error too little.
ERROR_POWER = 1.5


@dataclass(frozen=True)
class Grid:
    """The real numbers `code * 2**exponent`, for `low <= code <= high`.

    A sign has a `spacing` of 2, since it never gives the code between its two. A `slope`
    below 1 is a LeakyReLU on the way onto the grid.
    """

    exponent: int
    low: int
    high: int
    spacing: int = 1
    slope: float = 1.0

    @property
    def step(self) -> float:
        return 2.0**self.exponent

    @property
    def takes_thresholds(self) -> bool:
        return self.high - self.low < 1 << THRESHOLD_BITS

    def codes(self, x: Tensor) -> Tensor:
        """Rounds to the nearest code, ties to even. The slope's own ties go up."""
        codes = (x.detach() / self.step).round_()
        if self.slope < 1:
            codes = torch.maximum(codes, (codes * self.slope + 0.5).floor_())
        return codes.clamp_(self.low, self.high)

    def snap(self, x: Tensor) -> Tensor:
        """Moves `x` onto the grid; the gradient passes wherever `x` is not clipped."""
        sloped = nn.functional.leaky_relu(x, self.slope) if self.slope < 1 else x
        clipped = nn.functional.hardtanh(sloped, self.low * self.step, self.high * self.step)
        return _StraightThrough.apply(clipped, x, self)

    def snap_weights(self, weight: Tensor) -> Tensor:
        """As `snap`, but clipped weights keep their gradient, so that they can come back."""
        return _StraightThrough.apply(weight, weight, self)


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx: object, differentiated: Tensor, x: Tensor, grid: Grid) -> Tensor:
        return grid.codes(x).mul_(grid.step)

    @staticmethod
    def backward(ctx: object, *grads: Tensor) -> tuple[Tensor, None, None]:
        return grads[0], None, None


def nearest_exponent(magnitude: float, code: int) -> int:
    """The power of two that best maps `magnitude` to `code` (Eq. 13, 14 and 23)."""
    return round(math.log2(max(magnitude, 2.0**-20) / code))


def _larger_median(weight: Tensor) -> float:
    """That of the positive weights or of the negative ones; of two middle values, the smaller."""
    ordered = np.sort(weight.cpu().numpy(), None)  # Several times as fast as PyTorch's median.
    below, above = (np.searchsorted(ordered, np.float32(0), side) for side in ("left", "right"))
    sides = ordered[above:], ordered[:below][::-1]
    return max(abs(float(side[(len(side) - 1) // 2])) for side in sides if len(side))


def weight_grid(weight: Tensor, inputs: Grid, quantization: Quantization) -> Grid:
    bits = quantization.bits
    if quantization.scheme == "unsigned":
        # A weight outside the inputs' range only adds a constant, which the norm removes.
        coarser = max(0, (inputs.high - inputs.low).bit_length() - bits)
        low = -(-inputs.low >> coarser)
        return Grid(inputs.exponent + coarser, low, inputs.high >> coarser)
    weight, top = weight.detach(), 2 ** (bits - 1) - 1
    exponent = nearest_exponent(float(weight.abs().max()), top)
    if quantization.weight_debias and exponent > 0 and bits >= 3:
        exponent = nearest_exponent(_larger_median(weight), 2 ** (bits - 2) - 1)
    return Grid(exponent, -top, top)


class Quantizer(nn.Module):
    """Snaps a tensor to a grid that never changes."""

    def __init__(self, grid: Grid):
        super().__init__()
        self._grid = grid

    @property
    def grid(self) -> Grid:
        return self._grid

    def forward(self, x: Tensor) -> Tensor:
        return self.grid.snap(x)


class BranchQuantizer(Quantizer):
    """Ends a residual branch: signed codes of `bits` bits, on the step of `source`."""

    def __init__(self, source: Quantizer, bits: int):
        super().__init__(Grid(0, -(1 << bits - 1), (1 << bits - 1) - 1))
        self._source = (source,)  # In a tuple, it is not saved a second time.

    @property
    def grid(self) -> Grid:
        return replace(self._grid, exponent=self._source[0].grid.exponent)


class ReluQuantizer(Quantizer):
    """A ReLU, perhaps clipped at `limit`, then a grid whose scale follows the data.

    The paper's scheme tracks a running maximum and leaves the negative codes unused. The unsigned
    scheme takes the scale of least error from the first batch, and the norm before it
    then learns to fill that range.
    """

    peak: Tensor

    def __init__(self, quantization: Quantization, limit: float | None = None):
        self._limit = limit or math.inf
        self._unsigned = quantization.scheme == "unsigned" or quantization.bits == 1
        super().__init__(Grid(0, 0, 2 ** (quantization.bits - (not self._unsigned)) - 1))
        self.register_buffer("peak", torch.zeros(()))

    @property
    def grid(self) -> Grid:
        return self._grid_for(float(self.peak))

    def _grid_for(self, peak: float) -> Grid:
        exponent = nearest_exponent(peak, self._grid.high)
        return Grid(exponent, 0, max(1, round(min(self._grid.high, self._limit / 2.0**exponent))))

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            self._observe(x.detach())
        return self.grid.snap(x)

    def _observe(self, x: Tensor) -> None:
        if not self._unsigned:
            peak = x.max().clamp(0, self._limit)
            self.peak.lerp_(peak, 1 - RANGE_MOMENTUM if self.peak else 1.0)
        elif not self.peak:
            x = x.clamp(0, self._limit)
            peaks = [float(x.max()) / 2**halvings for halvings in range(-1, 6)]
            misses = ((self._grid_for(peak).snap(x) - x).abs() for peak in peaks)
            errors = [float(miss.pow(ERROR_POWER).sum()) for miss in misses]
            self.peak.fill_(peaks[errors.index(min(errors))])
