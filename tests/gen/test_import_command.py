"""`lutloom import`, and ONNX files as `--model`."""

import json

import numpy as np
import pytest

from sw.model import Model, load_model, save_model
from tests.gen.test_cli import lutloom
from tests.graphs import tiny_classifier
from tests.onnx_graphs import Net


def colour_file(path, quantized=False):
    """Its classes are blue, green and red, by each channel's mean."""
    net = Net(["batch", 3, 8, 8])
    x = net.GlobalAveragePool(net.qdq("x", 2.0**-6) if quantized else "x")
    net.Softmax(net.Gemm(net.Flatten(x), np.eye(3)[::-1] * 4))
    return net.save(path)


def test_a_float_file_is_calibrated_scored_and_then_used(colours, tmp_path):
    file, out = colour_file(tmp_path / "float.ONNX"), tmp_path / "out"
    assert "--data" in lutloom("import", file, "--out", out, code=2) and not out.exists()
    options = "--mean", "[0.5, 0.5, 0.5]", "--std", "0.25", "--data", colours
    said = lutloom("import", file, "--out", out, *options)
    assert "accuracy is 100.00% before and 100.00% after" in said
    assert load_model(out / "model.yaml").preprocess.std == [63.75] * 3
    line = json.loads(lutloom("run", "--model", out, "--json", colours / "red" / "3.png"))
    assert line["name"] == "red" and sum(line["scores"]) == pytest.approx(1)
    lutloom("import", file, "--out", out, "--data", colours / "red", "--classes", "b, g, r")
    assert load_model(out / "model.yaml").classes == ["b", "g", "r"]


def test_a_quantized_file_is_a_model_as_it_is(colours, tmp_path):
    file = colour_file(tmp_path / "quantized.onnx", quantized=True)
    assert (
        json.loads(lutloom("eval", "--model", file, "--data", colours, "--json"))["accuracy"] == 1
    )
    lutloom("core", "--model", file, "--fps", 1000, "--out", tmp_path / "core")
    assert "`input_edges`" in (page := (tmp_path / "core" / "README.md").read_text())
    assert ", before a softmax." in page


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--mean", "1,2"], "one for each of 3 channels"), (["--std", "x"], "--std takes numbers"),
        (["--classes", "a,b"], "2 class names for 3 outputs"),
    ],
)  # fmt: skip
def test_bad_options_are_exit_code_2(tmp_path, options, cause):
    file = colour_file(tmp_path / "quantized.onnx", quantized=True)
    assert cause in lutloom("import", file, "--out", tmp_path / "out", *options, code=2)


def test_a_trained_model_is_never_replaced_and_a_broken_file_is_named(tmp_path):
    save_model(Model(tiny_classifier()), tmp_path / "model.yaml")
    file = colour_file(tmp_path / "quantized.onnx", quantized=True)
    assert "not an import" in lutloom("import", file, "--out", tmp_path, code=2)
    file.write_bytes(file.read_bytes()[:200])
    assert "quantized.onnx is cut short" in lutloom("plan", "--model", file, code=2)
