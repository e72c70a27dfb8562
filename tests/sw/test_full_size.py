"""The papers' networks, untrained: their sizes, their activations, and their plans."""

import numpy as np
import pytest
from PIL import Image

from gen.boards import load_board
from gen.planner import make_plan
from sw import golden, zoo
from sw.data import open_dataset
from sw.data.samples import load_pixels
from sw.inputs import spread
from sw.operators import Scaling, Threshold, Weighted
from sw.recipe import load_recipe
from sw.training.run import train
from tests.conftest import data_set


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Two classes of five, which keeps calibration short."""
    folder = tmp_path_factory.mktemp("scenes")
    pixels = load_pixels(spread(open_dataset(data_set("ucmerced")).train, 10), (3, 224, 224))
    for number, picture in enumerate(pixels):
        (folder / str(number % 2)).mkdir(exist_ok=True)
        Image.fromarray(picture.transpose(1, 2, 0)).save(folder / str(number % 2) / f"{number}.png")
    return folder, pixels


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "bits", "operations", "mebibytes"),
    [
        ("q_a2nn_resnet18_4bit", 4, 1.81e9, 5.33), ("q_a2nn_resnet18_4bit", 6, 1.81e9, 7.99),
        ("q_a2nn_resnet18_4bit", 8, 1.81e9, 10.66), ("q_a2nn_vgg11_4bit", 4, 7.49e9, 4.40),
        ("planenet_1_0", 8, 111.1e6, 0.419),
    ],
)  # fmt: skip
def test_it_has_the_papers_size_varied_values_and_a_loop(
    scenes, tmp_path, name, bits, operations, mebibytes
):
    settings = [f"quantization.bits={bits}"] * name.startswith("q_a2nn")
    recipe = load_recipe(zoo.find_recipe(name), settings, epochs=0)
    model = train(recipe, scenes[0], tmp_path)
    graph = model.graph
    weights = sum(node.op.weights.size for node in graph.nodes if isinstance(node.op, Weighted))
    assert graph.operations_per_frame == pytest.approx(operations, rel=0.005)
    assert weights * bits / 8 / 2**20 == pytest.approx(mebibytes, rel=0.005)
    batches = [*golden.trace(graph, model.encode(scenes[1][:5]))]
    for node in graph.nodes[:-1]:
        if isinstance(node.op, Threshold | Scaling):
            counts = np.unique([values[node.name] for values in batches], return_counts=True)[1]
            assert len(counts) >= 5 and counts.max() < 0.85 * counts.sum(), node.name
    assert make_plan(graph, load_board("ulx3s-85f"), "max").core.loop
