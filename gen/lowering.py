"""From graph operators to what a stage computes, before any folding is chosen."""

from dataclasses import dataclass

import numpy as np

from hw.epilogue.base import Requantizer
from hw.epilogue.rescale import Rescale
from hw.epilogue.thresholds import Thresholds
from hw.global_pool import GlobalPoolSpec, Running
from hw.memory import Fabric
from hw.pe.adder import Adder, Operands
from hw.pe.array import Arithmetic
from hw.pe.maximum import Maximum
from hw.schedule import Folding, Sweep
from hw.stage import StageSpec
from sw import operators as ops
from sw.graph import Graph, Node
from sw.operators import TensorType


@dataclass(frozen=True, eq=False)
class Block:
    """The nodes of one stage: a layer or a pool, with the requantization after it."""

    nodes: list[Node]
    source: TensorType
    result: TensorType
    sweep: Sweep
    arithmetic: Arithmetic
    requantizer: Requantizer | None
    weights: np.ndarray | None

    @property
    def title(self) -> str:
        return " + ".join(node.name for node in self.nodes)

    def stage(self, folding: Folding, fabric: Fabric) -> StageSpec:
        if isinstance(self.arithmetic, Running):
            return GlobalPoolSpec([self.sweep], self.arithmetic, self.requantizer, folding, fabric)
        weights = None if self.weights is None else [self.weights]
        return StageSpec([self.sweep], self.arithmetic, self.requantizer, folding, fabric, weights)


@dataclass(frozen=True)
class AdderPass:
    """An adder layer on unsigned codes. The layer's value is the array's result plus `bias`."""

    sweep: Sweep
    operands: Operands
    weights: np.ndarray
    bias: np.ndarray


def lower(graph: Graph) -> list[Block]:
    groups: list[list[Node]] = []
    for node in graph.nodes:
        if groups and _requantizes(node) and not _requantizes(groups[-1][-1]):
            groups[-1].append(node)
        else:
            groups.append([node])
    return [_block(graph, nodes) for nodes in groups]


def _requantizes(node: Node) -> bool:
    return isinstance(node.op, ops.Threshold | ops.Rescale)


def _block(graph: Graph, nodes: list[Node]) -> Block:
    op, x, result = nodes[0].op, graph.types[nodes[0].inputs[0]], graph.types[nodes[-1].name]
    top, weights = x.high - x.low, None
    arithmetic: Arithmetic = Maximum(top)
    sweep, bias = Sweep(x.height, x.width, x.channels), np.full(x.channels, x.low)
    match op:
        case ops.Adder():
            lowered = lower_adder(op, x)
            sweep, weights, bias = lowered.sweep, lowered.weights, lowered.bias
            arithmetic = Adder([lowered.operands])
        case ops.MaxPool():
            sweep = Sweep(x.height, x.width, x.channels, None, op.kernel, op.stride, op.padding)
        case ops.GlobalPool():
            sweep, arithmetic = Sweep(1, 1, x.channels), Running(top, x.pixels, op.mode == "max")
            bias = np.full(x.channels, graph.types[nodes[0].name].low)
    requantizer: Requantizer | None = None
    if isinstance(last := nodes[-1].op, ops.Threshold | ops.Rescale):
        requantizer = lower_requantization(last, bias, arithmetic.results)
    elif weights is not None:  # Even a bare adder layer must add its bias.
        span = result.high - result.low
        requantizer = Rescale(np.ones_like(bias), bias - result.low, 0, span, arithmetic.results)
    return Block(nodes, x, result, sweep, arithmetic, requantizer, weights)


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
    sweep = Sweep(x.height, x.width, x.channels, filters, kernel, op.stride, op.padding, pad_code)
    bias = -((sums + cut) << w_shift) - taps * x_offset
    return AdderPass(sweep, operands, codes.transpose(0, 2, 3, 1), bias)


def lower_requantization(
    op: ops.Threshold | ops.Rescale, bias: np.ndarray, results: range
) -> Requantizer:
    """`op` of `result + bias`, as a code."""
    if isinstance(op, ops.Threshold):
        return Thresholds(op.thresholds - (op.signs * bias)[:, None], op.signs < 0, results)
    offsets = op.offsets + op.scales * bias - (op.low << op.shift)
    return Rescale(op.scales, offsets, op.shift, op.high - op.low, results)
