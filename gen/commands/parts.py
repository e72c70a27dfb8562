"""Parts for other people's designs: `core` and `pe`."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from boards import DEFAULT_BOARD
from gen import options as o
from gen.commands.design import show

log = logging.getLogger(__name__)


def core(
    model: o.ModelName, board: o.BoardName = DEFAULT_BOARD, fps: o.Fps = None,
    data: o.FrameData = None, frames: o.Frames = None,
    name: Annotated[str, typer.Option(help="The Verilog module's.")] = "lutloom_axis",
    portable: Annotated[
        bool, typer.Option("--portable", help="Plain Verilog, without the family's cells.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="By default build/MODEL-core.")] = None,
    as_json: o.Json = False,
) -> None:  # fmt: skip
    """Write the accelerator alone, as Verilog with AXI-Stream ports."""
    target, rate, loaded = o.board_named(board), o.rate_from(fps), o.model_named(model, data)
    out = out or Path("build") / f"{o.short_name(model)}-core"
    from gen.core_kit import write_axi_core
    from gen.planner import make_plan

    plan, inputs = make_plan(loaded.graph, target, rate), o.frames_to_verify(loaded, data, frames)
    show(write_axi_core(loaded, plan, inputs, out, name, portable=portable), as_json)
    log.info("The core is %s, and README.md beside it has its data order", out / f"{name}.v")


def _size(least: int, most: int, text: str) -> Any:
    return typer.Option(min=least, max=most, help=text)


def pe(
    kind: Annotated[str, typer.Argument(help="adder, xnor, sign_plus, depthwise or pointwise.")],
    family: Annotated[o.Family, typer.Option(case_sensitive=False)] = o.Family.ECP5,
    lanes: Annotated[int | None, _size(1, 256, "Inputs in each cycle.")] = None,
    steps: Annotated[int | None, _size(1, 1024, "Cycles in each sum.")] = None,
    filters: Annotated[int | None, _size(1, 64, "Sums that share the inputs.")] = None,
    bits: Annotated[int | None, _size(2, 16, "Of an input.")] = None,
    weight_bits: Annotated[int | None, _size(2, 16, "Of a weight.")] = None,
    max_shift: Annotated[int | None, _size(0, 7, "The adder's barrel shifter's reach.")] = None,
    dsps: Annotated[bool, typer.Option("--dsps", help="Multiply in DSPs.")] = False,
    verify: o.Verify = o.Depth.VERILOG,
    waves: Annotated[bool, typer.Option("--waves", help="Trace the bench into pe.vcd.")] = False,
    out: Annotated[Path | None, typer.Option(help="By default build/KIND-pe.")] = None,
    as_json: o.Json = False,
) -> None:  # fmt: skip
    """Write one processing element as Verilog, with a golden function and a cocotb bench."""
    from gen.pe_kit import kind_named, write_pe

    size = {
        "lanes": lanes, "steps": steps, "filters": filters, "bits": bits,
        "weight_bits": weight_bits, "max_shift": max_shift, "dsps": dsps or None,
    }  # fmt: skip
    facts = write_pe(
        kind, out or Path("build") / f"{kind_named(kind)}-pe", family.value,
        netlist=verify is o.Depth.NETLIST, waves=waves,
        **{key: value for key, value in size.items() if value is not None},
    )  # fmt: skip
    text = "{module} passed its bench, with a latency of {latency} cycles; see {folder}/README.md"
    print(json.dumps(facts) if as_json else text.format(**facts))
