"""A model's core for someone else's design: an Amaranth component, or a folder with its Verilog."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from amaranth.back.rtlil import convert

from boards import DEFAULT_BOARD
from gen.boards import load_board
from gen.folders import check_unedited, publish_editable
from gen.lowering import joined, lower
from gen.plan import Plan
from gen.planner import Rate, make_plan
from gen.report import Report, make_report
from gen.templating import render
from gen.toolchains import PORTABLE, family_named, toolchain_of
from gen.tools import write_verilog
from gen.verify import Verification, steady_timing
from hw.standalone.accelerator import Accelerator, AxiAccelerator
from sim.axi import AxiBench, AxiShape
from sim.simulator import copy_cell_models
from sw import golden, protocol
from sw.errors import InputError
from sw.model import Model

DEFAULT_MODULE = "lutloom_axis"
_FILES = ["README.md", "example_input.hex", "example_output.hex"]

log = logging.getLogger(__name__)


def accelerator(
    model: Model, board: str | Path = DEFAULT_BOARD, fps: Rate = None, *, portable: bool = False
) -> Accelerator:
    """Sized as `build` would for that board. A `portable` one has none of its family's cells, so
    that Amaranth's own simulator can run it."""
    return _accelerator(make_plan(model.graph, load_board(board), fps), portable)


def _accelerator(plan: Plan, portable: bool) -> Accelerator:
    spec, scores = plan.core, plan.graph.output
    if spec.loop:
        raise InputError("only `build` can load weights that do not fit the block RAM; shrink it")
    if portable:
        blocks = lower(plan.graph)
        stages = [
            block.stage(stage.folding, replace(stage.fabric, family=family_named(PORTABLE)))
            for block, stage in zip(blocks, plan.stages, strict=True)
        ]
        spec = joined(blocks, stages)
    return Accelerator(spec, range(scores.low, scores.high + 1, scores.step))


def write_axi_core(
    model: Model, plan: Plan, frames: np.ndarray, out: Path, module: str = DEFAULT_MODULE, *,
    portable: bool = False,
) -> Report:  # fmt: skip
    """Writes `out` once the very file in it has given the golden scores for `frames`."""
    # With an underscore and without a leading one, few names are a keyword of Verilog or C++.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)+", module) or len(module) > 64:
        raise InputError(f"--name takes words joined by underscores, as in my_core, not {module!r}")
    files = [f"{module}.v", *_FILES]
    check_unedited(out, [*files, "cells.sv"])
    inner, family = _accelerator(plan, portable), PORTABLE if portable else plan.board.chip.family
    axi, graph = AxiAccelerator(inner), model.graph
    widths = len(axi.m_axis_tdata), len(axi.m_axis_tuser)
    shape = AxiShape(axi.lanes, axi.lane_bits, *widths, axi.reset_cycles)
    with TemporaryDirectory(prefix="lutloom-") as name:
        log.info("Compiling the simulator")
        write_verilog(convert(axi, module, emit_src=False), (folder := Path(name)) / files[0])
        patience = (4 * len(plan.stages) + 4) * plan.cycles + 10_000
        bench = AxiBench(folder, folder / files[0], graph, shape, patience)
        log.info("Simulating %d frames against the golden model", len(frames))
        timing = steady_timing(plan, lambda count: bench.run(frames, max(count, len(frames))))
        report = make_report(model, plan, Verification(len(frames), *timing))
        del report["link"], report["link_fps"]
        report["estimated"] = toolchain_of(plan.board).family.occupied(inner.spec.cost).counts()
        examples = shape.beats(graph, frames[0]), shape.scores(golden.run(graph, frames[:1])[0])
        page = render(
            "core.md", model=model, graph=graph, axi=axi, module=module, family=family,
            report=report, tag=f"{protocol.model_tag(model):08x}",
            pixels_are_codes=_pixels_are_codes(model),
        )  # fmt: skip
        texts = [page, *("".join(f"{word:x}\n" for word in words) for words in examples)]
        for file, text in zip(_FILES, texts, strict=True):
            (folder / file).write_text(text, "utf-8")
        copy_cell_models(family, folder / "cells.sv")
        files += ["cells.sv"] * (not portable)
        publish_editable(folder, out, files, ["cells.sv"])
    return report | {"module": module, "files": files}


def _pixels_are_codes(model: Model) -> bool:
    if (
        model.frame
        or model.preprocess is None
        or model.preprocess.contrast
        or model.preprocess.steps
    ):
        return False
    ramp = np.tile(np.arange(256, dtype=np.uint8), (1, model.graph.input.channels, 1, 1))
    return np.array_equal(model.graph.input.codes(model.encode(ramp)), ramp)
