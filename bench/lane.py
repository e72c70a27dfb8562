"""LUTs and clock of one lane, beside plain Amaranth: `python -m bench.lane adder|xnor|multiply`.

Both operands change every cycle and come from block RAM. Every LUT of the routed design is
charged to the lanes: trees, accumulators, the sum of inputs, the drain and the address counter.
On an iCE40 that includes the cells that hold only a flip-flop. Its block RAMs' output registers
are such cells, where an ECP5 has them inside the block, so they get a column of their own.
"""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer
from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.back.rtlil import convert
from tabulate import tabulate

from gen.layout import PLACER_OPTIONS
from gen.synthesis import synthesise
from gen.toolchains import TOOLCHAINS
from gen.tools import run_tool, write_verilog
from hw.families.portable import Portable
from hw.memory import Fabric
from hw.pe.adder import Adder, Operands
from hw.pe.array import Arithmetic
from hw.pe.pointwise import Pointwise
from hw.pe.xnor import Xnor
from hw.pipeline import delay, fields
from hw.schedule import Folding, PassTable, Schedule, Sweep

WINDOW_TAPS = 576
CHIPS = {"ecp5": "--25k --speed 6", "ice40": "--up5k --package sg48"}


@dataclass(frozen=True)
class Lane:
    """`taps` is the usual number for one sum."""

    arithmetic: Callable[[Portable], Arithmetic]
    plain: Callable[[Value, Value], Value]
    taps: int


LANES = {
    "adder": Lane(
        lambda family: Adder([Operands(15, 15, WINDOW_TAPS, 15 * WINDOW_TAPS)]),
        lambda x, w: abs(x - w)[:4], 16,
    ),
    "xnor": Lane(
        lambda family: Xnor(1, WINDOW_TAPS, WINDOW_TAPS // 2, WINDOW_TAPS // 2),
        lambda x, w: ~(x ^ w), 32,
    ),
    "multiply": Lane(
        lambda family: Pointwise(4, 4, range(-120 * WINDOW_TAPS, 105 * WINDOW_TAPS + 1), family),
        lambda x, w: sum((Mux(w[n], x, 0) << n for n in range(4)), Const(0))[:8], 8,
    ),
}  # fmt: skip


def tuned(
    m: Module, lane: Lane, folding: Folding, family: Portable, x: Value, w: Value, last: Value
) -> Value:
    table = PassTable([Schedule(Sweep(1, folding.pixels, WINDOW_TAPS, folding.filters), folding)])
    m.submodules.array = array = lane.arithmetic(family).array(folding, table, family)
    m.d.comb += [array.x.eq(x), array.w.eq(w), array.step.eq(1), array.last.eq(last)]
    return Cat(array.results, array.valid)


def plain(
    m: Module, lane: Lane, folding: Folding, family: Portable, x: Value, w: Value, last: Value
) -> Value:
    """Each tap into a registered binary tree, with the sums folded into one word."""
    bits = lane.arithmetic(family).input_bits
    folded: Value = Cat()
    for taps in fields(delay(m, x), bits * folding.taps):
        for weights in fields(delay(m, w), bits * folding.taps):
            pairs = zip(fields(taps, bits), fields(weights, bits), strict=True)
            terms = [delay(m, lane.plain(a, b)) for a, b in pairs]
            width = len(terms[0])
            while len(terms) > 1:
                terms = [delay(m, a + b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
            total = Signal(range(((1 << width) - 1) * WINDOW_TAPS + 1), reset_less=True)
            m.d.sync += total.eq(Mux(delay(m, last), 0, total) + terms[0])
            folded = delay(m, folded ^ total)
    return folded


def measure(
    form: Callable[..., Value], lane: Lane, folding: Folding, family: str, seed: int, folder: Path
) -> dict[str, object]:
    toolchain = TOOLCHAINS[family]
    depth = toolchain.family.block_shapes[0][0]
    taps = lane.arithmetic(toolchain.family).input_bits * folding.taps
    m, rng, address, out = Module(), random.Random(0), Signal(range(depth)), Signal()
    m.d.sync += address.eq(address + 1)
    x, w = (
        Fabric(toolchain.family, 0).rom(
            m, [rng.getrandbits(bits) for _ in range(depth)], bits, delay(m, address, n)
        )
        for n, bits in ((1, taps * folding.pixels), (2, taps * folding.filters))
    )
    last = delay(m, address[:5] == 0)
    m.d.sync += out.eq(form(m, lane, folding, toolchain.family, x, w, last).xor())
    write_verilog(convert(m, ports=[out]), folder / "lanes.v")
    netlist = synthesise(folder, ["lanes.v"], "top", toolchain)
    job = f"-q {CHIPS[family]} --json top.json --report report.json {PLACER_OPTIONS} --seed {seed}"
    run_tool(toolchain.nextpnr, job.split(), folder)
    report = json.loads((folder / "report.json").read_text())
    used, lanes = toolchain.used(report, netlist), folding.filters * folding.taps * folding.pixels
    (mhz,) = (clock["achieved"] for clock in report["fmax"].values())
    memories = 0 if toolchain.family.block_output_registers else len(x) + len(w)
    shape = f"{folding.filters} x {folding.taps} x {folding.pixels}"
    return {
        "lane": form.__name__, "filters x taps x pixels": shape,
        "LUTs": (used.lut - memories) / lanes, "memories' LUTs": memories / lanes,
        "flip-flops": (used.ff - memories) / lanes, "DSPs": used.dsp / lanes, "MHz": mhz,
        "G operations/s per 1,000 LUTs": mhz * lanes / used.lut,
    }  # fmt: skip


def main(
    kind: Annotated[Literal["adder", "xnor", "multiply"], typer.Argument()] = "adder",
    family: Literal["ecp5", "ice40"] = "ecp5", filters: int = 8,
    taps: Annotated[int | None, typer.Option(help="A power of two.")] = None,
    dsps: Annotated[bool, typer.Option(help="Multiply in DSPs.")] = False,
    pixels: int = 2, seed: int = 1,
) -> None:  # fmt: skip
    lane = LANES[kind]
    folding = Folding(filters, taps := taps or lane.taps, pixels, dsp_taps=taps * dsps)
    with TemporaryDirectory() as folder:
        rows = [measure(form, lane, folding, family, seed, Path(folder)) for form in (tuned, plain)]
    print(tabulate(rows, "keys", "github", floatfmt=".2f"))


if __name__ == "__main__":
    typer.run(main)
