"""An ONNX file, and running it: node by node in ONNX Runtime without optimizations, or in qonnx."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from onnx import NodeProto, external_data_helper, helper, inliner, numpy_helper
from qonnx.custom_op.registry import getCustomOp

from sw.errors import InputError
from sw.graph import MAX_ELEMENTS
from sw.model import MAX_WEIGHT_BYTES

MAX_SOURCE_NODES, MAX_CONSTANT_VALUES = 1 << 14, 1 << 28
QONNX = "qonnx.custom_op.general"
_QONNX_DOMAINS = QONNX, "onnx.brevitas", "finn.custom_op.general"
_QONNX_KINDS = "Quant", "IntQuant", "BipolarQuant", "Trunc", "MultiThreshold"


def read_onnx(path: Path) -> onnx.ModelProto:
    """With its side data files, which must lie in or below its folder."""
    limit = f"the limit of {MAX_WEIGHT_BYTES >> 20} MiB"
    if path.stat().st_size > MAX_WEIGHT_BYTES:
        raise InputError(f"{path} is larger than {limit}")
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
        if not (model.graph.node and model.graph.output and model.opset_import):
            raise DecodeError("it lacks its nodes, its output or its operator set")
        nodes = model.graph.node
        words = (w for n in nodes for w in (n.name, n.op_type, n.domain, *n.input, *n.output))
        if not all(isinstance(word, str) for word in words):
            raise DecodeError("a name is not UTF-8")
        outside = filter(external_data_helper.uses_external_data, model.graph.initializer)
        parts = [external_data_helper.ExternalDataInfo(tensor) for tensor in outside]
        sizes = (p.length or (path.parent / p.location).stat().st_size for p in parts)
        if sum(sizes) > MAX_WEIGHT_BYTES:
            raise InputError(f"{path}: its side data is larger than {limit}")
        onnx.load_external_data_for_model(model, str(path.parent))
        return inliner.inline_local_functions(model) if model.functions else model
    except InputError:
        raise
    except (DecodeError, ValueError, RuntimeError, onnx.checker.ValidationError) as error:
        raise InputError(f"{path} is cut short, or is not a whole ONNX model: {error}") from None


def kind(node: NodeProto) -> str:
    """Its operator, with the domain if that is a strange one."""
    known = node.domain in ("", "ai.onnx") or _is_qonnx(node)
    return node.op_type if known else f"{node.domain}.{node.op_type}"


def title(node: NodeProto) -> str:
    return f"{node.name or ''.join(node.output[:1])!r} ({kind(node)})"


def attributes(node: NodeProto) -> dict[str, Any]:
    values = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    return {n: v.decode(errors="replace") if isinstance(v, bytes) else v for n, v in values.items()}


def _is_qonnx(node: NodeProto) -> bool:
    return node.domain in _QONNX_DOMAINS and node.op_type in _QONNX_KINDS


class Call:
    """One node as a function of those inputs that are not among the `fixed`, by their places."""

    def __init__(self, node: NodeProto, fixed: dict[int, np.ndarray], opset: int):
        self._node = NodeProto()
        self._node.CopyFrom(node)
        self._node.input[:] = [name and f"in{place}" for place, name in enumerate(node.input)]
        self._node.output[:] = [name and f"out{place}" for place, name in enumerate(node.output)]
        self._node.domain = QONNX if _is_qonnx(node) else node.domain.removeprefix("ai.onnx")
        self._fixed = {f"in{place}": array for place, array in fixed.items()}
        self._free = [name for name in self._node.input if name and name not in self._fixed]
        self._opset, self._session = opset, None

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        given = dict(zip(self._free, arrays, strict=True))
        if self._node.domain == QONNX:
            context, newer = self._fixed | given, len(self._node.input) == 6
            getCustomOp(self._node, 1 + newer).execute_node(context, None)
            return [np.asarray(context["out0"], np.float32)]
        self._session = session = self._session or self._open(given)
        return session.run(None, given)

    def _open(self, given: dict[str, np.ndarray]) -> Any:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in given.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self._node.output if name]
        fixed = [numpy_helper.from_array(array, name) for name, array in self._fixed.items()]
        opsets = [helper.make_opsetid("", self._opset)]
        model = helper.make_model(
            helper.make_graph([self._node], "node", inputs, outputs, fixed), opset_imports=opsets,
            ir_version=max(4, helper.find_min_ir_version_for(opsets)),
        )  # fmt: skip
        # A few bytes can ask for a huge tensor.
        for output in onnx.shape_inference.infer_shapes(model).graph.output:
            _check_size(size.dim_value for size in output.type.tensor_type.shape.dim)
        for value in model.graph.input:
            value.type.tensor_type.ClearField("shape")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.enable_cpu_mem_arena = False
        content, providers = model.SerializeToString(), ["CPUExecutionProvider"]
        return onnxruntime.InferenceSession(content, options, providers, enable_fallback=0)


def _check_size(shape: Iterable[int]) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        raise InputError(f"it has a tensor past the limit of {MAX_ELEMENTS:,} values")


class Source:
    """A file with its constants folded. `nodes` are those between its one input and its output."""

    def __init__(self, model: onnx.ModelProto):
        self.model, graph = model, model.graph
        versions = (o.version for o in model.opset_import if o.domain in ("", "ai.onnx"))
        self.opset = max(versions, default=13)
        stored = {tensor.name: tensor for tensor in graph.initializer}
        inputs = [value for value in graph.input if value.name not in stored]
        if (len(inputs), len(graph.output)) != (1, 1):
            counts = f"{len(inputs)} inputs and {len(graph.output)} outputs"
            raise InputError(f"it has {counts}, and may have only one of each")
        if len(graph.node) > MAX_SOURCE_NODES:
            raise InputError(f"it has more than the limit of {MAX_SOURCE_NODES:,} nodes")
        self.input, self.output = inputs[0].name, graph.output[0].name
        self.shapes = {self.input: _input_shape(inputs[0])}
        self.constants = {name: _array(tensor) for name, tensor in stored.items()}
        self.all_nodes = _needed(graph.node, self.output)
        self.nodes: list[NodeProto] = []
        self._calls: list[Call] = []

    def fold(self) -> None:
        """Runs every node once, which gives the constants and the shapes."""
        values = {self.input: np.zeros(self.shapes[self.input], np.float32)}
        folded = 0
        for node in self.all_nodes:
            if missing := [n for n in node.input if n not in values and n in self.variables(node)]:
                raise InputError(f"{title(node)} reads {missing[0]!r}, which nothing gives before")
            own = [(n, name) for n, name in enumerate(node.input) if name in self.constants]
            call = Call(node, {place: self.constants[name] for place, name in own}, self.opset)
            if any(a.HasField("g") or a.graphs for a in node.attribute):
                raise InputError(f"{title(node)} has a graph of its own")
            try:
                results = call(*(values[name] for name in self.variables(node)))
            except Exception as error:  # ONNX Runtime's errors share no base class.
                raise InputError(f"{title(node)} cannot be run: {error}") from None
            named = dict(zip(filter(None, node.output), results, strict=True))
            if self.variables(node) and kind(node) not in ("Shape", "Size"):
                values |= named
                self.shapes |= {name: array.shape for name, array in named.items()}
                self.nodes.append(node)
                self._calls.append(call)
                continue
            self.constants |= named
            if (folded := folded + sum(map(np.size, results))) > MAX_CONSTANT_VALUES:
                raise InputError(f"its constants pass the limit of {MAX_CONSTANT_VALUES:,} values")
        if self.output in self.constants or not self.nodes:
            raise InputError("its output is not computed from its input")

    def variables(self, node: NodeProto) -> list[str]:
        return [name for name in node.input if name and name not in self.constants]

    @cached_property
    def readers(self) -> dict[str, list[NodeProto]]:
        readers: dict[str, list[NodeProto]] = {name: [] for name in self.shapes}
        for node in self.nodes:
            for name in self.variables(node):
                readers[name].append(node)
        return readers

    def run(self, frame: np.ndarray) -> dict[str, np.ndarray]:
        """Every tensor, for one input in the file's own shape."""
        values = {self.input: np.ascontiguousarray(frame, np.float32)}
        for node, call in zip(self.nodes, self._calls, strict=True):
            results = call(*(values[name] for name in self.variables(node)))
            values.update(zip(filter(None, node.output), results, strict=True))
        return values


def _array(tensor: onnx.TensorProto) -> np.ndarray:
    try:
        _check_size(tensor.dims)
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"its constant {tensor.name!r} cannot be read: {error}") from None


def _input_shape(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    tensor = value.type.tensor_type
    sizes = [size.dim_value for size in tensor.shape.dim]
    if tensor.elem_type != onnx.TensorProto.FLOAT or not 2 <= len(sizes) <= 4:
        raise InputError(f"its input {value.name!r} must be float32, with a batch and 1 to 3 axes")
    if min(sizes[1:]) < 1:
        shown = [size.dim_value or size.dim_param or "?" for size in tensor.shape.dim]
        raise InputError(
            f"its input {value.name!r} has the dynamic size {shown}; export it with a fixed one"
        )
    _check_size(sizes[1:])
    return 1, *sizes[1:]


def _needed(nodes: Sequence[NodeProto], output: str) -> list[NodeProto]:
    wanted, kept = {output}, []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            wanted.update(filter(None, node.input))
            kept.append(node)
    return kept[::-1]
