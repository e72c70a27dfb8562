"""What the generator needs to know of a board and its chip."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Chip:
    """`nextpnr_flag` selects it; it has as many flip-flops as LUTs."""

    name: str
    family: Literal["ecp5", "ice40"]
    nextpnr_flag: str
    luts: int
    block_rams: int
    dsps: int


CHIPS = {
    chip.name: chip
    for chip in (
        # nextpnr would fill the 12F like the 25F, whose die it shares; this is its data sheet.
        Chip("LFE5U-12F", "ecp5", "--12k", 12_144, 32, 28),
        *(
            Chip(f"LFE5{kind}-{size}F", "ecp5", f"--{flag}{size}k", *resources)
            for kind, flag in (("U", ""), ("UM", "um-"), ("UM5G", "um5g-"))
            for size, resources in (
                (25, (24_288, 56, 28)), (45, (43_848, 108, 72)), (85, (83_640, 208, 156)),
            )
        ),
        Chip("iCE40UP5K", "ice40", "--up5k", 5_280, 30, 8),
    )
}  # fmt: skip


@dataclass(frozen=True)
class Loader:
    """How a bitstream gets there: openFPGALoader's `board` and `cable`, or a copy to a `drive`."""

    board: str | None = None
    cable: str | None = None
    drive: str | None = None


@dataclass(frozen=True)
class Board:
    """`rx` is the pin on which the chip receives. An iCE40 has no `speed` grade.

    `memory_pins` has each top-level port with its pin, for an ECP5's SDRAM and flash or an
    iCE40's flash.
    """

    name: str
    chip: Chip
    package: str
    speed: int | None
    clock_hz: int
    clock_pin: str
    rx: str
    tx: str
    baud: int
    loader: Loader
    memory_pins: tuple[tuple[str, str], ...] = ()

    @property
    def clock_mhz(self) -> float:
        return self.clock_hz / 1e6
