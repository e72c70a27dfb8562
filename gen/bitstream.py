"""From a verified core to a bitstream that meets timing."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from boards.board import Board
from gen.planner import PLANNED_MHZ, Plan
from gen.tools import run_tool, write_verilog
from gen.verify import CORE_FILE
from hw.families.ecp5_pll import Pll
from hw.link import LinkSpec
from hw.top import Top
from sw import protocol
from sw.errors import ToolError
from sw.model import Model

log = logging.getLogger(__name__)


def link_spec(model: Model, plan: Plan) -> LinkSpec:
    source, scores, board = model.graph.input, model.graph.output, plan.board
    return LinkSpec(
        pixels=source.pixels, channels=source.channels, bits=source.bits,
        lanes=plan.stages[0].folding.taps, scores=scores.channels, score_bits=scores.bits,
        tag=protocol.model_tag(model), window=protocol.WINDOW_BYTES, credit=protocol.CREDIT_BYTES,
        credit_byte=protocol.CREDIT, cycles_per_bit=Fraction(board.clock_hz, board.baud),
        timeout_cycles=round(protocol.FORGET_SECONDS * board.clock_hz),
    )  # fmt: skip


def write_top(model: Model, plan: Plan, pll: Pll, folder: Path) -> None:
    """Writes top.v and top.lpf."""
    top = Top(link_spec(model, plan), pll)
    files = plan.board.platform().prepare(top, "top", emit_src=False).files
    (folder / "top.lpf").write_text(files["top.lpf"])
    write_verilog(files["top.il"], folder / "top.v")
