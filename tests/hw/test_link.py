"""The whole chip at its UART pins, with the real driver."""

import json

import numpy as np
import pytest

from gen.boards import load_board
from gen.chip import simulated_board
from gen.lowering import lower
from gen.plan import Plan
from gen.planner import make_plan
from gen.toolchains import toolchain_of
from hw.memory import Fabric
from hw.schedule import Folding
from sw import golden, protocol
from sw.errors import VerificationError
from sw.graph import Graph
from sw.model import Model, save_model
from sw.operators import GlobalPool, MaxPool, TensorType
from tests.graphs import random_frames, tiny_classifier
from tests.hw.faults_cocotb import FAULTS

slow = pytest.mark.slow


def summing_model(*source):
    """Every input bit shows in its scores."""
    graph = Graph(TensorType(*source))
    graph.append("sum", GlobalPool(mode="sum"))
    return Model(graph)


def uniform_frames(model, count):
    tensor = model.graph.input
    codes = np.random.default_rng(0).integers(0, tensor.top_code + 1, (count, *tensor.shape))
    return tensor.values(codes)


@pytest.mark.parametrize(
    ("name", "window", "seed", "faults"),
    [
        ("icebreaker", 128, 0, 150),
        pytest.param("icebreaker", 128, 0, 1100, marks=slow),
        pytest.param("ulx3s-25f", 2048, 1, 1100, marks=slow),
    ],
)
def test_faults_give_no_wrong_answer_and_the_next_frame_works(
    monkeypatch, name, window, seed, faults
):
    """The time-out and the self-test are shortened, and on the iCEBreaker the window."""
    monkeypatch.setattr(protocol, "TIMEOUT_SECONDS", timeout := 200e-6)
    monkeypatch.setattr("gen.plan.FEWEST_TIMED_CYCLES", 1)
    monkeypatch.setattr(protocol, "window_bytes", lambda baud: window)
    model = summing_model(3, 5, 5, -12, 19)
    plan = make_plan(model.graph, load_board(name), 50_000)
    frames = uniform_frames(model, 200)
    outputs, first = np.unique(golden.run(model.graph, frames), return_index=True, axis=0)
    assert len(outputs) > 50
    with simulated_board(model, plan) as board:
        folder, frame_seconds = board.simulator.folder, board.settings["patience"][1]
        job = board.settings | {
            "latency": 20e-6, "patience": [2 * timeout + frame_seconds, frame_seconds],
            "cycles": plan.cycles, "faults": faults, "seed": seed, "most_frames": 2 + window // 50,
        }  # fmt: skip
        (folder / "job.json").write_text(json.dumps(job))
        np.save(folder / "frames.npy", frames[first])
        np.save(folder / "outputs.npy", outputs)
        assert board.simulator.passes("tests.hw.faults_cocotb"), board.simulator.log_tail()
        struck = json.loads((folder / "struck.json").read_text())
    assert sum(struck.values()) == faults and len(struck) == len(FAULTS)
    assert min(struck.values()) > faults // 19 - 3


@pytest.mark.parametrize(
    "name",
    ["ecpix5-85f", *(pytest.param(n, marks=slow) for n in ("ulx3s-12f", "icebreaker", "icesugar"))],
)
def test_the_link_sustains_90_percent_and_the_self_test_tells_the_cores_rate(name):
    model, target = Model(tiny_classifier(source=(3, 28, 28, -96, 159))), load_board(name)
    plan, count = make_plan(model.graph, target, 1000), 2 + target.baud // 500_000
    frames = random_frames(np.random.default_rng(0), model.graph.input, count)
    with simulated_board(model, plan) as board:
        assert np.array_equal(board.classify(frames), golden.run(model.graph, frames))
        assert frames.size / board.seconds >= 0.9 * target.baud / 10
        test = board.self_test(frames[0])
        whole = target.chip.family == "ecp5"  # No block of an iCE40 is deep enough.
        assert np.array_equal(test.frame, frames[0]) == whole
        assert test.cycles == test.frames * plan.cycles
        mhz = toolchain_of(target).planned_mhz
        assert test.cycles / test.seconds == pytest.approx(mhz * 1e6, rel=1e-3)

        save_model(
            Model(tiny_classifier(1, (3, 28, 28, -96, 159))), board.simulator.folder / "model.yaml"
        )
        with pytest.raises(
            VerificationError, match=f"another model.*{protocol.model_tag(model):08x}"
        ):
            board.classify(frames)


@pytest.mark.parametrize(
    ("source", "lanes"),
    [
        pytest.param((7, 3, 5, -512, 511), 3, id="wide codes and empty lanes"),
        pytest.param((1, 9, 9, -1, 1, 2), 1, id="one bit a beat", marks=slow),
        pytest.param((200, 2, 2, 0, 2), 8, id="labels of two bytes", marks=slow),
    ],
)
def test_maps_of_any_width_pass_and_a_part_of_a_frame_is_replayed(monkeypatch, source, lanes):
    monkeypatch.setattr(Plan, "replay", property(lambda plan: plan._smallest_replay))
    graph, target = Graph(TensorType(*source)), load_board("ulx3s-25f")
    graph.append("pool", MaxPool(kernel=2, stride=2))  # It is done before the last row arrives.
    blocks, fabric = lower(graph), Fabric(toolchain_of(target).family)
    plan = Plan(graph, target, blocks, [blocks[0].stage(Folding(lanes, lanes, 1, lanes), fabric)])
    frames = uniform_frames(model := Model(graph), 20)
    with simulated_board(model, plan) as board:
        assert np.array_equal(board.classify(frames), golden.run(graph, frames))
        test = board.self_test(frames[1])
    assert test.kept_pixels < graph.input.pixels and test.cycles == test.frames * plan.cycles
    assert np.array_equal(test.output, golden.run(graph, test.frame[None])[0])


def test_the_examples_in_the_docs_are_what_the_hardware_says():
    model = summing_model(2, 1, 3, 0, 7)
    with simulated_board(model, make_plan(model.graph, load_board("icebreaker"))) as board:
        assert board.simulator.passes("tests.hw.example_cocotb"), board.simulator.log_tail()
