"""ONNX's sums and concatenations as nodes of the integer graph."""

import math
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from sw import operators as ops
from sw.errors import InputError
from sw.importing.builder import EXACT_BITS
from sw.importing.scope import Scope
from sw.importing.source import attributes, kind
from sw.importing.values import Value
from sw.staircase import SCALE_BITS, spare_bits


def add(scope: Scope, node: NodeProto, *xs: Value) -> Value:
    """Each channel of both is scaled to one unit, as coarse as stays exact."""
    a, b = (scope.builder.linear(x) for x in xs)
    if kind(node) == "Sub":
        b = replace(b, gain=-b.gain, offset=-b.offset)
    alike = a.type.shape == b.type.shape and np.array_equal(a.places, b.places)
    if not alike or a.margin is not None or b.margin is not None:
        raise InputError("its inputs must have one shape and one order, without padding")
    gains = np.stack([a.gain, b.gain])
    scope.builder.note_factors(gains)
    peaks = np.array([[max(-x.type.low, x.type.high, 1)] for x in (a, b)])
    least = np.where(gains != 0, abs(gains), abs(gains).max() or 1).min(0)
    least /= _odd_divisors(abs(gains).max(0), least)
    finest = np.frexp((abs(gains) * peaks).sum(0).clip(least) / least)[1].max() - EXACT_BITS
    finest = max(finest, np.frexp(abs(gains) / least)[1].max() - SCALE_BITS[-1])
    exponent = max(finest, 0)
    while exponent > finest and (abs(np.ldexp(gains / least, -exponent) + 0.5) % 1 - 0.5).any():
        exponent -= 1
    unit = np.ldexp(least, exponent)
    terms = [_scaled(scope, x, x.gain / unit) for x in (a, b)]
    total = scope.builder.append(
        node.name or node.output[0], ops.Add(), terms, unit, a.offset + b.offset
    )
    return replace(total, places=a.places)


def _odd_divisors(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
    """Gains of 3 and 4 have no common unit that is the smaller one over a power of two."""
    odd = np.arange(1, 256, 2)
    whole = np.frexp(np.outer(larger, odd) / smaller[:, None])[0] * (1 << 16) % 1 == 0
    return odd[whole.argmax(1)]


def _scaled(scope: Scope, x: Value, factors: np.ndarray) -> Value:
    if (factors == 1).all():
        return x
    shift = max(0, SCALE_BITS[-1] - math.frexp(abs(factors).max() * 1.001)[1])
    scales = np.rint(np.ldexp(factors, shift)).astype(np.int64)
    spare = spare_bits(scales, shift)
    scales, shift = scales >> spare, shift - spare
    scope.builder.exact &= np.array_equal(scales, factors)
    half = (1 << shift) // 2
    ends = np.outer(scales, [x.type.low, x.type.high]) + half >> shift
    low, high = int(ends.min()), int(max(ends.max(), ends.min() + 1))
    op = ops.Rescale(scales=scales, offsets=0 * scales + half, shift=shift, low=low, high=high)
    return scope.builder.append(f"{x.node}_scaled", op, [x], 1)


def concatenation(scope: Scope, node: NodeProto, *xs: Value) -> Value:
    """Each channel keeps its own scale."""
    parts = [scope.builder.linear(x) for x in xs]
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
    joined = scope.builder.append(node.name or node.output[0], ops.Concat(), parts, gain, offset)
    return replace(joined, places=places, gridded=all(x.gridded for x in parts))
