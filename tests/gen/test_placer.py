import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from amaranth import Cat, ClockDomain, ClockSignal, Module, Signal
from amaranth.back.rtlil import convert

from gen import layout
from gen.boards import load_board
from gen.placer.packed import FLIP_FLOP, HARD, LUT, Packed
from gen.placer.program import place
from gen.placer.sites import TILE_SLOTS, sites_of
from gen.placer.slots import settle
from gen.synthesis import synthesise
from gen.toolchains import TOOLCHAINS
from gen.tools import write_verilog
from hw.families.portable import Addition, Product
from hw.memory import Fabric, Write
from hw.pipeline import delay
from hw.sdram.pads import attach_sdram
from sw.errors import ToolError

BOARD, ECP5 = load_board("ulx3s-25f"), TOOLCHAINS["ecp5"]
SITES = sites_of(BOARD.chip.name)


def every_kind_of_cell():
    m, (oscillator, rx, tx) = Module(), (Signal(name=n) for n in ("oscillator", "rx", "tx"))
    m.domains += [ClockDomain(name, reset_less=True) for name in ("sync", "sdram")]
    ECP5.pll(25, 150).attach(m, oscillator, ClockSignal("sdram"), ClockSignal(), Signal())
    bits, total, product, count = Signal(24), Signal(17), Signal(16), Signal(9)
    m.d.sync += bits.eq(Cat(rx, bits))
    with m.If(bits[3]):
        m.d.sync += count.eq(count + bits[:5])
    ECP5.family.add(m, [Addition(total, [*bits[:16]], [*bits[8:]], [*bits[4:20]], bits[23])])
    ECP5.family.multiply(m, [Product(product, count[:8], delay(m, total)[8:16])])
    words = [product, delay(m, total)]
    for depth, worth, word in ((512, 0, bits), (16, 1000, bits[:6]), (2048, 0, count)):
        write = Write(bits[7], bits[:11], word)
        words.append(Fabric(ECP5.family, worth).ram(m, depth, write, bits[12:23]))
    words.append(Fabric(ECP5.family, 0).rom(m, [n * n % 251 for n in range(512)], 8, count))
    pins = SimpleNamespace(
        command=bits[:3], bank=bits[3:5], address=bits[5:18], written=product, driving=bits[20],
        read=Signal(16),
    )  # fmt: skip
    attach_sdram(m, pins)
    m.d.sdram += tx.eq(delay(m, Cat(*words, pins.read)).xor())
    return convert(m, "top", ports=[oscillator, rx, tx])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placer")
    write_verilog(every_kind_of_cell(), folder / "top.v")
    synthesise(folder, ["top.v"], "top", ECP5)
    layout.write_constraints(BOARD, folder, memories=True)
    layout.pack(BOARD, folder, 1, "packed.json")
    return folder


def top(file):
    return json.loads(file.read_text())["modules"]["top"]


def settings(file):
    """All of a configuration but its routing. A memory's number gives way to its contents."""
    parts = file.read_text().split("\n\n")
    memories = dict(re.findall(r"(?s)\.bram_init (\d+)\n([^.]*)", "".join(parts)))
    found = Counter()
    for title, *lines in (part.splitlines() for part in parts if part.startswith(".tile")):
        for line in lines:
            if number := re.search(r"WID (\d+)", line):
                line = memories[str(int(number[1][::-1], 2))]
            found[title, line] += not re.match(r"arc: |enum: (CLK|LSR)\d\.", line)
    return +found


def cell_delays(file):
    cells = re.findall(r"(?s)\(INSTANCE (\S+)\)(.*?)(?=\(INSTANCE|$)", file.read_text())
    arcs = r"IOPATH (\w+) (F|FCO|Q) \(\d+:\d+:(\d+)"
    return {(name, a, b): int(ps) for name, text in cells for a, b, ps in re.findall(arcs, text)}


def test_a_given_placement_is_configured_and_timed_as_nextpnrs_own(folder, monkeypatch):
    def as_nextpnr_did(board, folder, seed, packed, placed):
        design, own = json.loads((folder / packed).read_text()), top(folder / "own.json")["cells"]
        cells = Packed(design["modules"]["top"])
        names = [own[name]["attributes"]["NEXTPNR_BEL"] for name in cells.names]
        slots, width = np.full(len(names), -1), SITES.logic.shape[1]
        for cell, name in enumerate(names):
            if found := re.fullmatch(r"X(\d+)/Y(\d+)/SLICE(.)\.\D+(\d?)", name):
                tile, part = int(found[2]) * width + int(found[1]), "ABCD".index(found[3])
                slots[cell] = tile * TILE_SLOTS + 2 * part + int(found[4] or 0)
        cells.constrain(slots, width, {n: names[n] for n in np.flatnonzero(cells.kind == HARD)})
        (folder / placed).write_text(json.dumps(design))

    options = "--disable-router-lutperm --sdf {0}.sdf --write {0}.json".format
    monkeypatch.setattr(layout, "PLACER_OPTIONS", options("own"))
    layout.run_nextpnr(BOARD, folder, 1)
    shutil.copy(folder / "1.txt", folder / "own.txt")
    clocks = json.loads((folder / "1.json").read_text())["fmax"]
    monkeypatch.setattr(layout, "PLACER_OPTIONS", options("given"))
    monkeypatch.setattr(layout, "_place", as_nextpnr_did)
    layout.lay_out(BOARD, folder, 1)

    assert settings(folder / "1.txt") == (own := settings(folder / "own.txt"))
    for part in ("CCU2", "DPRAM", "PDPW16KD", "MODE MULT18X18D", "IDDRX1_ODDRX1", "CIB.J"):
        assert any(part in line for _, line in own), part
    for net, clock in json.loads((folder / "1.json").read_text())["fmax"].items():
        assert clock["constraint"] == clocks.pop(net)["constraint"]
    assert not clocks
    delays, given = cell_delays(folder / "own.sdf"), cell_delays(folder / "given.sdf")
    assert all(given[arc] >= ps for arc, ps in delays.items()) and 0 in given.values()
    assert np.mean([given[arc] == ps for arc, ps in delays.items()]) > 0.98


def test_a_placement_routes_and_keeps_the_pins_of_carry_cells_apart(folder, monkeypatch):
    monkeypatch.setattr(layout, "PLACER_OPTIONS", "--write routed.json")
    layout.lay_out(BOARD, folder, 2)
    clocks = json.loads((folder / "2.json").read_text())["fmax"]
    assert min(clock["achieved"] for clock in clocks.values()) > 150
    routed, pins = top(folder / "routed.json"), Counter()
    routes = {net["bits"][0]: net["attributes"]["ROUTING"] for net in routed["netnames"].values()}
    for cell in (c for c in routed["cells"].values() if c["parameters"].get("MODE") == "CCU2"):
        tile, part, half = re.fullmatch(
            r"(.*)SLICE(.)\.K(.)", cell["attributes"]["NEXTPNR_BEL"]
        ).groups()
        lut = 2 * "ABCD".index(part) + int(half)
        for pin in "ABCD":
            swap = rf"{tile}0_0_(.){lut}->0_0_{pin}{lut}_SLICE"
            nets = cell["connections"].get(pin, [])
            pins.update((pin, *re.findall(swap, routes[net])) for net in nets)
    assert pins and all(len(pair) == 2 and (pair[0] in "AB") == (pair[1] in "AB") for pair in pins)


def test_a_seed_gives_one_placement(folder):
    modules = [top(folder / "packed.json") for _ in range(2)]
    for module in modules:
        place(module, BOARD.chip.name, 25, 7)
    assert modules[0] == modules[1] != top(folder / "packed.json")


def test_a_chip_without_room_is_refused(folder):
    packed, logic = Packed(top(folder / "packed.json")), np.zeros_like(SITES.logic)
    most = max((packed.kind == kind).sum() for kind in (LUT, FLIP_FLOP))
    logic[2, 2 : 2 + (most - 1) // TILE_SLOTS] = True
    with pytest.raises(ToolError, match="no room left"):
        settle(packed, replace(SITES, logic=logic), np.full((len(packed.cells), 2), 5.0))
