import json
from pathlib import Path

import pytest

from sw import zoo
from sw.errors import InputError
from sw.experiments import load_experiment
from sw.model import load_model
from sw.nn.integer import IntegerConv2d
from sw.nn.layers import Adder2d
from sw.training.methods import method_for
from sw.training.trials import as_table, run_trials


def trials(name, recipe=None, **options):
    return load_experiment(zoo.find_experiment(name)).trials(recipe and str(recipe), **options)


@pytest.mark.parametrize(
    ("name", "count"),
    [("ssdq", 60), ("q_a2nn_networks", 8), ("n_half", 3), ("hardtanh", 6), ("plane_kernels", 9)],
)
def test_each_trial_of_a_bundled_experiment_differs(name, count):
    assert len({trial.recipe.model_dump_json() for trial in trials(name)}) == count


def test_an_ablation_trains_one_teacher_for_each_seed(tiny_recipe, colours, tmp_path, caplog):
    caplog.set_level("INFO")
    chosen = trials("ssdq", tiny_recipe, only=["BITS=4", "method=pot, ssdq"], seeds=2, epochs=2)
    rows = run_trials(chosen, colours, tmp_path / "out")
    assert caplog.text.count("teacher 1/2") == 2 and caplog.text.count("student 1/2") == 4
    assert json.loads((tmp_path / "out" / "results.json").read_text()) == rows
    assert [row["labels"]["method"] for row in rows] == ["POT", "SSDQ"] * 2
    assert as_table(rows).count("+/-") == 4
    caplog.clear()
    assert run_trials(chosen, colours, tmp_path / "out") == rows and " 1/2" not in caplog.text


def test_the_papers_networks_all_export(mixed_recipe, colours, tmp_path):
    chosen = trials("q_a2nn_networks", mixed_recipe, settings=["network.layers.0.kind=adder"])
    for trial, convs in zip(chosen, (6, 6, 2, 1), strict=True):
        kinds = [*map(type, method_for(trial.recipe, 3).loss("teacher").modules())]
        assert (kinds.count(IntegerConv2d), kinds.count(Adder2d)) == (convs, 6 - convs)
    rows = run_trials(chosen, colours, tmp_path)
    assert all(row["model"] and row["test"]["teacher"]["accuracy"] > 0.9 for row in rows)
    binary = load_model(tmp_path / chosen[1].name / "model.yaml").graph
    inputs = [binary.types[n.inputs[0]].bits for n in binary.nodes if n.op.op == "xnor"]
    assert inputs == [8, 1, 1, 1, 1, 1]


def test_a_float_ending_is_scored_and_not_exported(binary_recipe, colours, tmp_path):
    rows = run_trials(trials("n_half", binary_recipe), colours, tmp_path)
    assert [bool(row["model"]) for row in rows] == [False, False, True]
    assert all(row["test"]["training"]["accuracy"] > 0.8 for row in rows)


@pytest.mark.parametrize(
    ("only", "cause"), [("bits=3", "bits is one of 4, 5, 6"), ("4", "axis one of bits, method")]
)
def test_an_unknown_choice_lists_the_known(only, cause):
    with pytest.raises(InputError, match=cause):
        trials("ssdq", only=[only])


def test_every_trial_can_begin_with_a_trained_model(tiny_recipe, colours, tmp_path):
    only = ["bits=4", "method=unsigned"]
    [first] = run_trials(trials("ssdq", tiny_recipe, only=only), colours, tmp_path / "first")
    unmoved = trials("ssdq", tiny_recipe, only=only, epochs=0)
    [second] = run_trials(unmoved, colours, tmp_path / "second", Path(first["model"]))
    assert load_model(Path(second["model"])).provenance["started_from"] == unmoved[0].name
    assert second["test"]["teacher"]["accuracy"] > 0.9
