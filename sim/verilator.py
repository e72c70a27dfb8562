"""Finds a Verilator that cocotb can use, installing conda-forge's if there is none."""

import asyncio
import logging
import os
import re
import shutil
import subprocess
from pathlib import Path

import platformdirs
from filelock import FileLock

from sw.errors import ToolError

OLDEST = (5, 36)

log = logging.getLogger(__name__)


def search_path() -> str:
    """A value for PATH on which `verilator` is new enough, with the compiler it needs."""
    path = os.environ.get("PATH", os.defpath)
    if _version(shutil.which("verilator")) >= OLDEST:
        return path
    prefix = _own_prefix()
    with FileLock(prefix.with_suffix(".lock")):
        complete = prefix / ".complete"
        if not complete.exists():
            log.warning(
                "No Verilator %d.%03d or later on PATH: installing conda-forge's into %s"
                " (about 250 MB to download, once)", *OLDEST, prefix,
            )  # fmt: skip
            asyncio.run(_install(prefix))
            complete.touch()
    return f"{prefix / 'bin'}{os.pathsep}{path}"


def scheduling_flags() -> list[str]:
    """No bench waits for `#0`. A Verilator that allows for it runs every clock's logic slower."""
    program, flag = shutil.which("verilator", path=search_path()), "--no-sched-zero-delay"
    assert program
    known = not subprocess.run([program, flag, "--version"], capture_output=True).returncode
    return [flag] * known


def describe() -> str:
    """Which Verilator a simulation would use, without installing any."""
    if (version := _version(program := shutil.which("verilator"))) >= OLDEST:
        if missing := [tool for tool in ("make", "g++") if not shutil.which(tool)]:
            raise ToolError(f"{program} also needs {' and '.join(missing)} on PATH")
        return "{}.{:03}, {}".format(*version, program)
    if (_own_prefix() / ".complete").exists():
        return f"conda-forge's, in {_own_prefix()}"
    return "the first simulation will install conda-forge's (about 250 MB to download)"


def _own_prefix() -> Path:
    return platformdirs.user_cache_path("lutloom", ensure_exists=True) / "verilator"


def _version(program: str | None) -> tuple[int, ...]:
    if program is None:
        return ()
    banner = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    found = re.match(r"Verilator (\d+)\.(\d+)", banner)
    return tuple(map(int, found.groups())) if found else ()


async def _install(prefix: Path) -> None:
    import rattler

    try:
        records = await rattler.solve(
            ["conda-forge"],
            [f"verilator >={OLDEST[0]}.{OLDEST[1]}"],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, show_progress=False)
    except Exception as error:  # rattler's errors share no base class.
        raise ToolError(
            f"could not install Verilator from conda-forge ({error});"
            f" put version {OLDEST[0]}.{OLDEST[1]:03} or later on PATH"
        ) from error
