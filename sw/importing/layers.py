"""ONNX's convolutions, dense layers, pools and joins as nodes of the integer graph."""

import math
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from sw import operators as ops
from sw.errors import InputError
from sw.graph import MAX_LAYER_WEIGHTS
from sw.importing.builder import EXACT_BITS, Builder
from sw.importing.lattice import integer_weights
from sw.importing.source import Source, attributes, kind
from sw.importing.values import MARGIN, Unquantized, Value, in_order, is_uniform
from sw.operators import Padding
from sw.staircase import SCALE_BITS

MOST_OPERAND_BITS = 16
_NONE = 0, 0, 0, 0


class UnquantizedWeights(Unquantized):
    pass


class Layers:
    """Each public method translates a node, whose inputs that are not constants are `xs`."""

    def __init__(self, source: Source, builder: Builder):
        self._source, self._builder = source, builder

    def _constant(self, node: NodeProto, place: int, default: object = None) -> np.ndarray:
        name = node.input[place] if place < len(node.input) else ""
        if name not in self._source.constants and (name or default is None):
            raise InputError(f"its input {place + 1} must be a constant")
        constant = np.asarray(self._source.constants.get(name, default), np.float64)
        if not np.isfinite(constant).all():
            raise InputError("its constants must be finite")
        return constant

    def convolution(self, node: NodeProto, x: Value, *_: Value) -> Value:
        weights, own = self._constant(node, 1), attributes(node)
        bias, groups = self._constant(node, 2, 0), own.get("group", 1)
        weights = weights.reshape(*weights.shape[:2], -1, weights.shape[-1])
        stride, dilation, padding = self._window(node, x, weights.shape[2:])
        depthwise = 1 < groups == x.type.channels
        if groups > 1 and not depthwise:  # A plain one, with zeros outside each filter's group.
            _check_count(weights.size * groups)
            own_group = np.arange(len(weights)) * groups // len(weights)
            chosen = own_group[:, None] == np.arange(groups).repeat(weights.shape[1])
            weights = np.tile(weights, (1, groups, 1, 1)) * chosen[..., None, None]
        return self._products(node, x, weights, bias, (stride, dilation, padding), depthwise)

    def dense(self, node: NodeProto, x: Value, *_: Value) -> Value:
        weights, own = self._constant(node, 1), attributes(node)
        if weights.ndim != 2 or x.places.shape[-1] != x.places.size or own.get("transA"):
            raise InputError("it must multiply one row by a constant matrix")
        if x.margin is not None:
            raise InputError("its input must not be padded")
        rows = own.get("alpha", 1) * (weights if own.get("transB") else weights.T)
        by_place = np.empty_like(rows)
        by_place[:, x.places.ravel()] = rows
        bias = own.get("beta", 1) * self._constant(node, 2, 0).ravel()
        return self._products(node, x, by_place.reshape(-1, *x.type.shape), bias, (1, 1, _NONE))

    def _products(
        self, node: NodeProto, x: Value, weights: np.ndarray, bias: np.ndarray | float,
        window: tuple[int, int, Padding], depthwise: bool = False,
    ) -> Value:  # fmt: skip
        _check_count(weights.size)
        if integer_weights(weights.reshape(len(weights), -1)) is None:
            raise UnquantizedWeights("its weights are not quantized")
        x, (stride, dilation, own_padding) = self._builder.linear(x), window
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
        self._builder.note_factors(gain)
        x, padding, pad_value = self._padded(x, own_padding)
        common = {"weights": codes, "stride": stride, "padding": padding, "pad_value": pad_value}
        op: ops.Operator
        if (abs(codes) == 1).all() and not depthwise and dilation == 1:
            op = ops.Xnor.model_validate(common)
        else:
            bits = max(2, int(max(~codes.min(), codes.max())).bit_length() + 1)
            keys = common | {"weight_bits": bits, "dilation": dilation}
            op = (ops.Depthwise if depthwise else ops.Multiply).model_validate(keys)
        offset = bias + (weights * by_weight(x.offset)).sum((1, 2, 3))
        return self._builder.append(node.name or node.output[0], op, [x], gain, offset)

    def _padded(self, x: Value, zeros: Padding) -> tuple[Value, Padding, int]:
        """With the margins of a `Pad` before it, and the integer that they hold."""
        margins = _NONE if x.margin is None else _margins(x)
        if not any(padding := _sum(margins, zeros)):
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
            x = self._builder.append(f"{x.node}_widened", wider, [x], x.gain, x.offset)
        return x, padding, value

    def _window(
        self, node: NodeProto, x: Value, kernel: tuple[int, ...]
    ) -> tuple[int, int, Padding]:
        """Its stride, dilation and own padding. Its output's size tells the far margins."""
        own, rank = attributes(node), x.places.ndim - 2
        _margins(x)
        strides, dilations = ([1, *own.get(n, [1] * rank)][-2:] for n in ("strides", "dilations"))
        before, after = (
            [1, *s[2:]][-2:] for s in (x.places.shape, self._source.shapes[node.output[0]])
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

    def pool(self, node: NodeProto, x: Value, *_: Value) -> Value:
        name, own, largest = node.name or node.output[0], attributes(node), "Max" in kind(node)
        kernel, window = x.type.shape[1:], (1, 1, _NONE)
        if "kernel_shape" in own:
            kernel = tuple([1, *own["kernel_shape"]][-2:])
            window = self._window(node, x, kernel)
        else:
            self._check_whole(node, x)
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
            return self._average(node, x, None if whole else kernel, window)
        x = self._builder.settled(x)
        if not x.node or (x.slope < 0).any():
            x = self._builder.linear(x)
            x = self._builder.regridded(x) if (x.gain < 0).any() else x
        least = x.of(np.full((x.type.channels, 1), x.type.low))
        if x.margin is not None and (x.margin > least + 1e-6 * abs(least)).any():
            raise InputError("the padding before it must not exceed its input's least value")
        op: ops.Operator = ops.GlobalPool(mode="max")
        if not whole:
            op = ops.MaxPool(
                kernel=(kernel[0], kernel[1]), stride=stride, padding=_sum(padding, _margins(x))
            )
        # Steps that never fall can follow the pool just as well.
        return replace(
            self._builder.append(name, op, [x], x.gain, x.offset), steps=x.steps, gridded=x.gridded
        )

    def _check_whole(self, node: NodeProto, x: Value) -> None:
        """A global pool or a reduction must gather the pixels of each channel."""
        axes = attributes(node).get("axes", range(2, x.places.ndim))
        if kind(node).startswith("Reduce") and "axes" not in attributes(node):
            axes = self._constant(node, 1, []).astype(int).tolist() or range(x.places.ndim)
        channels, along = x.places // x.type.pixels, tuple(axes)
        apart = np.array_equal(channels.min(along).ravel(), np.arange(x.type.channels))
        if x.margin is not None or not apart:
            raise InputError("it must gather all the pixels of each channel, and nothing else")

    def _average(
        self,
        node: NodeProto,
        x: Value,
        kernel: tuple[int, ...] | None,
        window: tuple[int, int, Padding],
    ) -> Value:
        x, name = self._builder.linear(x), node.name or node.output[0]
        count = math.prod(kernel or x.type.shape[1:])
        self._builder.note_factors(x.gain)
        divisor = 1 if kind(node) == "ReduceSum" else count
        op: ops.Operator = ops.GlobalPool(mode="sum")
        if kernel:
            x, padding, pad_value = self._padded(x, window[2])
            op = ops.SumPool(kernel=(kernel[0], kernel[1]), stride=window[0], padding=padding)
            if pad_value:
                op = op.as_depthwise(x.type.channels).model_copy(update={"pad_value": pad_value})
        return self._builder.append(name, op, [x], x.gain / divisor, x.offset * count / divisor)

    def add(self, node: NodeProto, *xs: Value) -> Value:
        """Each channel of both is scaled to one unit, as coarse as stays exact."""
        a, b = (self._builder.linear(x) for x in xs)
        if kind(node) == "Sub":
            b = replace(b, gain=-b.gain, offset=-b.offset)
        alike = a.type.shape == b.type.shape and np.array_equal(a.places, b.places)
        if not alike or a.margin is not None or b.margin is not None:
            raise InputError("its inputs must have one shape and one order, without padding")
        gains = np.stack([a.gain, b.gain])
        self._builder.note_factors(gains)
        peaks = np.array([[max(-x.type.low, x.type.high, 1)] for x in (a, b)])
        least = np.where(gains != 0, abs(gains), abs(gains).max() or 1).min(0)
        finest = np.frexp((abs(gains) * peaks).sum(0).clip(least) / least)[1].max() - EXACT_BITS
        finest = max(finest, np.frexp(abs(gains) / least)[1].max() - SCALE_BITS[-1])
        exponent = max(finest, 0)
        while exponent > finest and (abs(np.ldexp(gains / least, -exponent) + 0.5) % 1 - 0.5).any():
            exponent -= 1
        unit = np.ldexp(least, exponent)
        terms = [self._scaled(x, x.gain / unit) for x in (a, b)]
        total = self._builder.append(
            node.name or node.output[0], ops.Add(), terms, unit, a.offset + b.offset
        )
        return replace(total, places=a.places)

    def _scaled(self, x: Value, factors: np.ndarray) -> Value:
        if (factors == 1).all():
            return x
        shift = max(0, SCALE_BITS[-1] - math.frexp(abs(factors).max() * 1.001)[1])
        scales = np.rint(np.ldexp(factors, shift)).astype(np.int64)
        while shift and not (scales & 1).any():
            scales, shift = scales >> 1, shift - 1
        self._builder.exact &= np.array_equal(scales, factors)
        half = (1 << shift) // 2
        ends = np.outer(scales, [x.type.low, x.type.high]) + half >> shift
        low, high = int(ends.min()), int(max(ends.max(), ends.min() + 1))
        op = ops.Rescale(scales=scales, offsets=0 * scales + half, shift=shift, low=low, high=high)
        return self._builder.append(f"{x.node}_scaled", op, [x], 1)

    def concatenation(self, node: NodeProto, *xs: Value) -> Value:
        """Each channel keeps its own scale."""
        parts = [self._builder.linear(x) for x in xs]
        sizes = np.cumsum([0, *(x.places.size for x in parts)])
        if len(xs) < len(node.input) or any(x.margin is not None for x in parts):
            raise InputError("its inputs must be neither constants nor padded")
        moved = [x.places + start for x, start in zip(parts, sizes, strict=False)]
        places = np.concatenate(moved, attributes(node)["axis"])
        if len(parts) == 1:
            return parts[0]
        gain, offset = (
            np.concatenate(own) for own in zip(*((x.gain, x.offset) for x in parts), strict=True)
        )
        joined = self._builder.append(
            node.name or node.output[0], ops.Concat(), parts, gain, offset
        )
        return replace(joined, places=places, gridded=all(x.gridded for x in parts))

    def pad(self, node: NodeProto, x: Value, *_: Value) -> Value:
        """Only notes the margins, for the layer that follows."""
        own, rank = attributes(node), x.places.ndim
        sizes = np.array(own["pads"] if "pads" in own else self._constant(node, 1), int)
        widths = np.zeros((rank, 2), int)
        widths[self._constant(node, 3, range(rank)).astype(int)] = sizes.reshape(2, -1).T
        if not widths.any():
            return x
        if own.get("mode", "constant") != "constant" or (widths < 0).any() or x.margin is not None:
            raise InputError("it must add margins of one constant, to a tensor that has none")
        value = own.get("value", self._constant(node, 2, 0).item())
        margin = np.full((x.type.channels, 1), value, x.sample.dtype)
        return replace(x, places=np.pad(x.places, widths, constant_values=MARGIN), margin=margin)


def _check_count(weights: int) -> None:
    if weights > MAX_LAYER_WEIGHTS:
        raise InputError(f"it has more than the limit of {MAX_LAYER_WEIGHTS:,} weights")


def _sum(a: Padding, b: Padding) -> Padding:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


def _margins(x: Value) -> Padding:
    """Those that a `Pad` gave it. Its values must be in the order of their node."""
    if x.places.ndim not in (3, 4) or x.places.shape[:2] != (1, x.type.channels):
        raise InputError("its input must have 1 or 2 spatial axes, and the channels that it had")
    places = x.places.reshape(x.type.channels, -1, x.places.shape[-1])
    top, left = np.argwhere(places[0] == 0)[0].tolist() if (places[0] == 0).any() else (0, 0)
    inside = places[:, top : top + x.type.height, left : left + x.type.width]
    if not np.array_equal(inside, in_order(x.type.shape)):
        raise InputError("its input's values were reordered since the layer before it")
    return top, left, places.shape[1] - top - x.type.height, places.shape[2] - left - x.type.width
