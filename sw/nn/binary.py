"""The layers of N+Half: the sign and its gradient, binary convolutions, and what follows them."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sw import golden
from sw.nn.folding import Affine
from sw.nn.quantize import Grid, Quantizer
from sw.nn.xnor import Levels, pooled_xnor2d
from sw.operators import SignPlus, TensorType

FIRST_WEIGHT_SPREAD = 0.03


class _Sign(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, sharpness: float, gain: float) -> Tensor:
        ctx.save_for_backward(x)
        ctx.sharpness, ctx.gain = sharpness, gain
        return x.sign().add_(0.5).sign_()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        (x,), t, k = ctx.saved_tensors, ctx.sharpness, ctx.gain
        slope = torch.rsub(x.abs(), k * math.sqrt(3) * t, alpha=k * 1.5 * t * t).relu_()
        return slope.mul_(grads[0]), None, None


class Sign(Quantizer):
    """+1 from zero up, else -1, with IE-Net's gradient `k * max(0, sqrt(3) t - 1.5 t^2 |x|)`.

    Training raises `sharpness`, the paper's t, so that the gradient's window narrows.
    """

    def __init__(self, *, of_weights: bool = False):
        super().__init__(Grid(0, -1, 1, spacing=2))
        self.sharpness, self._of_weights = 1.0, of_weights

    def forward(self, x: Tensor) -> Tensor:
        t = self.sharpness if self._of_weights else max(self.sharpness, 1.0)
        return _Sign.apply(x, t, max(1 / t, 1.0))


class BinaryConv2d(nn.Module):
    """A convolution with the signs of its weights, then a max-pool. A 1-D one has one row.

    Its input must lie on the grid of `source`. It gives sums of that grid's integers, and the
    margins hold the integer `pad_value`.
    """

    step = 1.0

    def __init__(
        self, channels: int, filters: int, kernel: tuple[int, int], stride: int = 1,
        padding: tuple[int, int] = (0, 0), *, source: Quantizer, pad_value: int = 0,
        pool: tuple[int, int] = (1, 1), pool_stride: int = 1,
    ):  # fmt: skip
        super().__init__()
        if any(padding) and not source.grid.low <= pad_value <= source.grid.high:
            raise ValueError(f"pad_value must be within the input's range, not {pad_value}")
        self.weight = nn.Parameter(FIRST_WEIGHT_SPREAD * torch.randn(filters, channels, *kernel))
        self.sign = Sign(of_weights=True)
        self.stride, self.padding, self.pad_value = stride, padding, pad_value
        self.pool, self.pool_stride = pool, pool_stride
        self._source = (source,)  # In a tuple, it is not saved a second time.
        self.levels.check_countable(channels * math.prod(kernel))

    @property
    def source(self) -> Quantizer:
        return self._source[0]

    @property
    def levels(self) -> Levels:
        """Those of the input with its margins."""
        grid = self._source[0].grid
        step = math.gcd(grid.spacing, (self.pad_value - grid.low) * any(self.padding))
        return Levels(grid.low, step, (grid.high - grid.low) // step + 1)

    def forward(self, x: Tensor) -> Tensor:
        grid, (rows, columns) = self._source[0].grid, self.padding
        x = x / grid.step if grid.exponent else x
        if rows or columns:
            x = F.pad(x, (columns, columns, rows, rows), value=self.pad_value)
        weight = self.sign(self.weight)
        return pooled_xnor2d(x, weight, self.levels, self.stride, self.pool, self.pool_stride)


class SignNorm(nn.Module):
    """HardTanh at `limit`, PReLU, batch norm and sign, of integer sums.

    In eval mode it is the two comparisons of `fused`, unless `frozen` is cleared.
    """

    def __init__(self, channels: int, limit: int | None = None, prelu: bool = True):
        super().__init__()
        self.limit, self.frozen = limit, True
        self.prelu = nn.PReLU(channels) if prelu else None
        self.norm, self.activation = nn.BatchNorm2d(channels), Sign()

    def forward(self, x: Tensor) -> Tensor:
        if not self.training and self.frozen:
            sums = TensorType(x.shape[1], 1, 1, int(x.min()), int(x.max()))
            return golden.apply(self.fused(sums), x.long()).float()
        x = F.hardtanh(x, -self.limit, self.limit) if self.limit else x
        if self.prelu:  # Along a whole row, PyTorch's kernel is quicker than along few channels.
            rows = x.permute(0, 2, 3, 1)
            sloped = F.prelu(rows.flatten(2).flatten(0, 1), self.prelu.weight.repeat(x.shape[3]))
            x = sloped.view(rows.shape).permute(0, 3, 1, 2)
        return self.activation(self.norm(x))

    def fused(self, sums: TensorType) -> SignPlus:
        """Evaluates the layer on every sum, so that no rounding puts a threshold one step off.

        Whatever the signs of the slope and of the norm's scale, the layer changes sign at most
        once on each side of zero. So the sums that differ from the lowest form one interval.
        """
        low, high = (-self.limit, self.limit) if self.limit else (sums.low, sums.high)
        x = torch.arange(low, high + 1, dtype=torch.float64).expand(sums.channels, 1, -1)
        if self.prelu:
            x = F.prelu(x[None], self.prelu.weight.detach().double())[0]
        positive = (Affine.of_norm(self.norm).real(x) >= 0)[:, 0].numpy()
        inside = positive != positive[:, :1]
        inside[~inside.any(1)] = True  # A constant holds inside the whole range.
        first, last = inside.argmax(1), high - low - inside[:, ::-1].argmax(1)
        signs = np.where(positive[np.arange(len(first)), first], 1, -1)
        return SignPlus(lower=low + first, upper=low + last, signs=signs, limit=self.limit)


class Positions(nn.Module):
    """Lays a map's rows end to end, as the one row that 1-D layers take."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1, 2)[:, None].permute(0, 3, 1, 2)


class ScoreSum(nn.Module):
    """Sums each class's positions. One learned scale suits the loss, and changes no label.

    In eval mode that scale is `2**exponent`.
    """

    def __init__(self, first_scale: float):
        super().__init__()
        self.log_scale = nn.Parameter(torch.tensor(math.log(first_scale)))

    @property
    def exponent(self) -> int:
        return round(self.log_scale.item() / math.log(2))

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            return x.sum((2, 3)) * self.log_scale.exp()
        return x.double().sum((2, 3)) * 2.0**self.exponent
