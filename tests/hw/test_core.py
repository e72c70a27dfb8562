"""Whole graphs that branch: equal outputs, no deadlock, and the predicted cycles."""

import numpy as np
import pytest
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st

from gen.lowering import joined, lower
from hw.core import Core
from hw.families.portable import Portable
from hw.fifo import FIFO_LATENCY, Fifo
from hw.memory import Fabric
from hw.schedule import Folding
from sim.beats import Layout
from sw import golden
from sw.graph import INPUT, Graph
from sw.operators import Add, Depthwise, TensorType
from tests.graphs import frames_for, random_branching_graph, random_requantization, random_stage
from tests.hw.driver import exchange, words_of


def check_core(graph, core, frames, stall=0.0):
    """Demands the golden model's output, and without stalls the predicted frame time."""
    result = Layout("", graph.output, 1)
    expected = words_of(result, golden.run(graph, frames))
    fed = words_of(Layout("", graph.input, core.inlet.lanes), frames)
    patience = 1000 + 3 * sum(stage.cycles + 50 for stage in core.stages)
    got, cycles = exchange(Core(core), len(expected), stall, patience, i=fed)
    assert [word % (1 << graph.output.bits) for word in got] == expected
    ends = cycles[result.beats - 1 :: result.beats]
    if not stall and ends[-1] - ends[-3] < 2 * core.cycles and len(frames) < 20:
        # A slow, short branch may not have used up its head start.
        return check_core(graph, core, np.tile(frames, (6, 1, 1, 1)))
    assert stall or ends[-1] - ends[-3] == 2 * core.cycles, (np.diff(ends), core.cycles)


def random_core(rng, graph):
    blocks = lower(graph)
    return joined(blocks, [random_stage(rng, block, Portable()) for block in blocks])


def check_random_graph(seed, stall, layers):
    rng = np.random.default_rng(seed)
    graph = random_branching_graph(rng, layers)
    check_core(graph, random_core(rng, graph), frames_for(rng, graph.input, 4), stall)


@settings(max_examples=10)
@given(st.integers(0, 1 << 32), st.sampled_from([0, 0.4]))
def test_random_graphs_at_any_folding_are_exact_and_on_time(seed, stall):
    check_random_graph(seed, stall, layers=1)


@pytest.mark.slow
@settings(max_examples=30)
@given(st.integers(0, 1 << 32), st.sampled_from([0, 0.4]))
def test_so_are_deeper_ones(seed, stall):
    check_random_graph(seed, stall, layers=3)


def residual_graph(rng, depth, shortcut=False):
    """With `shortcut`, the input feeds two padded convolutions."""
    graph = Graph(TensorType(2, 8, 5, 0, 15))

    def convolve(name, source, padding):
        weights = rng.integers(-2, 2, (2, 1, 3, 3))
        graph.append(name, Depthwise(weights=weights, weight_bits=2, padding=padding), source)
        graph.append(f"{name}_norm", random_requantization(rng, graph, "threshold", 4))
        return graph.output_name

    end = INPUT
    for number in range(depth):  # Padding below makes each layer wait for two more rows.
        end = convolve(f"conv{number}", end, (0, 0, 2, 2))
    graph.append("add", Add(), end, convolve("short", INPUT, (2, 1, 0, 1)) if shortcut else INPUT)
    return graph


def plain_core(graph):
    blocks = lower(graph)
    return joined(
        blocks, [block.stage(Folding(2, 2, 1, 2), Fabric(Portable())) for block in blocks]
    )


@pytest.mark.parametrize(("shortcut", "stall"), [(False, 0), (False, 0.5), (True, 0)])
def test_a_branch_that_is_longer_than_a_frame_runs_at_full_rate(shortcut, stall):
    rng = np.random.default_rng(0)
    graph = residual_graph(rng, 4, shortcut)
    core = plain_core(graph)
    assert max(edge.before for edge in core.edges) > graph.input.pixels
    check_core(graph, core, frames_for(rng, graph.input, 1), stall)


def test_without_its_fifo_that_branch_would_deadlock(monkeypatch):
    rng = np.random.default_rng(0)
    graph = residual_graph(rng, 4)
    monkeypatch.setattr("hw.core.size_fifos", lambda *arguments: None)
    with pytest.raises(AssertionError, match="stuck after 0 of"):
        check_core(graph, plain_core(graph), frames_for(rng, graph.input, 1))


@pytest.mark.parametrize("words", [5, 30, 31, 40])
def test_a_fifo_holds_what_it_is_asked_to(words):
    """The longest needs two memories in this family."""

    class Shallow(Portable):
        block_shapes = ((32, 8),)

    fifo, taken = Fifo(8, words, Fabric(Shallow(), 0)), []

    async def fill(ctx):
        ctx.set(fifo.i.valid, 1)
        for _ in range(100):
            taken.append(ctx.get(fifo.i.ready))
            await ctx.tick()

    simulator = Simulator(fifo)
    simulator.add_clock(1e-6)
    simulator.add_testbench(fill)
    simulator.run()
    assert all(taken[:words]) and not taken[-1]
    fed = list(range(256)) * 3
    assert exchange(Fifo(8, words, Fabric(Shallow(), 0)), len(fed), 0.3, i=fed)[0] == fed


def test_a_fifo_is_on_time():
    _, cycles = exchange(Fifo(8, 600, Fabric(Portable())), 5, i=[1, 2, 3, 4, 5])
    assert cycles == [FIFO_LATENCY + n for n in range(5)]
