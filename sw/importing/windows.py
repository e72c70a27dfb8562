"""Strides, dilations and margins, which a `Pad` before a layer may add to."""

from dataclasses import replace

import numpy as np
from onnx import NodeProto

from sw import operators as ops
from sw.errors import InputError
from sw.importing.scope import Scope
from sw.importing.source import attributes
from sw.importing.values import MARGIN, Unquantized, Value, in_order
from sw.operators import Padding

NO_PADDING = 0, 0, 0, 0


def pad(scope: Scope, node: NodeProto, x: Value, *_: Value) -> Value:
    """Only notes the margins, for the layer that follows."""
    own, rank = attributes(node), x.places.ndim
    sizes = np.array(own["pads"] if "pads" in own else scope.constant(node, 1), int)
    widths = np.zeros((rank, 2), int)
    widths[scope.constant(node, 3, range(rank)).astype(int)] = sizes.reshape(2, -1).T
    if not widths.any():
        return x
    if own.get("mode", "constant") != "constant" or (widths < 0).any() or x.margin is not None:
        raise InputError("it must add margins of one constant, to a tensor that has none")
    value = own.get("value", scope.constant(node, 2, 0).item())
    margin = np.full((x.type.channels, 1), value, x.sample.dtype)
    return replace(x, places=np.pad(x.places, widths, constant_values=MARGIN), margin=margin)


def window_of(
    scope: Scope, node: NodeProto, x: Value, kernel: tuple[int, ...]
) -> tuple[int, int, Padding]:
    """Its stride, dilation and own padding. Its output's size tells the far margins."""
    own, rank = attributes(node), x.places.ndim - 2
    margins_of(x)
    strides, dilations = ([1, *own.get(n, [1] * rank)][-2:] for n in ("strides", "dilations"))
    before, after = (
        [1, *s[2:]][-2:] for s in (x.places.shape, scope.source.shapes[node.output[0]])
    )
    totals = [
        max(0, (out - 1) * stride + (side - 1) * dilation + 1 - size)
        for out, stride, side, dilation, size in zip(
            after, strides, kernel, dilations, before, strict=True
        )
    ]
    near = [0, *own.get("pads", [0] * 2 * rank)[:rank]][-2:]
    if (mode := own.get("auto_pad", "")).startswith("SAME"):
        near = [(total + (mode == "SAME_LOWER")) // 2 for total in totals]
    far = [max(0, total - margin) for total, margin in zip(totals, near, strict=True)]
    # Along an axis with one place or one tap, its stride or its dilation does not matter.
    used = [
        {n for n, size in zip(numbers, sizes, strict=True) if size > 1} or {default}
        for numbers, sizes, default in ((strides, after, max(strides)), (dilations, kernel, 1))
    ]
    stride, dilation, padding = max(used[0]), max(used[1]), (near[0], near[1], far[0], far[1])
    places = [
        (size + a + b - (side - 1) * dilation - 1) // stride + 1
        for size, a, b, side in zip(before, near, far, kernel, strict=True)
    ]
    if max(map(len, used)) > 1 or places != after:
        raise InputError("its stride and its dilation must be the same along both axes")
    return min(stride, ops.MAX_KERNEL) if max(after) == 1 else stride, dilation, padding


def padded(scope: Scope, x: Value, zeros: Padding) -> tuple[Value, Padding, int]:
    """With the margins of a `Pad` before it, and the integer that they hold."""
    margins = NO_PADDING if x.margin is None else margins_of(x)
    if not any(padding := summed(margins, zeros)):
        return x, padding, 0
    real = x.margin[:, 0] if x.margin is not None and any(margins) else 0 * x.offset
    numbers = (real - x.offset) / np.where(x.gain != 0, x.gain, np.inf)
    value = round(numbers[abs(x.gain).argmax()])
    if (any(zeros) and real.any()) or abs(numbers - value)[x.gain != 0].max(initial=0) > 1e-3:
        raise Unquantized("it pads with a value that its quantized input cannot hold")
    if not x.type.low <= value <= x.type.high:
        ones, low, high = (
            np.ones(len(real), int),
            min(x.type.low, value),
            max(x.type.high, value),
        )
        wider = ops.Rescale(scales=ones, offsets=0 * ones, shift=0, low=low, high=high)
        x = scope.builder.append(f"{x.node}_widened", wider, [x], x.gain, x.offset)
    return x, padding, value


def margins_of(x: Value) -> Padding:
    """Those that a `Pad` gave it. Its values must be in the order of their node."""
    if x.places.ndim not in (3, 4) or x.places.shape[:2] != (1, x.type.channels):
        raise InputError("its input must have 1 or 2 spatial axes, and the channels that it had")
    places = x.places.reshape(x.type.channels, -1, x.places.shape[-1])
    top, left = np.argwhere(places[0] == 0)[0].tolist() if (places[0] == 0).any() else (0, 0)
    inside = places[:, top : top + x.type.height, left : left + x.type.width]
    if not np.array_equal(inside, in_order(x.type.shape)):
        raise InputError("its input's values were reordered since the layer before it")
    return top, left, places.shape[1] - top - x.type.height, places.shape[2] - left - x.type.width


def summed(a: Padding, b: Padding) -> Padding:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]
