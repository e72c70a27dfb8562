"""The cocotb test of a core: every beat that leaves every stage must be the expected one.

It runs inside the simulator, in a folder that `sim.core` has prepared.
"""

import json
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import RisingEdge

HEADER_BYTES = 8


@cocotb.test()
async def every_beat_is_the_expected_one(bench: Any) -> None:
    settings = json.loads(Path("settings.json").read_text())
    for name in ("seed", "stall", "patience", "wanted"):
        getattr(bench, name).value = settings[name]
    bench.start.value = 1
    await RisingEdge(bench.finished)

    flat = np.frombuffer(bytes.fromhex(Path("record.hex").read_text()), np.uint8)
    record = flat.reshape(-1, HEADER_BYTES + settings["record_bytes"])
    header = record[:, :HEADER_BYTES].copy().view(">u8").ravel()
    streams, cycles, words = header >> 48, header % (1 << 48), record[:, : HEADER_BYTES - 1 : -1]
    with np.load("expected.npz") as file:
        expected = [file[name] for name in file.files]
    faults = [_fault(wanted, words[streams == n]) for n, wanted in enumerate(expected)]
    output, taken = len(expected) - 1, len(expected)
    if not faults[output]:  # The last pixels that a stride skips may still be on their way.
        faults = [fault if fault and fault["got"] else None for fault in faults]
    Path("verdict.json").write_text(json.dumps({
        "faults": faults,
        "output_cycles": cycles[streams == output].tolist(),
        "first_input_cycle": cycles[streams == taken][:1].tolist(),
    }))  # fmt: skip
    assert not any(faults)


def _fault(wanted: np.ndarray, got: np.ndarray) -> dict[str, Any] | None:
    count = min(len(wanted), len(got))
    got = got[:, : wanted.shape[1]]
    wrong = np.flatnonzero((wanted[:count] != got[:count]).any(1))
    if len(wrong):
        return {"beat": int(wrong[0]), "got": got[wrong[0]].tolist()}
    return {"beat": count, "got": None} if count < len(wanted) else None
