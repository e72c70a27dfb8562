"""Gives a source's float tensors and weights quantizers of 8 bits."""

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from sw.errors import InputError
from sw.importing.source import QONNX, Source, attributes, kind
from sw.importing.translation import NeedsCalibration

BITS = 8


def calibrated(source: Source, needs: NeedsCalibration, frames: Iterable[np.ndarray]) -> Source:
    """A tensor's codes span all that `frames` give it, and 0. Each filter has its own scale."""
    ranges = {name: np.zeros(2) for name in needs.tensors}
    for frame in frames if ranges else ():
        values = source.run(frame)
        for name, (low, high) in ranges.items():
            ranges[name][:] = min(low, values[name].min()), max(high, values[name].max())
    writer = _Writer(source)
    renamed: dict[str, str] = {}
    for node in [None, *source.nodes]:
        if node:
            inputs = [renamed.get(name, name) for name in node.input]
            if node in needs.layers:
                inputs[1] = writer.weights(node)
            writer.copy(node, inputs)
        for name in (n for n in (node.output if node else [source.input]) if n in ranges):
            renamed[name] = writer.activations(name, *ranges[name])
    return Source(writer.model(renamed.get(source.output, source.output)))


class _Writer:
    """A file with the source's constants already folded."""

    def __init__(self, source: Source):
        self._source, self._nodes, self._constants = source, list[NodeProto](), {**source.constants}

    def copy(self, node: NodeProto, inputs: list[str]) -> None:
        self._nodes.append(own := NodeProto())
        own.CopyFrom(node)
        own.input[:] = inputs

    def activations(self, name: str, low: float, high: float) -> str:
        if not np.isfinite([low, high]).all():
            raise InputError(f"its tensor {name!r} is not finite on the calibration data")
        scale = (high - low) / ((1 << BITS) - 1) or 1.0
        return self._quantizer(name, scale, round(-low / scale), signed=False)

    def weights(self, node: NodeProto) -> str:
        weights = self._constants[node.input[1]]
        by_row = kind(node) == "Conv" or attributes(node).get("transB")
        others = tuple(range(1, weights.ndim)) if by_row else (0,)
        peaks = abs(weights).max(others, keepdims=True)
        scales = np.where(peaks > 0, peaks, 1) / ((1 << BITS - 1) - 1)
        return self._quantizer(node.input[1], scales, 0, signed=True)

    def _quantizer(self, name: str, scale: np.ndarray | float, zero: int, signed: bool) -> str:
        output = f"{name}_quantized"
        while output in self._source.shapes or f"{output}_scale" in self._constants:
            output += "_"
        own = {f"{output}_scale": scale, f"{output}_zero": zero, f"{output}_bits": BITS}
        self._constants |= {key: np.asarray(value, np.float32) for key, value in own.items()}
        self._nodes.append(helper.make_node(
            "Quant", [name, *own], [output], domain=QONNX, signed=int(signed), narrow=int(signed),
            rounding_mode="ROUND",
        ))  # fmt: skip
        return output

    def model(self, output: str) -> onnx.ModelProto:
        source, used = self._source, {name for node in self._nodes for name in node.input}
        constants = [numpy_helper.from_array(a, n) for n, a in self._constants.items() if n in used]
        given = helper.make_tensor_value_info(
            source.input, onnx.TensorProto.FLOAT, source.shapes[source.input]
        )
        outputs = [onnx.ValueInfoProto(name=output)]
        graph = helper.make_graph(self._nodes, "calibrated", [given], outputs, constants)
        return helper.make_model(graph, opset_imports=source.model.opset_import)
