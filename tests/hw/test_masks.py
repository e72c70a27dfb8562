"""What a segmenter adds to the hardware: upsampling, a pyramid of pools, and each pixel's label."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sw.graph import INPUT, Graph
from sw.operators import ArgMax, Concat, GlobalPool, SumPool, TensorType, Upsample
from tests.graphs import frames_for, random_requantization
from tests.hw.test_core import check_core, random_core

SEEDS, STALLS = st.integers(0, 1 << 32), st.sampled_from([0, 0.4])


def check(rng, graph, stall):
    check_core(graph, random_core(rng, graph), frames_for(rng, graph.input, 3), stall)


@settings(max_examples=20)
@given(SEEDS, STALLS)
def test_upsampling_and_labels_are_exact_and_on_time(seed, stall):
    rng = np.random.default_rng(seed)
    low, high, step = [(-1, 1, 2), (0, 3, 1), (-128, 127, 1)][rng.integers(3)]
    graph = Graph(TensorType(*rng.integers(1, [7, 4, 5]).tolist(), low, high, step))
    graph.append("larger", Upsample(factors=rng.integers(1, 4, 2).tolist()))
    if rng.random() < 0.3:
        graph.append("norm", random_requantization(rng, graph))
    if graph.output.channels > 1 and rng.random() < 0.6:
        graph.append("mask", ArgMax())
    check(rng, graph, stall)


@pytest.mark.parametrize(("seed", "stall"), [(0, 0), (1, 0.4), (2, 0)])
def test_a_pyramid_waits_for_its_global_pool_at_full_rate(seed, stall):
    rng = np.random.default_rng(seed)
    graph, ends = Graph(TensorType(3, 4, 6, 0, 15)), [INPUT]
    for pool, factors in ((GlobalPool(mode="sum"), (4, 6)), (SumPool(kernel=2, stride=2), (2, 2))):
        graph.append(pool.op, pool, INPUT)
        graph.append(f"{pool.op}_norm", random_requantization(rng, graph, "rescale", 4))
        graph.append(f"{pool.op}_spread", Upsample(factors=factors))
        ends.append(graph.output_name)
    graph.append("pyramid", Concat(), *ends)
    graph.append("mask", ArgMax())
    check(rng, graph, stall)
