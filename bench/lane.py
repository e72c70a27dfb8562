"""LUTs and clock of one 4-bit adder lane, beside plain Amaranth: `python -m bench.lane`.

Both operands change every cycle and come from block RAM. Every LUT of the routed design is
charged to the lanes: trees, accumulators, the sum of inputs, the drain and the address counter.
"""

import json
import random
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.back.rtlil import convert
from tabulate import tabulate

from gen.bitstream import PLACER
from gen.synthesis import synthesise, used_resources
from gen.tools import run_tool, write_verilog
from hw.families.ecp5 import Ecp5
from hw.memory import Fabric
from hw.pe.adder import Adder, Operands
from hw.pipeline import delay, fields
from hw.schedule import Folding
from hw.table import FIXED

BITS, WINDOW_TAPS = 4, 576
TOP = (1 << BITS) - 1


def tuned(m: Module, folding: Folding, x: Value, w: Value, last: Value) -> Value:
    adder = Adder([Operands(TOP, TOP, WINDOW_TAPS, TOP * WINDOW_TAPS)])
    m.submodules.array = array = adder.array(folding, FIXED, Ecp5())
    m.d.comb += [array.x.eq(x), array.w.eq(w), array.step.eq(1), array.last.eq(last)]
    return Cat(array.results, array.valid)


def plain(m: Module, folding: Folding, x: Value, w: Value, last: Value) -> Value:
    """`abs(x - w)` into a registered binary tree, with the sums folded into one word."""
    folded: Value = Cat()
    for taps in fields(delay(m, x), BITS * folding.taps):
        for weights in fields(delay(m, w), BITS * folding.taps):
            pairs = zip(fields(taps, BITS), fields(weights, BITS), strict=True)
            terms = [delay(m, abs(a - b)[:BITS]) for a, b in pairs]
            while len(terms) > 1:
                terms = [delay(m, a + b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
            total = Signal(range(TOP * WINDOW_TAPS + 1), reset_less=True)
            m.d.sync += total.eq(Mux(delay(m, last), 0, total) + terms[0])
            folded = delay(m, folded ^ total)
    return folded


def measure(name: str, folding: Folding, seed: int, folder: Path) -> dict[str, object]:
    m, rng, address, out = Module(), random.Random(0), Signal(9), Signal()
    m.d.sync += address.eq(address + 1)
    x, w = (
        Fabric(Ecp5(), 0).rom(
            m, [rng.getrandbits(bits) for _ in range(512)], bits, delay(m, address, n)
        )
        for n, bits in (
            (1, BITS * folding.taps * folding.pixels),
            (2, BITS * folding.taps * folding.filters),
        )
    )
    last = delay(m, address[:5] == 0)
    results = {"tuned": tuned, "plain": plain}[name](m, folding, x, w, last)
    m.d.sync += out.eq(results.xor())
    write_verilog(convert(m, ports=[out]), folder / "lanes.v")
    synthesise(folder, ["lanes.v"], "top")
    job = f"-q --25k --speed 6 --json top.json --report report.json {PLACER}"
    run_tool("nextpnr-ecp5", [*job.split(), "--seed", str(seed)], folder)
    report = json.loads((folder / "report.json").read_text())
    used, lanes = used_resources(report), folding.filters * folding.taps * folding.pixels
    (mhz,) = (clock["achieved"] for clock in report["fmax"].values())
    shape = f"{folding.filters} x {folding.taps} x {folding.pixels}"
    return {
        "lane": name, "filters x taps x pixels": shape,
        "LUTs": used.lut / lanes, "flip-flops": used.ff / lanes, "MHz": mhz,
        "G operations/s per 1,000 LUTs": mhz * lanes / used.lut,
    }  # fmt: skip


def main(
    filters: int = 8, taps: Annotated[int, typer.Option(help="A power of two.")] = 16,
    pixels: int = 2, seed: int = 1,
) -> None:  # fmt: skip
    with TemporaryDirectory() as folder:
        folding = Folding(filters, taps, pixels)
        rows = [measure(name, folding, seed, Path(folder)) for name in ("tuned", "plain")]
    print(tabulate(rows, "keys", "github", floatfmt=".1f"))


if __name__ == "__main__":
    typer.run(main)
