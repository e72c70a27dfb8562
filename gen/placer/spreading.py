"""Rough places: wires pull the cells together while equal charges push them apart."""

import numba
import numpy as np
from scipy import fft
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from gen.placer.packed import FIXED, FLIP_FLOP, HARD, LUT, Packed
from gen.placer.sites import TILE_SLOTS, Sites
from gen.placer.timing import Wires, wire_delays

STEPS, MOMENTUM = 1000, 0.9
FIRST_PUSH, LAST_PUSH = 1e-3, 1
# A small design gains from some room between its cells.
LEAST_DENSITY = 0.8
FILLER_CELLS = 4
EDGE = 1.5  # Where the logic tiles begin.
STEPS_PER_WEIGHING, FIRST_WEIGHING = 10, 300
# How hard a block RAM or multiplier is pulled to its site at the end.
HOLD = 100


class _Field:
    """One kind of cell. Fillers, which have no wires, take up the room that it leaves."""

    def __init__(self, cells: np.ndarray, logic: np.ndarray, rng: np.random.Generator):
        self.cells, tiles = cells, np.argwhere(logic)[:, ::-1]
        spare = max(0, int(LEAST_DENSITY * len(tiles) * TILE_SLOTS) - len(cells))
        count = spare // FILLER_CELLS
        self._fillers = rng.choice(tiles, count) + rng.uniform(-0.5, 0.5, (count, 2))
        self._speeds = np.zeros_like(self._fillers)
        self._even = logic * (len(cells) + FILLER_CELLS * count) / len(tiles)
        rows, columns = (2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in logic.shape)
        self._stiffness = np.maximum(rows[:, None] + columns, 1e-9)

    def pushes(self, places: np.ndarray) -> np.ndarray:
        """Moves the fillers. Returns the force on each cell, and the density around it."""
        density = np.zeros(self._even.shape)
        _deposit(density, own := places[self.cells], 1)
        _deposit(density, self._fillers, FILLER_CELLS)
        waves = fft.dctn(density - self._even) / self._stiffness
        waves[0, 0] = 0
        down, across = np.gradient(fft.idctn(waves))
        maps = np.dstack([-across, -down, np.maximum(density, TILE_SLOTS)])
        felt = _sampled(maps, self._fillers)
        self._speeds = 0.5 * self._speeds + 0.5 * felt[:, :2] / felt[:, 2:]
        highest = np.array(density.shape[::-1]) - EDGE - 1
        self._fillers = (self._fillers + self._speeds).clip(EDGE, highest)
        return _sampled(maps, own)


def spread(
    packed: Packed, wires: Wires, sites: Sites, rng: np.random.Generator
) -> tuple[np.ndarray, dict[int, str]]:
    """Returns each cell's column and row, and the site of each block RAM and multiplier."""
    shape, fixed, root = sites.logic.shape, packed.kind == FIXED, packed.root
    offsets = np.outer(packed.offset / TILE_SLOTS, [1, 0])
    roots = np.array(shape[::-1]) / 2 + rng.normal(0, 1, (len(root), 2))
    roots[fixed] = packed.fixed_places()[fixed]
    fields = [_Field(np.flatnonzero(packed.kind == k), sites.logic, rng) for k in (LUT, FLIP_FLOP)]
    delays, speeds, hard = wire_delays(*shape), np.zeros_like(roots), packed.kind == HARD
    highest = np.array(shape[::-1]) - EDGE - 1 - np.outer(packed.length / TILE_SLOTS, [1, 0])
    for step, progress in enumerate(np.linspace(0, 1, STEPS)):
        push = FIRST_PUSH * (LAST_PUSH / FIRST_PUSH) ** progress
        places = roots[root] + offsets
        if step % STEPS_PER_WEIGHING == 0:
            homes, names = _hard_homes(packed, places, sites)
            if step >= FIRST_WEIGHING:
                across, down = np.rint(abs(places[wires.driver] - places[wires.sink])).astype(int).T
                wires.reweigh(delays[down, across])
        softness = 0.5 + 4 * (1 - progress)
        forces = _pulls(places, root, wires.driver, wires.sink, wires.weights, softness)
        for field in fields:
            _gather(forces, root[field.cells], field.pushes(places), push)
        hold = HOLD * push * progress**2
        forces[hard] += hold * np.c_[homes[hard] - roots[hard], np.ones(hard.sum())]
        speeds = MOMENTUM * speeds + forces[:, :2] / (forces[:, 2:] + 1e-9)
        roots = np.where(fixed[:, None], roots, (roots + speeds).clip(EDGE, highest))
    roots[hard] = homes[hard]
    return roots[root] + offsets, names


def _hard_homes(packed: Packed, places: np.ndarray, sites: Sites) -> tuple[np.ndarray, dict]:
    homes, names, hard = np.zeros_like(places), {}, np.flatnonzero(packed.kind == HARD)
    for kind, own in sites.hard.items():
        cells = [cell for cell in hard if packed.cells[cell]["type"] == kind]
        distances = cdist(places[cells], [site[:2] for site in own], "sqeuclidean")
        for cell, number in zip(cells, linear_sum_assignment(distances)[1], strict=True):
            homes[cell], names[cell] = own[number][:2], "X{}/Y{}/{}".format(*own[number])
    return homes, names


@numba.njit(cache=True, fastmath=True)
def _pulls(
    places: np.ndarray, root: np.ndarray, drivers: np.ndarray, sinks: np.ndarray,
    weights: np.ndarray, softness: float,
) -> np.ndarray:  # fmt: skip
    """For each root: the force across and down, and how quickly it changes with a move."""
    forces = np.zeros((len(root), 3))
    for n, weight in enumerate(weights):
        a, b = drivers[n], sinks[n]
        if root[a] != root[b]:
            stiffest = 0.0
            for axis in range(2):
                gap = places[b, axis] - places[a, axis]
                stiffness = weight / np.sqrt(gap * gap + softness * softness)
                forces[root[a], axis] += stiffness * gap
                forces[root[b], axis] -= stiffness * gap
                stiffest = max(stiffest, stiffness)
            forces[root[a], 2] += stiffest
            forces[root[b], 2] += stiffest
    return forces


@numba.njit(cache=True)
def _gather(forces: np.ndarray, roots: np.ndarray, felt: np.ndarray, scale: float) -> None:
    for n, root in enumerate(roots):
        for part in range(3):
            forces[root, part] += scale * felt[n, part]


@numba.njit(cache=True)
def _deposit(density: np.ndarray, places: np.ndarray, charge: float) -> None:
    for n in range(len(places)):
        for row, column, share in _corners(places[n, 0], places[n, 1]):
            density[row, column] += charge * share


@numba.njit(cache=True)
def _sampled(maps: np.ndarray, places: np.ndarray) -> np.ndarray:
    values = np.zeros((len(places), 3))
    for n in range(len(places)):
        for row, column, share in _corners(places[n, 0], places[n, 1]):
            for part in range(3):
                values[n, part] += share * maps[row, column, part]
    return values


@numba.njit(inline="always")
def _corners(x: float, y: float) -> tuple[tuple[int, int, float], ...]:
    column, row = int(x), int(y)
    right, low = x - column, y - row
    return (
        (row, column, (1 - low) * (1 - right)), (row, column + 1, (1 - low) * right),
        (row + 1, column, low * (1 - right)), (row + 1, column + 1, low * right),
    )  # fmt: skip
