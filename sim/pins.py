"""Runs the host driver against a whole chip's Verilog, at its UART pins, under cocotb."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sim.core import fill_flash, fill_sdram
from sim.simulator import HERE, Simulator
from sw import protocol
from sw.errors import ToolError, VerificationError
from sw.host import SelfTest
from sw.model import Model, save_model

# That of an FTDI chip in its low-latency mode, there and back.
USB_SECONDS = 0.002
_FLASH_CYCLES = 32  # At most, for a byte.


@dataclass(frozen=True)
class Speeds:
    """The core takes `core_seconds` a frame, and no frame stays in it for over `depth` of those."""

    oscillator_hz: int
    baud: int
    core_seconds: float
    depth: int


@dataclass(frozen=True)
class Memories:
    """What an SDRAM starts with, if there is one, and the flash's bytes from `flash_offset`."""

    sdram: bytes | None
    flash: bytes
    flash_offset: int


class PinBench:
    """A simulated board, with the methods of `Driver`. Any fault of the link is an error here."""

    def __init__(
        self,
        folder: Path,
        sources: Sequence[Path],
        model: Model,
        speeds: Speeds,
        memories: Memories | None = None,
    ):
        period = {"OSCILLATOR_PS": 2 * round(0.5e12 / speeds.oscillator_hz)}
        sources, defines = [HERE / "pin_bench.sv", *sources], {}
        if memories:
            sources, defines = [*sources, HERE / "flash.sv"], {"FLASH": 1}
            period |= fill_flash(folder, memories.flash, memories.flash_offset)
        if memories and memories.sdram is not None:
            sources += [HERE / "memory_pads.sv", HERE / "sdram.sv"]
            defines["SDRAM"] = 1
            fill_sdram(folder, memories.sdram)
        self.simulator = Simulator(
            folder, "pin_bench", sources, period, defines=defines, brief=False
        )
        save_model(model, folder / "model.yaml")
        # The slowed core stays twice as fast as the link. A memory cannot be slowed.
        link_seconds = 1 / protocol.link_fps(model, speeds.baud)
        slowdown = 1 if memories else max(1, int(link_seconds / speeds.core_seconds / 2))
        quiet = 10 * protocol.window_bytes(speeds.baud) / speeds.baud
        quiet += _FLASH_CYCLES * len(memories.flash) / speeds.oscillator_hz if memories else 0
        self.settings = {
            "baud": speeds.baud, "slowdown": slowdown, "latency": USB_SECONDS,
            "patience": [quiet, speeds.depth * slowdown * speeds.core_seconds, 1],
        }  # fmt: skip
        self.seconds = 0.0

    def classify(self, frames: np.ndarray) -> np.ndarray:
        """`seconds` is then the simulated time that it took."""
        results = self._run(frames, self_test=False)
        self.seconds = float(results["seconds"])
        return results["outputs"]

    def self_test(self, frame: np.ndarray) -> SelfTest:
        results = self._run(frame[None], self_test=True)
        return SelfTest(**{key: v if v.ndim else v.item() for key, v in results.items()})

    def _run(self, frames: np.ndarray, self_test: bool) -> dict[str, Any]:
        folder = self.simulator.folder
        np.save(folder / "frames.npy", frames)
        (folder / "job.json").write_text(json.dumps(self.settings | {"self_test": self_test}))
        if not self.simulator.passes("sim.pin_test"):
            raise ToolError(f"the cocotb test broke off:\n{self.simulator.log_tail()}")
        with np.load(folder / "results.npz") as results:
            if "error" in results:
                raise VerificationError(f"at the simulated pins, {results['error']}")
            return dict(results)
