"""Whole cores, with each family's own cells, under cocotb."""

import numpy as np
import pytest

from gen.boards import load_board
from gen.lowering import lower
from gen.plan import Plan
from gen.planner import make_plan
from gen.toolchains import toolchain_of
from gen.verify import verify
from hw.global_pool import ADMISSION
from hw.pe import adder
from sw import zoo
from sw.errors import VerificationError
from sw.inputs import real_frames
from sw.model import load_model
from tests import soak
from tests.graphs import (
    frames_for,
    random_binary_graph,
    random_branching_graph,
    random_graph,
    random_stage,
    tiny_classifier,
)

BOARD = load_board("ulx3s-25f")


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 4))]
)
@pytest.mark.parametrize(
    ("draw", "board"),
    [
        (random_graph, BOARD), (random_binary_graph, BOARD),
        pytest.param(random_branching_graph, BOARD, marks=pytest.mark.slow),
        (random_branching_graph, load_board("icebreaker")),
    ],
    ids=["adder", "binary", "branching", "branching on an iCE40"],
)  # fmt: skip
def test_random_graphs_at_random_foldings_equal_the_golden_model(draw, board, seed):
    rng = np.random.default_rng(seed)
    blocks, family = lower(graph := draw(rng, layers=3)), toolchain_of(board).family
    plan = Plan(graph, board, blocks, [random_stage(rng, block, family) for block in blocks])
    result = verify(plan, frames_for(rng, graph.input, 40))
    assert (result.frames, result.cycles_per_frame) == (43, plan.cycles)


@pytest.mark.slow
def test_waves_show_a_frame_or_lead_up_to_a_fault(tmp_path, monkeypatch):
    graph, waves = tiny_classifier(), tmp_path / "a trace.vcd"
    plan, frames = make_plan(graph, BOARD, 1000), frames_for(np.random.default_rng(0), graph.input)
    verify(plan, frames, waves=waves)
    assert "$scope module stage0" in waves.read_text() and "o__payload" in waves.read_text()
    waves.unlink()
    monkeypatch.setattr(adder, "less", lambda a, b: a > b)
    with pytest.raises(VerificationError, match="differs first"):
        verify(plan, frames, waves=waves)
    assert "$scope module stage0" in waves.read_text()


@pytest.mark.parametrize("count", [4, pytest.param(200, marks=pytest.mark.slow)])
def test_the_bundled_model_equals_the_golden_model_on_test_pictures(eurosat, count):
    model = load_model(zoo.find_model("q_a2nn_4bit"))
    plan = make_plan(model.graph, BOARD)
    result = verify(plan, real_frames(model, eurosat, count))
    assert result.frames == count
    assert result.cycles_per_frame == pytest.approx(plan.cycles, rel=0.02)


def test_a_simulator_is_reused_for_the_same_design_and_for_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("LUTLOOM_CACHE", str(tmp_path))
    kept = []
    for seed in (0, 0, 1):
        graph = tiny_classifier(seed)
        verify(make_plan(graph, BOARD, 100), frames_for(np.random.default_rng(0), graph.input))
        kept.append({path.stat().st_ino for path in tmp_path.glob("results/*")})
    assert kept[0] == kept[1] and kept[1] < kept[2] and len(kept[2]) == 2 * len(kept[0]) == 4


@pytest.mark.parametrize(
    "seed", [97, *(pytest.param(n, marks=pytest.mark.slow) for n in (26, 135))]
)
def test_a_ring_that_fills_its_memory_keeps_the_planned_rate(seed):
    soak.check_seed(seed)


def test_converters_into_a_concatenation_do_not_wait_for_their_turns():
    plan, cycles = soak.simulate_seed(299)
    assert cycles <= plan.cycles + ADMISSION  # A global pool pauses its converter once a frame.


@pytest.mark.slow
def test_a_backlog_does_not_flatter_the_rate():
    soak.check_seed(159)
