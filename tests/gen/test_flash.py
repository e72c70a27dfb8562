import json
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from boards import BOARD_FILES
from gen import flash as flashing
from gen.boards import load_board
from gen.flash import flash
from gen.toolchains import toolchain_of
from sw.errors import InputError, ToolError
from sw.host import Driver
from sw.model import Model
from tests.graphs import tiny_classifier
from tests.mock_board import mock_board


def built(folder, name):
    board = load_board(name)
    (folder / (bitstream := toolchain_of(board).bitstream)).write_bytes(b"bits")
    report = {"generator": "lutloom", "board": name, "bitstream": bitstream}
    (folder / "report.json").write_text(json.dumps(report | {"loader": vars(board.loader)}))
    return folder


@pytest.fixture
def loader(tmp_path, monkeypatch):
    """Installs a program that records its arguments, prints a line and exits."""

    def install(says="Done", code=0):
        (tmp_path / "says").write_text(says)
        script = (
            f'#!/bin/sh\ncd "{tmp_path}"; printf "%s\\n" "$@" >> arguments; cat says; exit {code}\n'
        )
        (tmp_path / "loader").write_text(script)
        (tmp_path / "loader").chmod(0o755)
        monkeypatch.setenv("OPENFPGALOADER", str(tmp_path / "loader"))
        return lambda: (tmp_path / "arguments").read_text().splitlines()

    return install


@pytest.mark.parametrize(
    ("board", "memory", "cable", "options"),
    [
        ("ulx3s-25f", None, None, "--board=ulx3s --write-sram"),
        ("ecpix5-85f", "flash", None, "--board=ecpix5 --write-flash --verify"),
        ("icebreaker", None, None, "--board=ice40_generic --write-flash --verify"),
        ("colorlight-5a-75b", None, "ft232", "--board=colorlight --cable=ft232 --write-sram"),
    ],
)
def test_ram_is_the_default_where_there_is_a_way_to_it(
    tmp_path, loader, board, memory, cable, options
):
    arguments, folder = loader(), tmp_path / "-a FAIL; folder"
    folder.mkdir()
    done = flash(built(folder, board), memory, cable)
    assert arguments() == [*options.split(), done["bitstream"]]


@pytest.mark.parametrize(
    ("says", "code", "advice"),
    [
        ("unable to open ftdi device: -3 (device not found)", 1, "plug it in"),
        ("unable to open ftdi device: -4 (libusb_open() failed)", 1, "usermod -aG plugdev"),
        ("unable to open ftdi device: -5 (unable to claim usb device.)", 1, "another program"),
        ("mismatch between target's idcode and bitstream idcode", 1, "the right --board"),
        ("Error: no device found", 1, "JTAG wires"),
        ("error : foo not found", 1, "--list-cables"),
        ("Verification failed at 256", 0, "did not take"),
        ("something new", 1, "something new"),
    ],
)
def test_each_failure_says_what_to_do(tmp_path, loader, says, code, advice):
    loader(says, code)
    with pytest.raises(ToolError, match=advice):
        flash(built(tmp_path, "ulx3s-85f"))


def test_what_cannot_be_loaded_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENFPGALOADER", "no-such-program")
    with pytest.raises(InputError, match="not a folder that `build` wrote"):
        flash(tmp_path)
    with pytest.raises(ToolError, match="apt install openfpgaloader"):
        flash(built(tmp_path, "ulx3s-12f") / "top.bit")
    with pytest.raises(InputError, match="only through its flash"):
        flash(built(tmp_path, "icebreaker"), "ram")
    with pytest.raises(InputError, match="name yours with --cable"):
        flash(built(tmp_path, "colorlight-5a-75b"))
    (tmp_path / "report.json").write_text(
        '{"generator": "lutloom", "board": "x", "bitstream": "top.bit"}'
    )
    with pytest.raises(InputError, match="earlier version"):
        flash(tmp_path)


def test_weights_for_an_sdram_go_into_flash_first_or_need_a_port(tmp_path, loader, caplog):
    arguments, report = loader(), built(tmp_path, "ulx3s-85f") / "report.json"
    more = {"memory": {"flash_offset": 4 << 20}, "link": {"baud": 3_000_000}}
    report.write_text(json.dumps(json.loads(report.read_text()) | more))
    (tmp_path / "weights.bin").write_bytes(bytes(70_000))
    with pytest.raises(InputError, match="give --on PORT"):
        flash(tmp_path)
    with pytest.raises(InputError, match="no serial port"):
        flash(tmp_path, port=str(tmp_path / "tty"))
    with caplog.at_level("INFO"):
        flash(tmp_path, "flash")
    assert "from 0x000000 to 0x00ffff and from 0x400000 to 0x41ffff" in caplog.text
    assert arguments()[3:5] == ["--offset=4194304", str(tmp_path / "weights.bin")]
    assert len(arguments()) == 9 and arguments()[-1].endswith("top.bit")

    model = Model(tiny_classifier())
    (tmp_path / "weights.bin").write_bytes(weights := bytes(range(256)) * 9)
    with mock_board(model, weights=weights) as port:
        assert flash(tmp_path, port=port)["memory"] == "ram"
        with Driver.open(model, port) as driver:
            assert len(driver.classify(np.zeros((1, 3, 6, 6), int))) == 1


def test_the_icesugar_gets_a_copy_on_its_drive(tmp_path, monkeypatch):
    disks, drive = [], tmp_path / "ICELINK"
    monkeypatch.setattr(flashing.psutil, "disk_partitions", lambda all: disks)
    with pytest.raises(ToolError, match="no drive iCELink is mounted"):
        flash(built(tmp_path, "icesugar"))
    drive.mkdir()
    disks.append(SimpleNamespace(mountpoint=str(drive)))
    assert flash(tmp_path)["memory"] == "flash" and (drive / "top.bin").read_bytes() == b"bits"


@pytest.mark.skipif(not shutil.which("openFPGALoader"), reason="openFPGALoader is not installed")
@pytest.mark.parametrize("board", [name for name in BOARD_FILES if name != "icesugar"])
def test_the_real_program_knows_our_names_and_flags(tmp_path, loader, board):
    """`-V` ends it once it has read its options, so no device is touched."""
    arguments, own = loader(), load_board(board).loader
    flash(built(tmp_path, board), "flash" if "25f" in board else None, "ft232")

    def real(*options):
        return subprocess.run(["openFPGALoader", *options], capture_output=True, text=True)

    assert real(*arguments(), "-V").returncode == 0 != real("--no-such", "-V").returncode
    assert own.board in real("--list-boards").stdout.split()
