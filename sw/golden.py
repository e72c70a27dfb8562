"""The golden model: what each integer operator computes, in PyTorch."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sw import operators as ops
from sw.errors import VerificationError
from sw.graph import INPUT, Graph
from sw.nn.functional import adder2d, exact_type, padded

VALUES_PER_BATCH = 1 << 20


def apply(op: ops.Operator, x: Tensor, *others: Tensor) -> Tensor:
    """Maps int64 NCHW values to int64 NCHW values."""
    match op:
        case ops.Adder():
            x = padded(x << op.input_shift, op.padding, 0)
            weights = torch.from_numpy(op.weights << op.weight_shift)
            return adder2d(x.to(exact_type(x, weights, step=1)), weights, op.stride).long()
        case ops.Xnor():
            return _products(op, x)
        case ops.Multiply() | ops.Depthwise():
            return _products(op, x, op.dilation)
        case ops.SumPool():
            return _products(op.as_depthwise(x.shape[1]), x)
        case ops.Add():
            return x + others[0]
        case ops.Concat():
            return torch.cat([x, *others], 1)
        case ops.SignPlus():
            x = x.clamp(-op.limit, op.limit) if op.limit else x
            inside = (x >= _per_channel(op.lower)) & (x <= _per_channel(op.upper))
            return torch.where(inside, _per_channel(op.signs), _per_channel(-op.signs))
        case ops.Flatten():
            return x.flatten(2)[:, :, None]
        case ops.Threshold():
            by_channel = (x * _per_channel(op.signs)).transpose(0, 1).contiguous()
            thresholds = torch.from_numpy(op.thresholds).contiguous()
            counts = torch.searchsorted(thresholds, by_channel.flatten(1), right=True)
            return op.low + counts.view_as(by_channel).transpose(0, 1)
        case ops.Rescale() | ops.EvenRescale() | ops.LeakyRescale():
            total = torch.addcmul(_per_channel(op.offsets), x, _per_channel(op.scales))
            x = total >> op.shift
            if isinstance(op, ops.EvenRescale):
                x -= x & (x << op.shift == total)
            if isinstance(op, ops.LeakyRescale):
                # The clamp keeps the product within 64 bits, and changes no result.
                below = x.clamp(min(op.low, 0) * ops.SLOPE_UNIT, 0).mul_(op.slope)
                x = x.clamp_min_(0).add_(below.add_(ops.SLOPE_UNIT // 2) >> ops.SLOPE_BITS)
            return x.clamp_(op.low, op.high)
        case ops.MaxPool():
            return F.max_pool2d(padded(x, op.padding, int(x.min())), op.window, op.stride)
        case ops.Upsample(factors=(down, across)):
            return x.repeat_interleave(down, 2).repeat_interleave(across, 3)
        case ops.ArgMax():
            return x.argmax(1, keepdim=True)
        case ops.GlobalPool():
            return (torch.sum if op.mode == "sum" else torch.amax)(x, (2, 3), keepdim=True)


def trace(graph: Graph, frames: np.ndarray) -> Iterator[dict[str, np.ndarray]]:
    """Yields every node's output for a few of the NCHW `frames` at a time."""
    largest = max(tensor.channels * tensor.pixels for tensor in graph.types.values())
    batch = max(1, VALUES_PER_BATCH // largest)
    for start in range(0, len(frames), batch):
        values = {INPUT: torch.tensor(frames[start : start + batch], dtype=torch.int64)}
        for node in graph.nodes:
            values[node.name] = apply(node.op, *(values[name] for name in node.inputs))
        yield {name: value.numpy() for name, value in values.items()}


def run(graph: Graph, frames: np.ndarray) -> np.ndarray:
    return np.concatenate([values[graph.output_name] for values in trace(graph, frames)])


def check(graph: Graph, frames: np.ndarray, outputs: np.ndarray, where: str) -> None:
    """Raises `VerificationError` unless `outputs` are those of `frames`."""
    expected = run(graph, frames)
    for place in map(tuple, np.argwhere(outputs != expected)[:1]):
        raise VerificationError(
            f"{where}, frame {place[0]} differs first at channel {place[1]}: the hardware gives"
            f" {outputs[place]}, the golden model {expected[place]}"
        )


def _products(op: ops.Xnor | ops.Multiply | ops.Depthwise, x: Tensor, dilation: int = 1) -> Tensor:
    x, weights = padded(x, op.padding, op.pad_value), torch.from_numpy(op.weights)
    small = int(abs(op.weights).sum((1, 2, 3)).max()) * int(x.abs().max()) < 1 << 20
    kind, groups = torch.float32 if small else torch.float64, x.shape[1] // weights.shape[1]
    if 1 < groups < len(weights):  # PyTorch is only quick with one filter in a group.
        x, groups = x.to(kind).repeat_interleave(len(weights) // groups, 1), len(weights)
    sums = F.conv2d(x.to(kind), weights.to(kind), None, op.stride, 0, dilation, groups)
    return sums.round_().long()  # A fast convolution may come out a little off.


def _per_channel(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array)[:, None, None]
