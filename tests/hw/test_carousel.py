"""Whole cores whose binary layers share a stage, with weights from the flash's model."""

import json

import numpy as np
import pytest

from gen import carousels
from gen.boards import load_board
from gen.build import build
from gen.carousels import make_carousel, with_chain
from gen.chip import simulated_board
from gen.lowering import lower
from gen.options import model_named
from gen.plan import Plan
from gen.planner import make_plan
from gen.sdram import loader_spec
from gen.toolchains import toolchain_of
from gen.verify import open_bench
from hw.memory import Fabric
from hw.schedule import Folding
from sim import pins
from sw import golden, protocol
from sw.errors import InputError, VerificationError
from sw.graph import Graph
from sw.model import Model
from sw.operators import Flatten, GlobalPool, MaxPool, TensorType, Xnor
from tests.graphs import frames_for, random_requantization, random_sign_plus, random_stage

BOARD, SLOW = load_board("icebreaker"), pytest.mark.slow
FAMILY = toolchain_of(BOARD).family
# Each layer's filters, kernel, and pool with its stride. A kernel of one row follows a flattening.
HALF = [(5, (3, 3), None), (12, (3, 3), ((2, 2), 2)), (19, (2, 2), ((2, 2), 1)),
        (7, (1, 4), ((1, 4), 2)), (6, (1, 3), ((1, 3), 2))]  # fmt: skip
SQUARE = [(9, (3, 3), None), (20, (3, 3), None), (6, (3, 3), ((3, 3), 2)), (5, (2, 2), ((2, 2), 2))]


def chain_graph(rng, layers, bits=1, sums=True, padding=0):
    graph = Graph(TensorType(1, 19, 17, -1, 1, 2))
    for number, (filters, kernel, pool) in enumerate(layers):
        if kernel[0] == 1 < graph.output.height:
            graph.append("flatten", Flatten())
        weights = rng.choice([1, -1], (filters, graph.output.channels, *kernel))
        margins = {"padding": (padding,) * 4, "pad_value": graph.output.high}
        graph.append(f"conv{number}", Xnor(weights=weights, **margins))
        if pool:
            graph.append(f"pool{number}", MaxPool(kernel=pool[0], stride=pool[1]))
        if bits > 1:
            graph.append(f"norm{number}", random_requantization(rng, graph, "threshold", bits))
        elif number < len(layers) - sums:
            graph.append(f"norm{number}", random_sign_plus(rng, graph))
    graph.append("scores", GlobalPool(mode="sum"))
    return graph


def plan_for(rng, graph, folding, groups):
    first, chain, last = blocks = with_chain(lower(graph))
    carousel = make_carousel(chain, folding, Fabric(FAMILY), groups)
    return Plan(
        graph,
        BOARD,
        blocks,
        [random_stage(rng, first, FAMILY), carousel, random_stage(rng, last, FAMILY)],
    )


@pytest.mark.parametrize(
    ("shape", "folding", "groups"),
    [
        ({"layers": HALF}, Folding(4, 16, 3, 1, "shifted"), 1),
        pytest.param({"layers": SQUARE, "bits": 2, "padding": 1}, Folding(2, 8, 2), 2, marks=SLOW),
        pytest.param({"layers": SQUARE, "sums": False}, Folding(1, 32, 1), 1, marks=SLOW),
    ],
)  # fmt: skip
def test_a_chain_equals_the_golden_model_and_needs_its_checksum(shape, folding, groups):
    rng = np.random.default_rng(0)
    graph = chain_graph(rng, **shape)
    plan, frames = plan_for(rng, graph, folding, groups), frames_for(rng, graph.input, 4)
    (values,) = golden.trace(graph, frames)
    assert all(values[node.name][:4].std() > 0.3 for node in graph.nodes)
    with open_bench(plan, brief=True) as bench:
        bench.run(frames)
        bench.run(frames[:3], stall=0.6)
        flash = bench.folder / "flash.bin"
        image = bytearray(flash.read_bytes())
        image[-1] ^= 1
        flash.write_bytes(image)
        with pytest.raises(VerificationError, match="the hardware stopped"):
            bench.run(frames[:1])


def test_a_board_answers_only_once_its_flash_has_the_right_weights(monkeypatch):
    monkeypatch.setattr(protocol, "TIMEOUT_SECONDS", 400e-6)
    monkeypatch.setattr("gen.plan.FEWEST_TIMED_CYCLES", 1)
    monkeypatch.setattr(pins, "USB_SECONDS", 20e-6)
    rng = np.random.default_rng(0)
    graph = chain_graph(rng, HALF[:3], sums=False)
    plan, frames = plan_for(rng, graph, Folding(4, 16, 1), 2), frames_for(rng, graph.input)[:2]
    with simulated_board(Model(graph), plan) as board:
        assert np.array_equal(board.classify(frames), golden.run(graph, frames))
        (board.simulator.folder / "flash.bin").write_bytes(loader_spec(plan).image[:-9])
        with pytest.raises(VerificationError, match="the board has no weights"):
            board.classify(frames)


def test_a_model_too_large_for_the_spram_is_refused_with_the_sizes(monkeypatch):
    monkeypatch.setattr(carousels, "BANK_WORDS", 1 << 11)
    with pytest.raises(InputError, match="weights take 35 KiB, and the SPRAM has 16 KiB"):
        make_plan(model_named("n_half_gtsrb").graph, BOARD)


@pytest.mark.slow
def test_n_half_builds_into_one_file_with_its_weights(tmp_path):
    model = model_named("n_half_gtsrb")
    frames = frames_for(np.random.default_rng(0), model.graph.input)[:2]
    report = build(model, BOARD, None, frames, tmp_path, netlist=True)
    clocks = json.loads((tmp_path / "nextpnr.json").read_text())["fmax"].values()
    assert all(clock["achieved"] >= clock["constraint"] for clock in clocks)
    weights = (tmp_path / "top.bin").read_bytes()[report["memory"]["flash_offset"] :]
    assert weights == loader_spec(make_plan(model.graph, BOARD)).image
    assert report["estimated"] == pytest.approx(report["resources"], rel=0.2)
