"""Loads a build into its board, and says what to do when that fails."""

import json
import logging
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Literal

import psutil
import pydantic

from gen.boards import LoaderKeys
from gen.toolchains import TOOLCHAINS
from sw.errors import InputError, ToolError
from sw.files import validate

PROGRAM = "openFPGALoader"
INSTALL_ADVICE = (
    "install it: `sudo apt install openfpgaloader` on Debian or Ubuntu, `brew install"
    " openfpgaloader` on macOS"
)
USB_ADVICE = (
    "put openFPGALoader's 99-openfpgaloader.rules into /etc/udev/rules.d (Debian's package has"
    " done so), run `sudo usermod -aG plugdev $USER`, log in again and replug the board"
)
PATIENCE_SECONDS = 600
# What openFPGALoader and libftdi print, and what the user can do. The first match counts.
_CAUSES = {
    r"mismatch between target's idcode": (
        "the board has another chip than the {board}'s: build again with the right --board"
    ),
    r"usb_open\(\) failed|LIBUSB_ERROR_ACCESS|[Pp]ermission denied": (
        f"you may not use the board's USB device: {USB_ADVICE}"
    ),
    r"unable to claim|LIBUSB_ERROR_BUSY": "another program is using the board; close it",
    r"unable to open ftdi device|fails to open|No device found": (
        "no programmer for the {board} is on USB: plug it in with a cable that carries data, check"
        " that it is that board, or name its programmer with --cable"
    ),
    r"no device found|TDO is stuck|Unknown device": (
        "the programmer finds no chip of the {board}: check its power and the JTAG wires"
    ),
    r"cannot find board": "this openFPGALoader does not know the board file's loader.board",
    r"error : \S+ not found": "there is no such cable; see `openFPGALoader --list-cables`",
    # For an iCE40, it exits with 0 after these.
    r"\bFAIL\b|Verification failed|Read ID failed": (
        "the {board} did not take the bitstream: check that it is that board, and try again"
    ),
}

log = logging.getLogger(__name__)


class _Build(pydantic.BaseModel):
    generator: Literal["lutloom"]
    board: str
    bitstream: Literal["top.bit", "top.bin"]
    loader: LoaderKeys | None = None


def program() -> str | None:
    return shutil.which(os.environ.get(PROGRAM.upper(), PROGRAM))


def flash(folder: Path, memory: str | None = None, cable: str | None = None) -> dict[str, str]:
    """`memory` is "ram" or "flash". Returns the `board`, the `bitstream` and the `memory` used."""
    build, folder = _read_build(folder), folder if folder.is_dir() else folder.parent
    if build.loader is None:
        raise InputError(f"{folder} has an earlier version's link to the host; build it again")
    if not (bitstream := folder / build.bitstream).is_file():
        raise InputError(f"{bitstream} is missing; build it again")
    has_ram = build.bitstream == TOOLCHAINS["ecp5"].bitstream and not build.loader.drive
    if memory == "ram" and not has_ram:
        raise InputError(f"the {build.board} is loaded only through its flash; leave out --to")
    memory = memory or ("ram" if has_ram else "flash")
    log.info("Loading the %s's %s", build.board, "RAM" if memory == "ram" else "flash")
    if build.loader.drive and not cable:
        _copy_to_drive(bitstream, build.loader.drive, build.board)
    else:
        options = _selection(build.loader, cable, build.board)
        options += ["--write-sram"] if memory == "ram" else ["--write-flash", "--verify"]
        _run([*options, str(bitstream.resolve())], build.board)
    return {"board": build.board, "bitstream": str(bitstream), "memory": memory}


def _read_build(path: Path) -> _Build:
    """`path` is a build's folder, or a file in it."""
    report = (path.parent if path.is_file() else path) / "report.json"
    if not report.is_file():
        raise InputError(f"{path} is not a folder that `build` wrote: it has no {report.name}")
    try:
        return validate(_Build, json.loads(report.read_bytes()), report)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{report} is damaged ({error}); build it again") from None


def _selection(loader: LoaderKeys, cable: str | None, board: str) -> list[str]:
    cable = cable or loader.cable
    if not cable and loader.board in (None, "colorlight"):
        raise InputError(
            f"the {board} has no programmer of its own: name yours with --cable, such as ft232,"
            " ft2232 or dirtyJtag (`openFPGALoader --list-cables`)"
        )
    return [f"--{key}={name}" for key, name in (("board", loader.board), ("cable", cable)) if name]


def _run(arguments: list[str], board: str) -> None:
    if not (path := program()):
        raise ToolError(f"{PROGRAM} is not on PATH; {INSTALL_ADVICE}")
    try:
        done = subprocess.run(
            [path, *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, text=True, errors="replace", timeout=PATIENCE_SECONDS,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        raise ToolError(f"{PROGRAM} hangs; replug the board and try again") from None
    said = done.stdout.replace(arguments[-1], "the bitstream")
    advice = next((text for sign, text in _CAUSES.items() if re.search(sign, said)), None)
    if advice or done.returncode:
        tail = "\n  ".join(said.strip().splitlines()[-6:])
        cause = advice.format(board=board) if advice else f"loading the {board} failed"
        raise ToolError(f"{cause}\n{PROGRAM} said:\n  {tail}")


def _copy_to_drive(bitstream: Path, drive: str, board: str) -> None:
    mounts = [Path(disk.mountpoint) for disk in psutil.disk_partitions(all=True)]
    if not (found := [mount for mount in mounts if mount.name.lower() == drive.lower()]):
        raise ToolError(
            f"the {board} is loaded through its USB drive, and no drive {drive} is mounted:"
            " plug the board in and open that drive in your file manager"
        )
    with (found[0] / bitstream.name).open("wb") as file:
        file.write(bitstream.read_bytes())
        file.flush()
        os.fsync(file.fileno())
