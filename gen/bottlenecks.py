"""Lowers a plane bottleneck into passes of three fused stages: expand, point and plane."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gen.lowering import Block
from gen.requantization import Norm
from hw.loop.packing import stored_bits
from hw.pipeline import ceil_div
from hw.schedule import Sweep
from hw.sdram.controller import WORD_BITS
from sw import operators as ops
from sw.operators import TensorType


@dataclass(frozen=True)
class Products:
    """A layer on unsigned codes, with weights by (filter, y, x, channel), and its `norm`."""

    sweep: Sweep
    weights: np.ndarray
    norm: Norm

    def taking(self, filters: np.ndarray) -> Products:
        """With those filters, in that order; one past the last has only zeros."""
        weights = _taken(self.weights, filters)
        op = self.norm.op
        assert isinstance(op, ops.Scaling)
        own = {name: _taken(getattr(op, name), filters) for name in ("scales", "offsets")}
        norm = Norm(op.model_copy(update=own), _taken(self.norm.bias, filters), self.norm.top)
        if self.sweep.filters:
            return Products(replace(self.sweep, filters=len(filters)), weights, norm)
        channels = len(filters) // self.sweep.multiplier
        return Products(replace(self.sweep, channels=channels), weights, norm)


@dataclass(frozen=True)
class Bottleneck:
    """Channels come in whole memory words of `lanes`, and the expanded ones are interleaved."""

    expand: Products
    point: Products
    plane: Products
    lanes: int


def _taken(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([array, 0 * array[:1]])[rows.clip(max=len(array))]


def bottleneck_blocks(blocks: Sequence[Block], uses: Counter[str]) -> list[Block]:
    """Those of the bottleneck that `blocks` begin with, if any. It may lack a depthwise layer."""
    own: list[Block] = []
    for kind in (ops.Depthwise, ops.Multiply, ops.Depthwise):
        if len(own) == len(blocks):
            break
        block, point = blocks[len(own)], any(b.layer.sweep.filters for b in own)
        last = own[-1].nodes[-1].name if own else None
        follows = not own or (block.nodes[0].inputs == (last,) and uses[last or ""] == 1)
        suits = isinstance(block.nodes[0].op, kind) and block.layer.operand.step == 1
        suits &= isinstance(block.requantization, ops.Scaling) and block.sources[0].step == 1
        suits &= block.table is None
        if follows and suits and not (point and block.layer.sweep.multiplier > 1):
            own.append(block)
            if len(block.nodes) > 2:  # A pool or a flattening ends it.
                break
    return own if any(block.layer.sweep.filters for block in own) else []


def lower_bottleneck(blocks: Sequence[Block]) -> Bottleneck:
    middle = next(n for n, block in enumerate(blocks) if block.layer.sweep.filters)
    inner, point = blocks[middle].sources[0], _products(blocks[middle])
    result = replace(blocks[middle].result, **_shape(blocks[middle].sums))
    expand = _products(blocks[0]) if middle else _identity(inner)
    plane = _products(blocks[-1]) if middle < len(blocks) - 1 else _identity(result)
    lanes, multiplier = WORD_BITS // stored_bits(inner.bits), expand.sweep.multiplier
    words = ceil_div(expand.sweep.channels, lanes)
    order = np.arange(words * lanes * multiplier).reshape(words, lanes, -1).swapaxes(1, 2).ravel()
    expand = expand.taking(order)
    sweep = replace(point.sweep, channels=len(order))
    if sweep.kernel == (1, 1) and sweep.stride == 1 and not any(sweep.padding):
        sweep = replace(sweep, height=1, width=sweep.height * sweep.width)  # It needs no rows.
    return Bottleneck(
        replace(expand, sweep=replace(expand.sweep, interleaved=True)),
        Products(sweep, _taken(point.weights.T, order).T, point.norm), plane, lanes,
    )  # fmt: skip


def _shape(tensor: TensorType) -> dict[str, int]:
    return {"channels": tensor.channels, "height": tensor.height, "width": tensor.width}


def _products(block: Block) -> Products:
    op, weights = block.requantization, block.layer.weights
    assert isinstance(op, ops.Scaling) and weights is not None
    bias = block.sources[0].low * weights.sum((1, 2, 3))
    return Products(block.layer.sweep, weights, Norm(op, bias, block.result.top_code))


def _identity(tensor: TensorType) -> Products:
    """A large weight keeps the scale small, so that it can share the other layers' shift."""
    ones, shift = np.ones(tensor.channels, np.int64), max(0, tensor.bits - 2)
    op = ops.Rescale(scales=ones, offsets=0 * ones, shift=shift, low=0, high=tensor.top_code)
    sweep = Sweep(tensor.height, tensor.width, tensor.channels)
    return Products(sweep, ones.reshape(-1, 1, 1, 1) << shift, Norm(op, 0 * ones, tensor.top_code))
