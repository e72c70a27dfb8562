"""Small ONNX files for the importer's tests, and ONNX Runtime as their reference."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


class Net:
    """`net.Conv(x, weights, pads=...)` adds that node, with arrays as constants."""

    def __init__(self, shape, opset=17):
        self.shape, self.opset, self.nodes, self.constants = shape, opset, [], []

    def __getattr__(self, kind):
        def add(*inputs, **attributes):
            output = f"{kind.lower()}{len(self.nodes)}"
            names = [self._name(each) for each in inputs]
            self.nodes.append(helper.make_node(kind, names, [output], output, **attributes))
            return output

        return add

    def _name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def model(self, output=None):
        given = helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shape)
        result = helper.make_tensor_value_info(
            output or self.nodes[-1].name, TensorProto.FLOAT, None
        )
        domains = {node.domain for node in self.nodes} - {""}
        opsets = [
            helper.make_opsetid("", self.opset),
            *(helper.make_opsetid(d, 1) for d in domains),
        ]
        graph = helper.make_graph(self.nodes, "test", [given], [result], self.constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def save(self, path):
        onnx.save(self.model(), path)
        return path

    def qdq(self, x, scale, zero=0, kind=np.int8):
        return self.DequantizeLinear(self.QuantizeLinear(x, scale, kind(zero)), scale, kind(zero))


def runtime(model, frames):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: frame[None]})[0] for frame in frames])


class RandomQdq:
    """Its quantizers are calibrated on `frames`, so that values neither vanish nor saturate."""

    def __init__(self, seed, powers_of_two):
        self.rng, self._exact = np.random.default_rng(seed), powers_of_two
        shape = int(self.rng.integers(1, 4)), *self.rng.integers(5, 10, 2).tolist()
        self.net, self.frames = (
            Net(["batch", *shape]),
            self.rng.normal(size=(12, *shape)).astype(np.float32),
        )
        x = self._quantized(self.net.Identity("x"))
        for _ in range(self.rng.integers(1, 4)):
            x = getattr(self, self.rng.choice(["conv", "conv", "pool", "residual", "concat"]))(x)
        if self.rng.random() < 0.7:
            x = self.head(x)
        self.model = self.net.model(x)

    def _values(self, x):
        return runtime(self.net.model(x), self.frames)

    def _scale(self, wanted):
        return (
            2.0 ** np.round(np.log2(wanted))
            if self._exact
            else wanted * self.rng.uniform(0.8, 1.2, np.shape(wanted))
        )

    def _quantized(self, x):
        net, kind = self.net, self.rng.choice([np.int8, np.uint8])
        zero = (128 if kind is np.uint8 else 0) + int(self.rng.choice([0, 0, -7, 20]))
        self.step = float(self._scale(max(float(abs(self._values(x)).max()), 1e-3) / 100))
        if self.rng.random() < 0.8:
            return net.qdq(x, self.step, zero, kind)
        self.step *= 8  # As QCDQ has it.
        codes = net.Clip(
            net.QuantizeLinear(x, self.step, kind(zero)), kind(zero - 7), kind(zero + 8)
        )
        return net.DequantizeLinear(codes, self.step, kind(zero))

    def _weights(self, shape, axis=0):
        top, each = int(self.rng.choice([1, 7, 127])), self.rng.random() < 0.5
        scales = self._scale(self.rng.uniform(0.5, 2, shape[axis] if each else ()) / top)
        codes = self.rng.integers(-top, top + 1, shape).astype(np.int8)
        return self.net.DequantizeLinear(
            codes, scales, np.zeros(np.shape(scales), np.int8), axis=axis
        )

    def _activated(self, x):
        net, choice = self.net, self.rng.integers(7)
        if choice == 0:
            count = self._values(x).shape[1]
            x = net.BatchNormalization(
                x, *self.rng.normal(size=(3, count)), self.rng.uniform(1, 2, count)
            )
        x = self._quantized(x) if self.rng.random() < 0.3 else x
        bends = [
            net.Relu,
            net.Relu,
            lambda x: net.LeakyRelu(x, alpha=0.125),
            lambda x: net.Clip(x, 0.0, 6.0),
        ]
        return self._quantized(bends[choice](x) if choice < 4 else x)

    def _sums(self, x, filters=None):
        """With `filters`, it keeps the map's size."""
        rng, (_, channels, *size) = self.rng, self._values(x).shape
        kernel, groups = rng.integers(1, 4, 2), int(rng.choice([1, 1, channels]))
        window = {"auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER"]).item()}
        if filters is None:
            dilation, filters = int(rng.choice([1, 1, 2])), groups * int(rng.integers(1, 4))
            pads = (
                rng.integers(0, 2, 4)
                + np.r_[
                    0,
                    0,
                    *np.maximum((kernel - 1) * dilation + 1 - size, 0),
                ]
            )
            window = {
                "pads": pads.tolist(),
                "dilations": [dilation] * 2,
                "strides": [int(rng.integers(1, 3))] * 2,
            }
            if rng.random() < 0.3:
                x = self.net.Pad(x, np.array([0, 0, 1, 0, 0, 0, 0, 2]))
        groups = 1 if filters % groups else groups
        weights, bias = (
            self._weights((filters, channels // groups, *kernel)),
            rng.integers(-20, 20, filters) / 64,
        )
        return self.net.Conv(x, weights, bias, group=groups, **window)

    def conv(self, x):
        return self._activated(self._sums(x))

    def pool(self, x):
        side = int(min(self.rng.integers(2, 4), *self._values(x).shape[2:]))
        window = {"kernel_shape": [side] * 2, "strides": [int(self.rng.integers(1, side + 1))] * 2}
        window["pads"] = self.rng.integers(0, min(side, 2), 4).tolist()
        if self.rng.random() < 0.5:
            # ONNX's shapes are wrong for a last window that would begin in the padding.
            ceiling = self.rng.random() < 0.5
            window["pads"][2:] = [0, 0] if ceiling else window["pads"][2:]
            return self.net.MaxPool(x, ceil_mode=int(ceiling), **window)
        return self._quantized(self.net.AveragePool(x, count_include_pad=1, **window))

    def residual(self, x):
        branch = self._sums(x, self._values(x).shape[1])
        return self._activated(
            self.net.Add(self._quantized(branch) if self.rng.random() < 0.6 else branch, x)
        )

    def concat(self, x):
        return self._quantized(self.net.Concat(x, self._activated(self._sums(x, 2)), axis=1))

    def head(self, x):
        net, choice = self.net, self.rng.integers(4)
        if choice < 2:
            x = self._quantized(
                net.GlobalAveragePool(x) if choice else net.ReduceMean(x, axes=[2, 3], keepdims=0)
            )
        x = net.Flatten(net.Transpose(x, perm=[0, 2, 3, 1]) if choice == 2 else x)
        count, bias = self._values(x).shape[1], self.rng.integers(-9, 9, 4) / 16
        if self.rng.random() < 0.5:
            return self._quantized(net.Gemm(x, self._weights((4, count)), bias, transB=1))
        return self._quantized(net.Add(net.MatMul(x, self._weights((count, 4), 1)), bias))
