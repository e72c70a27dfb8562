"""Convolutions with integer weights, and a scale for each filter."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sw import golden
from sw.nn.functional import padded, strided
from sw.nn.plane_functions import depthwise2d
from sw.nn.quantize import Quantizer
from sw.operators import Depthwise, Multiply, Padding, Xnor


class IntegerConv2d(nn.Module):
    """A convolution without bias; a `depthwise` one has `filters / channels` for each channel.

    With `bits`, its input must lie on the grid of `source`, and in eval mode it gives exact
    multiples of `step`. Without, it is a float layer. One bit leaves the weights' signs.
    """

    def __init__(
        self, channels: int, filters: int, kernel: int | tuple[int, int], stride: int = 1,
        padding: Padding = (0, 0, 0, 0), dilation: int = 1, *, source: Quantizer,
        bits: int | None, depthwise: bool = False,
    ):  # fmt: skip
        super().__init__()
        if depthwise and filters % channels:
            raise ValueError(f"filters must be a multiple of {channels} channels, not {filters}")
        window = (kernel, kernel) if isinstance(kernel, int) else kernel
        weight = torch.randn(filters, 1 if depthwise else channels, *window)
        weight /= math.sqrt(weight[0].numel())
        if depthwise:  # A deep stack of them learns sooner if each starts by passing its input on.
            weight[:, :, window[0] // 2, window[1] // 2] += 1
        self.weight = nn.Parameter(weight)
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self.bits, self.depthwise = bits, depthwise
        self._source = (source,)  # In a tuple, it is not saved a second time.

    @property
    def source(self) -> Quantizer:
        return self._source[0]

    def quantized(self) -> tuple[Tensor, Tensor]:
        """The codes, and each filter's scale. With few bits, it pays to clip the rare weights."""
        if self.bits is None:
            raise ValueError("a float layer has no codes")
        weight, top = self.weight.detach().flatten(1), (1 << self.bits - 1) - 1
        if self.bits == 1:
            return torch.where(self.weight < 0, -1.0, 1.0), weight.abs().mean(1).clamp_min(1e-12)
        usual = max(self.bits - 1.5, 1.2) * weight.square().mean(1).sqrt()
        scales = torch.minimum(weight.abs().amax(1), usual).clamp_min(1e-12) / top
        codes = (weight / scales[:, None]).round_().clamp_(-top, top)
        return codes.view(self.weight.shape), scales

    def operator(self) -> Multiply | Depthwise | Xnor:
        weights = self.quantized()[0].long().numpy()
        if self.bits == 1 and not self.depthwise and self.dilation == 1:
            return Xnor(weights=weights, stride=self.stride, padding=self.padding)
        return (Depthwise if self.depthwise else Multiply)(
            weights=weights, weight_bits=max(2, self.bits or 0),
            stride=self.stride, padding=self.padding, dilation=self.dilation,
        )  # fmt: skip

    @property
    def step(self) -> Tensor:
        """For each filter."""
        return self.quantized()[1].double() * self._source[0].grid.step

    def forward(self, x: Tensor) -> Tensor:
        weight: Tensor = self.weight
        if self.bits and not self.training:
            codes = (x / self._source[0].grid.step).long()
            return golden.apply(self.operator(), codes) * self.step[:, None, None]
        if self.bits:
            codes, scales = self.quantized()
            weight = weight + (codes * scales[:, None, None, None] - weight.detach())
        if self.depthwise:
            return depthwise2d(x, weight, self.stride, self.padding, self.dilation)
        x = padded(x, self.padding)
        if weight.shape[2:] == (1, 1):  # Quicker as one matrix product.
            pixels = strided(x, self.stride).permute(0, 2, 3, 1)
            return F.linear(pixels, weight.flatten(1)).permute(0, 3, 1, 2)
        return F.conv2d(x, weight, None, self.stride, 0, self.dilation)


def same_padding(size: tuple[int, int], kernel: int, stride: int, dilation: int = 1) -> Padding:
    """Keras's `same`: an odd margin's extra pixel goes below and to the right."""
    reach = (kernel - 1) * dilation + 1
    rows, columns = (max(0, (-(-side // stride) - 1) * stride + reach - side) for side in size)
    return rows // 2, columns // 2, rows - rows // 2, columns - columns // 2
