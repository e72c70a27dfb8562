"""The places where a model can run: the golden model, the simulator, or a board."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from boards.board import Board
from sw.model import Model

Runner = Callable[[np.ndarray], np.ndarray]


@contextmanager
def open_target(model: Model, on: str, board: Board) -> Iterator[Runner]:
    """Yields a function from NCHW input integers to NCHW output integers.

    Each branch imports only what it needs: a board can be used without loading PyTorch.
    """
    if on.lower() == "golden":
        from sw import golden

        yield partial(golden.run, model.graph)
    elif on.lower() == "sim":
        from gen.planner import make_plan
        from gen.verify import open_bench, simulate

        plan = make_plan(model.graph, board)
        with open_bench(plan) as bench:
            yield partial(simulate, plan, bench)
    else:
        from sw import host

        with host.open_port(model, on, board.baud) as port:
            yield lambda frames: np.stack([host.classify(model, port, frame) for frame in frames])
