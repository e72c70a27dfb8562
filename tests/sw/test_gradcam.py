import numpy as np

from sw import zoo
from sw.gradcam import gradcam, last_map
from sw.graph import Graph
from sw.model import load_model
from sw.operators import GlobalPool, Multiply, TensorType


def test_after_a_global_pool_it_is_the_class_activation_map():
    rng, graph = np.random.default_rng(0), Graph(TensorType(5, 4, 6, 0, 255))
    weights, frame = rng.integers(-8, 8, (3, 5, 1, 1)), rng.integers(0, 256, (5, 4, 6))
    graph.append("sum", GlobalPool(mode="sum"))
    graph.append("dense", Multiply(weights=weights, weight_bits=4))
    for label in range(3):
        wanted = (weights[label] * frame).sum(0).clip(0)
        assert np.allclose(gradcam(graph, "input", frame, label), wanted / max(1, wanted.max()))


def test_it_looks_at_the_last_map_with_rows_and_columns():
    graphs = (load_model(zoo.find_model(name)).graph for name in ("q_a2nn_4bit", "n_half_gtsrb"))
    assert [graph.types[last_map(graph)].shape for graph in graphs] == [(64, 8, 8), (64, 19, 19)]
