"""Imported models against ONNX Runtime and the qonnx executor."""

import numpy as np
import onnx
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.util.cleanup import cleanup_model

from gen import api
from sw.errors import InputError, VerificationError
from sw.importing import products
from sw.importing.onnx_model import import_onnx, import_proto
from sw.importing.settings import ImportSettings
from sw.importing.source import QONNX
from tests.onnx_graphs import Net, RandomQdq, runtime

RNG = np.random.default_rng


def imported(model, **options):
    return import_proto(model, "test", ImportSettings(**options), False)


def executor(model, frames):
    wrapper = cleanup_model(ModelWrapper(model, make_deepcopy=True))
    name, result = wrapper.graph.input[0].name, wrapper.graph.output[0].name
    return np.concatenate([execute_onnx(wrapper, {name: f[None]})[result] for f in frames])


def both(model, frames, reference=runtime, **options):
    theirs = reference(model, frames)
    return api.run(imported(model, **options), frames).reshape(theirs.shape), theirs


@settings(max_examples=60)
@given(st.integers(0, 1 << 32))
@example(36952)  # It adds values whose scales are as 3 to 4.
def test_random_graphs_with_powers_of_two_are_exact(seed):
    drawn = RandomQdq(seed, powers_of_two=True)
    assert np.array_equal(*both(drawn.model, drawn.frames))


@settings(max_examples=40)
@given(st.integers(0, 1 << 32))
def test_random_graphs_with_any_scales_nearly_always_give_the_same_codes(seed):
    drawn = RandomQdq(seed, powers_of_two=False)
    ours, theirs = both(drawn.model, drawn.frames)
    assert np.mean(abs(ours - theirs) > drawn.step / 2) < 0.1


@pytest.mark.parametrize(
    "seed", [8, 11, *(pytest.param(n, marks=pytest.mark.slow) for n in (3, *range(12, 19)))]
)
def test_random_graphs_equal_the_golden_model_in_hardware(seed):
    drawn = RandomQdq(seed, powers_of_two=seed % 4 != 2)
    assert (
        api.simulate(imported(drawn.model), fps=1000, real=drawn.frames)["verified"]["frames"] == 12
    )


def quant(net, x, scale, bits, zero=0.0, domain=QONNX, **more):
    return net.Quant(
        x, scale, zero, float(bits), domain=domain, **{"signed": 1, "narrow": 0} | more
    )


def small_qonnx(ending, seed=0):
    net, rng = Net([1, 2, 5, 5], opset=13), RNG(seed)
    weights = quant(net, rng.normal(size=(3, 2, 3, 3)), 0.25, 4, domain="onnx.brevitas")
    ending(net, net.Conv(quant(net, "x", 0.25, 5, domain="finn.custom_op.general"), weights))
    return net.model(), rng.normal(size=(6, 2, 5, 5)).astype(np.float32)


@pytest.mark.parametrize(
    "ending",
    [
        *(lambda net, x, mode=mode: quant(net, x, 0.25, 7, rounding_mode=mode)
          for mode in ("ROUND", "FLOOR", "CEIL", "UP", "DOWN", "HALF_UP", "HALF_DOWN")),
        lambda net, x: quant(net, x, 0.25, 6, 3.0, signed=0, narrow=1),
        lambda net, x: quant(net, x, np.array([0.5, 0.25, 2]).reshape(3, 1, 1), 5),
        lambda net, x: quant(net, x, 0.5, 1),
        lambda net, x: quant(net, net.Relu(quant(net, x, 0.125, 8)), 0.25, 8),
        lambda net, x: net.BipolarQuant(net.Sub(0.3, x), 0.5, domain=QONNX),
        lambda net, x: net.Trunc(
            quant(net, x, 0.125, 8), 0.125, 0.0, 8.0, 5.0, domain=QONNX, rounding_mode="FLOOR"),
        lambda net, x: net.MultiThreshold(
            x, np.sort(RNG(0).normal(0, 3, (3, 7))), domain=QONNX, out_dtype="INT4",
            out_scale=2.0, out_bias=-7.0),
        lambda net, x: quant(net, net.Tanh(net.Mul(x, 0.25)), 2.0**-5, 6),
    ],
)  # fmt: skip
def test_each_kind_of_qonnx_quantizer_is_exact(ending):
    ours, theirs = both(*small_qonnx(ending), executor)
    assert np.array_equal(ours, theirs) and len(np.unique(ours)) > 1


@pytest.mark.parametrize(("zero", "narrow"), [(0.0, 0), (0.0, 1), (1.0, 1)])
def test_ties_and_a_second_rounding_are_exact_in_hardware(zero, narrow):
    def ending(net, x):
        x = quant(net, x, 0.125, 7, zero, narrow=narrow)
        return quant(net, x, 0.25, 8) if zero else x

    proto, frames = small_qonnx(ending)
    model = imported(proto)
    assert [node.op.op for node in model.graph.nodes][1:] == [
        "even_rescale",
        *["threshold"] * bool(zero),
    ]
    assert len(api.simulate(model, fps=1000, real=frames)["stages"]) == 1


def test_channels_last_with_groups_and_a_softmax(tmp_path):
    net, rng = Net(["n", 6, 7, 4]), RNG(0)
    x = net.Pad(
        net.qdq(net.Sub("x", rng.normal(size=4)), 2.0**-4), np.array([0, 1, 0, 0, 0, 0, 1, 0])
    )
    x = net.Conv(
        net.Transpose(x, perm=[0, 3, 1, 2]), rng.integers(-8, 8, (6, 2, 3, 3)) / 16, group=2
    )
    x = net.Transpose(
        net.qdq(net.MaxPool(net.Relu(x), kernel_shape=[2, 2]), 2.0**-3), perm=[0, 2, 3, 1]
    )
    x = net.Gemm(
        net.Reshape(x, np.array([1, -1])), rng.integers(-8, 8, (120, 3)) / 256, rng.normal(size=3)
    )
    net.Softmax(x)
    frames = rng.normal(size=(20, 4, 6, 7)).astype(np.float32)
    api.save(imported(net.model()), tmp_path / "model.yaml")
    ours = api.run(api.load(tmp_path), frames)[:, :, 0, 0]
    assert np.allclose(ours, runtime(net.model(), frames.transpose(0, 2, 3, 1).copy()), atol=1e-3)


def test_a_long_row_and_a_dense_layer_over_more_than_a_kernel():
    net, rng = Net([1, 2, 50]), RNG(0)
    x = net.Conv(
        net.qdq("x", 2.0**-4), rng.integers(-8, 8, (3, 2, 5)) / 16, pads=[2, 1], strides=[2]
    )
    net.MatMul(net.Flatten(net.qdq(x, 2.0**-3)), rng.integers(-8, 8, (75, 4)) / 8)
    frames, model = rng.normal(size=(8, 2, 1, 50)).astype(np.float32), imported(net.model())
    assert np.array_equal(api.run(model, frames)[:, :, 0, 0], runtime(net.model(), frames[:, :, 0]))
    assert api.simulate(model, fps=1000, real=frames)["verified"]["frames"] == 8


def test_a_float_network_is_calibrated_or_else_refused(tmp_path):
    net, rng = Net([1, 2, 6, 6]), RNG(0)
    x = net.LeakyRelu(
        net.Conv("x", rng.normal(size=(4, 2, 3, 3)), rng.normal(size=4), pads=[1] * 4)
    )
    x = net.Concat(x, net.Add(x, net.Conv(x, rng.normal(size=(4, 1, 1, 1)), group=4)), axis=1)
    net.Sigmoid(net.Mul(net.AveragePool(x, kernel_shape=[3, 3]), 0.1))
    np.save(tmp_path / "frames.npy", frames := rng.normal(size=(30, 2, 6, 6)).astype(np.float32))
    with pytest.raises(InputError, match=r"float parts, such as 'conv0'.*--data"):
        imported(net.model())
    assert np.allclose(*both(net.model(), frames, data=tmp_path / "frames.npy"), atol=0.01)


def test_an_import_that_differs_from_its_source_fails(monkeypatch):
    honest = products.padded
    monkeypatch.setattr(products, "padded", lambda *given: (*honest(*given)[:2], 1))
    net = Net([1, 1, 4, 4])
    net.qdq(net.Conv(net.qdq("x", 0.25), np.ones((1, 1, 3, 3)), pads=[1] * 4), 0.25)
    with pytest.raises(VerificationError, match="'dequantizelinear4' differs"):
        imported(net.model())


@pytest.mark.parametrize("stranger", [False, True])
def test_every_unsupported_node_is_listed_at_once(stranger):
    net, weights = Net([1, 1, 8, 8]), np.ones((1, 1, 3, 3))
    x = net.Conv(net.Exp(net.qdq("x", 0.5)), weights, strides=[1, 2])
    x = net.Mul(
        net.Softmax(net.Pad(x, np.array([0, 0, 1, 1] * 2), mode="reflect")), RNG(0).normal(size=5)
    )
    net.Abs(net.Magic(x, domain="elsewhere") if stranger else net.Mul(x, x))
    with pytest.raises(InputError) as refusal:
        imported(net.model())
    names = (
        ["exp2", "magic7", "abs8"]
        if stranger
        else ["exp2", "conv3", "pad4", "softmax5", "mul6", "mul7", "abs8"]
    )
    assert [line.split("'")[1] for line in str(refusal.value).splitlines()[1:]] == names


@pytest.mark.parametrize(
    ("shape", "message"),
    [([1, 3, "height", "width"], "dynamic size"), ([1, 3, 1 << 15, 1 << 15], "past the limit"),
     ([5], "a batch")],
)  # fmt: skip
def test_unusable_inputs_are_refused(shape, message):
    net = Net(shape)
    net.Relu("x")
    with pytest.raises(InputError, match=message):
        imported(net.model())


def test_a_few_bytes_cannot_ask_for_a_huge_constant():
    net = Net([1, 4])
    net.Add("x", net.ReduceSum(net.ConstantOfShape(np.array([1 << 20, 1 << 20]))))
    with pytest.raises(InputError, match=r"ConstantOfShape|past the limit"):
        imported(net.model())


def test_files_that_are_cut_short_or_too_large_are_refused(tmp_path):
    content, path = small_qonnx(lambda net, x: x)[0].SerializeToString(), tmp_path / "cut.onnx"
    for size in range(0, len(content) - 70, 7):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match="cut short"):
            import_onnx(path)
    with path.open("wb") as file:
        file.truncate(1 << 30)
    with pytest.raises(InputError, match="larger than the limit"):
        import_onnx(path)


def test_a_damaged_file_imports_or_gets_a_clear_error(tmp_path):
    rng, path, refused = RNG(0), tmp_path / "damaged.onnx", 0
    contents = [RandomQdq(seed, True).model.SerializeToString() for seed in range(4)]
    contents.append(small_qonnx(lambda net, x: quant(net, x, 0.5, 4))[0].SerializeToString())
    for content in map(bytearray, contents * 30):
        content[rng.integers(len(content))] ^= 1 << rng.integers(8)
        path.write_bytes(content)
        try:
            import_onnx(path)
        except InputError, VerificationError:
            refused += 1
    assert refused > 30


def test_an_output_in_another_order_is_refused():
    net = Net([1, 2, 4, 4])
    x = net.MaxPool(net.qdq("x", 0.5), kernel_shape=[2, 2])
    net.Concat(x, x, axis=2)
    with pytest.raises(InputError, match="NCHW or NHWC"):
        imported(net.model())


def test_side_data_must_be_whole_and_beside_its_file(tmp_path):
    (proto, frames), path = small_qonnx(lambda net, x: x), tmp_path / "in" / "side.onnx"
    path.parent.mkdir()
    expected = api.run(imported(proto), frames)
    onnx.save(proto, path, save_as_external_data=True, location="side.data", size_threshold=0)
    assert np.array_equal(api.run(import_onnx(path), frames), expected)
    side = path.with_suffix(".data")
    (tmp_path / side.name).write_bytes(side.read_bytes())
    side.write_bytes(side.read_bytes()[:-9])
    with pytest.raises(InputError):
        import_onnx(path)
    path.write_bytes(path.read_bytes().replace(b"side.data", b"../s.data"))
    (tmp_path / side.name).rename(tmp_path / "s.data")
    with pytest.raises(InputError, match="outside"):
        import_onnx(path)
