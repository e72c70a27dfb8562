"""What differs between FPGA families on the way from Verilog to a bitstream."""

from collections.abc import Callable
from dataclasses import dataclass

from boards.board import Board
from hw.cost import Cost
from hw.families.ecp5 import Ecp5
from hw.families.ecp5_pll import Ecp5Pll
from hw.families.ice40 import Ice40
from hw.families.ice40_pll import Ice40Pll
from hw.families.portable import Portable
from hw.top import Pll
from sw.errors import InputError

PORTABLE, _NO_FAMILY = "portable", Portable()


@dataclass(frozen=True)
class Toolchain:
    """Most routed designs reach `planned_mhz` with up to `fullest` of the LUTs, and
    none reaches `fastest_mhz`. nextpnr does not time the inside of a DSP, which allows `dsp_mhz`.
    Sums of up to `gated_sum_bits` get no carry chain.

    Options and `constraint_lines` are filled in with the `board`, and options with the names
    of the `constraints` and of the `layout` that nextpnr writes and the packer reads. `cells` are
    nextpnr's names of LUTs, block RAMs and DSPs, and `cell_models` is Yosys's file of its cells.
    """

    family: Portable
    pll: Callable[[float, float], Pll]
    planned_mhz: float
    fullest: float
    fastest_mhz: float
    dsp_mhz: float
    synth: str
    gated_sum_bits: int
    flip_flop_prefixes: tuple[str, ...]
    nextpnr: str
    nextpnr_options: str
    layout_flag: str
    constraints: str
    constraint_lines: str
    memory_pin: str
    cell_models: str
    cells: tuple[str, str, str]
    packer: str
    packer_options: str
    bitstream: str

    def used(self, report: dict, netlist: dict) -> Cost:
        """From nextpnr's report; flip-flops are not in every family's."""
        lut, bram, dsp = (report["utilization"][cell]["used"] for cell in self.cells)
        kinds = (cell["type"] for cell in netlist["cells"].values())
        return Cost(lut, sum(kind.startswith(self.flip_flop_prefixes) for kind in kinds), bram, dsp)


# An open receive line must read as idle.
_LPF = """\
LOCATE COMP "oscillator" SITE "{board.clock_pin}";
LOCATE COMP "rx" SITE "{board.rx}";
LOCATE COMP "tx" SITE "{board.tx}";
IOBUF PORT "oscillator" IO_TYPE=LVCMOS33;
IOBUF PORT "rx" IO_TYPE=LVCMOS33 PULLMODE=UP;
IOBUF PORT "tx" IO_TYPE=LVCMOS33;
FREQUENCY PORT "oscillator" {board.clock_hz} HZ;
"""
_MEMORY_LPF = """\
LOCATE COMP "{0}" SITE "{1}";
IOBUF PORT "{0}" IO_TYPE=LVCMOS33 DRIVE=4 SLEWRATE=FAST;
"""
_PCF = """\
set_io oscillator {board.clock_pin}
set_io -pullup yes rx {board.rx}
set_io tx {board.tx}
set_frequency oscillator {board.clock_mhz}
"""

TOOLCHAINS = {
    "ecp5": Toolchain(
        family=Ecp5(), pll=Ecp5Pll.fastest, planned_mhz=150.0, fastest_mhz=250.0, dsp_mhz=250.0,
        fullest=0.93, synth="synth_ecp5 -nodsp -nowidelut", gated_sum_bits=0,
        flip_flop_prefixes=("TRELLIS_FF", "FD1"),
        nextpnr="nextpnr-ecp5",
        nextpnr_options="--speed {board.speed} --lpf {constraints}", layout_flag="--textcfg",
        constraints="top.lpf", constraint_lines=_LPF, memory_pin=_MEMORY_LPF,
        cell_models="ecp5/common_sim.vh",
        cells=("TRELLIS_COMB", "DP16KD", "MULT18X18D"),
        packer="ecppack", packer_options="--compress {layout} top.bit", bitstream="top.bit",
    ),
    "ice40": Toolchain(
        family=Ice40(), pll=Ice40Pll.fastest, planned_mhz=48.0, fastest_mhz=100.0, dsp_mhz=50.0,
        fullest=0.97, synth="synth_ice40", gated_sum_bits=5,
        flip_flop_prefixes=("SB_DFF",),
        nextpnr="nextpnr-ice40",
        nextpnr_options="--pcf {constraints}", layout_flag="--asc",
        constraints="top.pcf", constraint_lines=_PCF, memory_pin="set_io {0} {1}\n",
        cell_models="ice40/cells_sim.v",
        cells=("ICESTORM_LC", "ICESTORM_RAM", "ICESTORM_DSP"),
        # With -s, the flash stays awake for a design that reads its weights there.
        packer="icepack", packer_options="-s {layout} top.bin", bitstream="top.bin",
    ),
}  # fmt: skip


def family_named(name: str) -> Portable:
    if name not in (PORTABLE, *TOOLCHAINS):
        raise InputError(f"the families are {', '.join(TOOLCHAINS)} and {PORTABLE}, not {name!r}")
    return _NO_FAMILY if name == PORTABLE else TOOLCHAINS[name].family


def toolchain_of(board: Board) -> Toolchain:
    return TOOLCHAINS[board.chip.family]
