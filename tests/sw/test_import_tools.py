"""Files that other people and tools made, on real pictures, against their own executors."""

import warnings

import brevitas.export
import brevitas.nn as qnn
import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from brevitas import quant
from onnxruntime import quantization
from torch import nn

from gen import api
from sw.data import open_dataset
from sw.data.samples import load_labels, load_pixels
from tests.conftest import DATA, data_set
from tests.onnx_graphs import runtime
from tests.sw.test_import import executor

SLOW = pytest.mark.slow
CIFAR = {"mean": (0.4914, 0.4822, 0.4465), "std": (0.247, 0.243, 0.261)}


def pictures(name, shape, count, split="test"):
    dataset = open_dataset(data_set(name))
    samples = getattr(dataset, split)[:count]
    return load_pixels(samples, shape), load_labels(samples, dataset.classes)


def agreement(model, path, reference, real):
    theirs = reference(onnx.load(path), real).reshape(len(real), -1).argmax(1)
    assert len(set(theirs)) > 5
    return np.mean(api.run(model, real)[:, :, 0, 0].argmax(1) == theirs)


def shared(name):
    if not (path := DATA.parent / "models" / f"{name}.onnx").exists():
        pytest.skip(f"there is no ../shared/models/{name}.onnx")
    return path


@pytest.mark.parametrize("count", [40, pytest.param(1000, marks=SLOW)])
@pytest.mark.parametrize("name", ["TFC_1W1A", "TFC_2W2A", "resnet8_a4w4b32", "mnist_conv_float"])
def test_a_shared_file_keeps_its_labels(name, count):
    path, cifar, real = shared(name), name.startswith("resnet"), name.endswith("float")
    data = "cifar10_jpeg" if cifar else "mnist"
    settings = api.ImportSettings(data_set(data) if real else None, **CIFAR if cifar else {})
    model = api.load(path, settings)
    frames = model.preprocess.normalize(pictures(data, model.picture_shape, count)[0])
    assert agreement(model, path, runtime if real else executor, frames) >= (0.98 if real else 1)


def test_the_shared_mobilenet_is_exact_through_its_double_roundings():
    path = shared("mobilenet_v1_vww_a8w8")
    frames = pictures("cifar10_jpeg", (3, 96, 96), 3)[0].astype(np.float32) / 255
    assert np.array_equal(api.run(api.load(path), frames), executor(onnx.load(path), frames))


@pytest.mark.slow
def test_the_smallest_design_of_the_binary_file_for_twice_finns_rate_reaches_it():
    assert api.simulate(api.load(shared("TFC_1W1A")), "ulx3s-25f", 1.7e6)["fps"] >= 1.7e6


class Quantized(nn.Module):
    def __init__(self, fixed_point):
        super().__init__()
        weights = (
            quant.Int8WeightPerTensorFixedPoint if fixed_point else quant.Int8WeightPerChannelFloat
        )
        signed = quant.Int8ActPerTensorFixedPoint if fixed_point else quant.Int8ActPerTensorFloat
        positive = (
            quant.Uint8ActPerTensorFixedPoint if fixed_point else quant.Uint8ActPerTensorFloat
        )
        self.pixels, self.sum = (qnn.QuantIdentity(signed, return_quant_tensor=True) for _ in "ab")
        self.first = qnn.QuantConv2d(1, 8, 3, 2, weight_quant=weights, bias_quant=quant.Int32Bias)
        self.second = qnn.QuantConv2d(
            8, 8, 3, padding=1, weight_quant=weights, weight_bit_width=4, bias=False
        )
        self.norm, self.relu = nn.BatchNorm2d(8), qnn.QuantReLU(positive, bit_width=4)
        self.dense = qnn.QuantLinear(8 * 6 * 6, 10, weight_quant=weights)

    def forward(self, x):
        x = F.max_pool2d(self.relu(self.first(self.pixels(x))), 2)
        return self.dense(self.sum(x + self.norm(self.second(x))).flatten(1))


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(
            nn.Conv2d(1, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
        )
        self.second = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.LeakyReLU(0.1))
        self.dense = nn.Linear(16 * 3 * 3, 10)

    def forward(self, x):
        x = self.first(x)
        x = F.avg_pool2d(torch.cat([x, x + self.second(x)], 1), 2)
        return (
            self.dense(x.flatten(1)).softmax(1) if not self.training else self.dense(x.flatten(1))
        )


@pytest.fixture(scope="module")
def digits():
    """Training pictures with their labels, and 1,000 test pictures."""
    (pixels, labels), test = (
        pictures("mnist", (1, 28, 28), n, s) for n, s in ((6400, "train"), (1000, "test"))
    )
    return torch.from_numpy(pixels) / 255, torch.from_numpy(labels), test[0] / np.float32(255)


def trained(make, digits):
    torch.manual_seed(0)
    network = make()
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for x, labels in zip(digits[0].split(64), digits[1].split(64), strict=True):
        optimizer.zero_grad()
        F.cross_entropy(network(x), labels).backward()
        optimizer.step()
    return network.eval()


def check(path, reference, digits, thorough):
    model = api.load(path)
    # Some pictures in 1,000 are near ties, and several of them may be among the first 100.
    count, least = (1000, 0.995) if thorough else (100, 0.97)
    if thorough and api.simulate(model, fps=1000, real=digits[2][:8])["verified"]["frames"] != 8:
        pytest.fail("the hardware did not give every frame")
    assert agreement(model, path, reference, digits[2][:count]) >= least
    return model


THOROUGH = pytest.mark.parametrize("thorough", [False, pytest.param(True, marks=SLOW)])


@THOROUGH
@pytest.mark.parametrize("fixed_point", [True, False])
def test_fresh_brevitas_exports(digits, tmp_path, fixed_point, thorough):
    network, example = trained(lambda: Quantized(fixed_point), digits), digits[0][:1]
    with warnings.catch_warnings(action="ignore"):
        brevitas.export.export_qonnx(network, example, export_path=str(tmp_path / "qonnx.onnx"))
        brevitas.export.export_onnx_qcdq(
            network, example, export_path=str(tmp_path / "qcdq.onnx"), dynamo=False
        )
    for name, reference in (("qonnx", executor), ("qcdq", runtime)):
        model = check(tmp_path / f"{name}.onnx", reference, digits, thorough)
        assert model.provenance["greatest_difference"] <= (not fixed_point)


TIES = pytest.mark.xfail(raises=AssertionError, reason="float errors decide an average pool's ties")


@pytest.mark.parametrize("thorough", [False, pytest.param(True, marks=[SLOW, TIES])])
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_static_quantization_by_onnx_runtime(digits, tmp_path, per_channel, thorough):
    class Reader(quantization.CalibrationDataReader):
        frames = iter(digits[0][:100].numpy())

        def get_next(self):
            return next(({"x": frame[None]} for frame in self.frames), None)

    plain, path = tmp_path / "plain.onnx", tmp_path / "static.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            trained(Plain, digits), (digits[0][:1],), plain, input_names=["x"], dynamo=False
        )
    kind = quantization.QuantType.QUInt8 if per_channel else quantization.QuantType.QInt8
    quantization.quantize_static(
        plain, path, Reader(), per_channel=per_channel, activation_type=kind
    )
    assert check(path, runtime, digits, thorough).tail.function == "softmax"


def test_a_float_module_keeps_its_labels_at_8_bits(digits):
    model = api.quantize(trained(Plain, digits), (1, 28, 28), api.ImportSettings(data_set("mnist")))
    facts = model.provenance
    assert facts["source_accuracy"] > 0.8 and facts["label_agreement"] >= 0.98
