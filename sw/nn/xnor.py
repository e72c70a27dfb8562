"""A convolution with weights of +1 and -1 and the max-pool after it, as one PyTorch function."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sw.nn import vectors
from sw.nn import xnor_kernels as kernels
from sw.nn.vectors import LANES, match_torch_threads

MAX_LEVELS = 256
MAX_COUNT = 1 << 30 - kernels.PLACE_BITS


@dataclass(frozen=True)
class Levels:
    """The values `low + step * code`, for `0 <= code < count`."""

    low: int
    step: int
    count: int

    def check_countable(self, taps: int) -> None:
        if self.count > MAX_LEVELS or taps * self.count > MAX_COUNT:
            raise ValueError(
                f"a layer takes up to {MAX_LEVELS} levels, and {MAX_COUNT:,} for taps times levels,"
                f" not {taps:,} taps of {self.count}"
            )


def pooled_xnor2d(
    x: Tensor, weight: Tensor, levels: Levels, stride: int = 1, pool: tuple[int, int] = (1, 1),
    pool_stride: int = 1,
) -> Tensor:  # fmt: skip
    """Returns `max_pool2d(conv2d(x, weight))`, with its gradients, for float32 `x` on `levels`."""
    if x.dim() != 4 or x.shape[1] != weight.shape[1]:
        raise ValueError(f"the input must be (N, {weight.shape[1]}, H, W), not {tuple(x.shape)}")
    size = tuple((x.shape[d] - weight.shape[d]) // stride + 1 for d in (2, 3))
    if size[0] < pool[0] or size[1] < pool[1] or pool[0] * pool[1] > 1 << kernels.PLACE_BITS:
        raise ValueError(f"the kernel and the pool must fit the map, not {tuple(x.shape[2:])}")
    levels.check_countable(weight[0].numel())
    if not vectors.can_reach(x):
        return F.max_pool2d(F.conv2d(x, weight, None, stride), pool, pool_stride)
    return _PooledXnor.apply(x, weight, levels, stride, size, (*pool, pool_stride))


def _runs(weight: Tensor, multiple: int) -> Tensor:
    """(filters, rows, run): each kernel row as it lies in an NHWC map, padded with zeros."""
    runs = weight.detach().permute(0, 2, 3, 1).flatten(2)
    return F.pad(runs, (0, -runs.shape[2] % multiple))


class _PooledXnor(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, levels: Levels, stride: int, size: tuple[int, int],
        pool: tuple[int, int, int],
    ) -> Tensor:  # fmt: skip
        maps, filters = x.detach().permute(0, 2, 3, 1).contiguous(), len(weight)
        codes = maps.to(torch.int16).sub_(levels.low).numpy() // np.int16(levels.step)
        planes = (levels.count - 1).bit_length()
        runs = _runs(weight, 1)
        _, rows, run = runs.shape
        stacked = rows if rows * run <= kernels.WORD else 1
        margins = (0, -stacked * run % kernels.WORD, 0, 0, 0, -filters % LANES)
        positive = F.pad(runs.reshape(filters, -1, stacked * run), margins).numpy() > 0
        words = np.packbits(positive, 2, "little").view(np.uint64)
        blocks = np.ascontiguousarray(np.moveaxis(words.reshape(-1, LANES, *words.shape[1:]), 1, 3))
        height, width = ((size[d] - pool[d]) // pool[2] + 1 for d in (0, 1))
        keys = torch.empty(len(x), height, width, len(words), dtype=torch.int32)
        match_torch_threads()
        kernels.pooled_mismatches(
            codes.astype(np.uint8), planes, blocks, run, stacked, stride, size, pool, keys.numpy()
        )
        ctx.save_for_backward(maps, weight, keys)
        ctx.geometry = stride, size, pool
        # With no bit differing, each tap gives the best that its weight can.
        top = levels.low + levels.step * ((1 << planes) - 1)
        best = (runs.sum((1, 2)) * (top + levels.low) + rows * run * (top - levels.low)) / 2
        mismatches = keys[..., :filters] >> kernels.PLACE_BITS
        return mismatches.float().mul_(-levels.step).add_(best).permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (maps, weight, keys), (stride, size, pool) = ctx.saved_tensors, ctx.geometry
        filters, channels, rows, columns = weight.shape
        runs = _runs(weight, LANES)
        flat = F.pad(runs.flatten(1), (0, -runs[0].numel() % kernels.CHUNK))
        chunks = flat.view(filters, -1, kernels.CHUNK).transpose(0, 1).contiguous()
        pitch = maps.shape[2] * channels
        taps = _offsets(rows, runs.shape[2] // LANES, pitch, LANES)
        taps = np.pad(taps, (0, flat.shape[1] // LANES - len(taps))).reshape(len(chunks), -1)
        map_grads = maps.new_empty(len(maps) * ctx.needs_input_grad[0], *maps.shape[1:])
        weight_grads = chunks.new_zeros(match_torch_threads(), *chunks.shape)
        kernels.gradients(
            maps.flatten(1).numpy(), chunks.numpy(), taps,
            _offsets(*size, stride * pitch, stride * channels), keys.flatten(1, 2).numpy(),
            _offsets(*keys.shape[1:3], pool[2] * size[1], pool[2]), _offsets(*pool[:2], size[1], 1),
            grads[0].permute(0, 2, 3, 1).flatten(1, 2).contiguous().numpy(),
            map_grads.flatten(1).numpy(), weight_grads.numpy(),
        )  # fmt: skip
        by_run = weight_grads.sum(0).transpose(0, 1).flatten(1)[:, : runs[0].numel()]
        by_tap = by_run.reshape(runs.shape)[..., : columns * channels].unflatten(2, (columns, -1))
        grad_x = map_grads.permute(0, 3, 1, 2) if len(map_grads) else None
        return grad_x, by_tap.permute(0, 3, 1, 2).contiguous(), None, None, None, None


def _offsets(*grid: int) -> np.ndarray:
    """The flat places of a grid, given its height, its width, and a step down and across."""
    height, width, down, across = grid
    return (np.arange(height)[:, None] * down + np.arange(width) * across).ravel()
