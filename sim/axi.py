"""Runs frames through the AXI-Stream core's Verilog under cocotb, against the golden model."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sim.beats import Layout
from sim.core import best_so_far
from sim.simulator import HERE, Simulator
from sw import golden
from sw.errors import VerificationError
from sw.graph import Graph


@dataclass(frozen=True)
class AxiShape:
    lanes: int
    lane_bits: int
    score_bits: int
    label_bits: int
    reset_cycles: int

    def beats(self, graph: Graph, frame: np.ndarray, filler: int = 0) -> list[int]:
        """`filler` goes into every bit that the core must ignore."""
        source = graph.input
        codes = source.codes(frame.astype(np.int64)) | filler << source.bits
        spare = ((0, -source.channels % self.lanes), (0, 0), (0, 0))
        codes = np.pad(codes, spare, constant_values=filler) % (1 << self.lane_bits)
        wide = replace(source, channels=len(codes), low=0, high=(1 << self.lane_bits) - 1, step=1)
        rows = Layout("", wide, self.lanes).pack(codes[None])
        return [int.from_bytes(row.tobytes(), "little") for row in rows]

    def scores(self, output: np.ndarray) -> list[int]:
        return [score % (1 << self.score_bits) for score in _in_order(output)]


def _in_order(output: np.ndarray) -> list[int]:
    return output.transpose(1, 2, 0).ravel().tolist()


class AxiBench:
    """`patience` is the most cycles that a result may take."""

    def __init__(self, folder: Path, verilog: Path, graph: Graph, shape: AxiShape, patience: int):
        self._graph, self._shape, self._patience = graph, shape, patience
        widths = {"IN_BITS": shape.lanes * shape.lane_bits, "OUT_BITS": shape.score_bits}
        sources = [HERE / "axi_bench.sv", verilog]
        widths["USER_BITS"] = shape.label_bits
        self._simulator = Simulator(
            folder, "axi_bench", sources, widths, defines={"MODULE": verilog.stem}
        )

    def run(self, frames: np.ndarray, count: int) -> np.ndarray:
        """Sends `count` frames, round and round, and returns the cycle of each one's last score."""
        graph, shape, folder = self._graph, self._shape, self._simulator.folder
        outputs = golden.run(graph, frames)
        job = {
            "beats": [shape.beats(graph, frame, -(n % 2)) for n, frame in enumerate(frames)],
            "scores": [shape.scores(output) for output in outputs],
            "labels": [_in_order(labels) for labels in best_so_far(outputs)],
            "order": [n % len(frames) for n in range(count)],
            "patience": self._patience, "reset_cycles": shape.reset_cycles,
        }  # fmt: skip
        (folder / "job.json").write_text(json.dumps(job))
        if not self._simulator.passes("sim.axi_test"):
            raise VerificationError(f"the core fails its bench:\n{self._simulator.log_tail()}")
        return np.array(json.loads((folder / "cycles.json").read_text()))
