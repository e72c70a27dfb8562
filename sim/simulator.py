"""Compiles a bench with Verilator once, and runs cocotb tests on it."""

import logging
import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch

from cocotb_tools import config
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import Verilog, get_runner

from sim.runtime import kept_runtime, programs
from sim.verilator import scheduling_flags, search_path
from sw.cache import reusing
from sw.errors import ToolError
from sw.files import replacing

HERE = Path(__file__).parent
CELL_MODELS = [HERE / "ecp5_cells.sv", HERE / "ice40_cells.sv"]

TIMESCALE = "1ps", "1ps"
_FLAGS = (
    "--timing", "-O3", "--no-public-flat-rw", "-Wno-fatal", "-Wno-lint", "-Wno-style",
    "--output-split", "40000", "--unroll-count", "64",
    # For Yosys's models of cells.
    "-DNO_ICE40_DEFAULT_ASSIGNMENTS", "-DNO_INCLUDES",
)  # fmt: skip
# Small functions compile in half the time, and take twice as long to run.
_BRIEF_FLAGS = "--output-split-cfuncs", "1000"
# -I keeps Verilator's own Python away from the PYTHONPATH that cocotb sets for ours.
_MAKE_FLAGS = r"-s OPT_FAST=-O1 OPT_GLOBAL=-O1 PYTHON3=python3\ -I"


def copy_cell_models(family: str, path: Path) -> None:
    """Leaves `path` alone if the family has no cells."""
    if (models := HERE / f"{family}_cells.sv") in CELL_MODELS:
        shutil.copyfile(models, path)


def _linked(target: Path, folder: Path) -> Any:
    """Its path is relative, so that a simulator that is reused finds its own folder's."""
    (folder / target.name).symlink_to(target)
    return Path(folder.name, target.name)


@contextmanager
def _environment(**values: str | None) -> Iterator[None]:
    """Unlike `patch.dict`, it never empties the environment under another thread's tool."""

    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in values}
    apply(values)
    try:
        yield
    finally:
        apply(before)


class Simulator:
    """Keeps all its files in `folder`, whose path must have no spaces: make refuses them.

    Tests see only the signals that a bench marks, and those of `top` that match `public`.
    Of two modules with one name, the first counts; `CELL_MODELS` come last.
    A `brief` one is for runs that take less time than its compilation.
    """

    def __init__(
        self, folder: Path, top: str, sources: Sequence[Path], parameters: Mapping[str, int], *,
        public: Sequence[str] = (), traced: bool = False, defines: Mapping[str, object] = {},
        brief: bool = True,
    ):  # fmt: skip
        self.folder, self._top, self._runner = folder, top, get_runner("verilator")
        self._runner.log.setLevel(logging.CRITICAL)
        flags = [*_FLAGS, *scheduling_flags(), *["--no-trace-params"] * traced]
        flags += _BRIEF_FLAGS * brief
        # lutloom and cocotb may be installed under a path with spaces, so links lead to them.
        (links := folder / "links").mkdir()
        (compiled := folder / "compiled").mkdir()
        (compiled / "links").symlink_to(links)
        shared = {name: _linked(getattr(config, name), links) for name in ("share_dir", "libs_dir")}
        marks = [f'public_flat_rw -module "{top}" -var "{name}"\n' for name in public]
        # Deeper signals would make a frame's trace take gigabytes.
        marks += [f'tracing_off -scope "*"\ntracing_on -scope "{top}" -levels 3\n'] * traced
        (control := folder / "public.vlt").write_text("".join(["`verilator_config\n", *marks]))
        files = [Path(shutil.copy(file, links)) for file in (*sources, *CELL_MODELS)]

        def build() -> None:
            with (
                patch.multiple(config, **shared),
                kept_runtime(compiled, (flags, _MAKE_FLAGS, bool(public))),
            ):
                self._runner.build(
                    sources=[control, *map(Verilog, files)], hdl_toplevel=top, build_args=flags,
                    parameters=parameters, waves=traced, defines=defines, build_dir=compiled,
                    timescale=TIMESCALE, log_file=log,
                )  # fmt: skip

        with self._step("Verilator", "compile.log") as log:
            settings = top, {**parameters}, {**defines}, traced, flags, _MAKE_FLAGS, TIMESCALE
            tools = programs(), version("cocotb"), sys.version
            reusing((settings, tools), [control, *files], [compiled / top], build)

    def passes(self, test_module: str, waves: Path | None = None) -> bool:
        """Runs the module's cocotb tests, with `folder` as their working directory.

        A `traced` simulator can write a VCD file of `waves`.
        """
        with self._step("the simulation", "test.log") as log:
            results = self._runner.test(
                test_module=test_module, hdl_toplevel=self._top, test_dir=self.folder,
                results_xml=str(self.folder / "results.xml"), log_file=log, waves=bool(waves),
                build_dir=self.folder / "compiled", hdl_toplevel_lang="verilog",
            )  # fmt: skip
            tests, failures = get_results(results)
        if waves:
            with replacing(waves) as draft:
                shutil.move(self.folder / "dump.vcd", draft)
        return tests > 0 and failures == 0

    def log_tail(self, name: str = "test.log") -> str:
        return "\n".join((self.folder / name).read_text(errors="replace").splitlines()[-25:])

    @contextmanager
    def _step(self, what: str, log: str) -> Iterator[Path]:
        # cocotb's runner takes its settings from the environment, and acts up under pytest's.
        with _environment(PATH=search_path(), MAKEFLAGS=_MAKE_FLAGS, PYTEST_CURRENT_TEST=None):
            (self.folder / log).touch()
            try:
                yield self.folder / log
            except (RuntimeError, SystemExit, ValueError) as error:
                raise ToolError(f"{what} failed: {error}\n{self.log_tail(log)}") from None
