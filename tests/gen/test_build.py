import json
import re
from dataclasses import replace

import numpy as np
import pytest

from gen import bitstream, layout, synthesis, tools
from gen import build as building
from gen.boards import load_board
from gen.build import build, files
from gen.toolchains import TOOLCHAINS
from hw.families import ecp5
from hw.families.ecp5_pll import Ecp5Pll
from hw.pe import adder
from sw import zoo
from sw.errors import InputError, ToolError, VerificationError
from sw.graph import INPUT, Graph
from sw.model import Model, load_model
from sw.operators import Add, Depthwise, GlobalPool, MaxPool, Multiply, TensorType, Xnor
from tests.graphs import frames_for, random_requantization, tiny_classifier

BOARD = load_board("ulx3s-25f")
MODEL = Model(tiny_classifier())
FRAMES = frames_for(np.random.default_rng(0), MODEL.graph.input, 6)


def earlier_build(folder):
    for name in files(TOOLCHAINS["ecp5"]):
        (folder / name).write_text('{"generator": "lutloom"}')
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def check_critical_path(report):
    path = report["critical_path"]
    assert path["ns"] == pytest.approx(1000 / report["fmax_mhz"], rel=0.02)
    assert "unnamed logic" not in (path["from"]["part"], path["to"]["part"])


def check_build(out, report):
    routed = json.loads((out / "nextpnr.json").read_text())
    assert json.loads((out / "report.json").read_text()) == report
    core = routed["fmax"].pop("$glbnet$core_clock")
    assert all(clock["achieved"] >= clock["constraint"] for clock in routed["fmax"].values())
    assert core["achieved"] == report["fmax_mhz"] >= report["clock_mhz"]
    assert report["resources"]["lut"] == routed["utilization"]["TRELLIS_COMB"]["used"]
    check_critical_path(report)
    assert report["resources"]["dsp"] == 0
    assert b"LFE5U-25F" in (out / report["bitstream"]).read_bytes()[:100]


def test_a_clock_that_cannot_be_met_is_lowered(tmp_path, monkeypatch):
    out, configurations, run_tool = tmp_path / 'my build\'s "folder"', [], bitstream.run_tool

    def watch_packing(name, arguments, folder, *rest):
        if name == "ecppack":
            configurations.append((folder / arguments[1]).read_text())
        return run_tool(name, arguments, folder, *rest)

    monkeypatch.setattr(bitstream, "run_tool", watch_packing)
    monkeypatch.setitem(TOOLCHAINS, "ecp5", replace(TOOLCHAINS["ecp5"], planned_mhz=390.0))
    report = build(MODEL, BOARD, 1000, FRAMES, out, netlist=True, name="<script>")
    check_build(out, report)
    netlist = {"frames": 4, "cycles_per_frame": report["cycles_per_frame"]}
    assert report["verified"]["netlist"] == netlist
    page = (out / "report.html").read_text()
    assert "&lt;script&gt; on ulx3s-25f" in page and not re.search("<script|src=|href=", page)
    assert 100 < report["clock_mhz"] < 390 and report["clock_mhz"] > 0.96 * report["fmax_mhz"]
    words = [
        line.split()[1:] for line in configurations[0].splitlines() if line.startswith("word:")
    ]
    divider = {name: int(bits, 2) + 1 for name, bits in words if name.endswith("_DIV")}
    made = (
        25
        / divider["CLKI_DIV"]
        * divider["CLKFB_DIV"]
        * divider["CLKOP_DIV"]
        / divider["CLKOS_DIV"]
    )
    assert made == pytest.approx(report["clock_mhz"])


@pytest.mark.slow
def test_a_retuned_layout_is_the_one_that_nextpnr_makes_for_that_clock(tmp_path, monkeypatch):
    monkeypatch.setitem(TOOLCHAINS, "ecp5", replace(TOOLCHAINS["ecp5"], planned_mhz=390.0))
    build(MODEL, BOARD, 1000, FRAMES, tmp_path / "retuned")
    monkeypatch.setattr(Ecp5Pll, "retuned", lambda *_: None)
    build(MODEL, BOARD, 1000, FRAMES, tmp_path / "routed")
    assert len({path.read_bytes() for path in tmp_path.glob("*/top.bit")}) == 1
    notes = [
        path.parent.name for path in tmp_path.glob("*/*.log") if "then set" in path.read_text()
    ]
    assert notes == ["retuned"]


def test_a_pll_that_has_a_twin_is_not_retuned():
    pll = Ecp5Pll.fastest(25, 125)
    own, other = ("\n".join(each._words()) for each in (pll, Ecp5Pll.fastest(25, 140)))
    assert pll.retuned(f"{other}\n\n{own}", 140) == f"{other}\n\n{other}"
    assert pll.retuned(f"{own}\n\n{own}", 140) is None


def test_a_planted_fault_fails_the_build_and_is_located(tmp_path, monkeypatch):
    """Every carry column takes the other operand: a lane adds the larger, not the smaller."""
    columns, before = ecp5._columns, earlier_build(tmp_path)

    def swapped(addition):
        for column in columns(addition):
            swap = column._replace(chosen=column.otherwise, otherwise=column.chosen)
            yield swap if addition.chosen else column

    monkeypatch.setattr(ecp5, "_columns", swapped)
    where = r"layer 'first \+ first_norm' differs first at frame 0, channel \d, row \d, column \d"
    with pytest.raises(
        VerificationError, match=where + r": the hardware gives \d+, the golden model \d+"
    ):
        build(MODEL, BOARD, 200_000, FRAMES, tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_a_fault_of_synthesis_fails_the_netlist_check(tmp_path, monkeypatch):
    """Every carry column of the core loses its base."""
    opened = synthesis.open_carry_chains

    def miscompile(module):
        opened(module)
        for name, cell in module["cells"].items():
            if cell["type"] == "CCU2C" and ".array." in name:
                cell["connections"]["A0"] = ["0"]

    monkeypatch.setattr(synthesis, "open_carry_chains", miscompile)
    with pytest.raises(VerificationError, match="synthesis changed the design: at the pins, frame"):
        build(MODEL, BOARD, 1000, FRAMES, tmp_path / "out", netlist=True)
    assert not (tmp_path / "out").exists()


def test_a_core_that_hangs_fails_the_build(tmp_path, monkeypatch):
    monkeypatch.setattr(adder, "pulse", lambda m, value, cycles: value & 0)
    with pytest.raises(
        VerificationError, match=r"stopped: layer 'first \+ first_norm' never gave frame 0"
    ):
        build(MODEL, BOARD, 1000, FRAMES, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_someone_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "top.v").write_text("mine")
    with pytest.raises(InputError, match=r"top\.v is not from an earlier build"):
        build(MODEL, BOARD, None, FRAMES, tmp_path)


def check_icebreaker_build(out, report):
    routed = json.loads((out / "nextpnr.json").read_text())
    assert all(clock["achieved"] >= clock["constraint"] for clock in routed["fmax"].values())
    clocks = sorted(clock["constraint"] for clock in routed["fmax"].values())
    assert clocks == pytest.approx([12, report["clock_mhz"]], rel=1e-3)
    assert report["resources"]["lut"] == routed["utilization"]["ICESTORM_LC"]["used"]
    check_critical_path(report)
    assert report["resources"]["dsp"] == 0
    assert b"\x7e\xaa\x99\x7e" in (out / report["bitstream"]).read_bytes()[:16]


@pytest.mark.parametrize("netlist", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_ice40_build_lowers_its_clock_and_replaces_an_ecp5_build(tmp_path, monkeypatch, netlist):
    rng = np.random.default_rng(0)
    graph = Graph(TensorType(3, 4, 4, -1, 1, 2))
    graph.append("xnor", Xnor(weights=rng.choice([1, -1], (3, 3, 3, 3))))
    graph.append("pool", MaxPool(kernel=2, stride=1))
    earlier_build(tmp_path)
    monkeypatch.setitem(TOOLCHAINS, "ice40", replace(TOOLCHAINS["ice40"], planned_mhz=200.0))
    frames = frames_for(rng, graph.input)
    report = build(Model(graph), load_board("icebreaker"), 1000, frames, tmp_path, netlist=netlist)
    check_icebreaker_build(tmp_path, report)
    assert 0.96 * report["fmax_mhz"] < report["clock_mhz"] < 200
    assert {path.name for path in tmp_path.glob("[!.]*")} == set(files(TOOLCHAINS["ice40"]))


@pytest.mark.slow
def test_the_tiny_binary_model_builds_for_the_icebreaker_within_its_estimates(tmp_path):
    model = load_model(zoo.find_model("bnn_gtsrb_tiny"))
    frames = frames_for(np.random.default_rng(0), model.graph.input)
    report = build(model, load_board("icebreaker"), None, frames, tmp_path, netlist=True)
    check_icebreaker_build(tmp_path, report)
    assert report["estimated"] == pytest.approx(report["resources"], rel=0.12)


@pytest.mark.slow
@pytest.mark.parametrize(("board", "fps"), [("icebreaker", "max"), ("ulx3s-25f", 500_000)])
def test_a_residual_block_builds_with_dsps_within_its_estimates(tmp_path, board, fps):
    rng, graph = np.random.default_rng(0), Graph(TensorType(4, 6, 6, -8, 55))
    expand, point = (rng.integers(-8, 8, shape) for shape in ((8, 1, 3, 3), (4, 8, 1, 1)))
    graph.append("expand", Depthwise(weights=expand, weight_bits=4, padding=(1, 1, 1, 1)))
    graph.append("expand_norm", random_requantization(rng, graph, "leaky", 6))
    graph.append("point", Multiply(weights=point, weight_bits=4))
    graph.append("point_norm", random_requantization(rng, graph, "rescale", 6))
    graph.append("add", Add(), "point_norm", INPUT)
    graph.append("scores", GlobalPool(mode="sum"))
    frames = frames_for(rng, graph.input)
    report = build(Model(graph), load_board(board), fps, frames, tmp_path, netlist=True)
    estimated, used = report["estimated"], report["resources"]
    assert estimated["lut"] == pytest.approx(used["lut"], rel=0.1)
    assert used["ff"] <= estimated["ff"] <= 1.2 * used["ff"]  # Few channels share many constants.
    assert estimated["bram"] == used["bram"] and estimated["dsp"] == used["dsp"] > 2
    assert report["cycles_per_frame"] == report["estimated_cycles_per_frame"]
    assert board != "icebreaker" or report["clock_mhz"] <= 50


@pytest.mark.slow
def test_the_bundled_model_builds_within_its_estimates(tmp_path):
    model = load_model(zoo.find_model("q_a2nn_4bit"))
    report = build(
        model, BOARD, 3000, frames_for(np.random.default_rng(0), model.graph.input), tmp_path
    )
    check_build(tmp_path, report)
    assert report["fps"] >= 3000
    assert report["estimated"] == pytest.approx(report["resources"], rel=0.1)


def test_a_router_that_goes_round_in_circles_is_stopped(tmp_path, monkeypatch):
    log, script = tmp_path / "1.log", tmp_path / "router"
    log.write_text("Info: Routing 100 arcs.\nInfo:    1000 |   900   100 |  900  100 |   12|\n")
    assert not layout.is_circling(log)
    script.write_text("#!/bin/sh\necho 'Info:    3000 |  2900   100 |' >> 1.log\nexec sleep 600\n")
    script.chmod(0o755)
    monkeypatch.setenv("NEXTPNR_ICE40", str(script))
    monkeypatch.setattr(tools, "POLL_SECONDS", 0.1)
    with pytest.raises(ToolError, match="round in circles"):
        tools.run_tool("nextpnr-ice40", [], tmp_path, 60, lambda: layout.is_circling(log))


@pytest.mark.slow
def test_a_design_without_room_is_planned_again_smaller(tmp_path, monkeypatch):
    fills, make_plan, place = [], building.make_plan, layout._place

    def planned(*arguments, fill, **options):
        fills.append(fill)
        return make_plan(*arguments, fill=fill, **options)

    def cramped(*arguments):
        if len(fills) == 1:
            raise ToolError("the chip has no room left")
        place(*arguments)

    monkeypatch.setattr(building, "make_plan", planned)
    monkeypatch.setattr(layout, "_place", cramped)
    check_build(tmp_path, build(MODEL, BOARD, 1000, FRAMES, tmp_path))
    assert len(fills) == 2 and fills[1] < fills[0]
