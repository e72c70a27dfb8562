"""Rebuilds an ordinary CNN from lutloom's layers, ready to be trained and exported."""

import copy
from typing import Literal

import torch
from torch import fx, nn

from sw.errors import InputError
from sw.nn.binary import BinaryConv2d, Sign, SignNorm
from sw.nn.integer import IntegerConv2d
from sw.nn.layers import Adder2d, Norm
from sw.nn.network import BRANCH_HEADROOM_BITS, PIXEL_EXPONENT, SCORE_GRID
from sw.nn.quantize import Grid, Quantizer
from sw.nn.tracing import Reshape, as_layer, is_size, pair, traced
from sw.recipe import Quantization

Kind = Literal["adder", "binary", "integer"]
Filters = Adder2d | BinaryConv2d | IntegerConv2d

INPUT_GRID = Grid(PIXEL_EXPONENT, -128, 127)
_NORMS, _RELUS = (nn.BatchNorm1d, nn.BatchNorm2d), (nn.ReLU, nn.ReLU6)
_KEEPING = nn.MaxPool2d, nn.AdaptiveMaxPool2d, nn.Flatten, nn.Identity
_AVERAGES = nn.AvgPool2d, nn.AdaptiveAvgPool2d


def convert(network: nn.Module, kind: Kind, bits: int = 4, inputs: Grid = INPUT_GRID) -> nn.Module:
    """Each convolution and dense layer becomes one of that `kind`, with a norm and a quantizer.

    Activations have `bits` and span 0 to 4, or in a binary network are signs. A depthwise or
    dilated convolution becomes an integer one. `network` stays as it is; dropout is left out.
    """
    if kind not in ("adder", "binary", "integer") or not 2 <= bits <= 8:
        raise InputError(
            f"the kinds are adder, binary and integer, of 2 to 8 bits; not {kind!r}, {bits}"
        )
    return _Converter(network, kind, bits, inputs).converted()


class _Converter:
    """`_sources` has the quantizer whose grid each of the new graph's tensors is on, if any."""

    def __init__(self, network: nn.Module, kind: Kind, bits: int, inputs: Grid):
        self._network, self._kind, self._bits, self._inputs = network, kind, bits, inputs
        self._graph, self._layers = fx.Graph(), dict[str, nn.Module]()
        self._new, self._sources = dict[fx.Node, fx.Node](), dict[fx.Node, Quantizer]()
        half = 1 << bits + BRANCH_HEADROOM_BITS - 2
        self._positive, self._signed = (
            Grid(2 - bits, 0, (1 << bits) - 1),
            Grid(2 - bits, -half, half - 1),
        )
        if kind == "integer" and bits > 6:  # So fine a grid can spare a bit for its sign.
            self._signed = Grid(3 - bits, -(1 << bits - 1), (1 << bits - 1) - 1)

    def converted(self) -> nn.Module:
        old = traced(self._network, lambda layer: fx.Tracer().is_leaf_module(layer, ""))
        for node in old.nodes:
            if node not in self._new:
                self._new[node] = self._node(node)
        return fx.GraphModule(self._layers, self._graph, f"{self._kind.title()}Network")

    def _call(
        self, name: str, layer: nn.Module, x: fx.Node, source: Quantizer | None = None
    ) -> fx.Node:
        while name in self._layers:
            name += "_"
        self._layers[name], node = layer, self._graph.call_module(name, (x,))
        if source := layer if isinstance(layer, Quantizer) else source:
            self._sources[node] = source
        return node

    def _relu(self) -> Quantizer:
        return Sign() if self._kind == "binary" else Quantizer(self._positive)

    def _node(self, node: fx.Node) -> fx.Node:
        if node.op == "placeholder":
            return self._call("pixels", Quantizer(self._inputs), self._graph.placeholder("x"))
        layer = as_layer(self._network, node)
        if node.op == "output" and isinstance(last := node.args[0], fx.Node):
            x = self._new[last]
            return self._graph.output(
                x if x in self._sources else self._call("scores", Quantizer(SCORE_GRID), x)
            )
        if layer is None:
            if not is_size(node) and node.name.rstrip("_0123456789") not in (
                "add",
                "cat",
                "concat",
            ):
                raise InputError(
                    f"{node.name!r} has no integer form: {node.format_node() or node.args}"
                )
            return self._joined(node)
        x = self._new[node.all_input_nodes[0]]
        if isinstance(layer, nn.Conv2d | nn.Linear):
            return self._layer(node, layer, x)
        if isinstance(layer, nn.Dropout | nn.Dropout2d):
            return x
        if isinstance(layer, _RELUS):
            return self._call(node.name, self._relu(), x)
        if isinstance(layer, _KEEPING):
            return self._call(node.name, copy.deepcopy(layer), x, self._sources.get(x))
        if isinstance(layer, (*_AVERAGES, nn.Sequential)):
            return self._call(node.name, copy.deepcopy(layer), x)
        raise InputError(f"the layer {node.name!r} has no integer form: {layer}")

    def _joined(self, node: fx.Node) -> fx.Node:
        new = self._graph.node_copy(node, self._new.__getitem__)
        sources = [self._sources.get(part) for part in new.all_input_nodes]
        if node.name.startswith("c") and len({s and s.grid for s in sources}) == 1 and sources[0]:
            self._sources[new] = sources[0]
        return new

    def _layer(self, node: fx.Node, old: nn.Conv2d | nn.Linear, x: fx.Node) -> fx.Node:
        """With the norm and the ReLU that follow it alone."""
        name, taken, dense = node.name, [node], isinstance(old, nn.Linear)
        for kinds in (_NORMS, _RELUS):
            users = [*taken[-1].users]
            taken += users * (
                len(users) == 1 and isinstance(as_layer(self._network, users[0]), kinds)
            )
        if x not in self._sources:
            x = self._call(f"{name}_input", Quantizer(self._signed), x)
        source, rectified = self._sources[x], isinstance(as_layer(self._network, taken[-1]), _RELUS)
        filters = self._filters(name, old, source)
        ending = (
            self._relu()
            if rectified
            else Quantizer(self._signed if _feeds_layers(self._network, taken[-1]) else SCORE_GRID)
        )
        norm: Norm | SignNorm
        if isinstance(ending, Sign) and isinstance(filters, BinaryConv2d):
            norm = SignNorm(len(old.weight), prelu=False)
            ending = norm.activation
        else:
            norm = Norm(filters, Quantizer(self._signed) if isinstance(ending, Sign) else ending)
        x = self._call(f"{name}_pixel", Reshape(), x) if dense else x
        x = self._call(f"{name}_norm", norm, self._call(name, filters, x), ending)
        x = x if norm.activation is ending else self._call(f"{name}_sign", ending, x)
        x = self._call(f"{name}_flat", nn.Flatten(), x, ending) if dense else x
        self._new |= dict.fromkeys(taken, x)
        return x

    def _filters(self, name: str, old: nn.Conv2d | nn.Linear, source: Quantizer) -> Filters:
        weight = old.weight.detach().cpu().float()
        weight = weight if weight.ndim == 4 else weight[:, :, None, None]
        filters, channels, rows, columns = weight.shape
        groups, padding = getattr(old, "groups", 1), getattr(old, "padding", 0)
        (stride, across), (dilation, wide) = (
            pair(getattr(old, n, 1)) for n in ("stride", "dilation")
        )
        if isinstance(padding, str):
            padding = [dilation * (side - 1) // 2 * (padding == "same") for side in (rows, columns)]
        plain = getattr(old, "padding_mode", "zeros") == "zeros" and (stride, dilation) == (
            across,
            wide,
        )
        if not plain or (groups > 1 and channels > 1):
            raise InputError(
                f"the layer {name!r} must pad with zeros, step alike along both axes,"
                " and be depthwise or have no groups"
            )
        (top, left), special = pair(padding), groups > 1 or dilation > 1
        layer: Filters
        if self._kind == "adder" and not special and (rows, top) == (columns, left):
            layer = Adder2d(
                channels,
                filters,
                rows,
                stride,
                top,
                source=source,
                quantization=Quantization(bits=self._bits),
            )
            # Its filters are patterns of inputs, so they start among those.
            grid = source.grid
            weight = (weight / weight.std().nan_to_num(1).clamp_min(1e-12) * 0.7).clamp(
                grid.low * grid.step, grid.high * grid.step
            )
        elif self._kind == "binary" and not special:
            layer = BinaryConv2d(
                channels, filters, (rows, columns), stride, (top, left), source=source
            )
        else:
            layer = IntegerConv2d(
                channels * groups, filters, (rows, columns), stride, (top, left, top, left),
                dilation, source=source, bits=self._bits, depthwise=groups > 1,
            )  # fmt: skip
        with torch.no_grad():
            layer.weight.copy_(weight)
        return layer


def _feeds_layers(network: nn.Module, node: fx.Node) -> bool:
    """Whether anything but pools and flattening lies between it and the output."""
    while len(node.users) == 1:
        (node,) = node.users
        if not isinstance(as_layer(network, node), (*_KEEPING, *_AVERAGES, nn.Sequential)):
            break
    return node.op != "output"
