import numpy as np
import pytest
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st

from gen.lowering import lower
from hw.families.portable import Portable
from hw.memory import Fabric
from hw.schedule import Folding
from hw.weights import weights_cost
from sim.beats import Layout
from sw import golden
from sw.graph import Graph
from sw.operators import TensorType
from tests.graphs import (
    frames_for,
    random_adder,
    random_binary_graph,
    random_frames,
    random_graph,
    random_requantization,
    random_stage,
    tiny_classifier,
)
from tests.hw.driver import PlainIce40, exchange, words_of


def check_stages(graph, rng, stall=0, frames=None, family=None):
    (values,) = golden.trace(graph, frames_for(rng, graph.input) if frames is None else frames)
    for block in lower(graph):
        spec = random_stage(rng, block, family or Portable())
        source = Layout(block.nodes[0].inputs[0], block.sources[0], spec.inlets[0].lanes)
        result = Layout(block.nodes[-1].name, block.result, spec.folding.outputs)
        expected = words_of(result, values[result.name])
        got, _ = exchange(
            spec.build(), len(expected), stall, i=words_of(source, values[source.name])
        )
        assert got == expected, (block.title, spec.sweeps, spec.folding)


@settings(max_examples=40)
@given(st.integers(0, 1 << 32), st.sampled_from([0, 0.4]))
def test_any_operator_at_any_folding_equals_the_golden_model(seed, stall):
    rng = np.random.default_rng(seed)
    check_stages(random_graph(rng, layers=1), rng, stall)


@settings(max_examples=50)
@given(
    st.integers(0, 1 << 32), st.sampled_from([0, 0.4]), st.sampled_from([Portable(), PlainIce40()])
)
def test_any_binary_block_at_any_folding_equals_the_golden_model(seed, stall, family):
    rng = np.random.default_rng(seed)
    check_stages(random_binary_graph(rng), rng, stall, family=family)


@pytest.mark.parametrize("bits", [2, 4, 7, 10])
@pytest.mark.parametrize("shift", [-3, 0, 2])
@pytest.mark.parametrize("signed", [False, True])
def test_adder_is_exact_at_each_width_and_shift(bits, shift, signed):
    rng, low = np.random.default_rng(bits), -signed * ((1 << bits - 1) - 1)
    graph = Graph(TensorType(7, 3, 4, low, low + (1 << bits) - 1 - signed))
    adder = random_adder(rng, graph.input, 4, bits, shift, (2, 1, (1, 0, 0, 1)))
    adder.weights[0], adder.weights[1] = adder.weights.min(), adder.weights.max()
    graph.append("adder", adder)
    check_stages(graph, rng, stall=0.3)


@pytest.mark.parametrize("kind", ["threshold", "rescale"])
def test_requantization_is_exact_on_every_value(kind):
    rng = np.random.default_rng(3)
    graph = Graph(TensorType(5, 1, 200, -90, 109))
    graph.append("norm", random_requantization(rng, graph, kind, bits=4))
    check_stages(graph, rng, frames=np.broadcast_to(np.arange(-90, 110), (1, 5, 1, 200)))


@pytest.mark.parametrize(
    "folding", [Folding(2, 3, 1, 1), Folding(4, 2, 3, 2), Folding(3, 5, 2, 1)], ids=str
)
def test_frames_take_the_predicted_cycles(folding):
    rng = np.random.default_rng(0)
    graph = Graph(TensorType(5, 6, 7, 0, 15))
    graph.append("adder", random_adder(rng, graph.input, 7, 4, 0, (3, 1, (1, 1, 1, 1))))
    (block,) = lower(graph)
    spec = block.stage(folding, Fabric(Portable()))
    words = words_of(Layout("", block.sources[0], folding.taps), random_frames(rng, graph.input, 3))
    per_frame = Layout("", block.result, folding.outputs).beats
    _, cycles = exchange(spec.build(), 3 * per_frame, i=words)
    assert cycles[-1] - cycles[-1 - per_frame] == spec.cycles


@pytest.mark.parametrize("stall", [0, 0.4])
def test_an_array_whose_blocks_are_shorter_than_their_drain_rests(stall):
    rng, graph = np.random.default_rng(0), Graph(TensorType(3, 4, 5, 0, 15))
    graph.append("adder", random_adder(rng, graph.input, 13, 4, 0, (1, 1, (0, 0, 0, 0))))
    spec = lower(graph)[0].stage(Folding(4, 2, 2, 1), Fabric(Portable()))
    frames = frames_for(rng, graph.input)
    expected = words_of(Layout("", graph.output, 1), golden.run(graph, frames))
    words = words_of(Layout("", graph.input, 2), frames)
    got, cycles = exchange(spec.build(), len(expected), stall, i=words)
    assert got == expected and (stall or cycles[-1] - cycles[-1 - 20 * 13] == spec.cycles == 384)


def test_a_deep_weight_rom_is_cut_into_pages_that_fill_their_blocks():
    rng = np.random.default_rng(0)
    graph = Graph(TensorType(18, 3, 3, 0, 15))
    graph.append("adder", random_adder(rng, graph.input, 64, 4, 0, (3, 1, (0, 0, 0, 0))))
    graph.append("norm", random_requantization(rng, graph, "threshold", 1))
    (block,) = lower(graph)
    spec = block.stage(Folding(1, 18, 1, 1), Fabric(Portable(), 1000))
    assert weights_cost(spec.schedules, 72, spec.fabric, port=False).bram == 2
    assert spec.fabric.cost(spec.schedules[0].group_steps, 72, False).bram == 4
    frames = random_frames(rng, graph.input, 3)
    expected = words_of(Layout("", block.result, 1), golden.run(graph, frames))
    fed = words_of(Layout("", block.sources[0], 18), frames)
    assert exchange(spec.build(), len(expected), i=fed)[0] == expected


def test_a_stage_stands_still_until_its_first_input(tmp_path):
    """On the board this takes the place of a reset while the PLL settles."""
    (block, *_) = lower(tiny_classifier(source=(3, 30, 30, -96, 159)))
    simulator = Simulator(block.stage(Folding(2, 3, 2, 1), Fabric(Portable())).build())
    simulator.add_clock(1e-6)
    with simulator.write_vcd(str(tmp_path / "idle.vcd")):
        simulator.run_until(100e-6)
    moments = (tmp_path / "idle.vcd").read_text().split("\n#")
    assert {len(moment.strip().splitlines()) for moment in moments[40:-1]} == {2}  # Time and clock.
