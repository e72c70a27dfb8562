import shutil
import subprocess
import sys

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sw import golden, zoo
from sw.data import open_dataset
from sw.data.samples import load_labels
from sw.errors import InputError, VerificationError
from sw.inputs import encode_samples, held_out_samples
from sw.model import load_model
from sw.recipe import load_recipe
from sw.training.origin import network_state
from sw.training.phase import Phase
from sw.training.run import train


@pytest.mark.parametrize(
    ("recipe", "setting"),
    [
        ("tiny_recipe", "quantization.scheme=unsigned"),
        ("tiny_recipe", "quantization.scheme=paper"),
        ("tiny_recipe", "picture.crop=0.8"),
        ("tiny_recipe", "network.form=addernet"),
        ("plane_recipe", "training.optimizer=adam"),
        ("binary_recipe", "network.prelu=true"),
        ("binary_recipe", "picture.steps=null"),
        ("plane_recipe", "quantization={weight_bits: 8, activation_bits: 8}"),
        ("plane_recipe", "quantization={weight_bits: 4, activation_bits: 4}"),
        ("mixed_recipe", "quantization.bits=4"),
        ("mixed_recipe", "quantization.bits=8"),
    ],
)
def test_a_folder_of_pictures_becomes_a_model_that_knows_them(
    request, colours, tmp_path, recipe, setting
):
    train(load_recipe(request.getfixturevalue(recipe), [setting]), colours, tmp_path / "run")
    model = load_model(tmp_path / "run" / "model.yaml")
    samples = held_out_samples(model, open_dataset(colours))
    assert len(samples) == 18 and not np.isin([s.digest() for s in samples], model.seen).any()
    predicted = model.labels(golden.run(model.graph, encode_samples(model, samples)))
    assert (predicted == load_labels(samples, model.classes)).mean() > 0.9


@pytest.mark.parametrize(
    ("file", "phase"),
    [
        ("tiny_recipe", "teacher"), ("tiny_recipe", "student"), ("binary_recipe", "training"),
        ("plane_recipe", "training"),
    ],
)  # fmt: skip
def test_an_interrupted_run_resumes_to_the_same_model(
    request, colours, tmp_path, monkeypatch, file, phase
):
    recipe = load_recipe(request.getfixturevalue(file), epochs=2)
    save = Phase._save
    whole = train(recipe, colours, tmp_path / "whole")

    def interrupted(self, loss, optimizer, epochs):
        if (self.name, epochs) == (phase, 2):
            raise KeyboardInterrupt
        save(self, loss, optimizer, epochs)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Phase, "_save", interrupted)
        train(recipe, colours, tmp_path / "broken")
    assert train(recipe, colours, tmp_path / "broken").fingerprint() == whole.fingerprint()


def test_another_runs_folder_is_left_alone(tiny_recipe, colours, tmp_path):
    out = tmp_path / "run"
    model = train(load_recipe(tiny_recipe, epochs=0), colours, out)
    assert model.provenance["trained"] is False
    with pytest.raises(InputError, match="other settings or data"):
        train(load_recipe(tiny_recipe, ["quantization.bits=3"], epochs=0), colours, out)
    assert load_model(out / "model.yaml").fingerprint() == model.fingerprint()


def test_training_pictures_are_not_scored_under_other_names(tiny_recipe, colours, tmp_path):
    model = train(load_recipe(tiny_recipe, epochs=0), colours, tmp_path / "run")
    unseen = {sample.digest() for sample in held_out_samples(model, open_dataset(colours))}
    for path in list(colours.glob("*/*.png")):
        shutil.move(path, path.with_name(f"renamed {path.stem}.PNG"))
    assert {sample.digest() for sample in held_out_samples(model, open_dataset(colours))} == unseen


def test_a_run_from_another_keeps_its_layers_and_remembers_its_pictures(
    tiny_recipe, colours, tmp_path
):
    first = train(load_recipe(tiny_recipe, epochs=1), colours, tmp_path / "first")
    shutil.rmtree(colours / "blue")
    start, recipe = tmp_path / "first" / "model.yaml", load_recipe(tiny_recipe, ["seed=1"], 0)
    second = train(recipe, colours, tmp_path / "second", start)
    old, new = (network_state(tmp_path / n / "teacher.safetensors") for n in ("first", "second"))
    assert old["adder2.weight"].equal(new["adder2.weight"]) and len(new["classifier.weight"]) == 2
    assert second.provenance["trained"] and set(first.seen) < set(second.seen)
    with pytest.raises(InputError, match="other settings or data"):
        train(recipe, colours, tmp_path / "second")
    for name, cause in (("q_a2nn_4bit", "no layer of"), ("bnn_gtsrb", "no teacher.safetensors")):
        with pytest.raises(InputError, match=cause):
            train(recipe, colours, tmp_path / "third", zoo.find_model(name))


def test_a_killed_command_resumes_to_the_same_model_and_logs_each_epoch_once(
    tiny_recipe, colours, tmp_path
):
    whole = train(load_recipe(tiny_recipe, ["teacher.epochs=40"]), colours, tmp_path / "whole")
    command = [sys.executable, "-m", "gen", "train", "--recipe", tiny_recipe, "--data", colours]
    command += ["--out", out := tmp_path / "killed", "--set", "teacher.epochs=40"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("teacher 3/"))
        process.kill()
    assert not (out / "model.yaml").exists()
    subprocess.run(command, check=True)
    assert load_model(out / "model.yaml").fingerprint() == whole.fingerprint()
    losses = EventAccumulator(str(out / "logs" / "teacher")).Reload().Scalars("training/loss")
    assert [event.step for event in losses] == [*range(1, 41)]
    assert losses[-1].value < losses[0].value


def test_scales_that_lose_accuracy_give_way_to_finer_ones(
    mixed_recipe, colours, tmp_path, monkeypatch
):
    monkeypatch.setattr("sw.nn.folding.SCALE_BITS", -4)
    model = train(load_recipe(mixed_recipe), colours, tmp_path / "fine")
    assert model.provenance["float_norm_agreement"] == 1
    assert abs(model.graph.nodes[-1].op.scales).max() > 1 << 12
    monkeypatch.setattr("sw.nn.folding.FINE_SCALE_BITS", -4)
    with pytest.raises(VerificationError, match="freezing the norms loses"):
        train(load_recipe(mixed_recipe), colours, tmp_path / "coarse")


BAD_SETTINGS = {
    "tiny_recipe": [
        ("quantization.bits=11", "quantization.bits"),
        ("teacher.epocs=3", "teacher.epocs"),
        ("network.layers.9.filters=3", "no place"),
        ("seed", "KEY=VALUE"),
        ("quantization.bits=1", "an adder layer needs quantization.bits of 2"),
        ("picture.bands=[1, 2]", "channels must be 1, 3 or the number of bands"),
        ("network.layers.1.kernel=9", "larger than its 8-pixel map"),
    ],
    "binary_recipe": [
        ("network.blocks.2.kernel=17", "network.blocks.2.kernel"),
        ("network.half.kernel=9", "network.half: its 1x9 kernel is larger than its 1x6 input"),
        ("network.blocks.0.pad_value=5", "network.blocks.0: pad_value must be within"),
        ("network.blocks=[{filters: 4096}, {filters: 4096}]", "blocks.1: .* 67,108,864 weights"),
        ("teacher.epochs=3", "teacher"),
        ("network.half.complete=true", "only `experiment` takes it"),
    ],
    "segmenter_recipe": [("seed=1", "needs a mask for each picture")],
    "plane_recipe": [
        ("network.bottlenecks.0.expansion=0", "network.bottlenecks.0.expansion"),
        ("network.bottlenecks=[{filters: 4096}, {filters: 4096}]", "bottlenecks.1: .* weights"),
        ("quantization.bits=4", "quantization.bits"),
    ],
    "mixed_recipe": [
        ("network.layers.1.layers.0.padding=0", "layers.1: .* which no 1x1 shortcut does"),
        ("picture.size=[80, 80]", "network.head: .* not 20x20"),
    ],
}


@pytest.mark.parametrize(
    ("file", "setting", "cause"),
    [(file, *case) for file, cases in BAD_SETTINGS.items() for case in cases],
)
def test_a_bad_recipe_names_its_fault(request, colours, tmp_path, file, setting, cause):
    with pytest.raises(InputError, match=cause):
        train(load_recipe(request.getfixturevalue(file), [setting]), colours, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_keywords_may_be_in_any_letter_case(tiny_recipe):
    shouted = ["network.head=Average", "augment=[MIRROR, Rotate]", "network.layers.0.kind=ADDER"]
    assert load_recipe(tiny_recipe, shouted) == load_recipe(tiny_recipe)
