"""The bundled PlaneNets are what their checkpoints and the docs say, and other recipes export."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from gen.boards import load_board
from gen.evaluation import Exam
from gen.planner import make_plan
from gen.targets import open_target
from gen.verify import verify
from sw import golden, zoo
from sw.data import open_dataset
from sw.data.samples import load_labels, load_pixels
from sw.inputs import real_frames, spread
from sw.model import load_model
from sw.nn.export import export
from sw.operators import Add, Weighted
from sw.recipe import load_recipe
from sw.training.batches import Pictures
from sw.training.methods import method_for
from sw.training.scoring import predict
from tests.conftest import data_set

NAME = "planenet_cifar10"


def bundled_network(name=NAME, classes=10):
    loss = method_for(load_recipe(zoo.find_recipe(name)), classes).loss("training")
    loss.load_state_dict(load_file(zoo.find_model(name).with_name("training.safetensors")))
    return loss.network.eval()


def test_it_is_its_checkpoints_export_and_is_made_of_plane_bottlenecks():
    model = load_model(zoo.find_model(NAME))
    assert export(bundled_network(), (3, 32, 32)).fingerprint() == model.fingerprint()
    layers = [node.op for node in model.graph.nodes if isinstance(node.op, Weighted)]
    assert [op.op for op in layers] == ["depthwise", "multiply", "depthwise"] * 7 + ["multiply"] * 2
    assert [op.weight_bits for op in layers] == [5] * 22 + [8]
    assert sum(isinstance(node.op, Add) for node in model.graph.nodes) == 3


@pytest.mark.parametrize("count", [200, pytest.param(10_000, marks=pytest.mark.slow)])
def test_the_golden_model_equals_the_network(cifar10, count):
    model, samples = load_model(zoo.find_model(NAME)), spread(open_dataset(cifar10).test, count)
    pixels, labels = load_pixels(samples, model.picture_shape), load_labels(samples, model.classes)
    scores = golden.run(model.graph, model.encode(pixels))
    real = predict(bundled_network(), Pictures(pixels, labels, model.preprocess))
    assert np.array_equal(np.ldexp(scores[:, :, 0, 0], model.output_exponent), real)
    sampling = 0.05 if count == 200 else 0
    assert len(real) == count and (model.labels(scores) == labels).mean() >= 0.85 - sampling


def test_the_segmenter_is_its_checkpoints_export():
    exported = export(bundled_network("pspnet_camvid", 11), (3, 120, 160))
    assert exported.fingerprint() == load_model(zoo.find_model("pspnet_camvid")).fingerprint()


@pytest.mark.slow
def test_the_segmenter_reaches_45_percent_and_its_hardware_gives_the_same_masks():
    model, data = load_model(zoo.find_model("pspnet_camvid")), data_set("camvid")
    exam = Exam.of(model, data, None)
    with open_target(model, "golden", None) as runner:
        facts = exam.facts(exam.confusion(runner))
    assert facts["frames"] == 233 and facts["mean_iou"] >= 0.45
    plan = make_plan(model.graph, load_board("ulx3s-85f"))
    assert verify(plan, real_frames(model, data, 8)).frames == 8


@pytest.mark.parametrize(
    ("name", "kinds", "operations"),
    [
        ("small_cnn_int8", ["multiply"] * 4, 2_216_960),
        ("addernet_resnet8", ["multiply", *["adder"] * 8, "multiply"], 12_501_632),
    ],
)
def test_a_layer_recipe_equals_its_export(name, kinds, operations):
    torch.manual_seed(0)
    network = method_for(load_recipe(zoo.find_recipe(name)), 10).loss("student").network
    torch.optim.swa_utils.update_bn([x := torch.randn(8, 3, 32, 32)], network)
    model = export(network.eval(), (3, 32, 32))
    graph = model.graph
    assert [node.op.op for node in graph.nodes if isinstance(node.op, Weighted)] == kinds
    assert graph.operations_per_frame == operations
    scores = golden.run(graph, model.quantize(x.numpy()))[:, :, 0, 0]
    assert len(np.unique(scores)) > 40
    assert np.array_equal(np.ldexp(scores, model.output_exponent), network(x).detach().numpy())
