"""Radiona's ULX3S: a 25 MHz clock, and an FT231X on the US1 socket."""

from functools import partial
from typing import Any

from boards.board import LFE5U_25F, LFE5U_45F, LFE5U_85F, Board


def _platform(size: int) -> Any:
    from amaranth_boards import ulx3s  # Listing boards should not have to load Amaranth.

    return getattr(ulx3s, f"ULX3S_{size}F_Platform")()


BOARDS = [
    Board(f"ulx3s-{size}f", chip, "CABGA381", 25_000_000, 3_000_000, partial(_platform, size))
    for size, chip in ((25, LFE5U_25F), (45, LFE5U_45F), (85, LFE5U_85F))
]
