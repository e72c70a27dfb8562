import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, settings
from PIL import Image

# Test processes already fill the cores, and spinning thread pools would only fight them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("LUTLOOM_CACHE", "off")

# Most examples are seeds, and shrinking one only runs more simulations.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, phases=[Phase.generate]
)
settings.load_profile("seeded")

DATA = Path(__file__).parents[2] / "shared" / "data"

RECIPE = """
picture: {size: [8, 8]}
network:
  layers:
    - {kind: adder, filters: 6}
    - {kind: max_pool}
    - {kind: adder, filters: 5, stride: 2}
augment: [mirror, rotate]
teacher: {epochs: 6, learning_rate: 0.1, batch: 8}
student: {epochs: 3, learning_rate: 0.01, batch: 8}
"""


BINARY_RECIPE = """
picture: {size: [10, 10], channels: 3, steps: [-0.5, 0.5]}
network:
  blocks:
    - {filters: 8, padding: 1, pool: 2}
    - {filters: 9, padding: 1, pad_value: 0, pool: 2, pool_stride: 1, bits: 2}
    - {filters: 12, dimensions: 1, kernel: 4, pool: 3, pool_stride: 2}
  half: {dimensions: 1, kernel: 2, pool: 2}
augment: [warp, erase]
training: {epochs: 8, learning_rate: 0.01, batch: 8}
"""


PLANE_RECIPE = """
picture: {size: [9, 10]}
network:
  bottlenecks:
    - {filters: 7, expansion: 3, stride: 2}
    - {filters: 7, expansion: 2, dilation: 2, k2: 2}
  head: 12
augment: [mirror, shift]
training: {epochs: 6, learning_rate: 0.05, batch: 8}
"""

MIXED_RECIPE = """
picture: {size: [8, 8]}
network:
  layers:
    - {kind: conv, filters: 6}
    - {kind: residual, layers: [{kind: adder, filters: 6}, {kind: adder, filters: 6}]}
    - {kind: residual, layers: [{kind: adder, filters: 5, stride: 2}]}
    - {kind: average_pool}
  head: flatten
  classifier: conv
teacher: {epochs: 6, learning_rate: 0.03, batch: 8}
student: {epochs: 2, learning_rate: 0.003, batch: 8}
"""


SEGMENTER_RECIPE = """
picture: {size: [16, 24]}
network:
  stem: 6
  bottlenecks: [{filters: 6, expansion: 2, stride: 2}]
  head: null
  pyramid: {bins: [1, 2], filters: 6}
augment: [mirror, zoom, light]
training: {epochs: 12, learning_rate: 0.05, batch: 4}
"""


def data_set(name):
    if not (DATA / name).is_dir():
        pytest.skip(f"there is no ../shared/data/{name}")
    return DATA / name


@pytest.fixture
def eurosat():
    return data_set("eurosat")


@pytest.fixture
def gtsrb():
    return data_set("gtsrb")


@pytest.fixture
def cifar10():
    return data_set("cifar10_jpeg")


def recipe_fixture(text):
    @pytest.fixture(scope="session")
    def recipe(tmp_path_factory):
        (path := tmp_path_factory.mktemp("recipe") / "recipe.yaml").write_text(text)
        return path

    return recipe


tiny_recipe, binary_recipe = recipe_fixture(RECIPE), recipe_fixture(BINARY_RECIPE)
plane_recipe, mixed_recipe = recipe_fixture(PLANE_RECIPE), recipe_fixture(MIXED_RECIPE)
segmenter_recipe = recipe_fixture(SEGMENTER_RECIPE)


@pytest.fixture
def patches(tmp_path):
    """Laid out as VOC is: a green and a blue patch on red, and a top row without labels."""
    rng, folder = np.random.default_rng(0), tmp_path / "patches"
    for name in ("JPEGImages", "SegmentationClass"):
        (folder / name).mkdir(parents=True)
    for number in range(40):
        mask = np.zeros((32, 48), np.uint8)
        for label, (top, left) in enumerate(rng.integers(0, [16, 28], (2, 2)), 1):
            mask[top : top + 16, left : left + 20] = label
        pixels = rng.integers(40, 140, (32, 48, 3)) + 90 * np.eye(3, dtype=int)[mask]
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "JPEGImages" / f"{number}.jpg")
        mask[0] = 255
        (picture := Image.fromarray(mask)).putpalette(rng.bytes(768))
        picture.save(folder / "SegmentationClass" / f"{number}.png")
    (folder / "classes.txt").write_text("red\ngreen\nblue\nvoid\n")
    return folder


@pytest.fixture
def colours(tmp_path):
    """Class folders of noisy red, green and blue pictures."""
    rng = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green", "blue"]):
        (folder := tmp_path / "colours" / name).mkdir(parents=True)
        for number in range(30):
            pixels = rng.integers(40, 140, (10, 10, 3)) + 90 * (np.arange(3) == channel)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
    return tmp_path / "colours"
