"""The adder operation with the gradients of Q-A2NN, as a PyTorch function."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sw.nn import kernels, vectors
from sw.operators import Padding

WEIGHT_GRADIENT_RMS = 0.2


def adder2d(
    x: Tensor, weight: Tensor, stride: int = 1, padding: int = 0, *, latent: Tensor | None = None
) -> Tensor:
    """Returns `-sum |x - w|` over each zero-padded window; shapes are those of `conv2d`.

    With `latent`, the gradients are those of `latent` in the place of `weight`.
    """
    if x.dim() != 4 or x.shape[1] != weight.shape[1]:
        raise ValueError(f"the input must be (N, {weight.shape[1]}, H, W), not {tuple(x.shape)}")
    if weight.shape[2] != weight.shape[3] or weight.shape[2] > min(x.shape[2:]) + 2 * padding:
        raise ValueError(f"the kernel must be square and fit the map, not {tuple(weight.shape)}")
    if weight.shape[2] == 1 and stride > 1:
        x, stride, padding = strided(F.pad(x, [padding] * 4), stride), 1, 0
    latent = (weight if latent is None else latent.view_as(weight)).to(x.dtype)
    return _Adder.apply(x, latent, weight.detach().to(x.dtype), stride, padding)


def padded(x: Tensor, padding: Padding, value: int = 0) -> Tensor:
    top, left, bottom, right = padding
    return F.pad(x, (left, right, top, bottom), value=value) if any(padding) else x


def strided(x: Tensor, stride: int) -> Tensor:
    """What a 1x1 kernel sees. With a stride of its own, PyTorch's gradient corrupts the heap."""
    return x[:, :, ::stride, ::stride] if stride > 1 else x


def exact_type(x: Tensor, weight: Tensor, step: float) -> torch.dtype:
    """The narrower float type in which `adder2d` is exact on these multiples of `step`."""
    largest = weight[0].numel() * float(x.detach().abs().max() + weight.detach().abs().max()) / step
    return torch.float32 if largest < 1 << 22 else torch.float64


def nhwc(x: Tensor, padding: int = 0, spare_rows: int = 0) -> Tensor:
    x, widths = x.detach().permute(0, 2, 3, 1), (0, 0, *[padding] * 3, padding + spare_rows)
    return (F.pad(x, widths) if any(widths) else x).contiguous()


def _whole_blocks(x: Tensor) -> Tensor:
    spare = -x.shape[-1] % kernels.BLOCK
    return (F.pad(x, (0, spare)) if spare else x).contiguous()


def normalize_gradient(gradient: Tensor) -> None:
    gradient *= WEIGHT_GRADIENT_RMS / gradient.square().mean().sqrt().clamp_min(1e-12)


def _distances(x: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
    """In NHWC."""
    maps = nhwc(x, padding)
    if not vectors.can_reach(x):
        from sw.nn import triton_kernels

        return triton_kernels.distances(maps, weight, stride)
    taps = _whole_blocks(weight.permute(2, 3, 1, 0))
    height, width = ((side - len(taps)) // stride + 1 for side in maps.shape[1:3])
    out = maps.new_empty(len(x), height, width, taps.shape[3])
    vectors.match_torch_threads()
    kernels.distances(maps.numpy(), taps.flatten(1, 2).numpy(), stride, out.numpy())
    return out[..., : len(weight)].contiguous()


def _input_gradients(x: Tensor, weight: Tensor, grad: Tensor, stride: int, padding: int) -> Tensor:
    """In NHWC, with the padding."""
    if not vectors.can_reach(x):
        from sw.nn import triton_kernels

        return triton_kernels.input_gradients(nhwc(x, padding), weight, nhwc(grad), stride)
    spare_rows = -(-kernels.BLOCK // (x.shape[1] * x.shape[3]))
    maps, taps = nhwc(x, padding, spare_rows), _whole_blocks(nhwc(weight).flatten(2))
    blocks = taps.view(*taps.shape[:2], -1, kernels.BLOCK).permute(1, 2, 0, 3).contiguous()
    out = torch.zeros_like(maps)
    vectors.match_torch_threads()
    kernels.input_gradients(maps.numpy(), blocks.numpy(), nhwc(grad).numpy(), stride, out.numpy())
    return out


class _Adder(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, latent: Tensor, weight: Tensor, stride: int, padding: int
    ) -> Tensor:
        ctx.save_for_backward(x, latent)
        ctx.stride, ctx.padding = stride, padding
        return _distances(x, weight, stride, padding).permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (grad,), (x, weight), stride, padding = grads, ctx.saved_tensors, ctx.stride, ctx.padding
        grad_x = grad_weight = None
        if ctx.needs_input_grad[0]:
            out, (height, width) = _input_gradients(x, weight, grad, stride, padding), x.shape[2:]
            grad_x = out[:, padding : padding + height, padding : padding + width]
            grad_x = grad_x.permute(0, 3, 1, 2)
        if ctx.needs_input_grad[1]:
            # Eq. 3, grad * (x - w), is a convolution's gradient less a rank-one term.
            _, grad_weight, sums = torch.ops.aten.convolution_backward(
                grad, x, weight, [len(weight)], [stride] * 2, [padding] * 2, [1, 1], False, [0, 0],
                1, [False, True, True],
            )  # fmt: skip
            grad_weight -= weight * sums[:, None, None, None]
            normalize_gradient(grad_weight)
        return grad_x, grad_weight, None, None, None
