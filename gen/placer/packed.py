"""The netlist that nextpnr has packed: as arrays, and back again with a place for each cell."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import count

import numpy as np

from gen.placer.sites import HARD_TYPES, SLICE_SLOTS, TILE_SLOTS

LUT, FLIP_FLOP, HARD, FIXED, OTHER = range(5)
_KINDS = {"TRELLIS_COMB": LUT, "TRELLIS_FF": FLIP_FLOP} | dict.fromkeys(HARD_TYPES, HARD)
_RAM_PARTS = *(f"$DPRAM_COMB{n}" for n in range(4)), "$RAMW_BLOCK0", "$RAMW_BLOCK1"
_RAM_WRITER = "$RAMW_SLICE"


def _numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Equal keys get equal numbers."""
    numbers = defaultdict[Hashable, int](count().__next__)
    return np.array([numbers[key] for key in keys])


class Packed:
    """Cells move in rigid groups: each lies `offset` slots after its `root`, itself a cell.

    A root has its group's `length` in slots; one of more than a slot takes whole slices, and is
    `aligned` if it must begin a tile. Flip-flops share a slice only if their `enable` is equal, and
    a tile only if their `clocking` is; both numbers are small for the most common.
    """

    def __init__(self, module: dict):
        self._module, self.names = module, [*module["cells"]]
        self.cells: list[dict] = [*module["cells"].values()]
        self.drivers = {net: (cell, pin) for cell, pin, net in self.pins("output")}
        self.kind = np.array([_kind(cell) for cell in self.cells])
        self.root, self.offset = np.arange(len(self.cells)), np.zeros(len(self.cells), int)
        self.aligned = np.zeros(len(self.cells), bool)
        self._group()
        self.length = np.zeros_like(self.root)
        np.maximum.at(self.length, self.root, self.offset + 1)
        self.enable = self._sharing(["CE"], ["CEMUX", "GSR"])
        self.clocking = self._sharing(["CLK", "LSR"], ["CLKMUX", "LSRMUX", "SRMODE"])

    def pins(self, direction: str) -> Iterator[tuple[int, str, int]]:
        """The cell, the name and the net of each that is connected."""
        for number, cell in enumerate(self.cells):
            for pin, nets in cell["connections"].items():
                if nets and cell["port_directions"][pin] == direction:
                    yield number, pin, nets[0]

    def net(self, cell: int, pin: str) -> int | None:
        return next(iter(self.cells[cell]["connections"].get(pin, ())), None)

    def nets_named(self, pattern: str) -> set[int]:
        nets = self._module["netnames"].items()
        return {net["bits"][0] for name, net in nets if re.search(pattern, name)}

    def fixed_places(self) -> np.ndarray:
        """Each cell's column and row, or zeros."""
        places = np.zeros((len(self.cells), 2), int)
        for cell in np.flatnonzero(self.kind == FIXED):
            places[cell] = re.findall(r"\d+", self.cells[cell]["attributes"]["BEL"])[:2]
        return places

    def _follows(self, cell: int, leader: int, slots: int) -> None:
        self.root[cell], self.offset[cell] = self.root[leader], self.offset[leader] + slots

    def _group(self) -> None:
        inputs, numbers = [*self.pins("input")], {name: n for n, name in enumerate(self.names)}
        following = {self.drivers[net][0]: cell for cell, pin, net in inputs if pin == "FCI"}
        for cell in following.keys() - following.values():
            while cell in following:
                self._follows(following[cell], cell, 1)
                cell = following[cell]
        for name in (name for name in self.names if name.endswith(_RAM_WRITER)):
            parts = [numbers[name.removesuffix(_RAM_WRITER) + part] for part in _RAM_PARTS]
            for slots, part in [*enumerate(parts), (4, numbers[name])]:
                self._follows(part, parts[0], slots)
            self.aligned[parts[0]] = True
        for cell, pin, net in inputs:
            if pin == "DI" and self.kind[cell] == FLIP_FLOP:
                self._follows(cell, self.drivers[net][0], 0)

    def _sharing(self, pins: list[str], parameters: list[str]) -> np.ndarray:
        flip_flops, ranks = np.flatnonzero(self.kind == FLIP_FLOP), np.full(len(self.cells), -1)
        numbers = _numbered(
            (*(self.net(n, pin) for pin in pins), *map(self.cells[n]["parameters"].get, parameters))
            for n in flip_flops.tolist()
        ).astype(int)
        order = np.argsort(-np.bincount(numbers), kind="stable")
        ranks[flip_flops] = np.argsort(order)[numbers]
        return ranks

    def constrain(self, slots: np.ndarray, width: int, hard: dict[int, str]) -> None:
        """Gives the cells `BEL` attributes, which nextpnr's placer obeys and checks.

        With `NEXTPNR_BEL`, its router would swap inputs of carry cells that cannot be swapped.
        """
        for cell, name in hard.items():
            self.cells[cell]["attributes"]["BEL"] = name
        for cell in np.flatnonzero(slots >= 0).tolist():
            tile, slot = divmod(int(slots[cell]), TILE_SLOTS)
            (row, column), (part, half) = divmod(tile, width), divmod(slot, SLICE_SLOTS)
            name = {LUT: f"K{half}", FLIP_FLOP: f"FF{half}", OTHER: "RAMW"}[self.kind[cell]]
            self.cells[cell]["attributes"]["BEL"] = f"X{column}/Y{row}/SLICE{'ABCD'[part]}.{name}"
        self._pair_carries(slots)
        # nextpnr would drop their open pins, and with them the constants that it ties them to.
        for cell in np.flatnonzero(self.kind > FLIP_FLOP).tolist():
            wires = self.cells[cell]["connections"]
            wires |= {pin: ["x"] for pin, nets in wires.items() if not nets}

    def _pair_carries(self, slots: np.ndarray) -> None:
        """A reloaded slice's upper carry cell gets the lower one's delays, which are all longer.

        The slice's own wide multiplexer, with no select and no output, makes them a pair again.
        It claims the lower flip-flop's side input, so a slice that uses that goes without.
        """
        loose = (self.kind == FLIP_FLOP) & (self.length > 0)
        claimed, spare = set(slots[loose].tolist()), count(max(self.drivers) + (1 << 24))
        uppers = (self.kind == LUT) & (self.offset % SLICE_SLOTS == 1)
        for upper in np.flatnonzero(uppers).tolist():
            if (carry := self.net(upper, "FCI")) is None or slots[upper] - 1 in claimed:
                continue
            pins = {"BLUT": self.drivers[carry][0], "ALUT": upper}
            for cell in pins.values():
                wires = self.cells[cell]["connections"]
                wires["F"] = wires["F"] or [next(spare)]
            self._module["cells"][f"{self.names[upper]}$PAIR"] = {
                "type": "PFUMX",
                "port_directions": dict.fromkeys(pins, "input"),
                "connections": {pin: self.cells[n]["connections"]["F"] for pin, n in pins.items()},
            }


def _kind(cell: dict) -> int:
    return FIXED if "BEL" in cell["attributes"] else _KINDS.get(cell["type"], OTHER)
