"""Layers that bring a map back to the picture's size, and label each of its pixels."""

import torch
from torch import Tensor, nn

from sw.operators import MAX_KERNEL


class Enlarge(nn.Module):
    """Repeats each pixel `factor` times down and across, then averages a square about that wide.

    That is bilinear interpolation for an odd factor, and near it for an even one. The square's
    margins count as zeros, which weakens all of a pixel's channels alike.
    """

    def __init__(self, factor: int):
        super().__init__()
        self.factor, self.kernel = factor, min(factor | 1, MAX_KERNEL - 1)

    def forward(self, x: Tensor) -> Tensor:
        down, across = (self._counts(side).to(x) for side in x.shape[2:])
        return down @ x.contiguous() @ across.T / self.kernel**2

    def _counts(self, side: int) -> Tensor:
        """How often each output pixel's window holds each input pixel."""
        places = torch.arange(side * self.factor)
        near = (places[:, None] - places).abs() <= self.kernel // 2
        return near.view(-1, side, self.factor).sum(2)


class ArgMax(nn.Module):
    """In eval mode, one channel with each pixel's best class. In training it passes the scores."""

    def forward(self, x: Tensor) -> Tensor:
        return x if self.training else x.argmax(1, keepdim=True).to(x.dtype)
