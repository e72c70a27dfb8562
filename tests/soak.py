"""Simulates random graphs' Verilog against the golden model: `python -m tests.soak FIRST COUNT`.

Seeds take turns over the kinds of graph, both families, and planned or random foldings.
"""

import os
from itertools import product

import numpy as np
import typer

from gen.boards import load_board
from gen.lowering import lower
from gen.plan import Plan
from gen.planner import fits, make_plan
from gen.toolchains import toolchain_of
from gen.verify import verify
from tests import graphs

CASES = [
    *product(
        [graphs.random_graph, graphs.random_binary_graph, graphs.random_branching_graph],
        ["ulx3s-25f", "icebreaker"],
        [False, True],
    )
]


def simulate_seed(seed):
    """Returns the plan and its cycles a frame, once every value has proved equal."""
    (draw, name, planned), rng = CASES[seed % len(CASES)], np.random.default_rng(seed)
    graph, board = draw(rng, layers=int(rng.integers(1, 4))), load_board(name)
    if planned and fits(graph, board):
        plan = make_plan(graph, board, "max" if rng.random() < 0.5 else 1)
    else:
        blocks, family = lower(graph), toolchain_of(board).family
        plan = Plan(graph, board, blocks, [graphs.random_stage(rng, b, family) for b in blocks])
    return plan, verify(plan, graphs.frames_for(rng, graph.input, 5)).cycles_per_frame


def check_seed(seed):
    plan, cycles = simulate_seed(seed)
    # A snug ring is planned with the longest waits that it can have.
    bounded = cycles < plan.cycles and any(stage.folding.snug for stage in plan.stages)
    assert cycles == plan.cycles or bounded, f"{cycles} cycles, where {plan.cycles} were planned"


def main(first: int, count: int):
    failed, os.environ["LUTLOOM_CACHE"] = 0, "off"
    for seed in range(first, first + count):
        try:
            check_seed(seed)
            print(f"{seed}: equal, and on time", flush=True)
        except Exception as error:
            failed += 1
            print(f"{seed}: FAILED: {error!r}", flush=True)
    print(f"{failed} of {count} failed")
    raise typer.Exit(bool(failed))


if __name__ == "__main__":
    typer.run(main)
