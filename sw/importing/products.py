"""ONNX's convolutions and dense layers as nodes of the integer graph."""

import numpy as np
from onnx import NodeProto

from sw import operators as ops
from sw.errors import InputError
from sw.graph import MAX_LAYER_WEIGHTS
from sw.importing.lattice import integer_weights
from sw.importing.scope import Scope
from sw.importing.source import attributes
from sw.importing.values import Unquantized, UnquantizedWeights, Value, is_uniform
from sw.importing.windows import NO_PADDING, padded, window_of
from sw.operators import Padding

MOST_OPERAND_BITS = 16


def convolution(scope: Scope, node: NodeProto, x: Value, *_: Value) -> Value:
    weights, own = scope.constant(node, 1), attributes(node)
    bias, groups = scope.constant(node, 2, 0), own.get("group", 1)
    weights = weights.reshape(*weights.shape[:2], -1, weights.shape[-1])
    stride, dilation, padding = window_of(scope, node, x, weights.shape[2:])
    depthwise = 1 < groups == x.type.channels
    if groups > 1 and not depthwise:  # A plain one, with zeros outside each filter's group.
        _check_count(weights.size * groups)
        own_group = np.arange(len(weights)) * groups // len(weights)
        chosen = own_group[:, None] == np.arange(groups).repeat(weights.shape[1])
        weights = np.tile(weights, (1, groups, 1, 1)) * chosen[..., None, None]
    return _products(scope, node, x, weights, bias, (stride, dilation, padding), depthwise)


def dense(scope: Scope, node: NodeProto, x: Value, *_: Value) -> Value:
    weights, own = scope.constant(node, 1), attributes(node)
    if weights.ndim != 2 or x.places.shape[-1] != x.places.size or own.get("transA"):
        raise InputError("it must multiply one row by a constant matrix")
    if x.margin is not None:
        raise InputError("its input must not be padded")
    rows = own.get("alpha", 1) * (weights if own.get("transB") else weights.T)
    by_place = np.empty_like(rows)
    by_place[:, x.places.ravel()] = rows
    bias = own.get("beta", 1) * scope.constant(node, 2, 0).ravel()
    return _products(scope, node, x, by_place.reshape(-1, *x.type.shape), bias, (1, 1, NO_PADDING))


def _products(
    scope: Scope, node: NodeProto, x: Value, weights: np.ndarray, bias: np.ndarray | float,
    window: tuple[int, int, Padding], depthwise: bool = False,
) -> Value:  # fmt: skip
    _check_count(weights.size)
    if integer_weights(weights.reshape(len(weights), -1)) is None:
        raise UnquantizedWeights("its weights are not quantized")
    x, (stride, dilation, own_padding) = scope.builder.linear(x), window
    if x.type.bits > MOST_OPERAND_BITS:
        raise Unquantized("its input is not quantized")

    def by_weight(numbers: np.ndarray) -> np.ndarray:
        if depthwise:
            return numbers.repeat(len(weights) // len(numbers))[:, None, None, None]
        return numbers[:, None, None]

    largest = abs(x.gain).max() or 1.0
    shares = np.sign(x.gain) if is_uniform(abs(x.gain)) else x.gain / largest
    if not (found := integer_weights((weights * by_weight(shares)).reshape(len(weights), -1))):
        raise Unquantized("its input's channels have unrelated scales")
    codes, gain = found[0].reshape(weights.shape), found[1] * largest
    scope.builder.note_factors(gain)
    x, padding, pad_value = padded(scope, x, own_padding)
    common = {"weights": codes, "stride": stride, "padding": padding, "pad_value": pad_value}
    op: ops.Operator
    if (abs(codes) == 1).all() and not depthwise and dilation == 1:
        op = ops.Xnor.model_validate(common)
    else:
        bits = max(2, int(max(~codes.min(), codes.max())).bit_length() + 1)
        keys = common | {"weight_bits": bits, "dilation": dilation}
        op = (ops.Depthwise if depthwise else ops.Multiply).model_validate(keys)
    offset = bias + (weights * by_weight(x.offset)).sum((1, 2, 3))
    return scope.builder.append(node.name or node.output[0], op, [x], gain, offset)


def _check_count(weights: int) -> None:
    if weights > MAX_LAYER_WEIGHTS:
        raise InputError(f"it has more than the limit of {MAX_LAYER_WEIGHTS:,} weights")
