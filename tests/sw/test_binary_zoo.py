"""The bundled binary models are what the paper, their checkpoints and the docs say."""

import numpy as np
import pytest
from safetensors.torch import load_file

from sw import golden, zoo
from sw.data import open_dataset
from sw.data.samples import load_labels, load_pixels
from sw.inputs import spread
from sw.model import load_model
from sw.nn.binary import SignNorm
from sw.nn.export import export
from sw.operators import Rescale, SignPlus, Xnor
from sw.recipe import load_recipe
from sw.training.batches import Pictures
from sw.training.methods import method_for
from sw.training.scoring import predict

LEAST_ACCURACY = {"n_half_gtsrb": 0.968, "bnn_gtsrb": 0.977, "bnn_gtsrb_tiny": 0.93}
PAPERS_WEIGHTS = 286_536


def bundled_network(name):
    loss = method_for(load_recipe(zoo.find_recipe(name)), 43).loss("training")
    loss.load_state_dict(load_file(zoo.find_model(name).with_name("training.safetensors")))
    return loss.network.eval()


def weights_of(graph):
    return sum(node.op.weights.size for node in graph.nodes if isinstance(node.op, Xnor))


def test_n_half_is_the_papers_network():
    graph = load_model(zoo.find_model("n_half_gtsrb")).graph
    assert (weights_of(graph), graph.operations_per_frame) == (PAPERS_WEIGHTS, 101_496_960)
    assert (graph.input.shape, graph.input.bits) == ((1, 128, 128), 1)
    assert [graph.types[f"conv{n}_pool"].shape for n in range(1, 7)] == [
        (8, 62, 62), (16, 29, 29), (32, 24, 24), (64, 19, 19), (128, 1, 172), (43, 1, 77),
    ]  # fmt: skip
    fused = [node.op for node in graph.nodes if isinstance(node.op, SignPlus)]
    assert sum(len(op.lower) for op in fused) == 248 and {op.limit for op in fused} == {31}


@pytest.mark.parametrize("name", LEAST_ACCURACY)
def test_each_is_its_checkpoints_export_with_few_binary_weights_and_no_scaling(name):
    model = load_model(zoo.find_model(name))
    exported = export(bundled_network(name), model.graph.input.shape)
    assert exported.fingerprint() == model.fingerprint()
    assert weights_of(model.graph) <= PAPERS_WEIGHTS
    assert not any(isinstance(node.op, Rescale) for node in model.graph.nodes)


@pytest.mark.parametrize("count", [200, pytest.param(12_630, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", LEAST_ACCURACY)
def test_the_golden_model_equals_the_network_fused_or_not(gtsrb, name, count):
    model, network = load_model(zoo.find_model(name)), bundled_network(name)
    samples = spread(open_dataset(gtsrb).test, count)
    pixels, labels = load_pixels(samples, model.picture_shape), load_labels(samples, model.classes)
    pictures = Pictures(pixels, labels, model.preprocess)
    parts = np.array_split(pixels, count // 200)
    scores = np.concatenate([golden.run(model.graph, model.encode(part)) for part in parts])
    real = np.ldexp(scores[:, :, 0, 0], model.output_exponent)
    assert len(real) == count and np.array_equal(real, predict(network, pictures))
    for layer in network.modules():
        if isinstance(layer, SignNorm):
            layer.frozen = False
    assert np.array_equal(real, predict(network, pictures))
    sampling = 0.03 if count == 200 else 0
    assert (model.labels(scores) == labels).mean() >= LEAST_ACCURACY[name] - sampling
