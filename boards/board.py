"""What the generator needs to know of a board and its chip."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Chip:
    """`nextpnr_flag` selects it; it has as many flip-flops as LUTs."""

    name: str
    nextpnr_flag: str
    luts: int
    block_rams: int


LFE5U_25F = Chip("LFE5U-25F", "--25k", 24_288, 56)
LFE5U_45F = Chip("LFE5U-45F", "--45k", 43_848, 108)
LFE5U_85F = Chip("LFE5U-85F", "--85k", 83_640, 208)


@dataclass(frozen=True)
class Board:
    """`platform` makes the amaranth-boards platform, which has the pins and the speed grade."""

    name: str
    chip: Chip
    package: str
    clock_hz: int
    baud: int
    platform: Callable[[], Any]
