import numpy as np
import pytest
from amaranth import Fragment
from hypothesis import given, settings
from hypothesis import strategies as st

from gen.boards import load_board
from gen.planner import make_plan
from hw.core import Core
from sw import zoo
from sw.errors import InputError
from sw.graph import Graph
from sw.model import load_model
from sw.nn.export import export
from sw.nn.plane_network import build_plane_network
from sw.operators import MaxPool, Multiply, TensorType
from sw.recipe import load_recipe
from tests.graphs import (
    random_adder,
    random_binary_graph,
    random_branching_graph,
    random_graph,
    random_requantization,
)

SMALL = load_board("ulx3s-25f")


@pytest.fixture(scope="module")
def graph():
    return load_model(zoo.find_model("q_a2nn_4bit")).graph


def test_more_frames_take_more_logic_and_each_rate_is_reached(graph):
    plans = {fps: make_plan(graph, SMALL, fps) for fps in (10, 1000, 4000, 8000)}
    assert all(150e6 / plan.cycles >= fps for fps, plan in plans.items())
    luts = [plan.cost.lut for plan in plans.values()]
    assert luts == sorted(set(luts))


def test_max_fits_each_board_and_larger_boards_are_faster(graph):
    plans = [make_plan(graph, load_board(f"ulx3s-{size}f"), "max") for size in (25, 45, 85)]
    for plan in plans:
        assert plan.cost.lut <= 0.93 * plan.board.chip.luts
        assert plan.cost.ff <= 0.97 * plan.board.chip.luts
        assert max(stage.cost.lut for stage in plan.stages) <= 15_000
        assert plan.cost.bram <= plan.board.chip.block_rams
    assert plans[0].cycles > plans[1].cycles > plans[2].cycles


def test_an_impossible_rate_is_refused_with_the_possible_one(graph):
    with pytest.raises(InputError, match=r"cannot fit ulx3s-25f.*planned at [\d,]+ frames/s"):
        make_plan(graph, SMALL, 1e6)


def test_a_model_too_large_is_refused_with_the_layer_and_the_resource():
    graph = Graph(TensorType(256, 8, 8, 0, 15))
    graph.append(
        "wide", random_adder(np.random.default_rng(0), graph.input, 200, 4, 0, (3, 1, (1,) * 4))
    )
    with pytest.raises(InputError, match=r"block RAMs where 56 can be used.*'wide'.*larger board"):
        make_plan(graph, SMALL)


def test_a_full_size_planenet_needs_a_board_with_an_sdram():
    network = build_plane_network(load_recipe(zoo.find_recipe("planenet_1_0")), 10)
    graph = export(network.eval(), (3, 224, 224)).graph
    with pytest.raises(InputError, match=r"cannot fit ecpix5-85f: .*block RAM"):
        make_plan(graph, load_board("ecpix5-85f"))
    plan = make_plan(graph, load_board("ulx3s-85f"), "max")
    assert len(plan.core.sdram.stages) == 3 and plan.mhz * 1e6 / plan.cycles > 50


@settings(max_examples=25)
@given(
    st.integers(0, 1 << 32),
    st.sampled_from([None, "max", 1000.0]),
    st.sampled_from([random_graph, random_binary_graph, random_branching_graph]),
)
def test_any_graph_gets_stages_that_can_be_built_and_joined_at_full_rate(seed, fps, draw):
    plan = make_plan(draw(np.random.default_rng(seed), 3), SMALL, fps)
    assert all(s.folding.drain <= s.schedules[0].block_steps for s in plan.stages)
    assert all(edge.pixels * edge.pace <= plan.cycles for edge in plan.core.edges)
    assert fps != 1000 or plan.cycles <= 150_000
    assert plan.cost.dsp <= SMALL.chip.dsps
    assert Fragment.get(Core(plan.core), None).subfragments


def small_cnn(rng):
    """Three 3x3 convolutions with ReLU and pool, then a dense layer, all of 8 bits."""
    graph = Graph(TensorType(3, 32, 32, -128, 127))
    for number, (filters, kernel) in enumerate([(16, 3), (32, 3), (32, 3), (10, 4)]):
        weights = rng.integers(-127, 128, (filters, graph.output.channels, kernel, kernel))
        padding = (kernel % 2,) * 4
        graph.append(f"conv{number}", Multiply(weights=weights, weight_bits=8, padding=padding))
        graph.append(f"norm{number}", random_requantization(rng, graph, "rescale", 8))
        if kernel == 3:
            graph.append(f"pool{number}", MaxPool(kernel=2, stride=2))
    return graph


def test_dsps_come_first_and_luts_multiply_once_they_run_out():
    graph = small_cnn(np.random.default_rng(0))
    roomy, short = (make_plan(graph, load_board(name), 5000) for name in ("ulx3s-85f", "ulx3s-25f"))
    assert roomy.cycles <= 30_000 and roomy.cost.dsp < 96 and roomy.cost.lut < 6000
    assert short.cycles <= 30_000 and 20 < short.cost.dsp <= 28 and short.cost.lut > 8000
