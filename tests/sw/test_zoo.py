"""The bundled models are what their recipes, checkpoints and the docs say."""

import numpy as np
import pytest
from safetensors.torch import load_file

from sw import golden, zoo
from sw.data import open_dataset
from sw.data.samples import load_labels, load_pixels
from sw.model import load_model
from sw.nn.export import export
from sw.nn.network import build_network
from sw.operators import Adder
from sw.protocol import model_tag
from sw.recipe import load_recipe
from sw.training.batches import Pictures
from sw.training.scoring import measure, predict

NAME = "q_a2nn_4bit.yaml"


def bundled_network(phase):
    network = build_network(load_recipe(zoo.find_recipe(NAME)), 10, quantized=phase == "student")
    state = load_file(zoo.find_model(NAME).with_name(f"{phase}.safetensors"))
    network.load_state_dict(
        {k.removeprefix("network."): v for k, v in state.items() if k != "heat"}
    )
    return network.eval()


@pytest.mark.parametrize("name", zoo.models())
def test_each_model_came_from_the_recipe_of_its_name(name):
    provenance = load_model(zoo.find_model(name)).provenance
    assert provenance["trained"]
    assert provenance["recipe"] == load_recipe(zoo.find_recipe(name)).model_dump(mode="json")


def test_the_adder_model_is_4_bit_and_is_its_checkpoints_export():
    model = load_model(zoo.find_model(NAME))
    graph = model.graph
    layers = [node for node in graph.nodes if isinstance(node.op, Adder)]
    assert [node.op.weight_bits for node in layers] == [4] * 5
    assert [graph.types[node.inputs[0]].bits for node in layers] == [8, 4, 4, 4, 4]
    assert sum(map(graph.operations, layers)) >= 10_000_000
    assert (
        export(bundled_network("student"), graph.input.shape).fingerprint() == model.fingerprint()
    )


def test_the_adder_models_tag_is_the_one_in_bitstreams_already_built():
    assert model_tag(load_model(zoo.find_model(NAME))).to_bytes(4, "little").hex() == "f23a51d2"


def test_the_network_equals_the_golden_model_on_all_test_pictures(eurosat):
    model, samples = load_model(zoo.find_model(NAME)), open_dataset(eurosat).test
    pixels, labels = (
        load_pixels(samples, model.graph.input.shape),
        load_labels(samples, model.classes),
    )
    pictures = Pictures(pixels, labels, model.preprocess)
    scores = np.concatenate(
        [golden.run(model.graph, model.encode(part)) for part in np.split(pixels, 10)]
    )
    real = np.ldexp(scores[:, :, 0, 0], model.output_exponent)
    assert len(real) == 5400 and np.array_equal(real, predict(bundled_network("student"), pictures))
    ours = (model.labels(scores) == labels).mean()
    assert ours >= max(0.95, measure(bundled_network("teacher"), pictures)["accuracy"] - 0.015)
