"""Checks what a build and a board need of this computer. It sends nothing to a port unasked."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from boards.board import Board
from gen import flash
from gen.targets import bauds_of
from gen.tools import run_tool
from sim import verilator
from sw import zoo
from sw.errors import InputError, ToolError
from sw.serial_port import PERMISSION_ADVICE, SerialPort

_FTDI = 0x0403
_BRIDGES = {
    (_FTDI, 0x6015): "an FT231X, as on a ULX3S or an Icepi Zero",
    (_FTDI, 0x6010): "an FT2232, as on an iCEBreaker or an ECPIX-5, whose link is its second port",
    (0x1D50, 0x602B): "an iCELink, as on an iCESugar",
}
_VERSION_FLAGS = {"yosys": "-V", "nextpnr-ecp5": "--version", "nextpnr-ice40": "--version"}


@dataclass(frozen=True)
class Finding:
    what: str
    ok: bool
    detail: str


def examine(port: str | None = None, board: Board | None = None) -> Iterator[Finding]:
    for tool, flag in _VERSION_FLAGS.items():
        yield _finding(tool, partial(_version, tool, flag))
    yield _finding("verilator", verilator.describe)
    yield _finding(flash.PROGRAM, _loader)
    ports = sorted(found for found in list_ports.comports() if found.vid is not None)
    for found in ports:
        yield _finding(found.device, partial(_access, found))
    if not ports:
        yield Finding("serial ports", True, "none is on USB; `--on sim` works without a board")
    if port:
        yield _finding("the board", partial(_held, port, board))


def _finding(what: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(what, True, check())
    except (InputError, ToolError, OSError) as error:
        return Finding(what, False, str(error))


def _version(tool: str, flag: str) -> str:
    with TemporaryDirectory(prefix="lutloom-") as folder:
        said = run_tool(tool, [flag], Path(folder))
    return found.group() if (found := re.search(r"\d+\.\d+[\w.+-]*", said)) else "it runs"


def _loader() -> str:
    if not (path := flash.program()):
        raise ToolError(f"`flash` needs it; {flash.INSTALL_ADVICE}")
    return subprocess.run([path, "-V"], capture_output=True, text=True).stdout.strip()


def _access(port: ListPortInfo) -> str:
    if not os.access(port.device, os.R_OK | os.W_OK):
        raise ToolError(f"you may not use it: {PERMISSION_ADVICE}")
    # openFPGALoader needs an FTDI chip's USB device itself. Only Linux tells which that is.
    if port.vid == _FTDI and (usb := getattr(port, "usb_device_path", None)):
        bus, number = (int((Path(usb) / name).read_text()) for name in ("busnum", "devnum"))
        if not os.access(f"/dev/bus/usb/{bus:03}/{number:03}", os.R_OK | os.W_OK):
            raise ToolError(f"`flash` may not use its USB device: {flash.USB_ADVICE}")
    return _BRIDGES.get((port.vid or 0, port.pid or 0), port.description)


def _held(name: str, board: Board | None) -> str:
    with closing(SerialPort(name)) as port:
        identity = port.find_board(bauds_of(board))
        return (
            f"it answers at {port.baud:,} baud, and its model is {zoo.describe_tag(identity.tag)}"
            + "; it still needs its weights" * (not identity.loaded)
        )
