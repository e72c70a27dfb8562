"""Shapes the link and the self-test for a plan, from the protocol's numbers."""

import math
from dataclasses import replace
from fractions import Fraction

from gen.plan import Plan
from hw.link.spec import LinkSpec, Vocabulary
from sw import protocol as p
from sw.model import Model
from sw.operators import TensorType

VOCABULARY = Vocabulary(
    hello=p.HELLO, frame=p.FRAME, test=p.TEST, weights=p.WEIGHTS,
    result=p.RESULT, timed=p.TIMED, error=p.ERROR,
    credit=p.CREDIT, credit_bits=p.CREDIT_BITS, credits=p.CREDITS_IN_WINDOW,
    count_septets=p.COUNT_SEPTETS,
)  # fmt: skip


def identity(model: Model, plan: Plan) -> p.Identity:
    board, replay = plan.board, plan.replay
    return p.Identity(
        p.model_tag(model), p.window_bytes(board.baud), replay.kept_pixels, replay.timed_frames,
        board.clock_hz,
    )  # fmt: skip


def link_facts(model: Model, plan: Plan) -> dict[str, object]:
    """What someone needs who writes their own host."""
    own, graph = identity(model, plan), model.graph
    score_septets, label_septets = p.field_septets(graph.output)
    return {
        "baud": plan.board.baud, "tag": f"{own.tag:08x}", "window": own.window,
        "input": tensor_facts(graph.input), "frame_bytes": p.frame_bytes(graph.input),
        "output": tensor_facts(graph.output), "result_bytes": p.result_bytes(graph.output),
        "score_septets": score_septets, "label_septets": label_septets,
        "kept_pixels": own.kept_pixels,
    }  # fmt: skip


def tensor_facts(tensor: TensorType) -> dict[str, int]:
    return vars(tensor) | {"bits": tensor.bits}


def link_spec(model: Model, plan: Plan) -> LinkSpec:
    own, board = identity(model, plan), plan.board
    return LinkSpec(
        plan.replay, VOCABULARY, own.message(), own.tag, own.window,
        Fraction(board.clock_hz, board.baud), int(math.log2(p.TIMEOUT_SECONDS * board.clock_hz)),
        replace(own, loaded=False).message() if plan.core.loop else b"", bool(plan.core.sdram),
    )  # fmt: skip
