"""From a trained, quantized network to its integer graph, by torch.fx."""

import math
import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import fx, nn

from sw import operators as ops
from sw.errors import InputError
from sw.graph import INPUT, Graph
from sw.model import Model
from sw.nn.binary import BinaryConv2d, Positions, ScoreSum, SignNorm
from sw.nn.branches import Residual
from sw.nn.dense import ArgMax, Enlarge
from sw.nn.integer import IntegerConv2d
from sw.nn.layers import Adder2d, Average, GlobalAverage, Requantizing
from sw.nn.quantize import Quantizer
from sw.nn.tracing import Reshape, as_layer, is_size, pair, traced
from sw.staircase import MOST_THRESHOLDS, Staircase


@dataclass(frozen=True)
class _Tensor:
    """A node's output, whose integers stand for multiples of `2**exponent / count`.

    Sums with a scale for each filter have no exponent. A `flat` map is one long pixel in PyTorch.
    The network's own input has no name until it is quantized.
    """

    name: str
    exponent: int | None
    count: int = 1
    flat: bool = False


def export(network: nn.Module, shape: tuple[int, int, int]) -> Model:
    """`network` starts with a `Quantizer`, and takes frames of the CHW `shape`."""
    exporter = _Exporter(shape)
    output = exporter.append("", network, _Tensor("", None))
    graph = exporter.graph
    if not output.name or not graph.nodes:
        raise InputError("the network has no layer for the hardware")
    if output.count > 1:
        raise InputError("the output is an average on no grid; put a Quantizer after it")
    exponent = _exponent("the output", output)
    return Model(Graph(graph.input, graph.nodes), exporter.input_exponent, exponent)


def _exponent(what: str, tensor: _Tensor) -> int:
    if tensor.exponent is None:
        raise InputError(f"{what} needs {tensor.name!r} on one grid step; requantize before it")
    return tensor.exponent


def _check_source(name: str, source: Quantizer, x: _Tensor) -> None:
    if x.count > 1 or x.exponent != source.grid.exponent:
        raise InputError(f"the layer {name!r} gets {x.name!r}, which is not on its source's grid")


class _Exporter:
    graph: Graph
    input_exponent: int

    def __init__(self, shape: tuple[int, int, int]):
        self._shape = shape

    def _then(self, name: str, op: ops.Operator, *xs: _Tensor, **changes: Any) -> _Tensor:
        while name in self.graph.types or not name:  # A layer may be used twice.
            name += "_again" if name else "layer"
        self.graph.append(name, op, *(x.name for x in xs))
        return replace(xs[0], name=name, **changes)

    def append(self, name: str, layer: nn.Module, x: _Tensor) -> _Tensor:
        """Adds the nodes of `layer`, which takes `x`."""
        match layer:
            case nn.Sequential() if type(layer).forward is nn.Sequential.forward:
                for own, child in layer._modules.items():
                    x = self.append(_joined(name, own), child or nn.Identity(), x)
                return x
            case Residual():
                block = name.removesuffix("_add")
                main = self.append(block, layer.main, x)
                shortcut = self.append(f"{block}_shortcut", layer.shortcut, x)
                return self._join(name, ops.Add(), [main, shortcut])
            case nn.Identity() | nn.Dropout() | nn.Dropout2d():
                return x
            case Quantizer(grid=grid) if not x.name:
                if hasattr(self, "graph") or grid.slope != 1:
                    raise InputError("the input must pass one Quantizer, which has no slope")
                self.graph = Graph(ops.TensorType(*self._shape, grid.low, grid.high, grid.spacing))
                self.input_exponent = grid.exponent
                return _Tensor(INPUT, grid.exponent)
        if not type(layer).__module__.startswith(("torch.nn.", "sw.nn.")) or isinstance(
            layer, nn.ModuleDict
        ):
            return self._forward(name, layer, x)
        if not x.name:
            raise InputError(f"the network must start with a Quantizer, not {type(layer).__name__}")
        if result := self._weighted(name, layer, x) or self._unweighted(name, layer, x):
            return result
        raise InputError(f"the layer {name!r} has no integer form: {layer}")

    def _forward(self, name: str, layer: nn.Module, x: _Tensor) -> _Tensor:
        """Follows a module's own `forward`."""
        values: dict[fx.Node, _Tensor] = {}
        for node in traced(layer, lambda child: True).nodes:
            own, inputs = (
                _joined(name, node.name),
                [values[n] for n in node.all_input_nodes if n in values],
            )
            if node.op == "placeholder":
                values[node] = x
            elif node.op == "output" and isinstance(node.args[0], fx.Node):
                return values[node.args[0]]
            elif is_size(node):
                continue
            elif join := _as_join(node):
                values[node] = self._join(own, join[0], [values[n] for n in join[1]])
            elif (child := as_layer(layer, node)) is not None and len(inputs) == 1:
                values[node] = self.append(own, child, inputs[0])
            else:
                raise InputError(f"{own!r} has no integer form: {node.format_node() or node.args}")
        raise AssertionError("a traced graph ends with its output")

    def _weighted(self, name: str, layer: nn.Module, x: _Tensor) -> _Tensor | None:
        op: ops.Weighted
        exponent: int | None
        match layer:
            case Adder2d(quantization=quantization) if quantization:
                op, exponent = (
                    _adder(layer, quantization.bits),
                    min(g.exponent for g in layer.grids()),
                )
            case IntegerConv2d(bits=int()):
                op, exponent = layer.operator(), None
            case BinaryConv2d():
                op, exponent = _xnor(layer), 0
            case _:
                return None
        _check_source(name, layer.source, x)
        if x.flat:
            if op.weights.shape[2:] != (1, 1) or isinstance(op, ops.Depthwise) or any(op.padding):
                raise InputError(f"the layer {name!r} must be dense, since its input is flattened")
            shape = self.graph.types[x.name].shape
            op = op.model_copy(update={"weights": op.weights.reshape(len(op.weights), *shape)})
        x = self._then(name, op, x, exponent=exponent, flat=False)
        if isinstance(layer, BinaryConv2d) and (layer.pool, layer.pool_stride) != ((1, 1), 1):
            return self._then(
                f"{name}_pool", ops.MaxPool(kernel=layer.pool, stride=layer.pool_stride), x
            )
        return x

    def _unweighted(self, name: str, layer: nn.Module, x: _Tensor) -> _Tensor | None:
        source = self.graph.types[x.name]
        match layer:
            case Quantizer():
                return self._snapped(name, layer, x)
            case nn.Flatten(start_dim=1, end_dim=-1 | 3) | Reshape():
                return replace(x, flat=source.pixels > 1)
            case nn.ReLU() if source.low >= 0 and x.exponent is not None:
                return x
        if x.flat:
            return None
        match layer:
            case SignNorm():
                return self._then(name, layer.fused(source), x, exponent=0)
            case Positions():
                return self._then(name, ops.Flatten(), x)
            case nn.Upsample(mode="nearest", size=None, scale_factor=scale) if scale:
                down, across = scale if isinstance(scale, tuple) else (scale, scale)
                if down % 1 == across % 1 == 0:
                    return self._then(name, ops.Upsample(factors=(int(down), int(across))), x)
            case Enlarge():
                return self._enlarged(name, layer, x)
            case ArgMax():
                _exponent(repr(name), x)
                return self._then(name, ops.ArgMax(), x, exponent=0, count=1)
            case ScoreSum():
                exponent = _exponent(repr(name), x) + layer.exponent
                summed = self._then(name, ops.GlobalPool(mode="sum"), x) if source.pixels > 1 else x
                return replace(summed, exponent=exponent)
            case Requantizing(activation=Quantizer(grid=grid)) if x.count == 1:
                if isinstance(layer.source, Quantizer):
                    _check_source(name, layer.source, x)
                if isinstance(layer, GlobalAverage):
                    x = self._then(f"{name}_sum", ops.GlobalPool(mode="sum"), x)
                elif isinstance(layer, Average):
                    x = self._then(
                        f"{name}_sum",
                        _pool(ops.SumPool, layer.kernel, layer.stride, layer.padding),
                        x,
                    )
                op = layer.operator(grid, source, self.graph.types[x.name])
                return self._then(name, op, x, exponent=grid.exponent)
            case nn.ReLU() if x.exponent is not None:
                return self._then(name, _times(1, replace(source, low=0)), x)
            case nn.MaxPool2d(dilation=1, ceil_mode=False):
                return self._then(
                    name, _pool(ops.MaxPool, layer.kernel_size, layer.stride, layer.padding), x
                )
            case nn.AdaptiveMaxPool2d(output_size=1 | (1, 1)):
                return self._then(name, ops.GlobalPool(mode="max"), x)
            case nn.AvgPool2d(ceil_mode=False, count_include_pad=True, divisor_override=None):
                sums = _pool(ops.SumPool, layer.kernel_size, layer.stride, layer.padding)
                return self._average(name, sums, math.prod(sums.window), x)
            case nn.AdaptiveAvgPool2d(output_size=1 | (1, 1)):
                return self._average(name, ops.GlobalPool(mode="sum"), source.pixels, x)
        return None

    def _enlarged(self, name: str, layer: Enlarge, x: _Tensor) -> _Tensor:
        """Down first, so that the rows that its sums must store are still short."""
        kernel, factor = layer.kernel, layer.factor
        for way, order in (("down", 1), ("across", -1)) if factor > 1 else ():
            x = self._then(f"{name}_{way}", ops.Upsample(factors=pair((factor, 1)[::order])), x)
            sums = _pool(ops.SumPool, (kernel, 1)[::order], 1, (kernel // 2, 0)[::order])
            x = self._average(f"{name}_{way}_sum", sums, kernel, x)
        return x

    def _average(self, name: str, sums: ops.Operator, count: int, x: _Tensor) -> _Tensor:
        twos = (count & -count).bit_length() - 1
        return self._then(
            name, sums, x, exponent=_exponent(repr(name), x) - twos, count=x.count * count >> twos
        )

    def _snapped(self, name: str, quantizer: Quantizer, x: _Tensor) -> _Tensor:
        """Finds the operator that gives just what the quantizer itself gives."""
        source, grid, step = (
            self.graph.types[x.name],
            quantizer.grid,
            2.0 ** _exponent(repr(name), x),
        )

        def codes(rows: np.ndarray) -> np.ndarray:
            real = torch.from_numpy(rows * step).float() / x.count
            return ((quantizer(real) / grid.step - grid.low) / grid.spacing).long().numpy()

        if quantizer.training:
            raise InputError("the network must be in eval mode")
        top, ones = (grid.high - grid.low) // grid.spacing, np.ones(source.channels, np.int64)
        stairs = Staircase.of(codes, top, ones, source.low, source.high)
        op: ops.Operator | None = stairs.sign()
        if grid.spacing == 1:
            op = stairs.cheap_operator(
                ones * step / x.count / grid.step, grid.low, either_tie=False
            )
        if op is None and top > MOST_THRESHOLDS:
            raise InputError(f"the quantizer {name!r} is too fine for an exact integer form")
        return self._then(
            name, op or stairs.thresholds(grid.low), x, exponent=grid.exponent, count=1
        )

    def _join(self, name: str, op: ops.Join, ends: list[_Tensor]) -> _Tensor:
        """Coarser inputs are brought to the finest one's step."""
        finest = min(_exponent(f"the layer {name!r}", end) for end in ends)
        if len({(end.count, end.flat) for end in ends}) > 1:
            raise InputError(
                f"the layer {name!r} needs its inputs on one grid step; requantize before it"
            )
        for number, end in enumerate(ends):
            if factor := (1 << _exponent(name, end) - finest) & ~1:
                scaling = _times(factor, self.graph.types[end.name])
                ends[number] = self._then(f"{end.name}_finer", scaling, end, exponent=finest)
        return self._then(name, op, *ends)


def _joined(name: str, own: str) -> str:
    return f"{name}_{own}" if name else own


def _as_join(node: fx.Node) -> tuple[ops.Join, list[fx.Node]] | None:
    parts, kind = list(node.args), node.target if node.op != "call_module" else None
    if kind in (operator.add, torch.add, "add") and not node.kwargs:
        op: ops.Join = ops.Add()
    elif kind in (torch.cat, torch.concat) and [*parts[1:], node.kwargs.get("dim")][0] == 1:
        op, parts = ops.Concat(), list(parts[0]) if isinstance(parts[0], list | tuple) else [None]
    else:
        return None
    nodes = [part for part in parts if isinstance(part, fx.Node)]
    return (op, nodes) if len(nodes) == len(parts) else None


def _times(factor: int, x: ops.TensorType) -> ops.Rescale:
    """Clamped to the range of `x`, times that factor."""
    scales, low = np.full(x.channels, factor), x.low * factor
    return ops.Rescale(
        scales=scales, offsets=0 * scales, shift=0, low=low, high=max(x.high * factor, low + 1)
    )


def _pool(
    kind: type[ops.MaxPool | ops.SumPool], kernel: Any, stride: Any, padding: Any
) -> ops.MaxPool | ops.SumPool:
    (down, across), (rows, columns) = pair(stride), pair(padding)
    if down != across:
        raise InputError(f"a pool's stride must be the same along both axes, not {stride}")
    window = kernel if isinstance(kernel, int) else pair(kernel)
    return kind(kernel=window, stride=down, padding=(rows, columns, rows, columns))


def _xnor(layer: BinaryConv2d) -> ops.Xnor:
    return ops.Xnor(
        weights=layer.sign(layer.weight).detach().long().numpy(), stride=layer.stride,
        padding=layer.padding * 2, pad_value=layer.pad_value,
    )  # fmt: skip


def _adder(layer: Adder2d, bits: int) -> ops.Adder:
    inputs, weights = layer.grids()
    shared, pad = min(inputs.exponent, weights.exponent), layer.padding
    return ops.Adder(
        weights=weights.codes(layer.weight).long().numpy(),
        weight_bits=bits,
        stride=layer.stride,
        padding=(pad, pad, pad, pad),
        input_shift=inputs.exponent - shared,
        weight_shift=weights.exponent - shared,
    )
