"""Loads a build into its board, and says what to do when that fails."""

import json
import logging
import os
import re
import shutil
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import Literal

import psutil
import pydantic

from gen.boards import LoaderKeys
from gen.folders import REPORT_FILE, WEIGHTS_FILE
from gen.toolchains import TOOLCHAINS
from sw.errors import InputError, ToolError
from sw.files import validate
from sw.host import load_weights
from sw.serial_port import LONGEST_HELLO_SECONDS, SerialPort

PROGRAM = "openFPGALoader"
INSTALL_ADVICE = (
    "install it: `sudo apt install openfpgaloader` on Debian or Ubuntu, `brew install"
    " openfpgaloader` on macOS"
)
USB_ADVICE = (
    "put openFPGALoader's 99-openfpgaloader.rules into /etc/udev/rules.d (Debian's package has"
    " done so), run `sudo usermod -aG plugdev $USER`, log in again and replug the board"
)
# A ULX3S's programmer is slow, and a write to flash must not be cut short.
PATIENCE_SECONDS, SLOWEST_BYTES_PER_SECOND = 600, 1000
REAPPEARING_SECONDS = 5
FLASH_BYTES, SECTOR_BYTES = 16 << 20, 64 << 10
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


class _Weights(pydantic.BaseModel):
    flash_offset: int = pydantic.Field(ge=0)
    kind: str = "SDRAM"


class _Link(pydantic.BaseModel):
    baud: int = pydantic.Field(gt=0)


class _Build(pydantic.BaseModel):
    generator: Literal["lutloom"]
    board: str
    bitstream: Literal["top.bit", "top.bin"]
    loader: LoaderKeys | None = None
    link: _Link | None = None
    memory: _Weights | None = None


def program() -> str | None:
    return shutil.which(os.environ.get(PROGRAM.upper(), PROGRAM))


def flash(
    folder: Path, memory: str | None = None, cable: str | None = None, port: str | None = None
) -> dict[str, str]:
    """`memory` is "ram" or "flash". Returns the `board`, the `bitstream` and the `memory` used.

    A design with an SDRAM gets its weights in flash too, or after a load to RAM through `port`.
    """
    build, folder = _read_build(folder), folder if folder.is_dir() else folder.parent
    if build.loader is None:
        raise InputError(f"{folder} has an earlier version's link to the host; build it again")
    if not (bitstream := folder / build.bitstream).is_file():
        raise InputError(f"{bitstream} is missing; build it again")
    has_ram = build.bitstream == TOOLCHAINS["ecp5"].bitstream and not build.loader.drive
    if memory == "ram" and not has_ram:
        raise InputError(f"the {build.board} is loaded only through its flash; leave out --to")
    memory = memory or ("ram" if has_ram else "flash")
    # Whatever can be wrong with the weights or the port shows before the board is touched.
    weights = (folder / WEIGHTS_FILE).read_bytes() if build.memory and memory == "ram" else b""
    if weights and not port:
        raise InputError(
            "this design needs its weights too: give --on PORT to send them over the link,"
            " or --to flash to store both"
        )
    if weights and port:
        SerialPort(port).close()
    _load(build, build.loader, bitstream, memory, cable)
    if weights and port and build.link:
        _send(weights, port, build.link.baud)
    return {"board": build.board, "bitstream": str(bitstream), "memory": memory}


def _load(
    build: _Build, loader: LoaderKeys, bitstream: Path, memory: str, cable: str | None
) -> None:
    files, copied = {0: bitstream}, None if cable else loader.drive
    options = [] if copied else _selection(loader, cable, build.board)
    # First, so that the new design finds them as it starts. An SPRAM's are in the bitstream's file.
    if memory == "flash" and build.memory and build.memory.kind == "SDRAM":
        files = {build.memory.flash_offset: bitstream.with_name(WEIGHTS_FILE)} | files
    ranges = [(offset, offset + path.stat().st_size) for offset, path in files.items()]
    if memory == "ram":
        log.info("Loading the %s's RAM", build.board)
    elif ranges[0][1] > FLASH_BYTES:
        raise InputError(f"the weights end past the flash's {FLASH_BYTES >> 20} MiB; use --to ram")
    else:
        spans = (
            f"{start:#08x} to {(end - 1) | SECTOR_BYTES - 1:#08x}" for start, end in sorted(ranges)
        )
        log.info("Overwriting the %s's flash from %s", build.board, " and from ".join(spans))
    if copied:
        _copy_to_drive(bitstream, copied, build.board)
        return
    options += ["--write-sram"] if memory == "ram" else ["--write-flash", "--verify"]
    for offset, path in files.items():
        _run([*options, *[f"--offset={offset}"] * bool(offset)], path, build.board)


def _send(weights: bytes, port: str, baud: int) -> None:
    # The loader borrows the same USB chip, so its port may take a moment to come back.
    deadline = time.monotonic() + REAPPEARING_SECONDS
    while not os.access(port, os.W_OK) and time.monotonic() < deadline:
        time.sleep(0.1)
    log.info("Sending the weights, for about %.0f s", 10 * len(weights) / baud)
    with closing(SerialPort(port)) as serial:
        serial.find_board([baud], LONGEST_HELLO_SECONDS)
        load_weights(serial, weights)


def _read_build(path: Path) -> _Build:
    """`path` is a build's folder, or a file in it."""
    report = (path.parent if path.is_file() else path) / REPORT_FILE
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


def _run(options: list[str], file: Path, board: str) -> None:
    arguments = [*options, str(file.resolve())]
    seconds = PATIENCE_SECONDS + file.stat().st_size / SLOWEST_BYTES_PER_SECOND
    if not (path := program()):
        raise ToolError(f"{PROGRAM} is not on PATH; {INSTALL_ADVICE}")
    try:
        done = subprocess.run(
            [path, *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, text=True, errors="replace", timeout=seconds,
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
