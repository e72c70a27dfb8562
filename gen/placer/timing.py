"""The wires between cells, and how much the length of each one matters."""

from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import NamedTuple

import numba
import numpy as np

from gen.placer.packed import FLIP_FLOP, LUT, OTHER, Packed

_NO_PATH = -1e6
# In nanoseconds at speed grade 6. They only steer the placement: nextpnr times the result.
_TO_OUTPUT = {"DP16KD": 1.1, "MULT18X18D": 0.6, "TRELLIS_FF": 0.525}
_SETUP, _LUT, _INTO_CARRY, _CARRY, _OUT_OF_CARRY = 0.25, 0.236, 0.447, 0.036, 0.42
_HARD_PIN, _PER_DOUBLED_FANOUT = 0.15, 0.03
_SLOW_PIN, _PAIRED = 0.17, 0.13
# Pads and the PLL's lock are not timed; this only keeps their wires from growing long.
_UNTIMED_SLACK = 5.0
_USUAL_PERIOD, _SLOW_CLOCK_SHARE = 4.5, 0.6
_URGENT_FROM, _URGENCY, _URGENCY_NS, _FADING = 0.99, 0.3, 0.2, 0.95
_TIMED_TYPES = "TRELLIS_COMB", "TRELLIS_RAMW", "IOLOGIC", "SIOLOGIC", *_TO_OUTPUT


def wire_delays(height: int, width: int) -> np.ndarray:
    """By the rows and columns that a wire crosses. Fitted to routed designs, with a margin."""
    rows, columns = np.ogrid[:height, :width]
    delays = 0.85 + 0.06 * (rows + rows.clip(max=3)) + 0.05 * (columns + columns.clip(max=3))
    delays[0, 0] = 0.72
    return delays


class _Paths(NamedTuple):
    """Cell `n` has node `2n` for its output, and `2n + 1` for its carry or its register's input.

    Each connection leads from the node `source` to both of `sink`'s, after those into `source`.
    """

    source: np.ndarray
    sink: np.ndarray
    delays: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


class Wires:
    """One from `driver` to `sink` for each pin that general routing must reach.

    `weights` begin as shares of their nets, and `reweigh` adds to those on slow paths.
    """

    def __init__(self, packed: Packed, oscillator_mhz: float):
        rows = np.array(_ordered(packed, [*_connections(packed)]))
        source, sink, self._routed = (rows[:, n].astype(int) for n in range(3))
        self._routed = np.flatnonzero(self._routed)
        self.driver, self.sink = source[self._routed] // 2, sink[self._routed]
        _, nets, sizes = np.unique(rows[self._routed, 3], return_inverse=True, return_counts=True)
        rows[self._routed, 4:] += _PER_DOUBLED_FANOUT * np.log2(sizes[nets])[:, None]
        self._paths = _Paths(source, sink, rows[:, 4:].copy(), *_bounds(packed, oscillator_mhz))
        self._shares, self._urgency = sizes[nets] ** -0.5, np.zeros(len(nets))
        self.weights = self._shares.copy()

    def longest_paths(self, delays: np.ndarray) -> np.ndarray:
        """Through each wire, if they have those `delays`."""
        every = np.zeros(len(self._paths.sink))
        every[self._routed] = delays
        return _longest_paths(self._paths, every)[self._routed]

    def reweigh(self, delays: np.ndarray) -> float:
        """Returns the clock period. A weight fades slowly, or its wire would grow long again."""
        paths = self.longest_paths(delays)
        lateness = (paths - np.quantile(paths, _URGENT_FROM)) / _URGENCY_NS
        self._urgency = _FADING * self._urgency + _URGENCY * np.exp(lateness.clip(max=3))
        self.weights = self._shares + self._urgency
        return float(paths.max())


def _connections(packed: Packed) -> Iterator[tuple]:
    """Each one's source, sink, whether it is routed, net, and delays to the sink's two nodes."""
    clocks = packed.nets_named(r"^\$glbnet\$")
    for sink, pin, net in packed.pins("input"):
        driver, output = packed.drivers.get(net, (None, ""))
        if driver is None or net in clocks or packed.kind[driver] == OTHER:
            continue
        cell = packed.cells[sink]
        if packed.kind[sink] == OTHER and cell["type"] != "TRELLIS_RAMW":
            continue
        if pin == "FCI":
            delays = _OUT_OF_CARRY, _CARRY
        elif packed.kind[sink] == LUT and pin != "WRE":
            # The router may swap a plain LUT's pins as it likes.
            slower = _SLOW_PIN * (pin in "AB" and "MODE" in cell["parameters"])
            delays = _LUT + slower, _INTO_CARRY + slower
        else:
            delays = _NO_PATH, 0 if packed.kind[sink] == FLIP_FLOP else _SETUP + _HARD_PIN
        routed = pin != "FCI" and (pin != "DI" or packed.kind[sink] != FLIP_FLOP)
        if cell["parameters"].get("MODE") == "DPRAM" and pin != "WRE":
            delays = delays[0], _NO_PATH
        if pin == "DI" and not routed:
            delays = _NO_PATH, _PAIRED
        yield 2 * driver + (output == "FCO"), sink, routed, net, *delays


def _ordered(packed: Packed, connections: list[tuple]) -> list[tuple]:
    sorter = TopologicalSorter[int](dict.fromkeys(range(len(packed.cells)), ()))
    for source, sink, *_, to_output, _ in connections:
        if to_output > 0:
            sorter.add(sink, source // 2)
    ranks = np.argsort([*sorter.static_order()]).tolist()
    return sorted(connections, key=lambda connection: ranks[connection[0] // 2])


def _bounds(packed: Packed, oscillator_mhz: float) -> tuple[np.ndarray, np.ndarray]:
    """When paths leave each node, and what is added to those that end there."""
    starts, ends = np.full((2, len(packed.cells), 2), _NO_PATH)
    slow = packed.nets_named(r"^\$glbnet\$oscillator")
    slack = max(0, _SLOW_CLOCK_SHARE * 1000 / oscillator_mhz - _USUAL_PERIOD)
    for number, cell in enumerate(packed.cells):
        if cell["type"] not in _TIMED_TYPES:
            starts[number, 0] = ends[number, 1] = -_UNTIMED_SLACK
        elif packed.kind[number] != LUT or cell["parameters"].get("MODE") == "DPRAM":
            starts[number, 0] = _TO_OUTPUT.get(cell["type"], _SETUP)
            clocks = {packed.net(number, pin) for pin in ("CLK", "CLKA", "WCK")}
            ends[number, 1] = -slack if clocks & slow else 0
    return starts.ravel(), ends.ravel()


@numba.njit(cache=True)
def _longest_paths(paths: _Paths, wires: np.ndarray) -> np.ndarray:
    before, after, through = paths.starts.copy(), paths.ends.copy(), np.empty_like(wires)
    for n, source in enumerate(paths.source):
        for half in range(2):
            node = 2 * paths.sink[n] + half
            before[node] = max(before[node], before[source] + wires[n] + paths.delays[n, half])
    for n in range(len(wires) - 1, -1, -1):
        source, node = paths.source[n], 2 * paths.sink[n]
        rest = max(paths.delays[n, 0] + after[node], paths.delays[n, 1] + after[node + 1])
        after[source] = max(after[source], wires[n] + rest)
        through[n] = before[source] + wires[n] + rest
    return through
