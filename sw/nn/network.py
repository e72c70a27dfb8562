"""Builds a recipe's network of adder layers, convolutions and pools, in float or quantized."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from sw import recipe as r
from sw.errors import InputError
from sw.graph import MAX_LAYER_WEIGHTS, within_limits
from sw.nn.branches import Residual
from sw.nn.integer import IntegerConv2d
from sw.nn.layers import Adder2d, Average, Bias, GlobalAverage, Norm, Regrid
from sw.nn.quantize import BranchQuantizer, Grid, Quantizer, ReluQuantizer
from sw.operators import MAX_KERNEL, TensorType, windowed
from sw.preprocess import Preprocess

PIXEL_EXPONENT = -5
BRANCH_HEADROOM_BITS = 3
MOST_WEIGHTS = 1 << 28
SCORE_GRID = Grid(exponent=-8, low=-(1 << 15), high=(1 << 15) - 1)

Layers = OrderedDict[str, nn.Module]


def preprocess_for(picture: r.Picture) -> Preprocess:
    std = 2.0**-PIXEL_EXPONENT
    return Preprocess(mean=[picture.zero] * picture.channels, std=[std] * picture.channels)


def pixel_quantizer(picture: r.Picture) -> Quantizer:
    return Quantizer(Grid(PIXEL_EXPONENT, -picture.zero, 255 - picture.zero))


class WeightBudget:
    """Refuses a layer before its weights take any memory."""

    def __init__(self) -> None:
        self._total = 0

    def take(self, count: int) -> None:
        self._total += count
        if count > MAX_LAYER_WEIGHTS:
            raise InputError(f"it has more than the limit of {MAX_LAYER_WEIGHTS:,} weights")
        if self._total > MOST_WEIGHTS:
            raise InputError(f"it passes the limit of {MOST_WEIGHTS:,} weights in all")


class _Builder:
    """`x` and `source` follow the output of the last layer made."""

    def __init__(self, recipe: r.AdderRecipe, quantized: bool):
        self.x = TensorType(recipe.picture.channels, *recipe.picture.size, 0, 1)
        self.source, self._number = pixel_quantizer(recipe.picture), 0
        self._quantization = recipe.quantization if quantized else None
        self._form, self._budget = recipe.network.form, WeightBudget()
        self._conv_bits = recipe.quantization.conv_bits if quantized else None
        self._relu_limit = recipe.network.relu_limit

    def _ending(self, entry: Quantizer | None = None) -> nn.Module:
        """A ReLU, or with `entry` the linear end of a branch that is added to it."""
        quantization, limit = self._quantization, self._relu_limit
        if quantization is None:
            return nn.Identity() if entry else nn.Hardtanh(0, limit) if limit else nn.ReLU()
        bits = quantization.bits + BRANCH_HEADROOM_BITS
        self.source = BranchQuantizer(entry, bits) if entry else ReluQuantizer(quantization, limit)
        return self.source

    def _slide(self, kernel: int, stride: int, padding: int) -> None:
        if kernel > (side := min(self.x.shape[1:])) + 2 * padding:
            raise InputError(f"its kernel is larger than its {side}-pixel map")
        self.x = windowed(self.x, (kernel, kernel), stride, (padding,) * 4)

    def _filters(self, layer: r.FilterLayer) -> Adder2d | IntegerConv2d:
        padding = layer.kernel // 2 if layer.padding is None else layer.padding
        shape = self.x.channels, layer.filters, layer.kernel, layer.stride
        self._budget.take(self.x.channels * layer.filters * layer.kernel**2)
        self._slide(layer.kernel, layer.stride, padding)
        self.x = within_limits(replace(self.x, channels=layer.filters))
        if layer.kind == "adder":
            self._check_adder_bits()
            return Adder2d(*shape, padding, source=self.source, quantization=self._quantization)
        return IntegerConv2d(*shape, (padding,) * 4, source=self.source, bits=self._conv_bits)

    def _check_adder_bits(self) -> None:
        if self._quantization and self._quantization.bits < 2:
            raise InputError("an adder layer needs quantization.bits of 2 or more")

    def _normed(self, layer: r.FilterLayer, entry: Quantizer | None = None) -> Layers:
        self._number += 1
        if self._form == "cnn" or (self._form, self._number) == ("addernet", 1):
            layer = layer.model_copy(update={"kind": "conv"})
        number, filters = self._number, self._filters(layer)
        norm = Norm(filters, self._ending(entry))
        return OrderedDict({f"{layer.kind}{number}": filters, f"norm{number}": norm})

    def _pool(self, layer: r.PoolLayer) -> nn.Module:
        window = layer.kernel, layer.stride, layer.padding
        if 2 * layer.padding > layer.kernel:
            raise InputError("padding must be at most half the kernel")
        self._slide(*window)
        if layer.kind == "max_pool":
            return nn.MaxPool2d(*window)
        return Average(self.source, self._ending(), *window)

    def _residual(self, block: r.ResidualLayer) -> nn.Sequential:
        start, entry, main, shortcut = self.x, self.source, Layers(), Layers()
        for layer in block.layers[:-1]:
            main |= self._normed(layer)
        main |= self._normed(block.layers[-1], entry)
        if (end := self.x.shape) != start.shape:
            self.x, self.source = start, entry
            stride = math.prod(layer.stride for layer in block.layers)
            update = {"kernel": 1, "stride": stride, "padding": 0}
            shortcut = self._normed(block.layers[-1].model_copy(update=update), entry)
            if self.x.shape != end or stride > MAX_KERNEL:
                raise InputError(f"its layers give a {end} map, which no 1x1 shortcut does")
        add = Residual(nn.Sequential(main), nn.Sequential(shortcut))
        return nn.Sequential(OrderedDict(add=add, relu=Regrid(entry, self._ending())))

    def body(self, recipe: Sequence[r.Layer]) -> Layers:
        layers = Layers()
        for index, layer in enumerate(recipe):
            try:
                if isinstance(layer, r.FilterLayer):
                    layers |= self._normed(layer)
                elif isinstance(layer, r.ResidualLayer):
                    layers[f"block{index + 1}"] = self._residual(layer)
                else:
                    name = f"pool{self._number}"
                    layers[name if name not in layers else f"{name}_{index}"] = self._pool(layer)
            except InputError as error:
                raise InputError(f"network.layers.{index}: {error}") from None
        return layers

    def head(self, network: r.Network, classes: int) -> Layers:
        layers, size = Layers(), (1, 1)
        adding = network.classifier == "adder" and network.form == "listed"
        if network.head == "average":
            layers["head"] = GlobalAverage(self.source, self._ending())
        elif network.head == "max":
            layers["head"] = nn.AdaptiveMaxPool2d(1)
        else:
            size = self.x.height, self.x.width
            if max(size) > MAX_KERNEL or (adding and size[0] != size[1]):
                raise InputError(
                    f"network.head: a classifier takes a map of up to {MAX_KERNEL} a side, and an"
                    f" adder a square one, not {size[0]}x{size[1]}"
                )
        channels, quantization = self.x.channels, self._quantization
        self._budget.take(channels * classes * math.prod(size))
        scores = Quantizer(SCORE_GRID) if quantization else nn.Identity()
        if adding:
            self._check_adder_bits()
            adder = Adder2d(
                channels, classes, size[0], source=self.source, quantization=quantization
            )
            return layers | OrderedDict(classifier=adder, scores=Norm(adder, scores))
        dense = IntegerConv2d(channels, classes, size, source=self.source, bits=self._conv_bits)
        return layers | OrderedDict(classifier=dense, scores=Bias(dense, scores))


def build_network(recipe: r.AdderRecipe, classes: int, *, quantized: bool) -> nn.Sequential:
    """The float teacher and the quantized student share their parameters' names."""
    builder = _Builder(recipe, quantized)
    layers: Layers = OrderedDict(input=builder.source)
    layers |= builder.body(recipe.network.layers)
    layers |= builder.head(recipe.network, classes)
    return nn.Sequential(layers | OrderedDict(flatten=nn.Flatten()))
