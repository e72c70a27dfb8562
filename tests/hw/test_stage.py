import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gen.lowering import lower
from hw.families.portable import Portable
from sim.beats import Layout
from sw import golden
from tests.graphs import frames_for, random_graph, random_stage
from tests.hw.driver import exchange, words_of


def check_stages(graph, rng, stall):
    (values,) = golden.trace(graph, frames_for(rng, graph.input))
    for block in lower(graph):
        spec = random_stage(rng, block, Portable())
        source = Layout(block.nodes[0].inputs[0], block.source, spec.folding.taps)
        result = Layout(block.nodes[-1].name, block.result, spec.folding.outputs)
        expected = words_of(result, values[result.name])
        got, _ = exchange(spec.build(), len(expected), stall, i=words_of(source, values[source.name]))
        assert got == expected, (block.title, spec.sweeps, spec.folding)


@settings(max_examples=60)
@given(st.integers(0, 1 << 32), st.sampled_from([0, 0.4]))
def test_any_operator_at_any_folding_equals_the_golden_model(seed, stall):
    rng = np.random.default_rng(seed)
    check_stages(random_graph(rng, layers=1), rng, stall)
