"""Quick CPU forms of a depthwise convolution, and of a batch norm with its quantizer."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sw.nn import plane_kernels as kernels
from sw.nn import vectors
from sw.nn.functional import nhwc, padded
from sw.nn.quantize import Grid
from sw.nn.vectors import LANES, match_torch_threads
from sw.operators import Padding

# A row of about this many values is long enough to vectorize, and its constants stay in cache.
ROW_VALUES = 768


def depthwise2d(x: Tensor, weight: Tensor, stride: int, padding: Padding, dilation: int) -> Tensor:
    """`conv2d` with a group for each channel, for square kernels and float32."""
    filters, channels = len(weight), x.shape[1]
    if filters % channels or weight.shape[1:] != (1, weight.shape[2], weight.shape[2]):
        raise ValueError(f"the weights must suit {channels} channels, not be {tuple(weight.shape)}")
    if not vectors.can_reach(x):
        return F.conv2d(padded(x, padding), weight, None, stride, 0, dilation, channels)
    multiplier = filters // channels
    if spare := -channels % (LANES // math.gcd(LANES, multiplier)):
        x = F.pad(x, (0, 0, 0, 0, 0, spare))
        weight = F.pad(weight, (0, 0, 0, 0, 0, 0, 0, spare * multiplier))
        return _Depthwise.apply(x, weight, stride, padding, dilation)[:, :filters]
    return _Depthwise.apply(x, weight, stride, padding, dilation)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, stride: int, padding: Padding, dilation: int
    ) -> Tensor:
        maps, taps = nhwc(x), weight.detach()[:, 0].permute(1, 2, 0).contiguous()
        (top, left, bottom, right), reach = padding, (len(taps) - 1) * dilation + 1
        size = top + x.shape[2] + bottom, left + x.shape[3] + right
        if min(size) < reach:
            raise ValueError(f"the kernel must fit the padded map, not reach {reach} pixels")
        side, copies = (0,) * len(taps), (0,) * (len(weight) // x.shape[1])
        ctx.constants = side, copies, (stride, dilation, top, left, *size)
        ctx.save_for_backward(maps, taps)
        out = x.new_empty(len(x), *((n - reach) // stride + 1 for n in size), len(weight))
        threads = match_torch_threads()
        kernels.depthwise(maps.numpy(), taps.numpy(), *ctx.constants, threads, out.numpy())
        return out.permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        maps, taps = ctx.saved_tensors
        map_grads, tap_grads = (
            torch.empty_like(maps),
            torch.zeros(match_torch_threads(), *taps.shape),
        )
        kernels.depthwise_gradients(
            maps.numpy(), taps.numpy(), *ctx.constants, nhwc(grads[0]).numpy(),
            map_grads.numpy(), tap_grads.numpy(),
        )  # fmt: skip
        weight_grads = tap_grads.sum(0).permute(2, 0, 1)[:, None]
        return map_grads.permute(0, 3, 1, 2), weight_grads, None, None, None


def snapped_norm(x: Tensor, norm: nn.BatchNorm2d, grid: Grid) -> Tensor:
    """`grid.snap(norm(x))` in training mode, in two passes over `x` each way."""
    return _SnappedNorm.apply(x, norm.weight, norm.bias, norm, grid)


def _rows(x: Tensor) -> np.ndarray:
    pixels = math.gcd(x.numel() // x.shape[1], 1 << (ROW_VALUES // x.shape[1]).bit_length())
    return nhwc(x).numpy().reshape(-1, pixels * x.shape[1])


def _along(rows: np.ndarray, constants: np.ndarray) -> np.ndarray:
    return np.tile(constants.astype(np.float32), rows.shape[1] // len(constants))


def _sums_for(rows: np.ndarray) -> np.ndarray:
    return np.zeros((match_torch_threads(), 2, rows.shape[1]), np.float32)


def _statistics(rows: np.ndarray, channels: int) -> tuple[np.ndarray, np.ndarray]:
    kernels.moments(rows, sums := _sums_for(rows))
    shifts, squares = sums.sum(0, np.float64).reshape(2, -1, channels) / len(rows)
    means = rows[0].reshape(-1, channels) + shifts
    return means.mean(0), (squares - shifts**2).mean(0).clip(0) + means.var(0)


def _track(norm: nn.BatchNorm2d, mean: np.ndarray, variance: np.ndarray) -> None:
    state = dict(norm.named_buffers())
    share = norm.momentum or 1 / (int(state["num_batches_tracked"]) + 1)
    state["num_batches_tracked"] += 1
    for name, value in (("running_mean", mean), ("running_var", variance)):
        state[name].lerp_(torch.from_numpy(value).float(), share)


class _SnappedNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: nn.BatchNorm2d, grid: Grid
    ) -> Tensor:
        rows, count = _rows(x), x.numel() // x.shape[1]
        mean, variance = _statistics(rows, x.shape[1])
        _track(norm, mean, variance * count / max(1, count - 1))
        spread = np.sqrt(variance + norm.eps)
        gain = weight.detach().numpy() / spread
        line = gain / grid.step, (bias.detach().numpy() - mean * gain) / grid.step
        ends = np.array([grid.step, grid.low, grid.high, grid.slope], np.float32)
        ctx.constants = *(_along(rows, part) for part in line), ends
        ctx.statistics = mean, spread, gain / count
        ctx.save_for_backward(torch.from_numpy(rows))
        out = x.new_empty(len(x), *x.shape[2:], x.shape[1])
        kernels.activate(rows, *ctx.constants, out.numpy().reshape(rows.shape))
        return out.permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (mean, spread, share), rows = ctx.statistics, ctx.saved_tensors[0].numpy()
        after, sums = _rows(grads[0]), _sums_for(rows)
        kernels.activation_sums(rows, after, *ctx.constants, _along(rows, mean), sums)
        plain, weighted = sums.sum(0, np.float64).reshape(2, -1, len(mean)).sum(1)
        tilt = -share * weighted / spread**2
        line = _along(rows, tilt), _along(rows, -share * plain - tilt * mean)
        out = torch.empty(grads[0].permute(0, 2, 3, 1).shape)
        kernels.norm_gradients(rows, after, *ctx.constants, *line, out.numpy().reshape(rows.shape))
        own = (torch.from_numpy(part).float() for part in (weighted / spread, plain))
        return out.permute(0, 3, 1, 2), *own, None, None
