"""`run`, `eval`, `selftest` and `doctor`, with a board on a pseudo-terminal."""

import json

import numpy as np
import pytest
from PIL import Image

from gen import doctor
from sw import zoo
from sw.graph import Graph
from sw.model import Model, load_model, save_model
from sw.operators import GlobalPool, MaxPool, TensorType
from sw.preprocess import Preprocess
from tests.gen.test_cli import lutloom
from tests.mock_board import mock_board

COLOURS = ["red", "green", "blue"]


def colour_model(path, op):
    graph = Graph(TensorType(3, 4, 4, 0, 255))
    graph.append("pool", op)
    save_model(Model(graph, 0, 0, Preprocess(mean=[0] * 3, std=[1] * 3), COLOURS), path)
    return path


@pytest.fixture
def model(tmp_path):
    return colour_model(tmp_path / "model.yaml", GlobalPool(mode="sum"))


@pytest.fixture
def scene(tmp_path):
    """Two rows of three 10-pixel squares: red, green, blue, then green, blue, red."""
    squares = 200 * np.eye(3, dtype=np.uint8)[[[0, 1, 2], [1, 2, 0]]] + np.uint8([1, 2, 3])
    Image.fromarray(squares.repeat(10, 0).repeat(10, 1)).save(tmp_path / "scene.png")
    return tmp_path / "scene.png"


def test_tiles_go_through_a_board_and_are_saved_as_the_network_sees_them(model, scene, tmp_path):
    options = "--tile", "10", "--top", "2", "--save-input", tmp_path / "seen", "--json"
    with mock_board(load_model(model)) as port:
        text = lutloom("run", "--model", model, "--on", port, *options, scene)
    lines = [json.loads(line) for line in text.splitlines()]
    assert [line["label"] for line in lines] == [0, 1, 2, 1, 2, 0]
    assert lines[4]["box"] == [10, 10, 10, 10]
    assert [(n["name"], n["score"]) for n in lines[0]["top"]] == [("red", 3216), ("blue", 48)]
    assert np.array_equal(Image.open(lines[1]["input"]), np.tile([1, 202, 3], (4, 4, 1)))


def test_a_crop_and_a_map_as_text(model, scene, tmp_path):
    said = lutloom("run", "--model", model, "--crop", "20,0,10,10", "--top", "9", scene)
    assert said == f"{scene} [20,0,10,10]: blue (3248), green (32), red (16)\n"
    segmenter = colour_model(tmp_path / "map.yaml", MaxPool(kernel=2, stride=2))
    said = lutloom("run", "--model", segmenter, "--crop", "0,0,20,20", scene)
    assert said.splitlines()[1:] == ["  0 1", "  1 2"]


def test_a_thermometer_code_is_saved_as_its_level(scene, tmp_path):
    lutloom("run", "--model", "bnn_gtsrb_tiny", "--save-input", tmp_path, scene)
    picture = np.array(Image.open(tmp_path / "scene.1.input.png"))
    assert picture.shape == (32, 32) and set(picture.ravel()) == {0, 64, 128, 191, 255}


def test_eval_and_the_self_test_on_a_port(model, colours):
    with mock_board(load_model(model)) as port:
        where = "--model", model, "--on", port, "--json"
        assert json.loads(lutloom("eval", *where, "--data", colours))["accuracy"] == 1
        test = json.loads(lutloom("selftest", *where, colours / "green" / "0.png"))
    assert (test["name"], test["cycles_per_frame"]) == ("green", 6000)
    assert (test["fps"], test["clock_mhz"]) == pytest.approx((25_000, 150))


def test_the_doctor_names_the_model_on_a_board_and_what_is_missing(monkeypatch):
    monkeypatch.setenv("OPENFPGALOADER", "no-such-program")
    monkeypatch.setattr(doctor.list_ports, "comports", list)
    with mock_board(load_model(zoo.find_model("bnn_gtsrb_tiny"))) as port:
        findings = {finding.what: finding for finding in doctor.examine(port)}
    assert [what for what, finding in findings.items() if not finding.ok] == ["openFPGALoader"]
    assert "apt install openfpgaloader" in findings["openFPGALoader"].detail
    assert "3,000,000 baud, and its model is bnn_gtsrb_tiny" in findings["the board"].detail


@pytest.mark.parametrize(
    ("denied", "advice"),
    [("/dev/ttyUSB7", "dialout"), ("/dev/bus/usb/001/012", "plugdev"), ("", "ULX3S")],
)
def test_the_doctor_checks_both_permissions(monkeypatch, tmp_path, denied, advice):
    (tmp_path / "busnum").write_text("1\n")
    (tmp_path / "devnum").write_text("12\n")
    port = doctor.ListPortInfo("/dev/ttyUSB7")
    port.vid, port.pid, port.usb_device_path = 0x0403, 0x6015, tmp_path
    monkeypatch.setattr(doctor.list_ports, "comports", lambda: [port])
    monkeypatch.setattr(doctor, "_VERSION_FLAGS", {})
    monkeypatch.setattr(doctor.os, "access", lambda path, mode: path != denied)
    *_, finding = doctor.examine()
    assert finding.ok == (not denied) and advice in finding.detail
