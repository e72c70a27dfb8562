"""Builds a recipe's PlaneNet: plane bottlenecks, a pointwise head, and a classifier or PSPNet."""

from collections import OrderedDict
from dataclasses import replace

from torch import nn

from sw.errors import InputError
from sw.graph import within_limits
from sw.nn.branches import Concatenation, Residual
from sw.nn.dense import ArgMax, Enlarge
from sw.nn.integer import IntegerConv2d, same_padding
from sw.nn.layers import Average, Bias, GlobalAverage, ScaledNorm
from sw.nn.network import SCORE_GRID, Layers, WeightBudget, pixel_quantizer
from sw.nn.quantize import Grid, Quantizer
from sw.operators import MAX_KERNEL, SLOPE_UNIT, TensorType
from sw.recipe import Bottleneck, PlaneRecipe, Pyramid

AVERAGE_BITS = 8
CLASSIFIER_BITS = 8
PIXEL_SCORE_GRID = Grid(exponent=-3, low=-128, high=127)


class _Builder:
    """`x` and `source` follow the output of the last layer made.

    Every activation has the same fixed step, so that any two can be added, and each norm learns
    to fill its grid.
    """

    def __init__(self, recipe: PlaneRecipe):
        self.x = TensorType(recipe.picture.channels, *recipe.picture.size, 0, 1)
        self.source, self._recipe = pixel_quantizer(recipe.picture), recipe
        self._budget, bits = WeightBudget(), recipe.quantization.activation_bits
        slope = round(recipe.network.slope * SLOPE_UNIT) / SLOPE_UNIT
        half, below = 1 << bits - 1, (1 << bits) // 8 * (slope > 0)
        self._linear = Grid(min(3 - bits, -(bits // 2)), -half, half - 1)  # At most -4 to 4.
        self._leaky = replace(self._linear, low=-below, high=2 * half - 1 - below, slope=slope)

    def conv(
        self, name: str, filters: int, kernel: int = 1, stride: int = 1, dilation: int = 1, *,
        depthwise: bool = False,
    ) -> Layers:  # fmt: skip
        """A convolution, its norm and its LeakyReLU."""
        x, bits = self.x, self._recipe.quantization
        self._budget.take(filters * (1 if depthwise else x.channels) * kernel**2)
        conv = IntegerConv2d(
            x.channels, filters, kernel, stride,
            same_padding((x.height, x.width), kernel, stride, dilation), dilation,
            source=self.source, depthwise=depthwise,
            bits=(bits.depthwise_bits if depthwise else None) or bits.weight_bits,
        )  # fmt: skip
        self.x = within_limits(
            TensorType(filters, -(-x.height // stride), -(-x.width // stride), 0, 1)
        )
        self.source = Quantizer(self._leaky)
        return OrderedDict({name: conv, f"{name}_norm": ScaledNorm(filters, conv, self.source)})

    def bottleneck(self, block: Bottleneck) -> nn.Sequential:
        network, channels, entry = self._recipe.network, self.x.channels, self.source
        filters = max(1, int(block.filters * network.width))
        k1, k2, dilation = block.k1 or network.k1, block.k2 or network.k2, block.dilation
        layers = self.conv(
            "expand", channels * block.expansion, k1, block.stride, dilation, depthwise=True
        )
        layers |= self.conv("point", filters)
        layers |= self.conv("plane", filters, k2, 1, dilation, depthwise=True)
        if block.stride > 1 or filters != channels or entry.grid.step != self._linear.step:
            return nn.Sequential(layers)
        self.source = Quantizer(self._linear)
        norm = ScaledNorm(filters, entry, self.source)
        return nn.Sequential(OrderedDict(add=Residual(nn.Sequential(layers)), norm=norm))

    def classifier(self, classes: int) -> Layers:
        grid, finer = self.source.grid, AVERAGE_BITS - self._recipe.quantization.activation_bits
        means = Quantizer(Grid(grid.exponent - finer, grid.low << finer, grid.high << finer))
        dense = IntegerConv2d(self.x.channels, classes, 1, source=means, bits=CLASSIFIER_BITS)
        return OrderedDict(
            average=GlobalAverage(self.source, means), classifier=dense,
            scores=Bias(dense, Quantizer(SCORE_GRID)), flatten=nn.Flatten(),
        )  # fmt: skip

    def _pooled(self, bins: int, filters: int) -> nn.Sequential:
        """One path of the pyramid, which ends at the size of its input."""
        x, cell = self.x, min(self.x.shape[1:]) // bins
        means = Quantizer(replace(self.source.grid, slope=1.0))
        if bins == 1:
            average: nn.Module = GlobalAverage(self.source, means)
        elif not 1 <= cell <= MAX_KERNEL or min(x.shape[1:]) % bins or max(x.shape[1:]) % cell:
            raise InputError(
                f"{bins} bins do not cut a {x.height}x{x.width} map into squares of up to"
                f" {MAX_KERNEL} a side"
            )
        else:
            average = Average(self.source, means, cell, cell)
        factors = x.shape[1:] if bins == 1 else (cell, cell)
        self.x = replace(x, height=x.height // factors[0], width=x.width // factors[1])
        self.source = means
        layers: Layers = OrderedDict(average=average)
        layers |= self.conv("point", filters)
        return nn.Sequential(layers | OrderedDict(spread=nn.Upsample(scale_factor=factors)))

    def segmenter(self, pyramid: Pyramid, classes: int) -> Layers:
        x, entry, picture = self.x, self.source, self._recipe.picture
        factor, share = picture.size[0] // x.height, max(1, x.channels // len(pyramid.bins))
        if picture.size != (x.height * factor, x.width * factor) or picture.crop < 1:
            raise InputError(
                f"picture.size must be a multiple of the {x.height}x{x.width} map, and have no crop"
            )
        paths = {"map": nn.Sequential()}
        for bins in sorted(set(pyramid.bins)):
            self.x, self.source = x, entry
            paths[f"bins{bins}"] = self._pooled(bins, share)
        self.x = replace(x, channels=x.channels + share * (len(paths) - 1))
        layers: Layers = OrderedDict(pyramid=Concatenation(paths))
        layers |= self.conv("fuse", pyramid.filters, pyramid.kernel)
        point = IntegerConv2d(pyramid.filters, classes, 1, source=self.source, bits=CLASSIFIER_BITS)
        within_limits(TensorType(classes, *picture.size, 0, 1))
        return layers | OrderedDict(
            classifier=point, scores=Bias(point, Quantizer(PIXEL_SCORE_GRID)),
            enlarge=Enlarge(factor), mask=ArgMax(),
        )  # fmt: skip


def build_plane_network(recipe: PlaneRecipe, classes: int) -> nn.Sequential:
    builder, network, place = _Builder(recipe), recipe.network, "stem"
    layers: Layers = OrderedDict(input=builder.source)
    try:
        if network.stem:
            layers |= builder.conv("stem", max(1, int(network.stem * network.width)), 3, 2)
        for index, block in enumerate(network.bottlenecks):
            place = f"bottlenecks.{index}"
            layers[f"block{index + 1}"] = builder.bottleneck(block)
        if network.head:
            place = "head"
            layers |= builder.conv("head", int(network.head * max(1, network.width)))
        if network.pyramid:
            place = "pyramid"
            return nn.Sequential(layers | builder.segmenter(network.pyramid, classes))
    except InputError as error:
        raise InputError(f"network.{place}: {error}") from None
    return nn.Sequential(layers | builder.classifier(classes))
