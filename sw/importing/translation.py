"""Walks a source's nodes, and gives its model or else every reason why it cannot."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pydantic
from onnx import NodeProto

from sw.errors import InputError
from sw.importing import joins, pools, products
from sw.importing.builder import Builder, Checkpoint
from sw.importing.layout import SHAPES, input_layout
from sw.importing.scope import Scope
from sw.importing.source import Source, attributes, kind, title
from sw.importing.steps import QUANTIZERS, ROLES, has_only_powers_of_two, step_of
from sw.importing.values import Unquantized, UnquantizedWeights, Value, in_order, is_uniform
from sw.importing.windows import pad
from sw.model import Model
from sw.operators import TensorType
from sw.tail import Tail

MOST_LISTED = 200
_NO_FORM = "there is no hardware for this operator"
_POOLS = (
    "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "ReduceMean", "ReduceMax",
    "ReduceSum",
)  # fmt: skip
_LAYERS: dict[str, Callable[..., Value]] = {
    "Conv": products.convolution, "Gemm": products.dense, "MatMul": products.dense,
    **dict.fromkeys(_POOLS, pools.pool),
}  # fmt: skip
_JOINS: dict[str, Callable[..., Value]] = {
    "Add": joins.add, "Sub": joins.add, "Concat": joins.concatenation,
}  # fmt: skip
_ENDINGS = {"Softmax": "softmax", "LogSoftmax": "log_softmax", "Sigmoid": "sigmoid", "Tanh": "tanh"}
_KNOWN = {*_LAYERS, *_JOINS, *SHAPES, *_ENDINGS, *ROLES, "Pad"}


class NeedsCalibration(InputError):
    """These `tensors`, and the weights of these `layers`, must be quantized first."""

    def __init__(self, reasons: list[str], tensors: list[str], layers: list[NodeProto]):
        super().__init__(
            f"it has float parts, such as {reasons[0]}; give `lutloom import` some pictures with"
            " --data, to quantize them"
        )
        self.reason, self.tensors, self.layers = reasons[0], tensors, layers


@dataclass(frozen=True)
class Translation:
    """The source's tensor `result` is the `output`, before any function that the host applies."""

    model: Model
    checkpoints: list[Checkpoint]
    exact: bool
    result: str
    output: Value


def prepared(source: Source) -> Source:
    """Folded. If an unknown operator prevents that, all of its like are named."""
    try:
        source.fold()
    except InputError:
        variables, strangers = {source.input}, []
        for node in source.all_nodes:
            if not variables.isdisjoint(node.input) and kind(node) not in ("Shape", "Size"):
                variables.update(node.output)
                strangers += [f"{title(node)}: {_NO_FORM}"] * (kind(node) not in _KNOWN)
        if strangers:
            raise _refusal(strangers) from None
        raise
    return source


def _refusal(faults: list[str]) -> InputError:
    more = [f"and {len(faults) - MOST_LISTED} more"] * (len(faults) > MOST_LISTED)
    lines = "".join(f"\n  {line}" for line in faults[:MOST_LISTED] + more)
    return InputError(f"{len(faults)} of its nodes cannot be imported:{lines}")


def translate(source: Source) -> Translation:
    return _Walk(source).translation()


class _Walk:
    """After a fault it goes on with a stand-in, to find the others too."""

    def __init__(self, source: Source):
        self._source, self._builder = source, Builder(has_only_powers_of_two(source))
        self._scope = Scope(source, self._builder)
        self._floating = not any(kind(node) in QUANTIZERS for node in source.nodes)
        self._frame, places, dense = input_layout(source)
        shape = (places.size, 1, 1) if dense else self._frame
        self._values = {source.input: Builder.real_input(shape, places)}
        self._faults, self._reasons = list[str](), list[str]()
        self._real_tensors, self._real_layers = list[str](), list[NodeProto]()

    def translation(self) -> Translation:
        source = self._source
        ending, result = self._ending()
        for node in source.nodes[: source.nodes.index(ending) if ending else None]:
            self._visit(node)
        if not self._faults and not self._reasons:
            try:
                output = self._output(result, ending)
            except Unquantized as reason:
                self._needs(source.nodes[-1], str(reason), [result])
            except InputError as reason:
                self._faults.append(f"{title(ending or source.nodes[-1])}: {reason}")
        if self._faults:
            raise _refusal(self._faults)
        if self._reasons:
            raise NeedsCalibration(self._reasons, self._real_tensors, self._real_layers)
        graph, function = self._builder.graph(output.node), ending and _ENDINGS[kind(ending)]
        tail = Tail.model_validate(
            {"scale": output.gain[0], "offset": output.offset[0], "function": function}
        )
        model = Model(
            graph, input_edges=self._builder.input_edges, tail=tail,
            frame=None if self._frame == graph.input.shape else self._frame,
        )  # fmt: skip
        return Translation(model, self._builder.checkpoints, self._builder.exact, result, output)

    def _ending(self) -> tuple[NodeProto | None, str]:
        """The host's function, and its input. A quantizer after a softmax is left out."""
        quantized, name = False, self._source.output
        for node in reversed(self._source.nodes):
            variables = self._source.variables(node)
            if node.output[0] != name or len(variables) != 1:
                break
            if kind(node) in _ENDINGS and not (quantized and kind(node) in ROLES):
                return node, variables[0]
            if kind(node) not in (*SHAPES, "QuantizeLinear", "DequantizeLinear"):
                break
            quantized, name = quantized or kind(node) not in SHAPES, variables[0]
        return None, self._source.output

    def _visit(self, node: NodeProto) -> None:
        source, name = self._source, node.output[0]
        inputs, multiplies = source.variables(node), kind(node) in ("Conv", "Gemm", "MatMul")
        try:
            if self._floating and (kind(node) in _LAYERS or len(inputs) > 1):
                real = [own for own in inputs if not _is_gridded(self._values[own])]
                self._needs(node, "it is not quantized", real)
            value = self._translated(node, [self._values[n] for n in inputs])
            value = replace(value, places=value.places.reshape(source.shapes[name]))
            # What branches is computed once, unless it is still in a quantizer's own integers.
            whole = not value.steps or value.sample.dtype == np.float32
            if len(source.readers[name]) > 1 and whole:
                value = self._builder.settled(value)
            if self._floating and multiplies:
                raise UnquantizedWeights("it is not quantized")
        except Unquantized as reason:
            of_weights = isinstance(reason, UnquantizedWeights)
            self._real_layers += [node] if multiplies and (self._floating or of_weights) else []
            self._needs(node, str(reason), [] if of_weights else inputs)
            self._reasons.append(f"{title(node)}: {reason}")
            value = self._stand_in(name, 1 << 20)
        except (ValueError, TypeError, IndexError) as reason:
            self._faults.append(f"{title(node)}: {_plain(reason)}")
            value = self._stand_in(name, 255)
        for output in filter(None, node.output):
            self._values[output] = value if output == name else self._stand_in(output, 255)

    def _needs(self, node: NodeProto, reason: str, tensors: list[str]) -> None:
        for name in tensors:
            self._reasons.append(f"{title(node)}: {reason}")
            self._real_tensors.append(name)
            self._values[name] = self._stand_in(name, 255, self._values[name])

    def _stand_in(self, name: str, top: int, like: Value | None = None) -> Value:
        shape = self._source.shapes[name]
        size, width = math.prod(shape), math.prod(shape[2:][-1:])
        channels = shape[1] if shape[:1] == (1,) and len(shape) > 1 else size // width
        tensor = TensorType(channels, size // channels // width, width, 0, top)
        tensor = replace(like.type, low=0, high=top, step=1) if like else tensor
        ones, places = np.ones(tensor.channels), like.places if like else in_order(shape)
        margin = None if not like or like.margin is None else np.zeros((len(ones), 1), np.float32)
        return Value("stand-in", tensor, ones, 0 * ones, places, margin=margin, gridded=top == 255)

    def _translated(self, node: NodeProto, xs: list[Value]) -> Value:
        name, x, own = kind(node), xs[0], attributes(node)
        gathers = name in _LAYERS or name == "Concat" or len(xs) > 1
        if gathers and any(own.steps and own.sample.dtype != np.float32 for own in xs):
            raise InputError("its input must be dequantized first")
        if name in _JOINS and (len(xs) > 1 or name == "Concat"):
            return _JOINS[name](self._scope, node, *xs)
        if name in ROLES:
            return x.then(step_of(self._source, node, x))
        if name not in _KNOWN:
            raise InputError(_NO_FORM)
        if name in _ENDINGS:
            raise InputError("it runs on the host, so it must be the last node")
        if node.input[0] in self._source.constants:
            raise InputError("its first input must not be a constant")
        if name in _LAYERS:
            return _LAYERS[name](self._scope, node, *xs)
        if name == "Pad":
            return pad(self._scope, node, *xs)
        casts = name == "Cast" and (own["to"] != 1 or x.sample.dtype != np.float32)
        if len(xs) > 1 or casts:
            raise InputError("it must leave the values as they are, by a rule that is constant")
        if name == "Dropout" and self._scope.constant(node, 2, 0).any():
            raise InputError("it is in training mode; export the network after `eval()`")
        return replace(x, places=x.places.transpose(own.get("perm"))) if name == "Transpose" else x

    def _output(self, name: str, ending: NodeProto | None) -> Value:
        """All channels get one rising scale, so that the largest integer is the largest score."""
        x = self._builder.linear(self._values[name])
        plain = in_order(x.type.shape)
        if not any(
            np.array_equal(x.places.ravel(), p.ravel()) for p in (plain, plain.transpose(1, 2, 0))
        ):
            raise InputError("the output must be in the order NCHW or NHWC, and not be padded")
        if ending and "Softmax" in kind(ending):
            old = self._source.opset < 13
            axis = attributes(ending).get("axis", 1 if old else -1) % x.places.ndim
            along = tuple(range(axis, x.places.ndim if old else axis + 1))
            count = np.prod([x.places.shape[n] for n in along])
            if np.ptp(x.places % x.type.pixels, along).any() or count != x.type.channels:
                raise InputError("it must run over the channels")
        if not (is_uniform(x.gain) and is_uniform(x.offset) and x.gain[0] > 0):
            x = self._builder.regridded(x)
        return x


def _is_gridded(x: Value) -> bool:
    return x.gridded and not x.steps


def _plain(error: Exception) -> str:
    if isinstance(error, pydantic.ValidationError):
        return "; ".join(f"its {e['loc'][0]}: {e['msg']}" for e in error.errors()[:1])
    return str(error) if isinstance(error, InputError) else f"it is malformed ({error})"
