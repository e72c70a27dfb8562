"""Adder layers, and the norms and averages that bring their sums back onto a grid."""

from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sw import golden
from sw.nn import vectors
from sw.nn.binary import BinaryConv2d
from sw.nn.folding import Affine
from sw.nn.functional import adder2d, exact_type
from sw.nn.integer import IntegerConv2d
from sw.nn.plane_functions import snapped_norm
from sw.nn.quantize import Grid, Quantizer, weight_grid
from sw.operators import Scaling, TensorType, Threshold
from sw.recipe import Quantization

PLANE_EPSILON = 1e-3


class Adder2d(nn.Module):
    """Minus the L1 distance between each window and each filter.

    With `quantization`, its input must lie on the grid of `source`.
    """

    def __init__(
        self, channels: int, filters: int, kernel: int, stride: int = 1, padding: int = 0, *,
        source: Quantizer | None = None, quantization: Quantization | None = None,
    ):  # fmt: skip
        super().__init__()
        if quantization and source is None:
            raise ValueError("a quantized layer needs the source of its input, not None")
        self.weight = nn.Parameter(torch.randn(filters, channels, kernel, kernel))
        self.stride, self.padding, self.quantization = stride, padding, quantization
        self._source = (source,)  # In a tuple, it is not saved a second time.

    @property
    def source(self) -> Quantizer:
        if self._source[0] is None:
            raise ValueError("a float layer has no source")
        return self._source[0]

    def grids(self) -> tuple[Grid, Grid]:
        """Of the input and of the weights."""
        if self.quantization is None:
            raise ValueError("a float layer has no grids")
        return self.source.grid, weight_grid(self.weight, self.source.grid, self.quantization)

    @property
    def step(self) -> float:
        """The shared scale of Eq. 18: every output is a multiple of it."""
        return min(grid.step for grid in self.grids())

    def forward(self, x: Tensor) -> Tensor:
        if self.quantization is None:
            return adder2d(x, self.weight, self.stride, self.padding)
        weight = self.grids()[1].snap_weights(self.weight)
        if not self.training:
            x = x.to(exact_type(x, weight, self.step))
        # Clipping keeps the sign of w - x but shrinks it, which would weaken Eq. 4's gradient.
        latent = self.weight if self.quantization.scheme == "unsigned" else None
        return adder2d(x, weight, self.stride, self.padding, latent=latent)


Source = Adder2d | BinaryConv2d | IntegerConv2d | Quantizer


class Requantizing(nn.Module, ABC):
    """A per-channel affine function of sums of `source`'s integers, then `activation`.

    In eval mode, with a `Quantizer` as its activation, it gives the exported integers. Clearing
    `frozen` makes it use the float function there too. Setting `fine` gives it scales of more bits.
    """

    def __init__(self, source: Source, activation: nn.Module):
        super().__init__()
        self.activation, self.frozen, self.fine = activation, True, False
        self._source = (source,)  # In a tuple, it is not saved a second time.

    @property
    def source(self) -> Source:
        return self._source[0]

    @property
    def step(self) -> Tensor:
        """The real size of one unit of a sum: for each channel, or for all."""
        step = self.source.grid.step if isinstance(self.source, Quantizer) else self.source.step
        return torch.as_tensor(step, dtype=torch.float64).view(-1)

    @property
    def multiplied(self) -> bool:
        """Whether the hardware has multipliers anyway, so that a scale may be any integer."""
        return isinstance(self.source, IntegerConv2d) and self.source.bits != 1

    @abstractmethod
    def real(self, x: Tensor) -> Tensor:
        """The float function, before the activation."""

    def pooled(self, x: Tensor) -> Tensor:
        return x

    @abstractmethod
    def affine(self, channels: int, pixels: int) -> Affine:
        """The function of the `pooled` sums, for an input of that size."""

    def operator(self, grid: Grid, x: TensorType, sums: TensorType) -> Threshold | Scaling:
        affine = self.affine(x.channels, x.pixels)
        if grid.takes_thresholds and not self.multiplied:
            return affine.thresholds(grid, sums)
        return affine.rescale(grid, multiplied=self.multiplied, fine=self.fine)

    def forward(self, x: Tensor) -> Tensor:
        if self.training or not self.frozen or not isinstance(self.activation, Quantizer):
            return self.activation(self.real(x.float()))
        grid, sums = self.activation.grid, self.pooled(x.double()) / self.step[:, None, None]
        affine = self.affine(x.shape[1], x.shape[2] * x.shape[3])
        if grid.takes_thresholds and not self.multiplied:
            return affine.codes(sums.round_(), grid).float() * grid.step
        rescale = affine.rescale(grid, multiplied=self.multiplied, fine=self.fine)
        return golden.apply(rescale, sums.round_().long()).float() * grid.step


class _BatchNormed(Requantizing):
    norm: nn.BatchNorm2d

    def real(self, x: Tensor) -> Tensor:
        return self.norm(x)

    def affine(self, channels: int, pixels: int) -> Affine:
        return Affine.of_norm(self.norm, self.step)


class Norm(_BatchNormed):
    """The batch norm that follows the layer `source`."""

    def __init__(self, source: Adder2d | BinaryConv2d | IntegerConv2d, activation: nn.Module):
        super().__init__(source, activation)
        self.norm = nn.BatchNorm2d(len(source.weight))


class ScaledNorm(_BatchNormed):
    """A batch norm onto a fixed grid, in a network that has multipliers."""

    activation: Quantizer
    multiplied = True

    def __init__(self, channels: int, source: Source, activation: Quantizer):
        super().__init__(source, activation)
        self.norm = nn.BatchNorm2d(channels, eps=PLANE_EPSILON)

    def forward(self, x: Tensor) -> Tensor:
        if self.training and vectors.can_reach(x):
            return snapped_norm(x, self.norm, self.activation.grid)
        return super().forward(x)


class Bias(Requantizing):
    """The bias of a convolution that has no norm."""

    source: IntegerConv2d

    def __init__(self, source: IntegerConv2d, activation: nn.Module):
        super().__init__(source, activation)
        self.bias = nn.Parameter(torch.zeros(len(source.weight)))

    def real(self, x: Tensor) -> Tensor:
        return x + self.bias[:, None, None]

    def affine(self, channels: int, pixels: int) -> Affine:
        bias = self.bias.detach().double()
        return Affine(self.step, torch.zeros_like(bias), bias)


class Regrid(Requantizing):
    """Takes values on the step of `source`, such as a residual sum, to `activation`."""

    def real(self, x: Tensor) -> Tensor:
        return self.pooled(x) / self.count(x.shape[2] * x.shape[3])

    def count(self, pixels: int) -> int:
        """The values in one of the `pooled` sums."""
        return 1

    def affine(self, channels: int, pixels: int) -> Affine:
        zeros = torch.zeros(channels, dtype=torch.float64)
        return Affine(zeros + self.step / self.count(pixels), zeros, zeros)


class GlobalAverage(Regrid):
    """Each channel's mean."""

    def pooled(self, x: Tensor) -> Tensor:
        return x.sum((2, 3), keepdim=True)

    def count(self, pixels: int) -> int:
        return pixels


class Average(Regrid):
    """Each window's mean; its margins count as zeros."""

    def __init__(
        self, source: Quantizer, activation: nn.Module, kernel: int, stride: int, padding: int = 0
    ):
        super().__init__(source, activation)
        self.kernel, self.stride, self.padding = kernel, stride, padding

    def pooled(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(x, self.kernel, self.stride, self.padding, divisor_override=1)

    def count(self, pixels: int) -> int:
        return self.kernel**2
