"""Builds a recipe's binary network: N blocks, then the half block."""

import math
from collections import OrderedDict
from dataclasses import replace

from torch import nn

from sw.errors import InputError
from sw.graph import within_limits
from sw.nn.binary import BinaryConv2d, Positions, ScoreSum, Sign, SignNorm
from sw.nn.layers import Norm
from sw.nn.network import WeightBudget
from sw.nn.quantize import Grid, Quantizer
from sw.operators import TensorType, windowed
from sw.preprocess import Preprocess
from sw.recipe import BinaryPicture, BinaryRecipe, Block, HalfBlock

PIXEL_SPREAD = 64  # With it, pixels span -2 to 2, as local contrasts mostly do.


def binary_preprocess(picture: BinaryPicture) -> Preprocess:
    contrast = picture.contrast
    mean, std = 0 if contrast else 128, 1 if contrast and contrast.floor else PIXEL_SPREAD
    return Preprocess(
        contrast=contrast, mean=[mean] * picture.channels, std=[std] * picture.channels,
        steps=picture.steps,
    )  # fmt: skip


def build_binary_network(recipe: BinaryRecipe, classes: int) -> nn.Sequential:
    picture, network = recipe.picture, recipe.network
    half = 1 << picture.bits - 1
    source = Sign() if picture.steps else Quantizer(Grid(2 - picture.bits, -half, half - 1))
    layers: OrderedDict[str, nn.Module] = OrderedDict(input=source)
    tensor = TensorType(binary_preprocess(picture).channels, *picture.size, 0, 1)
    blocks: list[HalfBlock] = [*network.blocks, network.half]
    budget = WeightBudget()
    for number, block in enumerate(blocks, 1):
        if block.dimensions == 1 and tensor.height > 1:
            layers["flatten"] = Positions()
            tensor = TensorType(tensor.channels, 1, tensor.pixels, 0, 1)
        filters = block.filters if isinstance(block, Block) else classes
        try:
            conv, tensor = _convolution(block, tensor, filters, source, budget)
        except (InputError, ValueError) as error:
            place = f"blocks.{number - 1}" if isinstance(block, Block) else "half"
            raise InputError(f"network.{place}: {error}") from None
        layers[f"conv{number}"] = conv
        if not isinstance(block, Block):
            spread = math.sqrt(conv.weight[0].numel()) * source.grid.high
            if network.half.complete:
                spread, limit = 1.0, network.hardtanh
                layers["float_norm"] = nn.Sequential(
                    nn.Hardtanh(-limit, limit) if limit else nn.Identity(),
                    nn.PReLU(filters) if network.prelu else nn.Identity(),
                    nn.BatchNorm2d(filters),
                )
            layers["scores"] = ScoreSum(1 / (spread * tensor.pixels))
        elif block.bits == 1:
            layers[f"norm{number}"] = norm = SignNorm(filters, network.hardtanh, network.prelu)
            source = norm.activation
        else:
            source = Quantizer(Grid(1 - block.bits, 0, (1 << block.bits) - 1))
            layers[f"norm{number}"] = Norm(conv, source)
    return nn.Sequential(layers)


def _convolution(
    block: HalfBlock, x: TensorType, filters: int, source: Quantizer, budget: WeightBudget
) -> tuple[BinaryConv2d, TensorType]:
    flat = block.dimensions == 1
    kernel, pool = ((1 if flat else side, side) for side in (block.kernel, block.pool))
    padding, pool_stride = (0 if flat else block.padding, block.padding), block.pool_stride
    grid = source.grid
    pad_value = grid.low if block.pad_value is None and grid.spacing > 1 else block.pad_value or 0
    sums = within_limits(replace(windowed(x, kernel, block.stride, padding * 2), channels=filters))
    budget.take(x.channels * filters * math.prod(kernel))
    conv = BinaryConv2d(
        x.channels, filters, kernel, block.stride, padding, source=source, pad_value=pad_value,
        pool=pool, pool_stride=pool_stride or block.pool,
    )  # fmt: skip
    return conv, windowed(sums, pool, conv.pool_stride)
