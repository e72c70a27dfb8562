"""Improves a layout by random swaps, taking a worse one now and then."""

from typing import NamedTuple

import numba
import numpy as np

from gen.placer.packed import FLIP_FLOP, LUT, OTHER
from gen.placer.sites import SLICE_SLOTS, TILE_SLOTS
from gen.placer.slots import EMPTY, Layout, inlined, slots_of, suits, tile_places
from gen.placer.timing import Wires, wire_delays

ROUNDS, HOTTEST, COLDEST = 300, 0.15, 0.01
# The layout that is kept is the best of the rounds from this one on.
SETTLED_ROUND = 270
LONGEST_SWAP = 64


class _Wiring(NamedTuple):
    """Cell `n`'s wires lead to `others[firsts[n] : firsts[n + 1]]`. `places` are by cell."""

    firsts: np.ndarray
    others: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    delays: np.ndarray


def anneal(layout: Layout, wires: Wires, places: np.ndarray, seed: int) -> None:
    """`places` are those of the cells outside the layout."""
    slots, places = slots_of(layout), np.rint(places).astype(np.int16)
    places[slots != EMPTY] = tile_places(layout, slots[slots != EMPTY])
    # A LUT RAM's write port is in no slot of its own.
    mover = np.where(layout.kind == OTHER, layout.root, np.arange(len(slots)))
    driver, sink = mover[wires.driver], mover[wires.sink]
    order = np.argsort(ends := np.r_[driver, sink], kind="stable")
    wiring = _Wiring(
        np.searchsorted(ends[order], np.arange(len(slots) + 1)).astype(np.int32),
        np.r_[sink, driver][order].astype(np.int32), np.zeros(len(order), np.float32), places,
        wire_delays(*layout.logic.shape).astype(np.float32),
    )  # fmt: skip
    best, least, order = layout.held.copy(), np.inf, order % len(sink)
    for number, temperature in enumerate(np.geomspace(HOTTEST, COLDEST, ROUNDS)):
        across, down = abs(places[driver] - places[sink]).T
        period = wires.reweigh(wiring.delays[down, across])
        if period < least and number >= SETTLED_ROUND:
            best, least = layout.held.copy(), period
        wiring.weights[:] = wires.weights[order]
        _sweep(layout, wiring, temperature, seed * ROUNDS + number)
    layout.held[:] = best


@numba.njit(cache=True, fastmath=True, _nrt=False, error_model="numpy")
def _sweep(layout: Layout, wiring: _Wiring, temperature: float, seed: int) -> None:
    """Tries to move each cell once."""
    np.random.seed(seed)
    held, (height, width) = layout.held, layout.logic.shape
    for slot in range(len(held)):
        for kind in (LUT, FLIP_FLOP):
            cell = held[slot, kind]
            if cell == EMPTY or (kind == FLIP_FLOP and layout.root[cell] != cell):
                continue
            dice = np.random.randint(1 << 30)  # Its bit fields make all the choices of a move.
            reach = (1, 1, 2, 4)[dice & 3]
            row = wiring.places[cell, 1] + (dice >> 2 & 255) % (2 * reach + 1) - reach
            column = wiring.places[cell, 0] + (dice >> 10 & 255) % (2 * reach + 1) - reach
            if not (0 <= row < height and 0 <= column < width and layout.logic[row, column]):
                continue
            target = (row * width + column) * TILE_SLOTS + (dice >> 18) % TILE_SLOTS
            if _is_rigid(layout, held[slot, kind]) or (dice >> 22 & 7 == 0):
                a, b, length = _whole_slices(layout, slot, target)
                low, high = LUT, FLIP_FLOP
            elif _is_rigid(layout, held[target, kind]):
                continue
            else:
                a, b, length = slot, target, 1
                both = _is_paired(layout, slot) or _is_paired(layout, target)
                if both and (_is_rigid(layout, held[a, LUT]) or _is_rigid(layout, held[b, LUT])):
                    continue
                low, high = (LUT, FLIP_FLOP) if both else (kind, kind)
            if length:
                allowed = -temperature * np.log(np.random.random() + 1e-12)
                _try_swap(layout, wiring, a, b, length, low, high, allowed)


@inlined
def _is_rigid(layout: Layout, cell: int) -> bool:
    return cell != EMPTY and layout.length[layout.root[cell]] > 1


@inlined
def _is_paired(layout: Layout, slot: int) -> bool:
    cell = layout.held[slot, FLIP_FLOP]
    return cell != EMPTY and layout.root[cell] != cell


@inlined
def _cuts(layout: Layout, slot: int) -> bool:
    """Whether a group goes on from the slot before."""
    cell = layout.held[slot, LUT]
    return cell != EMPTY and layout.offset[cell] > 0


@inlined
def _whole_slices(layout: Layout, a: int, b: int) -> tuple[int, int, int]:
    """The starts and the length of two runs around those slots that cut no group, or length 0."""
    a, b, length = a - a % SLICE_SLOTS, b - b % SLICE_SLOTS, SLICE_SLOTS
    while length <= LONGEST_SWAP and (_cuts(layout, a) or _cuts(layout, b)):
        a, b, length = a - SLICE_SLOTS, b - SLICE_SLOTS, length + SLICE_SLOTS
    while length <= LONGEST_SWAP and (_cuts(layout, a + length) or _cuts(layout, b + length)):
        length += SLICE_SLOTS
    if length > LONGEST_SWAP or abs(a - b) < length:
        return a, b, 0
    for start in (a, b):
        for slot in range(start, start + length, SLICE_SLOTS):
            cell = layout.held[slot, LUT]
            if not layout.logic[divmod(slot // TILE_SLOTS, layout.logic.shape[1])]:
                return a, b, 0
            if cell != EMPTY and layout.aligned[cell] and (a - b) % TILE_SLOTS:
                return a, b, 0
    return a, b, length


@inlined
def _try_swap(
    layout: Layout,
    wiring: _Wiring,
    a: int,
    b: int,
    length: int,
    low: int,
    high: int,
    allowed: float,
) -> None:
    before = _cost(layout, wiring, a, b, length, low, high)
    _swap(layout, wiring, a, b, length, low, high)
    good = _cost(layout, wiring, a, b, length, low, high) - before <= allowed
    for n in range(length if good and high == FLIP_FLOP else 0):
        for slot in (a + n, b + n):
            good = good and suits(layout, layout.held[slot, FLIP_FLOP], slot)
    if not good:
        _swap(layout, wiring, a, b, length, low, high)


@inlined
def _swap(
    layout: Layout, wiring: _Wiring, a: int, b: int, length: int, low: int, high: int
) -> None:
    held = layout.held
    for n in range(length):
        for kind in range(low, high + 1):
            held[a + n, kind], held[b + n, kind] = held[b + n, kind], held[a + n, kind]
            for slot in (a + n, b + n):
                cell = held[slot, kind]
                if cell != EMPTY:
                    row, column = divmod(slot // TILE_SLOTS, layout.logic.shape[1])
                    wiring.places[cell, 0], wiring.places[cell, 1] = column, row


@inlined
def _cost(
    layout: Layout, wiring: _Wiring, a: int, b: int, length: int, low: int, high: int
) -> float:
    total, places = 0.0, wiring.places
    for step in range(length):
        for slot in (a + step, b + step):
            for kind in range(low, high + 1):
                cell = layout.held[slot, kind]
                if cell != EMPTY:
                    x, y = places[cell, 0], places[cell, 1]
                    for n in range(wiring.firsts[cell], wiring.firsts[cell + 1]):
                        other = wiring.others[n]
                        delay = wiring.delays[abs(places[other, 1] - y), abs(places[other, 0] - x)]
                        total += wiring.weights[n] * delay
    return total
