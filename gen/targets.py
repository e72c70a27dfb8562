"""The places where a model can run: the golden model, a simulated board, or a real one.

Each imports only what it needs: a board can be used without loading PyTorch.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import numpy as np

from boards import DEFAULT_BOARD
from boards.board import Board
from sw.errors import InputError
from sw.host import Driver, SelfTest
from sw.model import Model
from sw.serial_port import USUAL_BAUDS


class Classifier(Protocol):
    def classify(self, frames: np.ndarray) -> np.ndarray:
        """From NCHW input integers to NCHW output integers."""
        ...


class Hardware(Classifier, Protocol):
    def self_test(self, frame: np.ndarray) -> SelfTest: ...


class _Golden:
    def __init__(self, model: Model):
        self._graph = model.graph

    def classify(self, frames: np.ndarray) -> np.ndarray:
        from sw import golden

        return golden.run(self._graph, frames)


def bauds_of(board: Board | None) -> tuple[int, ...]:
    return (board.baud,) if board else USUAL_BAUDS


def open_target(model: Model, on: str, board: Board | None) -> AbstractContextManager[Classifier]:
    return nullcontext(_Golden(model)) if on.lower() == "golden" else open_board(model, on, board)


def open_board(model: Model, on: str, board: Board | None) -> AbstractContextManager[Hardware]:
    if on.lower() == "golden":
        raise InputError("the golden model has no clock to time; give `--on sim` or a serial port")
    if on.lower() != "sim":
        return Driver.open(model, on, bauds_of(board))
    from gen.boards import load_board
    from gen.chip import simulated_board
    from gen.planner import make_plan

    return simulated_board(model, make_plan(model.graph, board or load_board(DEFAULT_BOARD)))
