"""One processing element as a folder: Verilog, a page on its ports, a golden function, a bench."""

import inspect
import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from amaranth.back.rtlil import convert

from gen.folders import check_unedited, publish_editable
from gen.synthesis import netlist_sources, synthesise
from gen.templating import render
from gen.toolchains import TOOLCHAINS, family_named
from gen.tools import write_verilog
from hw.standalone.arrays import AdderPe, DepthwisePe, PointwisePe, XnorPe
from hw.standalone.pe import PeSize, SignPlusPe, StandalonePe
from sim import pe_golden
from sim.pe import run_bench
from sim.simulator import copy_cell_models
from sw.errors import InputError

MOST_LANES = 1024
OPERANDS_IN_BENCH = 200_000
_SIZE = PeSize(lanes=8, steps=9, filters=2, bits=4, weight_bits=4, max_shift=0, dsps=False)
_ARRAY = {"lanes", "steps", "filters"}
_PRODUCT = {*_ARRAY, "bits", "weight_bits", "dsps"}
# Each kind's circuit, its usual size, and what can be changed of that.
KINDS: dict[str, tuple[Any, PeSize, set[str]]] = {
    "adder": (AdderPe, replace(_SIZE, max_shift=3), {*_ARRAY, "bits", "weight_bits", "max_shift"}),
    "xnor": (XnorPe, replace(_SIZE, lanes=32), _ARRAY),
    "sign_plus": (SignPlusPe, replace(_SIZE, filters=1, bits=12), {"lanes", "bits"}),
    "depthwise": (DepthwisePe, replace(_SIZE, lanes=4, bits=8, weight_bits=8), _PRODUCT),
    "pointwise": (PointwisePe, replace(_SIZE, lanes=4, bits=8, weight_bits=8), _PRODUCT),
}
_FILES, _OPTIONAL_FILES = ["pe.v", "README.md", "golden.py", "test_pe.py"], ["cells.sv", "pe.vcd"]

log = logging.getLogger(__name__)


def kind_named(name: str) -> str:
    kind = name.lower().replace("-", "_")
    if (kind := {"xnor_popcount": "xnor", "signplus": "sign_plus"}.get(kind, kind)) not in KINDS:
        raise InputError(f"there is no PE {name!r}; the kinds are {', '.join(KINDS)}")
    return kind


def make_pe(kind: str, family: str = "ecp5", **changes: Any) -> StandalonePe:
    """An Amaranth component. `changes` are fields of `PeSize`."""
    circuit, size, free = KINDS[kind := kind_named(kind)]
    if fixed := sorted(changes.keys() - free):
        raise InputError(f"the {kind} PE has no --{fixed[0].replace('_', '-')}")
    size = replace(size, **changes)
    if size.lanes * size.filters > MOST_LANES:
        raise InputError(
            f"lanes times filters may be {MOST_LANES:,}, not {size.lanes * size.filters:,}"
        )
    return circuit(size, family_named(family))


def write_pe(
    kind: str, out: Path, family: str = "ecp5", *, netlist: bool = False, waves: bool = False,
    **changes: Any,
) -> dict[str, Any]:  # fmt: skip
    """Writes `out` once the bench has passed, with `netlist` also on what Yosys makes of it."""
    kind = kind_named(kind)
    if netlist and family not in TOOLCHAINS:
        raise InputError(f"--verify netlist needs a chip: --family {' or '.join(TOOLCHAINS)}")
    check_unedited(out, _FILES + _OPTIONAL_FILES)
    pe, module = make_pe(kind, family, **changes), f"lutloom_{kind}_pe"
    with TemporaryDirectory(prefix="lutloom-") as name:
        write_verilog(convert(pe, module, emit_src=False), (folder := Path(name)) / "pe.v")
        _write_texts(folder, kind, pe, module, family)
        copy_cell_models(family, folder / "cells.sv")
        log.info("Running the bench")
        run_bench(folder, module, [folder / "pe.v"], folder / "pe.vcd" if waves else None)
        if netlist:
            log.info("Running it on the netlist")
            synthesise(folder, ["pe.v"], module, TOOLCHAINS[family])
            run_bench(folder, module, netlist_sources(folder, TOOLCHAINS[family]))
        files = _FILES + [file for file in _OPTIONAL_FILES if (folder / file).exists()]
        publish_editable(folder, out, files, _OPTIONAL_FILES)
    buses = pe.inputs | pe.settings | {"y": pe.output}
    return {
        "module": module, "folder": str(out), "files": files, "steps": pe.steps,
        "latency": pe.latency, "ports": {name: bus.width for name, bus in buses.items()},
        "verified": ["verilog", "netlist"][: 1 + netlist],
    }  # fmt: skip


def _write_texts(folder: Path, kind: str, pe: StandalonePe, module: str, family: str) -> None:
    function = getattr(pe_golden, kind)
    settings = [{name: n} for name, bus in pe.settings.items() for n in bus.values] or [{}]
    operands = len(settings) * pe.steps * sum(bus.count for bus in pe.inputs.values())
    sums = max(3, min(300, OPERANDS_IN_BENCH // operands))
    source = inspect.getsource(function).replace(f"def {kind}(", "def golden(")
    texts = {
        "golden.py": f"# An input is a list of steps, each a list of the port's fields.\n"
        f"Steps = list[list[int]]\n\n\n{source}",
        "test_pe.py": render("test_pe.py", pe=pe, module=module, settings=settings, sums=sums),
        "README.md": render(
            "pe.md", pe=pe, module=module, family=family, function=function.__doc__
        ),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8")
