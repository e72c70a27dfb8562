"""Runs frames through a core's Verilog under cocotb, against the golden model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sim.beats import Layout
from sim.simulator import HERE, Simulator
from sw import golden
from sw.errors import ToolError, VerificationError
from sw.graph import Graph
from sw.operators import TensorType


@dataclass(frozen=True)
class Probe:
    """The stream that leaves one stage; `layout.name` is the graph's node that it must equal."""

    title: str
    layout: Layout


@dataclass(frozen=True)
class Sdram:
    """The Verilog of a core's memory `port`, what the memory starts with, and the two clocks."""

    port: Path
    contents: bytes
    mhz: float
    core_mhz: float


@dataclass(frozen=True)
class Flash:
    """What it holds from `offset`, for a core of `core_mhz` that reads it by itself."""

    contents: bytes
    offset: int
    core_mhz: float


def fill_flash(folder: Path, contents: bytes, offset: int) -> dict[str, int]:
    """Returns its parameters."""
    (folder / "flash.bin").write_bytes(contents)
    return {"FLASH_OFFSET": offset, "FLASH_BYTES": max(1, len(contents))}


def fill_sdram(folder: Path, contents: bytes) -> None:
    words = np.frombuffer(contents, "<u8").astype(">u8")
    (folder / "memory.hex").write_text(words.tobytes().hex("\n", 8) + "\n")


class Mismatch(VerificationError):
    """A run of `frames`, with that much `stall`, shows it again."""

    def __init__(self, message: str, frame: int, frames: np.ndarray, stall: float):
        super().__init__(message)
        self.frames, self.stall = frames[: frame + 1], stall


class CoreBench:
    """`patience` is the number of cycles without any beat after which the core counts as stuck."""

    def __init__(
        self, folder: Path, verilog: Path, graph: Graph, source: Layout, probes: Sequence[Probe],
        patience: int, traced: bool = False, memory: Sdram | Flash | None = None,
        brief: bool = False,
    ):  # fmt: skip
        self.folder, self._graph, self._source, self._patience = folder, graph, source, patience
        scores = graph.output
        label_bits = max(1, (scores.channels - 1).bit_length())
        labelled = replace(scores, low=0, step=1, high=(1 << (scores.bits + label_bits)) - 1)
        self._probes = [*probes, Probe("the arg-max", Layout("", labelled, 1))]
        self._record_bytes = -(-max(probe.layout.bits for probe in self._probes) // 8)
        widths = {
            "IN_BITS": source.bits,
            "OUT_BITS": labelled.bits,
            "PROBES": len(probes),
            "PROBE_BITS": max(probe.layout.bits for probe in probes),
            "RECORD_BITS": 8 * self._record_bytes,
        }
        sources = [HERE / "stream_bench.sv", verilog]
        clocks, defines = {"CORE_PS": memory.core_mhz} if memory else {}, {}
        if isinstance(memory, Sdram):
            sources += [HERE / "memory_bench.sv", HERE / "sdram.sv", memory.port]
            clocks["SDRAM_PS"], defines["SDRAM"] = memory.mhz, 1
            fill_sdram(folder, memory.contents)
        elif memory:
            sources, defines = [*sources, HERE / "flash.sv"], {"FLASH": 1}
            widths |= fill_flash(folder, memory.contents, memory.offset)
        widths |= {name: 2 * round(0.5e6 / mhz) for name, mhz in clocks.items()}
        self._simulator = Simulator(
            folder, "stream_bench", sources, widths, traced=traced, defines=defines, brief=brief
        )

    def run(
        self, frames: np.ndarray, stall: float = 0, seed: int = 1, first: int = 0,
        waves: Path | None = None,
    ) -> np.ndarray:  # fmt: skip
        """Returns the cycle of each frame's last score, counted from the first input.

        Raises `Mismatch` at any difference; messages number frames from `first`.
        """
        folder, expected = self.folder, self._expected(frames)
        np.savez(folder / "expected.npz", *expected)
        # One more frame follows, as it would in use: in a loop, it takes some of the memory's time.
        rows = self._source.pack(np.concatenate([frames, frames[:1]]))[:, ::-1]
        (folder / "stimulus.hex").write_text(rows.tobytes().hex("\n", rows.shape[1]) + "\n")
        settings = {
            "seed": seed, "stall": round(255 * stall), "patience": self._patience,
            "wanted": len(expected[-1]), "record_bytes": self._record_bytes,
        }  # fmt: skip
        (folder / "settings.json").write_text(json.dumps(settings))
        (folder / "verdict.json").unlink(missing_ok=True)
        passed = self._simulator.passes("sim.stream_test", waves)
        if not (folder / "verdict.json").exists():
            raise ToolError(f"the cocotb test broke off:\n{self._simulator.log_tail()}")
        verdict = json.loads((folder / "verdict.json").read_text())
        if not passed:
            raise Mismatch(*self._describe(verdict["faults"], expected, first), frames, stall)
        ends = np.reshape(verdict["output_cycles"][: len(expected[-1])], (len(frames), -1))[:, -1]
        return ends - verdict["first_input_cycle"][0]

    def _expected(self, frames: np.ndarray) -> list[np.ndarray]:
        batches = []
        for values in golden.trace(self._graph, frames):
            values[""] = _with_labels(values[self._graph.output_name], self._graph.output)
            batches.append([probe.layout.pack(values[probe.layout.name]) for probe in self._probes])
        return [np.concatenate(rows) for rows in zip(*batches, strict=True)]

    def _describe(
        self, faults: list[dict | None], expected: list[np.ndarray], first: int
    ) -> tuple[str, int]:
        """The first fault, and its frame."""
        streams = zip(faults, self._probes, expected, strict=True)
        found = [(fault, probe, wanted) for fault, probe, wanted in streams if fault]
        # A wrong value says more than the beats that never came because of it.
        fault, probe, wanted = min(found, key=lambda each: each[0]["got"] is None)
        layout, beat = probe.layout, fault["beat"]
        numbered, frame = beat + first * layout.beats, beat // layout.beats
        if fault["got"] is None:
            missing = layout.position(numbered, 0)
            return f"the hardware stopped: {probe.title} never gave {missing}", frame
        ours, theirs = layout.unpack(np.array([fault["got"], wanted[beat]], np.uint8))
        lane = int(np.argmax(ours != theirs))
        return (
            f"{probe.title} differs first at {layout.position(numbered, lane)}:"
            f" the hardware gives {ours[lane]}, the golden model {theirs[lane]}"
        ), frame


def best_so_far(scores: np.ndarray) -> np.ndarray:
    """For each of the NCHW scores, the channel of its pixel's best up to there."""
    best = np.maximum.accumulate(scores, axis=1)
    improves = np.diff(best, axis=1, prepend=best[:, :1]) > 0
    return np.maximum.accumulate(improves * np.arange(scores.shape[1])[:, None, None], axis=1)


def _with_labels(scores: np.ndarray, tensor: TensorType) -> np.ndarray:
    return best_so_far(scores) << tensor.bits | tensor.codes(scores)
