"""The tutorial's own commands, and a segmenter from its pictures to its masks."""

import contextlib
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gen import api
from sw.data import open_dataset
from sw.errors import InputError
from sw.inputs import encode_samples
from sw.recipe import load_recipe
from sw.training.run import train
from tests.gen.test_cli import lutloom

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


@pytest.mark.slow
def test_the_tutorial_ends_with_the_golden_models_answer(colours, tmp_path):
    pictures = colours.rename(tmp_path / "pictures")
    (pictures / "red").rename(pictures / r"$\nosuch{$")  # Not a formula for the plots.
    Image.open((pictures / "green").rename(pictures / "forest") / "0.png").save(
        pictures / "forest" / "a.jpg"
    )
    commands = [*map(shlex.split, re.findall(r"```sh\nlutloom (.*)", TUTORIAL.read_text()))]
    with contextlib.chdir(tmp_path):
        _, scored, _, answer = (lutloom(*command) for command in commands)
        assert answer == lutloom(*commands[-1], "--on", "golden")
    assert float(re.search(r"accuracy ([\d.]+)%", scored)[1]) > 90 and ": forest (" in answer
    for name in ("confusion", "weights", "gradcam"):
        assert np.ptp(Image.open(tmp_path / "runs/mine/pictures" / f"{name}.png")) == 255


def test_a_segmenter_learns_its_masks_and_its_hardware_draws_them(
    segmenter_recipe, patches, colours, tmp_path
):
    model = train(load_recipe(segmenter_recipe), patches, run := tmp_path / "run")
    facts = json.loads(lutloom("eval", "--model", run, "--data", patches, "--out", run, "--json"))
    assert facts["mean_iou"] > 0.7 and np.sum(facts["confusion"]) == 8 * 31 * 48
    assert [Path(path).stem for path in facts["pictures"]] == ["confusion", "weights", "masks"]
    assert "gives a mask" in lutloom("eval", "--model", run, "--data", colours, code=2)
    sample, drawn = open_dataset(patches).train[0], []
    for on in ("golden", "sim"):
        said = lutloom("run", "--model", run, "--on", on, "--masks", tmp_path / on, sample.content)
        drawn.append(np.asarray(Image.open(said.strip().partition(": ")[2])))
    assert np.array_equal(*drawn) and (drawn[0] == np.asarray(Image.open(sample.mask))).mean() > 0.8
    real = np.ldexp(encode_samples(model, [sample]), model.input_exponent)
    assert np.array_equal(api.run(model, real)[0, 0], drawn[0][::2, ::2])


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("network.pyramid.bins=[3]", "3 bins do not cut a 4x6 map"),
        ("picture.size=[15, 24]", "must be a multiple of the 4x6 map"),
    ],
)
def test_a_pyramid_that_does_not_suit_its_map_is_refused(
    segmenter_recipe, patches, tmp_path, setting, cause
):
    with pytest.raises(InputError, match=cause):
        train(load_recipe(segmenter_recipe, [setting]), patches, tmp_path / "run")
