"""Whole cores whose middle layers share a stage, on the SDRAM's model, under cocotb."""

import json

import numpy as np
import pytest

from gen import loops
from gen.boards import load_board
from gen.build import build
from gen.chip import simulated_board
from gen.loop_stages import adder_engine, engines
from gen.loops import make_loop, with_chip_maps
from gen.lowering import lower
from gen.passes import with_stretch
from gen.plan import Plan
from gen.planner import make_plan
from gen.report import make_report
from gen.toolchains import toolchain_of
from gen.verify import open_bench
from hw.families.portable import Portable
from hw.memory import Fabric
from sim import pins
from sw import golden, protocol
from sw.errors import InputError
from sw.graph import Graph
from sw.model import Model
from sw.operators import Add, GlobalPool, MaxPool, TensorType, Threshold
from tests.graphs import frames_for, random_adder, random_requantization, random_stage

BOARD = load_board("ulx3s-85f")
SAME, HALVING, SHORTCUT = (3, 1, (1,) * 4), (3, 2, (1,) * 4), (1, 2, (0,) * 4)


def random_deep_graph(rng, bits, parts):
    """A first layer, then `parts`: plain layers, pooled ones and residual blocks."""
    graph, kinds = (
        Graph(TensorType(3, 9, 10, -96, 159)),
        ["rescale", "threshold"][: 1 + (bits <= 4)],
    )

    def norm(name, width=bits):
        kind = rng.choice(kinds) if width == bits else "rescale"
        graph.append(f"{name}_norm", random_requantization(rng, graph, kind, width))
        return graph.output_name

    def layer(name, source, filters, window, width=bits):
        shift = int(rng.integers(-1, 2)) if graph.nodes else 4
        graph.append(
            name, random_adder(rng, graph.types[source], filters, bits, shift, window), source
        )
        return norm(name, width)

    layer("first", graph.output_name, int(rng.integers(3, 20)), SAME)
    for number, part in enumerate(parts):
        entry, name, filters = (
            graph.output_name,
            f"{part}{number}",
            int(rng.choice([5, 16, 21, 40])),
        )
        if part in ("plain", "pooled"):
            layer(name, entry, filters, SAME)
            if part == "pooled":
                graph.append(
                    f"{name}_pool",
                    MaxPool(kernel=int(rng.integers(2, 4)), stride=2, padding=(1, 0, 0, 1)),
                )
            continue
        same = part == "residual"
        filters = graph.output.channels if same else filters
        inner = layer(f"{name}_a", entry, filters, SAME if same else HALVING)
        main = layer(f"{name}_b", inner, filters, SAME, bits + 3)
        other = entry if same else layer(f"{name}_shortcut", entry, filters, SHORTCUT, bits + 3)
        graph.append(f"{name}_add", Add(), main, other)
        norm(f"{name}_add")
    graph.append("scores", GlobalPool(mode="sum"))
    return graph


def random_plan(rng, graph, family, room=0):
    first, stretch, last = blocks = with_stretch(lower(graph))
    fabric = Fabric(family, 110)
    foldings = dict.fromkeys(engine.stages[0].folding for engine in engines(stretch, fabric))
    small = [folding for folding in foldings if folding.filters * folding.pixels <= 32]
    folding, slice_steps = small[rng.integers(len(small))], int(rng.choice([1, 40]))
    loop = make_loop(stretch, adder_engine(stretch, folding, slice_steps, fabric))
    loop = with_chip_maps(loop, room)
    stages = [random_stage(rng, first, family), loop, random_stage(rng, last, family)]
    return Plan(graph, BOARD, blocks, stages)


def check(rng, graph, family):
    plan, frames = random_plan(rng, graph, family, 150), frames_for(rng, graph.input, 3)
    (values,) = golden.trace(graph, frames)
    assert all(len(np.unique(values[layer.name])) > 5 for layer in plan.blocks[1].layers)
    with open_bench(plan, brief=True) as bench:
        bench.run(frames)
        bench.run(frames[:3], stall=0.6)


def test_residual_blocks_and_a_pool_equal_the_golden_model():
    rng = np.random.default_rng(0)
    check(rng, random_deep_graph(rng, 4, ["residual", "halving", "pooled"]), Portable())


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "bits"), [(1, 3), (2, 6), (3, 8)])
def test_random_loops_equal_the_golden_model(seed, bits):
    rng = np.random.default_rng(seed)
    parts = rng.choice(["plain", "pooled", "residual", "halving"], 3, replace=False)
    check(rng, random_deep_graph(rng, bits, parts), toolchain_of(BOARD).family)


def pointwise_graph(rng, *filters, size=2):
    graph = Graph(TensorType(3, size, size, 0, 15))
    for number, count in enumerate(filters):
        graph.append(
            f"adder{number}", random_adder(rng, graph.output, count, 4, 0, (1, 1, (0,) * 4))
        )
        graph.append(f"norm{number}", random_requantization(rng, graph, "threshold", 4))
    graph.append("scores", GlobalPool(mode="sum"))
    return graph


@pytest.mark.slow
def test_the_weights_come_from_flash_or_over_the_link(monkeypatch):
    monkeypatch.setattr(protocol, "TIMEOUT_SECONDS", 200e-6)
    monkeypatch.setattr("gen.plan.FEWEST_TIMED_CYCLES", 1)
    monkeypatch.setattr(pins, "USB_SECONDS", 20e-6)
    monkeypatch.setattr(protocol, "window_bytes", lambda baud: 128)
    rng = np.random.default_rng(0)
    graph = pointwise_graph(rng, 6, 9, 5)
    plan, frames = random_plan(rng, graph, Portable()), frames_for(rng, graph.input)
    with simulated_board(Model(graph), plan, preloaded=False) as board:
        folder, outputs = board.simulator.folder, golden.run(graph, frames)
        assert np.array_equal(board.self_test(frames[0]).output, outputs[0])
        assert np.array_equal(board.classify(frames), outputs)
        (folder / "flash.bin").rename(folder / "weights.bin")
        np.save(folder / "outputs.npy", outputs)
        assert board.simulator.passes("tests.hw.loading_cocotb"), board.simulator.log_tail()


def wide_graph(channels, layers):
    graph, rng = Graph(TensorType(3, 4, 4, 0, 15)), np.random.default_rng(0)
    thresholds, signs = np.tile(np.arange(-15, 0) * 100, (channels, 1)), np.ones(channels, int)
    for number in range(layers):
        graph.append(f"adder{number}", random_adder(rng, graph.output, channels, 4, 0, SAME))
        graph.append(f"norm{number}", Threshold(thresholds=thresholds, signs=signs))
    graph.append("scores", GlobalPool(mode="max"))
    return graph


def test_the_planner_takes_a_loop_only_where_it_must_and_can():
    assert make_plan(wide_graph(16, 3), BOARD).core.loop is None
    large = wide_graph(256, 4)
    memory = make_report(Model(large), make_plan(large, BOARD))["memory"]
    assert 3 * 256 * 256 * 9 / 2 <= memory["weight_bytes"] < memory["bytes_per_frame"]
    with pytest.raises(InputError, match=r"cannot fit ecpix5-85f: .* block RAM"):
        make_plan(large, load_board("ecpix5-85f"))


@pytest.mark.slow
def test_a_loop_builds_with_every_clock_met_and_its_weights_beside_it(tmp_path):
    rng = np.random.default_rng(0)
    model = Model(pointwise_graph(rng, 700, 600, 300))
    frames = frames_for(rng, model.graph.input)[:3]
    report = build(model, load_board("ulx3s-45f"), 1, frames, tmp_path)
    clocks = json.loads((tmp_path / "nextpnr.json").read_text())["fmax"].values()
    assert all(clock["achieved"] >= clock["constraint"] for clock in clocks) and len(clocks) == 3
    assert (tmp_path / "weights.bin").stat().st_size == 8 + report["memory"]["weight_bytes"]
    assert report["estimated"] == pytest.approx(report["resources"], rel=0.2)
    assert "through the SDRAM" in (tmp_path / "report.html").read_text()


def test_a_model_too_large_for_the_sdram_is_refused_with_the_sizes(monkeypatch):
    monkeypatch.setattr(loops, "ADDRESS_BITS", 16)
    with pytest.raises(
        InputError, match=r"weights take 0.8 MiB and its maps 0.0 MiB, and the SDRAM"
    ):
        make_plan(wide_graph(256, 4), BOARD)
