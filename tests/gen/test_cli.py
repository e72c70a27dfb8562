import json
import subprocess
import sys

import numpy as np
import pytest

from sw import golden
from sw.model import Model, save_model
from tests.gen.test_build import earlier_build
from tests.graphs import random_frames, tiny_classifier


def lutloom(*arguments, code=0):
    command = [sys.executable, "-m", "gen", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == code and "Traceback" not in result.stderr, result.stderr
    return result.stderr if code else result.stdout


def test_list():
    listing = json.loads(lutloom("list", "--json"))
    assert "q_a2nn_4bit.yaml" in listing["models"]
    assert len(listing["boards"]) == 9 and "icepi-zero" in listing["boards"]
    assert "bnn_gtsrb_tiny.yaml: 96.6% on GTSRB\n    fits every board" in lutloom("list")


def test_plan():
    report = json.loads(lutloom("plan", "--model", "q_a2nn_4bit.yaml", "--fps", "2000", "--json"))
    assert report["board"] == "ulx3s-85f" and report["fps"] >= 2000
    assert report["ops_per_frame"] == sum(layer["ops"] for layer in report["layers"]) == 12_239_488
    assert "frames/s" in lutloom("plan", "--model", "Q_A2NN_4bit", "--board", "ULX3S-25F")


def test_train_then_eval_and_run(tiny_recipe, colours, tmp_path):
    out = tmp_path / "run"
    lutloom("train", "--recipe", tiny_recipe, "--data", colours, "--out", out, "--set", "seed=1")
    metrics = json.loads(
        lutloom("eval", "--model", out / "model.yaml", "--data", colours, "--json")
    )
    assert metrics["frames"] == 18 and metrics["accuracy"] > 0.9
    assert (metrics["weights"], metrics["weight_bytes"]) == (447, 224)
    assert np.sum(metrics["confusion"], 1).tolist() == [6, 6, 6]
    assert lutloom("run", "--model", out, colours / "red" / "3.png").endswith(": red\n")


def test_run_on_the_simulator_takes_real_valued_tensors(tmp_path):
    model = Model(tiny_classifier(), input_exponent=-5, output_exponent=-2)
    frames = random_frames(np.random.default_rng(0), model.graph.input, 3)
    save_model(model, tmp_path / "m.yaml")
    np.save(tmp_path / "x.npy", (frames + 0.3) / 32)
    text = lutloom(
        "run", "--model", tmp_path / "m.yaml", "--on", "sim", "--json", tmp_path / "x.npy"
    )
    expected = golden.run(model.graph, frames)[:, :, 0, 0]
    for line, scores in zip(map(json.loads, text.splitlines()), expected, strict=True):
        assert (line["output"], line["label"]) == (scores.tolist(), scores.argmax())
        assert line["scores"] == (scores / 4).tolist()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "missing.yaml"], "neither a file nor a bundled model"),
        (["--model", "sw/zoo/recipes/q_a2nn_4bit.yaml"], "is a recipe, not a model"),
        (["--model", "sw/zoo/models/q_a2nn_4bit/model.safetensors"], "not valid YAML"),
        (["--model", "q_a2nn_4bit", "--board", "ulx4"], "no board 'ulx4'"),
        (["--model", "q_a2nn_4bit", "--board", "README.md"], "README.md is not valid YAML"),
        (["--model", "q_a2nn_4bit", "--fps", "0"], "--fps takes"),
        (["--model", "q_a2nn_4bit", "--fps", "1e7"], "cannot fit"),
        (["--model", "q_a2nn_4bit", "--data", "nowhere"], "no data folder"),
    ],
)
def test_bad_input_is_exit_code_2_and_leaves_the_earlier_build(tmp_path, options, cause):
    before = earlier_build(tmp_path)
    assert cause in lutloom("build", *options, "--out", tmp_path, code=2)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_missing_tool_is_exit_code_1(monkeypatch):
    monkeypatch.setenv("YOSYS", "no-such-yosys")
    assert "YOSYS names 'no-such-yosys'" in lutloom(
        "sim", "--model", "q_a2nn_4bit", "--fps", "1", code=1
    )


def test_bad_files_and_ports_are_named(tmp_path):
    np.save(tmp_path / "flat.npy", np.zeros((64, 64, 3)))
    np.save(tmp_path / "good.npy", np.zeros((3, 64, 64)))
    run = ("run", "--model", "q_a2nn_4bit")
    assert "has the shape (64, 64, 3)" in lutloom(*run, tmp_path / "flat.npy", code=2)
    assert "gone.png" in lutloom(*run, tmp_path / "gone.png", code=2)
    assert "serial port" in lutloom(*run, "--on", tmp_path / "tty", tmp_path / "good.npy", code=2)
