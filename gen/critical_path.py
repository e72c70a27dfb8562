"""nextpnr's slowest path, told in the names of the model's layers."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

_KINDS = {"clk-to-q": "register", "routing": "wire", "logic": "logic", "setup": "setup"}
_PARTS = {
    "stage": "{}", "fifo": "the FIFO into {}", "late_fifo": "the FIFO into {}",
    "repack": "the width converter into {}",
}  # fmt: skip
_OTHERS = {"argmax": "the arg-max", "inlet": "the core's input", "fork": "a fork"}
_AROUND = {
    "replay": "the self-test", "cycles": "the self-test", "inward": "the link",
    "outward": "the link", "memory": "the memory's port",
}  # fmt: skip
_SEARCHED_CELLS = 200


def named_path(steps: Sequence[dict], module: dict, titles: Sequence[str]) -> dict[str, Any]:
    """`module` is the netlist that nextpnr was given, and `titles` are the stages'."""
    netlist = _Netlist(module)
    start, end = (netlist.name_after(steps[n]["to"]["cell"]) for n in (0, -1))
    return {
        "from": _place(start, titles),
        "to": _place(end, titles),
        "ns": sum(step["delay"] for step in steps),
        "steps": [
            {"kind": _KINDS.get(step["type"], step["type"]), "ns": step["delay"]}
            for step in steps
            if step["delay"]
        ],
    }


class _Netlist:
    def __init__(self, module: dict):
        self._cells, self._names, self._readers = (
            module["cells"],
            dict[int, str](),
            defaultdict(list),
        )
        # A net has a name in each module that it passes; the innermost says most.
        named = [name for name, net in module["netnames"].items() if not net["hide_name"]]
        for name in sorted(named, key=lambda name: (name.count("."), "$" not in name)):
            if not re.search(r"(^|\.)_\d+_|_TECHMAP_", name):
                self._names |= dict.fromkeys(module["netnames"][name]["bits"], name)
        for name in self._cells:
            for bit in self._pins(name, "input"):
                self._readers[bit].append(name)

    def _pins(self, name: str, direction: str) -> list[int]:
        cell = self._cells[name]
        ports = (port for port, way in cell.get("port_directions", {}).items() if way == direction)
        return [
            b for port in ports for b in cell["connections"].get(port, []) if isinstance(b, int)
        ]

    def name_after(self, placed: str) -> str:
        """The first named net behind a cell. Synthesis names little but registers' outputs."""
        while placed and placed not in self._cells:  # nextpnr adds to the names that it packs.
            placed = placed[:-1]
        waiting = deque([placed] if placed else [])
        for _ in range(_SEARCHED_CELLS):
            if not waiting:
                break
            if not (cell := waiting.popleft()).startswith("$"):
                return cell
            for bit in self._pins(cell, "output"):
                if bit in self._names:
                    return self._names[bit]
                waiting += self._readers[bit]
        return ""


def _place(signal: str, titles: Sequence[str]) -> dict[str, Any]:
    """`stage` is None outside the stages."""
    top, *path = signal.split(".")
    found = re.fullmatch(r"([a-z_]+?)(\d+)?(_\d+)?", path[0]) if len(path) > 1 else None
    kind, stage = (found[1], found[2] and int(found[2])) if found else ("", None)
    if top != "core":
        part = _AROUND.get(top, "unnamed logic")
    elif kind in _PARTS:
        part = _PARTS[kind].format([*titles, _OTHERS["argmax"]][stage or 0])
        part += f": {path[1]}" if kind == "stage" and len(path) > 2 and "$" not in path[1] else ""
    else:
        part = _OTHERS.get(kind, "a stream between stages")
    return {
        "part": part,
        "stage": stage if kind == "stage" else None,
        "signal": signal.partition(".$")[0],
    }
