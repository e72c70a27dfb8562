"""Whole cores whose bottlenecks share three fused stages, on the SDRAM's model, under cocotb."""

import numpy as np
import pytest

from gen.loop_stages import plane_engine
from gen.loops import make_loop, with_chip_maps
from gen.lowering import lower
from gen.passes import with_stretch
from gen.plan import Plan
from gen.requantization import Norm, shared_requantizer
from gen.toolchains import toolchain_of
from gen.verify import open_bench
from hw.memory import Fabric
from hw.schedule import Folding
from sw import golden
from sw.graph import Graph
from sw.operators import Add, Depthwise, GlobalPool, MaxPool, Multiply, Rescale, TensorType
from tests.graphs import frames_for, random_requantization, random_stage
from tests.hw.test_loop import BOARD

FAMILY = toolchain_of(BOARD).family


def random_plane_graph(rng, parts):
    """Each part is (expansion, filters, stride, ending). With no expansion it is one layer."""
    graph = Graph(TensorType(3, 7, 9, -128, 127))

    def layer(name, kind, shape, stride=1):
        margins = (shape[2] // 2,) * 4 if stride == 1 else (0, 0, 1, 1)
        weights = rng.integers(-128, 128, shape)
        graph.append(
            name,
            kind(
                weights=weights,
                weight_bits=8,
                stride=stride,
                padding=margins,
                pad_value=int(rng.integers(100)),
            ),
        )
        op = random_requantization(rng, graph, "leaky", 8)
        finer = int(rng.choice([0, 0, 7]))  # Too far apart for one shift to serve all.
        changes = {"scales": op.scales << finer, "offsets": op.offsets << finer}
        graph.append(
            f"{name}_norm", op.model_copy(update=changes | {"shift": op.shift + finer, "slope": 26})
        )

    for number, (expansion, filters, stride, ending) in enumerate([(0, 5, 1, ""), *parts]):
        entry, name = graph.output_name, f"block{number}"
        if number == 0 or expansion:
            shape = graph.output.channels * max(1, expansion), 1, 3, 3
            layer(f"{name}_expand", Depthwise, shape, stride)
        kernel = 3 if ending == "pool" else 1
        layer(f"{name}_point", Multiply, (filters, graph.output.channels, kernel, kernel))
        if number == 0 or expansion:
            layer(f"{name}_plane", Depthwise, (filters, 1, 3, 3))
        if ending == "add":
            graph.append(f"{name}_add", Add(), graph.output_name, entry)
            graph.append(f"{name}_norm", random_requantization(rng, graph, "rescale", 8))
        if ending == "pool":
            graph.append(f"{name}_pool", MaxPool(kernel=2, stride=2))
    graph.append("scores", GlobalPool(mode="sum"))
    return graph


def check(rng, graph, foldings, room):
    blocks = with_stretch(lower(graph))
    stretch, frames = blocks[3], frames_for(rng, graph.input, 3)
    loop = make_loop(stretch, plane_engine(stretch, foldings, 20, Fabric(FAMILY, 110)))
    loop = with_chip_maps(loop, room)
    assert len(blocks) == 5 and max(loop.finish.slices) > 1
    assert 0 < sum(own.on_chip for own in loop.maps) < len(loop.maps) - 2
    stages = [loop if block is stretch else random_stage(rng, block, FAMILY) for block in blocks]
    (values,) = golden.trace(graph, frames)
    assert all(len(np.unique(values[layer.name])) > 30 for layer in stretch.layers)
    with open_bench(Plan(graph, BOARD, blocks, stages), brief=True) as bench:
        bench.run(frames)
        bench.run(frames[:3], stall=0.6)


def hard(filters, taps, pixels, outputs):
    return Folding(filters, taps, pixels, outputs, dsp_taps=taps, dsp_scale=True)


def test_bottlenecks_with_sums_slices_and_a_bare_head_equal_the_golden_model():
    rng = np.random.default_rng(0)
    parts = [(6, 5, 1, "add"), (3, 19, 2, ""), (2, 19, 1, "add"), (0, 27, 1, "")]
    check(
        rng,
        random_plane_graph(rng, parts),
        [hard(8, 8, 2, 2), hard(2, 4, 3, 1), hard(8, 8, 1, 1)],
        70,
    )


@pytest.mark.slow
def test_plain_convolutions_and_pools_equal_the_golden_model():
    rng = np.random.default_rng(1)
    parts = [(1, 17, 1, ""), (0, 12, 1, "pool"), (2, 12, 1, "add"), (5, 9, 2, "")]
    foldings = [Folding(8, 8, 1, 1), hard(8, 8, 1, 2), hard(8, 8, 2, 2)]
    check(rng, random_plane_graph(rng, parts), foldings, 60)


def test_layers_keep_their_own_shifts_only_where_a_dsp_is_too_narrow_for_a_common_one():
    def latency(*shifts):
        one = np.ones(1, int)
        ops = [Rescale(scales=4095 * one, offsets=one, shift=n, low=0, high=255) for n in shifts]
        norms = [Norm(op, one, 255) for op in ops]
        return shared_requantizer(norms, range(1000), FAMILY).latency(2, Fabric(FAMILY))

    assert latency(12, 12) == latency(12, 17) == latency(12, 18) - 1
