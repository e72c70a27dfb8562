"""Which cell is in each slot, nextpnr's rules for that, and a first way to obey them."""

from typing import NamedTuple

import numba
import numpy as np

from gen.placer.packed import FLIP_FLOP, Packed
from gen.placer.sites import SLICE_SLOTS, TILE_SLOTS, Sites
from sw.errors import ToolError

EMPTY = -1
# In tiles of distance: what it is worth to join flip-flops of a rare enable or clock.
_SHARED_ENABLE, _SHARED_CLOCKING = 1.5, 3.0
# Counting references to a layout's arrays would take longer than the work on them.
inlined = numba.njit(forceinline=True, _nrt=False, error_model="numpy")


class Layout(NamedTuple):
    """`held` is by slot, then `LUT` or `FLIP_FLOP`. After `logic`, all are `Packed`'s."""

    held: np.ndarray
    logic: np.ndarray
    kind: np.ndarray
    root: np.ndarray
    offset: np.ndarray
    length: np.ndarray
    aligned: np.ndarray
    enable: np.ndarray
    clocking: np.ndarray


@inlined
def suits(layout: Layout, flip_flop: int, slot: int) -> bool:
    """Whether it agrees with the flip-flops in the slots around."""
    if flip_flop == EMPTY:
        return True
    first = slot - slot % TILE_SLOTS
    for near in range(first, first + TILE_SLOTS):
        other = layout.held[near, FLIP_FLOP]
        if other != EMPTY and layout.clocking[other] != layout.clocking[flip_flop]:
            return False
    other = layout.held[slot ^ 1, FLIP_FLOP]
    return other == EMPTY or layout.enable[other] == layout.enable[flip_flop]


def settle(packed: Packed, sites: Sites, places: np.ndarray) -> Layout:
    """Each group takes the nearest slots that are left, those that are hardest to fit first."""
    held = np.full((sites.logic.size * TILE_SLOTS, 2), EMPTY, np.int32)
    small = (getattr(packed, name).astype(np.int32) for name in Layout._fields[2:])
    layout = Layout(held, sites.logic, *small)
    cells = np.flatnonzero(packed.kind <= FLIP_FLOP)
    cells = cells[np.argsort(packed.root[cells], kind="stable")]
    groups = np.split(cells, np.flatnonzero(np.diff(packed.root[cells])) + 1)

    def difficulty(group: np.ndarray) -> tuple:
        root, rare = packed.root[group[0]], packed.clocking[group].max()
        enabled = packed.enable[group].max() > 0
        return packed.aligned[root], packed.length[root], rare, enabled, len(group)

    for group in sorted(groups, key=difficulty, reverse=True):
        if not _settle(layout, group, *places[packed.root[group[0]]]):
            raise ToolError(f"the chip has no room left for {packed.names[group[0]]}")
    return layout


@numba.njit(cache=True)
def _settle(layout: Layout, group: np.ndarray, x: float, y: float) -> bool:
    (height, width), root = layout.logic.shape, layout.root[group[0]]
    pitch = TILE_SLOTS if layout.aligned[root] else min(layout.length[root], SLICE_SLOTS)
    best, least = EMPTY, np.inf
    for reach in range(height + width):
        if reach > least + _SHARED_CLOCKING + 2:
            break
        for row in range(max(0, round(y) - reach), min(height, round(y) + reach + 1)):
            aside = reach - abs(row - round(y))
            for column in range(round(x) - aside, round(x) + aside + 1, max(1, 2 * aside)):
                for part in range(0, TILE_SLOTS if 0 <= column < width else 0, pitch):
                    slot = (row * width + column) * TILE_SLOTS + part
                    cost = abs(row - y) + abs(column + (part - 3.5) / TILE_SLOTS - x)
                    if (cost := cost + _misfit(layout, group, slot)) < least:
                        best, least = slot, cost
    if best != EMPTY:
        for cell in group:
            layout.held[best + layout.offset[cell], layout.kind[cell]] = cell
    return best != EMPTY


@inlined
def _misfit(layout: Layout, group: np.ndarray, start: int) -> float:
    """Infinite where the group cannot be."""
    cost, width = 0.0, layout.logic.shape[1]
    for cell in group:
        slot = start + layout.offset[cell]
        row, column = divmod(slot // TILE_SLOTS, width)
        if row >= len(layout.logic) or not layout.logic[row, column]:
            return np.inf
        if layout.held[slot, layout.kind[cell]] != EMPTY:
            return np.inf
        if layout.kind[cell] == FLIP_FLOP:
            if not suits(layout, cell, slot):
                return np.inf
            if layout.length[layout.root[cell]] == 1:
                cost -= _company(layout, cell, slot)
    return cost


@inlined
def _company(layout: Layout, flip_flop: int, slot: int) -> float:
    first = slot - slot % TILE_SLOTS
    in_slice = layout.held[slot ^ 1, FLIP_FLOP] != EMPTY
    in_tile = max(layout.held[first : first + TILE_SLOTS, FLIP_FLOP]) != EMPTY
    enable, clocking = layout.enable[flip_flop] > 0, layout.clocking[flip_flop] > 0
    return _SHARED_ENABLE * (enable and in_slice) + _SHARED_CLOCKING * (clocking and in_tile)


def tile_places(layout: Layout, slots: np.ndarray) -> np.ndarray:
    """Columns and rows."""
    return np.transpose(divmod(slots // TILE_SLOTS, layout.logic.shape[1])[::-1])


def slots_of(layout: Layout) -> np.ndarray:
    """Each cell's, or `EMPTY` if it is not in a logic tile."""
    slots, used = np.full(len(layout.root), EMPTY), np.nonzero(layout.held != EMPTY)
    slots[layout.held[used]] = used[0]
    return np.where(slots[layout.root] == EMPTY, EMPTY, slots[layout.root] + layout.offset)
