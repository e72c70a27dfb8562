"""Runs the bench that `lutloom pe` writes."""

import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from sim.simulator import Simulator
from sw.errors import VerificationError

_PORTS = "clk", "rst", "?_valid", "x", "w", "y", "shift", "lower", "upper", "sign"


def run_bench(kit: Path, module: str, sources: Sequence[Path], waves: Path | None = None) -> None:
    """`kit` is the folder of test_pe.py. Raises `VerificationError` unless all its tests pass."""
    with TemporaryDirectory(prefix="lutloom-") as name:
        simulator = Simulator(Path(name), module, sources, {}, public=_PORTS, traced=bool(waves))
        # cocotb hands this path to the Python in the simulator.
        with patch.object(sys, "path", [str(kit), *sys.path]):
            if not simulator.passes("test_pe", waves):
                raise VerificationError(f"{module} fails its bench:\n{simulator.log_tail()}")
