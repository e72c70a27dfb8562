"""Triton kernels of the adder layer, on padded NHWC maps. They use no atomics, so runs repeat."""

import torch
import triton
import triton.language as tl
from torch import Tensor

# The quickest of twelve shapes on an H100, for ResNet-18's layers.
PIXELS, MOST_LANES, UNROLL = 32, 64, tl.constexpr(8)
DISTANCE_WARPS, GRADIENT_WARPS = 1, 4


@triton.jit
def distances_kernel(
    maps: tl.tensor, weights: tl.tensor, out: tl.tensor, pixels: int, height: int, width: int,
    rows: int, columns: int, channels: tl.constexpr, filters: tl.constexpr, kernel: tl.constexpr,
    stride: tl.constexpr, block: tl.constexpr, lanes: tl.constexpr,
) -> None:  # fmt: skip
    pixel = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    lane = tl.program_id(1) * lanes + tl.arange(0, lanes)
    image, row, column = pixel // (rows * columns), pixel // columns % rows, pixel % columns
    window = maps + ((image * height + row * stride) * width + column * stride) * channels
    total = tl.zeros((block, lanes), tl.float32)
    for y in range(kernel):
        for tap in tl.range(kernel * channels, loop_unroll_factor=UNROLL):
            x = tl.load(window + y * width * channels + tap, pixel < pixels, 0.0)
            w = tl.load(
                weights + (y * kernel * channels + tap) * filters + lane, lane < filters, 0.0
            )
            total -= tl.abs(x[:, None] - w[None, :])
    inside = (pixel < pixels)[:, None] & (lane < filters)[None, :]
    tl.store(out + pixel[:, None] * filters + lane[None, :], total, inside)


@triton.jit
def input_gradients_kernel(
    maps: tl.tensor, weights: tl.tensor, grads: tl.tensor, out: tl.tensor, pixels: int,
    height: int, width: int, rows: int, columns: int, channels: tl.constexpr,
    filters: tl.constexpr, kernel: tl.constexpr, stride: tl.constexpr, block: tl.constexpr,
    lanes: tl.constexpr,
) -> None:  # fmt: skip
    pixel = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    lane = tl.program_id(1) * lanes + tl.arange(0, lanes)
    image, y, x = pixel // (height * width), pixel // width % height, pixel % width
    places = pixel[:, None] * channels + lane[None, :]
    inside = (pixel < pixels)[:, None] & (lane < channels)[None, :]
    values, total = tl.load(maps + places, inside, 0.0), tl.zeros((block, lanes), tl.float32)
    for tap in range(kernel * kernel):
        top, left = y - tap // kernel, x - tap % kernel
        seen = (pixel < pixels) & (top >= 0) & (top % stride == 0) & (top // stride < rows)
        seen &= (left >= 0) & (left % stride == 0) & (left // stride < columns)
        gains = grads + ((image * rows + top // stride) * columns + left // stride) * filters
        for f in tl.range(filters, loop_unroll_factor=UNROLL):
            g = tl.load(gains + f, seen, 0.0)
            w = tl.load(weights + (tap * filters + f) * channels + lane, lane < channels, 0.0)
            total += g[:, None] * tl.clamp(w[None, :] - values, -1.0, 1.0)
    tl.store(out + places, total, inside)


def distances(maps: Tensor, weight: Tensor, stride: int) -> Tensor:
    """`-sum |x - w|` in NHWC, for weights shaped as those of `conv2d`."""
    size = [(side - weight.shape[2]) // stride + 1 for side in maps.shape[1:3]]
    out = maps.new_empty(len(maps), *size, len(weight))
    tensors = [maps, weight.permute(2, 3, 1, 0), out]
    _launch(distances_kernel, DISTANCE_WARPS, tensors, weight, size, stride)
    return out


def input_gradients(maps: Tensor, weight: Tensor, grads: Tensor, stride: int) -> Tensor:
    """`grad * hardtanh(w - x)`, shaped as `maps`."""
    tensors = [maps, weight.permute(2, 3, 0, 1), grads, out := torch.empty_like(maps)]
    _launch(input_gradients_kernel, GRADIENT_WARPS, tensors, weight, [*grads.shape[1:3]], stride)
    return out


def _launch(
    kernel: triton.JITFunction, warps: int, tensors: list[Tensor], weight: Tensor, size: list[int],
    stride: int,
) -> None:  # fmt: skip
    """A program fills a block of the last tensor's pixels and channels."""
    maps, out, (filters, channels, side, _) = tensors[0], tensors[-1], weight.shape
    if maps.dtype != torch.float32:
        raise ValueError(f"on a GPU, an adder layer takes float32, not {maps.dtype}")
    pixels, lanes = out[..., 0].numel(), min(MOST_LANES, triton.next_power_of_2(out.shape[3]))
    kernel[triton.cdiv(pixels, PIXELS), triton.cdiv(out.shape[3], lanes)](
        *(tensor.detach().contiguous() for tensor in tensors), pixels, *maps.shape[1:3], *size,
        channels, filters, side, stride, PIXELS, lanes, num_warps=warps,
    )  # fmt: skip
