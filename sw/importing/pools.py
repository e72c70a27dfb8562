"""ONNX's pools and reductions as nodes of the integer graph."""

import math
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from sw import operators as ops
from sw.errors import InputError
from sw.importing.scope import Scope
from sw.importing.source import attributes, kind
from sw.importing.values import Value
from sw.importing.windows import NO_PADDING, margins_of, padded, summed, window_of
from sw.operators import Padding


def pool(scope: Scope, node: NodeProto, x: Value, *_: Value) -> Value:
    name, own, largest = node.name or node.output[0], attributes(node), "Max" in kind(node)
    kernel, window = x.type.shape[1:], (1, 1, NO_PADDING)
    if "kernel_shape" in own:
        kernel = [1, *own["kernel_shape"]][-2], own["kernel_shape"][-1]
        window = window_of(scope, node, x, kernel)
    else:
        _check_whole(scope, node, x)
    stride, dilation, padding = window
    whole = kernel == x.type.shape[1:] and not any(padding) and x.margin is None
    if dilation > 1 or any(node.output[1:]):
        raise InputError("it must have no dilation, and give no indices")
    if not largest:
        stated = sum(own.get("pads", [0]))
        if any(padding) and (
            not own.get("count_include_pad") or (own.get("ceil_mode") and sum(padding) > stated)
        ):
            raise InputError("every window must count its padding, as `count_include_pad` does")
        return _average(scope, node, x, None if whole else kernel, window)
    x = scope.builder.settled(x)
    if not x.node or (x.slope < 0).any():
        x = scope.builder.linear(x)
        x = scope.builder.regridded(x) if (x.gain < 0).any() else x
    least = x.of(np.full((x.type.channels, 1), x.type.low))
    if x.margin is not None and (x.margin > least + 1e-6 * abs(least)).any():
        raise InputError("the padding before it must not exceed its input's least value")
    op: ops.Operator = ops.GlobalPool(mode="max")
    if not whole:
        op = ops.MaxPool(
            kernel=(kernel[0], kernel[1]), stride=stride, padding=summed(padding, margins_of(x))
        )
    # Steps that never fall can follow the pool just as well.
    return replace(
        scope.builder.append(name, op, [x], x.gain, x.offset), steps=x.steps, gridded=x.gridded
    )


def _check_whole(scope: Scope, node: NodeProto, x: Value) -> None:
    """A global pool or a reduction must gather the pixels of each channel."""
    axes = attributes(node).get("axes", range(2, x.places.ndim))
    if kind(node).startswith("Reduce") and "axes" not in attributes(node):
        axes = scope.constant(node, 1, []).astype(int).tolist() or range(x.places.ndim)
    channels, along = x.places // x.type.pixels, tuple(axes)
    apart = np.array_equal(channels.min(along).ravel(), np.arange(x.type.channels))
    if x.margin is not None or not apart:
        raise InputError("it must gather all the pixels of each channel, and nothing else")


def _average(
    scope: Scope,
    node: NodeProto,
    x: Value,
    kernel: tuple[int, ...] | None,
    window: tuple[int, int, Padding],
) -> Value:
    x, name = scope.builder.linear(x), node.name or node.output[0]
    count = math.prod(kernel or x.type.shape[1:])
    scope.builder.note_factors(x.gain)
    divisor = 1 if kind(node) == "ReduceSum" else count
    op: ops.Operator = ops.GlobalPool(mode="sum")
    if kernel:
        x, padding, pad_value = padded(scope, x, window[2])
        op = ops.SumPool(kernel=(kernel[0], kernel[1]), stride=window[0], padding=padding)
        if pad_value:
            op = op.as_depthwise(x.type.channels).model_copy(update={"pad_value": pad_value})
    return scope.builder.append(name, op, [x], x.gain / divisor, x.offset * count / divisor)
