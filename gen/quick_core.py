"""A core that simulates several times faster, and the proof that it equals the one that is built.

Verilator takes an ECP5's carry chains bit by bit, which is most of its work on a large array.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from amaranth import Cat, Module, Signal
from amaranth.back.rtlil import convert

from gen.tools import run_tool
from hw.families.ecp5 import Ecp5
from hw.families.portable import Addition, long_addition
from sw.errors import ToolError, VerificationError

REPLACEMENT = "carry chains, by word-wide additions that are proved equal at every width used"


def prove_chains(chains: Sequence[Sequence[Addition]], folder: Path) -> None:
    """For any operands, on Yosys's own model of the carry cell."""
    m, differs, operands = Module(), Signal(name="differs"), list[Signal]()
    differences = []
    for chain in chains:
        built = [addition.with_operands(operands) for addition in chain]
        quick = [replace(addition, total=Signal.like(addition.total)) for addition in built]
        Ecp5().add(m, built)
        long_addition(m, quick)
        differences += [a.total != b.total for a, b in zip(built, quick, strict=True)]
    m.d.comb += differs.eq(Cat(*differences).any())
    (folder / "chains.il").write_text(convert(m, "chains", ports=[*operands, differs]), "utf-8")
    script = (
        "read_verilog -defer +/ecp5/cells_sim.v; read_rtlil chains.il; hierarchy -top chains; proc;"
        " flatten -wb; setundef -undriven -anyseq; opt -keepdc; sat -prove differs 0 -verify"
    )
    try:
        run_tool("yosys", ["-q", "-p", script], folder)
    except ToolError as error:
        if "proof did fail" in str(error):
            raise VerificationError("a carry chain does not add as it should") from None
        raise
