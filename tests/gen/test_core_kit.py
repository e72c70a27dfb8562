"""The core for other designs: behind AXI-Stream under cocotbext-axi, and as a component."""

import numpy as np
import pytest
from amaranth.sim import Simulator

from gen.boards import load_board
from gen.core_kit import accelerator, write_axi_core
from gen.lowering import lower
from gen.plan import Plan
from gen.planner import make_plan
from gen.toolchains import toolchain_of
from hw.standalone import accelerator as hardware
from sw import golden
from sw.errors import InputError, VerificationError
from sw.model import Model
from tests.graphs import (
    frames_for,
    random_binary_graph,
    random_branching_graph,
    random_graph,
    random_stage,
    tiny_classifier,
)

MODEL = Model(tiny_classifier(), classes=["one", "two\n# lines", "three"])
FRAMES = frames_for(np.random.default_rng(0), MODEL.graph.input, 3)
PLAN = make_plan(MODEL.graph, load_board("ulx3s-25f"), 1000)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
@pytest.mark.parametrize(
    ("draw", "board", "portable"),
    [
        (random_graph, "ulx3s-25f", False),
        (random_binary_graph, "icebreaker", False),
        (random_branching_graph, "ulx3s-25f", True),
    ],
)
def test_random_cores_bear_stalls_and_a_reset_on_axi_stream(tmp_path, draw, board, portable, seed):
    rng, target = np.random.default_rng(seed), load_board(board)
    blocks, family = lower(graph := draw(rng, layers=3)), toolchain_of(target).family
    plan = Plan(graph, target, blocks, [random_stage(rng, block, family) for block in blocks])
    frames = frames_for(rng, graph.input, 3)
    report = write_axi_core(Model(graph), plan, frames, tmp_path, "my_core", portable=portable)
    assert report["cycles_per_frame"] == plan.cycles
    verilog = (tmp_path / "my_core.v").read_text()
    assert "module my_core(" in verilog and not (portable and "CCU2C" in verilog)


def test_the_page_and_the_examples_tell_the_data_order(tmp_path):
    write_axi_core(MODEL, PLAN, FRAMES, tmp_path)
    page = (tmp_path / "README.md").read_text()
    assert "6 rows of 6 pixels" in page and "    1: two # lines\n" in page
    beats, scores = (
        [int(word, 16) for word in (tmp_path / f"example_{side}.hex").read_text().split()]
        for side in ("input", "output")
    )
    assert beats == (FRAMES[0].transpose(1, 2, 0).ravel() + 96).tolist()
    assert scores == (golden.run(MODEL.graph, FRAMES[:1]).ravel() % (1 << 16)).tolist()


def test_a_wrong_core_or_name_writes_nothing(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="--name takes"):
        write_axi_core(MODEL, PLAN, FRAMES, tmp_path / "out", "a; endmodule")
    monkeypatch.setattr(hardware.Gain, "of", lambda self, code: code + 1)
    with pytest.raises(VerificationError, match="the scores of frame 0"):
        write_axi_core(MODEL, PLAN, FRAMES, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_component_runs_in_amaranths_simulator():
    core, results = accelerator(MODEL, "icebreaker", 100_000, portable=True), []
    codes = MODEL.graph.input.codes(FRAMES[:2].transpose(0, 2, 3, 1))
    codes = np.pad(codes, [(0, 0)] * 3 + [(0, -3 % core.lanes)], constant_values=255)

    async def feed(ctx):
        ctx.set(core.i.valid, 1)
        for beat in codes.reshape(-1, core.lanes).tolist():
            ctx.set(core.i.payload, beat)
            await ctx.tick().until(core.i.ready)
        ctx.set(core.i.valid, 0)

    async def take(ctx):
        ctx.set(core.o.ready, 1)
        for _ in range(6):
            results.extend(await ctx.tick().sample(core.o.payload).until(core.o.valid))

    simulator = Simulator(core)
    simulator.add_clock(1e-6)
    simulator.add_testbench(feed)
    simulator.add_testbench(take)
    simulator.run_until(0.005)
    scores = golden.run(MODEL.graph, FRAMES[:2])
    assert [result.score for result in results] == scores.ravel().tolist()
    assert [result.label for result in results if result.last] == MODEL.labels(scores).tolist()
