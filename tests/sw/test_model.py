import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sw import golden
from sw.errors import InputError
from sw.graph import Graph
from sw.model import Model, load_model, save_model
from sw.operators import (
    Add,
    Concat,
    Depthwise,
    LeakyRescale,
    MaxPool,
    Multiply,
    Rescale,
    SignPlus,
    SumPool,
    TensorType,
    Threshold,
    Xnor,
)
from tests.graphs import (
    frames_for,
    random_binary_graph,
    random_branching_graph,
    random_graph,
    tiny_classifier,
)

seeds = st.integers(0, 1 << 32)


@settings(max_examples=75)
@given(seeds, st.sampled_from([random_graph, random_binary_graph, random_branching_graph]))
def test_a_saved_model_computes_the_same_within_its_ranges(tmp_path_factory, seed, draw):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("model") / "m.yaml"
    model = Model(draw(rng, 3))
    save_model(model, path)
    loaded, frames = load_model(path), frames_for(rng, model.graph.input)
    assert loaded.fingerprint() == model.fingerprint()
    (values,) = golden.trace(loaded.graph, frames)
    assert np.array_equal(values[model.graph.nodes[-1].name], golden.run(model.graph, frames))
    for name, tensor in loaded.graph.types.items():
        assert values[name].shape[1:] == tensor.shape
        assert tensor.low <= values[name].min() <= values[name].max() <= tensor.high
        assert not ((values[name] - tensor.low) % tensor.step).any()


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (Threshold(thresholds=np.array([[-1, 2, 2]]), signs=np.array([1])), [0, 1, 1, 3]),
        (Threshold(thresholds=np.array([[1]]), signs=np.array([-1]), low=-4), [-3, -3, -4, -4]),
        (
            Rescale(scales=np.array([3]), offsets=np.array([0]), shift=1, low=-4, high=2),
            [-4, -2, 1, 2],
        ),
        (MaxPool(kernel=2, stride=1, padding=(1, 1, 0, 0)), [-3, -1, 1, 2]),
        (Xnor(weights=np.array([[[[1, -1]]]]), padding=(0, 1, 0, 0), pad_value=2), [5, -2, -2, -1]),
        (
            SignPlus(lower=np.array([-2]), upper=np.array([1]), signs=np.array([-1]), limit=2),
            [-1, -1, -1, 1],
        ),
        (
            Multiply(
                weights=np.array([[[[2, -3]]]]), weight_bits=3, dilation=2, padding=(0, 0, 0, 2)
            ),
            [-9, -8, 2, 4],
        ),
        (Depthwise(weights=np.array([[[[2]]], [[[-1]]]]), weight_bits=3, stride=2), [-6, 2, 3, -1]),
        (SumPool(kernel=(1, 2), stride=1, padding=(0, 1, 0, 0)), [-3, -4, 0, 3]),
        (
            LeakyRescale(
                scales=np.array([4]), offsets=np.array([0]), shift=1, low=-9, high=3, slope=64
            ),
            [-1, 0, 2, 3],
        ),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_operators_on_worked_examples(op, expected):
    graph = Graph(TensorType(1, 1, 4, -3, 2))
    graph.append("op", op)
    assert golden.run(graph, np.array([[[[-3, -1, 1, 2]]]])).ravel().tolist() == expected


@pytest.mark.parametrize(
    ("op", "inputs", "cause"),
    [
        (Add(), ["input", "half"], "two inputs of one shape"),
        (Add(), ["half"], "two inputs of one shape"),
        (Concat(), ["input", "half"], "inputs of one size"),
        (Concat(), ["half"] * 65, "at most 64 inputs"),
        (Depthwise(weights=np.ones((3, 1, 1, 1), int), weight_bits=2), [], "a multiple of 2"),
        (Multiply(weights=np.full((1, 2, 1, 1), 8), weight_bits=4), [], "past 4 signed bits"),
        (Multiply(weights=np.ones((1, 2, 2, 2), int), weight_bits=2, dilation=2), [], "3x3 kernel"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_layer_that_does_not_suit_its_inputs_is_refused(op, inputs, cause):
    graph = Graph(TensorType(2, 4, 4, 0, 3))
    graph.append("half", MaxPool(kernel=2, stride=2))
    with pytest.raises(InputError, match=f"layer 'bad': .*{cause}"):
        graph.append("bad", op, *inputs)


def test_the_fingerprint_follows_the_wiring():
    def fingerprint(*inputs):
        graph = Graph(TensorType(1, 2, 2, 0, 3))
        graph.append("pool", MaxPool(kernel=1, stride=1))
        graph.append("both", Concat(), *inputs)
        return Model(graph).fingerprint()

    assert fingerprint("input", "pool") != fingerprint("pool", "input")


def test_class_names_stay_text(tmp_path):
    names = ["no", "1e3", "a: 'b' # é\n"]
    save_model(Model(tiny_classifier(), classes=names), tmp_path / "m.yaml")
    assert load_model(tmp_path / "m.yaml").classes == names


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format: 1", "format: 2", "must say `format: 1`"),
        ("format: 1", "format: [1", "not valid YAML"),
        ("format: 1", "format: 1\nformat: 1", "duplicate key"),
        ("format: 1", "format: &a 1\nx: *a", "alias"),
        ("format: 1", "format: " + "[" * 999 + "]" * 999, "nested"),
        ("shape: [3, 6, 6]", "shape: [4, 6, 6]", "layer 'first': its weights are for 3 channels"),
        ("shape: [3, 6, 6]", "shape: [3, 99999, 99999]", "past the limit"),
        ("weight_bits: 4", "weight_bits: 2", "more than 2 bits"),
        ("op: adder", "op: conv", "layer 'first'.*conv"),
        ("stride: 1", "strides: 1", "strides"),
        ("inputs: [pool]", "inputs: [poool]", "an earlier layer, not 'poool'"),
        ("inputs: [pool]", "inputs: [pool, pool]", "one earlier layer"),
        ("inputs: [pool]", "inputs: [first_norm]", "nothing uses the layer 'pool'"),
        ("name: first\n", "name: other\n", "no arrays in the weights file .unlike .first."),
        ("classes: []", "classes: [a]", "1 class names for 3 outputs"),
        ("file: m.safetensors", "file: ../m.safetensors", "weights.file"),
        ("file: m.safetensors", "file: gone", "needs its weights file"),
        ("file: m.safetensors", "file: m.yaml", "damaged or from another model"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_model_names_its_fault(tmp_path, old, new, cause):
    save_model(Model(tiny_classifier()), path := tmp_path / "m.yaml")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=cause):
        load_model(path)
