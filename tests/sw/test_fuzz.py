"""Damaged models, recipes, pictures and messages give a result or a clear error."""

import copy
import resource
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sw import golden, protocol, zoo
from sw.errors import InputError
from sw.files import read_yaml
from sw.model import Model, load_model, save_model
from sw.preprocess import Preprocess
from sw.recipe import load_recipe, recipe_from
from sw.training.methods import method_for
from tests.graphs import frames_for, random_binary_graph, random_branching_graph
from tests.sw.test_pictures import COLOURED, read

SEEDS = st.integers(0, 1 << 32)
ODD_VALUES = [
    None, True, -1, 0, 1, 2, 3, 17, 255, 1 << 31, 10**30, 0.5, -1e300, float("nan"), "", "input",
    "add", "../x", "\0", [], [0], [1, 1], [[1]], [1, 1, 1, 1], {}, {"op": "add"}, {1: 2},
]  # fmt: skip


def places(part):
    keys = part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else []
    for key in keys:
        yield part, key
        yield from places(part[key])


def with_odd_values(rng, document):
    document = copy.deepcopy(document)
    for _ in range(rng.integers(1, 3)):
        found = [*places(document)]
        parent, key = found[rng.integers(len(found))]
        parent[key] = copy.deepcopy(ODD_VALUES[rng.integers(len(ODD_VALUES))])
        if rng.random() < 0.1:
            del parent[key]
    return document


def with_odd_bytes(rng, content):
    content = bytearray(content)
    for place in rng.integers(len(content), size=rng.integers(1, 4)):
        odd = rng.bytes(1) if rng.random() < 0.5 else bytes([rng.choice([*b"\0\xff&*!:[{'\n-?%"])])
        content[place : place + rng.choice([0, 1, 1, 1, 2])] = odd
    return bytes(content)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, rng, paths = tmp_path_factory.mktemp("models"), np.random.default_rng(0), []
    for number, draw in enumerate([random_binary_graph, random_branching_graph] * 2):
        graph = draw(rng, 2)
        ones = [1] * graph.input.channels
        paths.append(folder / f"{number}.yaml")
        save_model(Model(graph, preprocess=Preprocess(mean=ones, std=ones)), paths[-1])
    return paths


@settings(max_examples=200)
@given(SEEDS)
def test_a_damaged_model_is_refused_or_keeps_to_its_ranges(models, seed):
    rng = np.random.default_rng(seed)
    source = models[rng.integers(len(models))]
    if rng.random() < 0.3:
        content = with_odd_bytes(rng, source.read_bytes())
    else:
        content = repr(with_odd_values(rng, read_yaml(source))).replace("None", "null").encode()
    (path := source.with_name("damaged.yaml")).write_bytes(content)
    with suppress(InputError):
        graph = load_model(path).graph
        outputs = golden.run(graph, frames_for(rng, graph.input, 1))
        assert outputs.shape[1:] == graph.output.shape
        assert graph.output.low <= outputs.min() and outputs.max() <= graph.output.high


@settings(max_examples=200)
@given(SEEDS, st.sampled_from(["addernet_resnet8", "bnn_gtsrb_tiny", "pspnet_camvid"]))
def test_a_damaged_recipe_is_refused_or_makes_a_network(tmp_path_factory, seed, name):
    rng, source = np.random.default_rng(seed), zoo.find_recipe(name)
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    with suppress(InputError):
        if rng.random() < 0.3:
            path.write_bytes(with_odd_bytes(rng, source.read_bytes()))
            recipe = load_recipe(path)
        else:
            recipe = recipe_from(with_odd_values(rng, read_yaml(source)), name)
        assert method_for(recipe, 3).phases


@settings(max_examples=300)
@given(SEEDS, st.sampled_from(sorted(COLOURED)))
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_picture_is_refused_or_gives_pixels(seed, name):
    with suppress(InputError):
        assert read(with_odd_bytes(np.random.default_rng(seed), COLOURED[name])).shape == (4, 6, 3)


@settings(max_examples=300)
@given(SEEDS)
def test_a_damaged_identity_is_never_another(seed):
    identity = protocol.Identity(seed % (1 << 32), 512, 64, 4, 25_000_000)
    damaged = with_odd_bytes(np.random.default_rng(seed), identity.message())
    assert protocol.Identity.parse(damaged) in (None, identity)


LAYER = "{kind: conv, filters: 2048}, "
HUGE = {
    "the alias": "a: &a [1, 1]\n" + "".join(f"{n}: &a [*a, *a, *a]\n" for n in range(40)),
    "levels deep": "a: " + "[" * 100_000,
    "weights in all": f"picture: {{size: [4, 4]}}\nnetwork: {{layers: [{LAYER * 120}]}}\n",
    "values": "picture: {size: [1024, 1024]}\nnetwork: {layers: [{kind: adder, filters: 4096}]}\n",
}


@pytest.mark.parametrize("cause", HUGE)
def test_a_huge_recipe_is_refused_within_3_gb(colours, tmp_path, cause):
    schedule = "{epochs: 1, learning_rate: 1}"
    (path := tmp_path / "r.yaml").write_text(
        f"{HUGE[cause]}teacher: {schedule}\nstudent: {schedule}"
    )
    options = "--recipe", path, "--data", colours, "--out", tmp_path
    done = subprocess.run(
        [sys.executable, "-m", "gen", "train", *options],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30)),
        capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 2 and cause in done.stderr, done.stderr
