"""From a stage's first operator to its sweep, its weights and its arithmetic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gen.requantization import Results
from hw.branches import JoinSpec
from hw.elementwise import ElementwiseSpec
from hw.families.portable import Portable
from hw.global_pool import Running
from hw.labeller import LabellerSpec
from hw.pe.adder import Adder, Operands
from hw.pe.array import Arithmetic
from hw.pe.depthwise import Depthwise
from hw.pe.maximum import Maximum
from hw.pe.pointwise import Pointwise
from hw.pe.xnor import Xnor, odd_pairs
from hw.schedule import Folding, Sweep
from hw.streams import Gain, Port
from hw.upsample import UpsampleSpec
from hw.weights import weight_runs
from sw import operators as ops
from sw.operators import TensorType


@dataclass(frozen=True)
class Layer:
    """It takes codes of `operand`, whose steps may be finer than its input's, and `array` gives its
    arithmetic at a folding. One without a window has an `elementwise` stage, and maybe a `join`.
    """

    operand: TensorType
    sweep: Sweep
    weights: np.ndarray | None
    array: Callable[[Folding, Portable], tuple[Arithmetic, Results]]
    elementwise: Callable[..., ElementwiseSpec] | None = None
    join: JoinSpec | None = None


@dataclass(frozen=True)
class AdderPass:
    """An adder layer on unsigned codes. The layer's value is the array's result plus `bias`."""

    sweep: Sweep
    operands: Operands
    weights: np.ndarray
    bias: np.ndarray


def lower_layer(op: ops.Operator, xs: Sequence[TensorType], sums: TensorType) -> Layer:
    """`op` takes `xs` and gives `sums`."""
    x = xs[0]
    sweep, lows = Sweep(x.height, x.width, x.channels), np.full(x.channels, x.low)
    match op:
        case ops.Xnor():
            return _xnor_layer(op, op.padded(x))
        case ops.Multiply() | ops.Depthwise():
            return _product_layer(op, op.padded(x))
        case ops.SumPool():
            ones = op.as_depthwise(x.channels)
            return _product_layer(ones, ones.padded(x), weighted=False)
        case ops.Add() | ops.Concat():
            return _join_layer(op, xs, sums)
        case ops.Adder():
            x = replace(x, step=1)
            own = lower_adder(op, x)
            return _fixed(x, own.sweep, Adder([own.operands]), own.bias, own.weights)
        case ops.MaxPool():
            sweep = replace(sweep, kernel=op.window, stride=op.stride, padding=op.padding)
            return _fixed(x, sweep, Maximum(x.top_code), lows)
        case ops.GlobalPool():
            running = Running(x.top_code, x.pixels, op.mode == "max")
            return _fixed(x, Sweep(1, 1, x.channels), running, np.full(x.channels, sums.low))
        case ops.Upsample():
            return _windowless(sums, partial(UpsampleSpec, factors=op.factors))
        case ops.ArgMax():
            return _windowless(sums, partial(LabellerSpec, scores=Port(x.bits, x.channels, 1)))
    return _windowless(x, ElementwiseSpec)


def _windowless(
    x: TensorType, stage: Callable[..., ElementwiseSpec], lows: np.ndarray | None = None
) -> Layer:
    """Its stage passes the codes of `x` on to the epilogue."""
    lows = np.full(x.channels, x.low) if lows is None else lows
    layer = _fixed(x, Sweep(x.height, x.width, x.channels), Maximum(x.top_code), lows)
    return replace(layer, elementwise=stage)


def _fixed(
    x: TensorType, sweep: Sweep, arithmetic: Arithmetic, bias: np.ndarray,
    weights: np.ndarray | None = None,
) -> Layer:  # fmt: skip
    results = Results(arithmetic.results, bias, x.step)
    return Layer(x, sweep, weights, lambda folding, family: (arithmetic, results))


def _join_layer(op: ops.Join, xs: Sequence[TensorType], joined: TensorType) -> Layer:
    """Codes only get finer steps: an input's own lowest value goes into the bias."""
    gains, channels = [Gain(x.step // joined.step, x.bits) for x in xs], [x.channels for x in xs]
    lows = np.repeat([x.low for x in xs], channels) if isinstance(op, ops.Concat) else None
    join = JoinSpec(op.op, channels, gains, joined.bits)
    return replace(_windowless(joined, partial(ElementwiseSpec, join=join), lows), join=join)


def _sweep(op: ops.Xnor | ops.Multiply | ops.Depthwise, x: TensorType) -> Sweep:
    filters, _, height, width = op.weights.shape
    pad_code = (op.pad_value - x.low) // x.step if any(op.padding) else 0
    return Sweep(
        x.height, x.width, x.channels, filters, (height, width), op.stride, op.padding, pad_code
    )


def product_ranges(layers: Sequence[np.ndarray], top: int) -> tuple[int, range]:
    """The bits of all the layers' weights, and the span of their sums of codes up to `top`."""
    least = min(int(weights.clip(max=0).sum((1, 2, 3)).min()) for weights in layers)
    most = max(int(weights.clip(0).sum((1, 2, 3)).max()) for weights in layers)
    largest = max(int(max(~weights.min(), weights.max(), 0)) for weights in layers)
    return largest.bit_length() + 1, range(least * top, most * top + 1)


def _product_layer(op: ops.Multiply | ops.Depthwise, x: TensorType, weighted: bool = True) -> Layer:
    weights, sweep = op.weights.transpose(0, 2, 3, 1), replace(_sweep(op, x), dilation=op.dilation)
    if separate := isinstance(op, ops.Depthwise):
        sweep = replace(sweep, filters=None, multiplier=len(weights) // x.channels)
    bits, span = product_ranges([weights], x.top_code)
    results, bits = Results(span, x.low * weights.sum((1, 2, 3)), x.step), bits * weighted

    def array(folding: Folding, family: Portable) -> tuple[Arithmetic, Results]:
        return (Depthwise if separate else Pointwise)(x.bits, bits, span, family), results

    return Layer(x, sweep, weights if weighted else None, array)


def _xnor_layer(op: ops.Xnor, x: TensorType) -> Layer:
    """A weight of -1 becomes a set bit, and inverts the input's code."""
    negative, top = (op.weights < 0).transpose(0, 2, 3, 1).astype(np.int8), (1 << x.bits) - 1

    def array(folding: Folding, family: Portable) -> tuple[Arithmetic, Results]:
        runs = weight_runs(negative, folding)
        # All even numbers of taps make the same pairs.
        odd = odd_pairs(runs, min(folding.taps if folding.taps % 2 else 2, runs.shape[2]))
        xnor = Xnor(x.bits, negative[0].size, odd.shape[1], int(odd.sum(1).max()))
        surplus = top * (negative.sum((1, 2, 3)) + odd.sum(1))
        bias = x.low * op.weights.sum((1, 2, 3)) - x.step * surplus
        return xnor, Results(xnor.results, bias, x.step)

    return Layer(x, _sweep(op, x), negative, array)


def lower_adder(op: ops.Adder, x: TensorType) -> AdderPass:
    """Clips the weights to the input's range, which only moves a constant into the bias."""
    x_shift, w_shift = op.input_shift, op.weight_shift
    least, most = x.low << x_shift >> w_shift, -(-(x.high << x_shift) >> w_shift)
    clipped = op.weights.clip(least, most)
    codes = clipped - least
    filters, _, kernel, _ = codes.shape
    x_offset, taps = x.low - (least << w_shift >> x_shift), codes[0].size
    sums, cut = (a.reshape(filters, -1).sum(1) for a in (codes, abs(op.weights - clipped)))
    operands = Operands(
        x.high - x.low, int(codes.max()), taps, int(sums.max()), x_shift, w_shift, x_offset
    )
    pad_code = -x.low if any(op.padding) else 0
    sweep = Sweep(
        x.height, x.width, x.channels, filters, (kernel, kernel), op.stride, op.padding, pad_code
    )
    bias = -((sums + cut) << w_shift) - taps * x_offset
    return AdderPass(sweep, operands, codes.transpose(0, 2, 3, 1), bias)
