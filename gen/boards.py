"""Reads a board file, bundled or the user's own (docs/boards.md)."""

import importlib
import re
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from boards import BOARD_FILES
from boards.board import CHIPS, Board, Loader
from hw.link.uart import FEWEST_CYCLES_PER_BIT
from sw.errors import InputError
from sw.files import Schema, read_yaml, validate

# These words end up in constraint files and on command lines.
Word = Annotated[str, Field(pattern=r"^\w[\w.+:-]{0,63}$")]
_PACKAGE_PIN = re.compile(r"[A-Z]{0,2}[0-9]{1,3}")
_PACKAGE_PREFIXES = {"BG": "CABGA", "MG": "CSFBGA", "TG": "TQFP"}
# The ports of `hw.sdram.pads`, from their lowest bit, in amaranth-boards' names.
_FLASH_PORTS = {
    "flash_out": ["spi_flash.cs", "spi_flash.copi", "spi_flash.hold", "spi_flash.wp"],
    "flash_in": ["spi_flash.cipo"],
}
_SDRAM_PORTS = {
    "sdram_clock": ["sdram.clk"], "sdram_enable": ["sdram.clk_en"], "sdram_bank": ["sdram.ba"],
    "sdram_command": ["sdram.we", "sdram.cas", "sdram.ras"], "sdram_address": ["sdram.a"],
    "sdram_low": ["sdram.cs", "sdram.dqm"], "sdram_data": ["sdram.dq"],
    **_FLASH_PORTS,
}  # fmt: skip
_MEMORY_PORTS = {"ecp5": _SDRAM_PORTS, "ice40": {"flash_clock": ["spi_flash.clk"], **_FLASH_PORTS}}
_OSCILLATOR_MHZ = {"ecp5": (10, 400), "ice40": (10, 133)}


class LoaderKeys(Schema):
    board: Word | None = None
    cable: Word | None = None
    drive: Word | None = None


class _BoardFile(Schema):
    base: str | None = None
    platform: str | None = Field(None, pattern=r"^[a-z]\w*\.\w+$")
    chip: str | None = None
    package: Word | None = None
    speed: int | None = Field(None, ge=6, le=8)
    clock_mhz: float | None = None
    clock_pin: Word | None = None
    rx: Word | None = None
    tx: Word | None = None
    baud: int | None = Field(None, ge=9600)
    loader: LoaderKeys | None = None
    sdram: bool | None = None


def load_board(name: str | Path) -> Board:
    """A bundled board by its name, or a board file by its path."""
    path = Path(name)
    if _bundled_name(str(name)) in BOARD_FILES and not (path.suffix and path.is_file()):
        return _bundled(_bundled_name(str(name)))
    if not path.is_file():
        raise InputError(
            f"there is no board {str(name)!r}; give a board file or {', '.join(BOARD_FILES)}"
        )
    return _read(path)


def is_bundled(board: Board) -> bool:
    return board.name in BOARD_FILES and board == _bundled(board.name)


def _bundled_name(name: str) -> str:
    return name.lower().replace("_", "-").removesuffix(".yaml")


@cache
def _bundled(name: str) -> Board:
    return _read(BOARD_FILES[name])


def _keys(path: Path) -> dict[str, Any]:
    keys = validate(_BoardFile, read_yaml(path), path).model_dump(exclude_none=True)
    if (base := keys.pop("base", None)) is None:
        return keys
    if _bundled_name(base) not in BOARD_FILES:
        raise InputError(f"{path}: base must be one of {', '.join(BOARD_FILES)}, not {base!r}")
    return _keys(BOARD_FILES[_bundled_name(base)]) | keys


def _read(path: Path) -> Board:
    keys = _keys(path)
    try:
        defaults, headers = _platform(keys["platform"]) if "platform" in keys else ({}, {})
        return _board(path.stem, defaults | keys, headers)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _platform(name: str) -> tuple[dict[str, Any], dict[str, str]]:
    """The keys that a platform of amaranth-boards implies, and its header pins."""
    module, _, kind = name.partition(".")
    try:
        platform = getattr(importlib.import_module(f"amaranth_boards.{module}"), kind)()
        chip = CHIPS[platform.device]
    except ImportError, AttributeError, TypeError, ValueError, KeyError:
        raise InputError(
            f"amaranth-boards has no platform {name} with one of {', '.join(CHIPS)}"
        ) from None
    headers = {name: pin for header in platform.connectors.values() for name, pin in header}
    keys = {"chip": platform.device, "package": platform.package}
    clock = platform.resources.get((platform.default_clk, 0))
    if clock and hasattr(clock.ios[0], "names"):  # Neither on the chip nor a differential pair.
        keys |= {"clock_mhz": clock.clock.frequency / 1e6, "clock_pin": clock.ios[0].names[0]}
    if chip.family == "ecp5":
        keys["speed"] = int(platform.speed)
    if uart := platform.resources.get(("uart", 0)):
        keys |= {line.name: line.ios[0].names[0] for line in uart.ios if line.name in ("rx", "tx")}
    keys["memory_pins"] = _memory_pins(platform.resources, _MEMORY_PORTS[chip.family])
    return keys, headers


def _memory_pins(resources: dict, wanted: dict[str, list[str]]) -> tuple[tuple[str, str], ...]:
    chips = [resources.get((name, 0)) for name in ("sdram", "spi_flash", "spi_flash_1x")]
    pins = {
        f"{chip.name.removesuffix('_1x')}.{line.name}": line.ios[0].names
        for chip in chips
        if chip
        for line in chip.ios
    }
    if not all(line in pins for lines in wanted.values() for line in lines):
        return ()
    ports = {port: [p for line in lines for p in pins[line]] for port, lines in wanted.items()}
    return tuple(
        (f"{port}[{n}]" if len(own) > 1 else port, pin)
        for port, own in ports.items()
        for n, pin in enumerate(own)
    )


def _board(name: str, keys: dict[str, Any], headers: dict[str, str]) -> Board:
    chip = next((c for c in CHIPS.values() if c.name.lower() == keys.get("chip", "").lower()), None)
    if chip is None:
        raise InputError(
            f"give a base, or a chip out of {', '.join(CHIPS)}; not {keys.get('chip')}"
        )
    needed = ["package", "clock_mhz", "clock_pin", "rx", "tx", "baud"]
    if missing := [key for key in needed + ["speed"] * (chip.family == "ecp5") if key not in keys]:
        raise InputError(f"it must also give {', '.join(missing)}")
    least, most = _OSCILLATOR_MHZ[chip.family]
    if not least <= keys["clock_mhz"] <= most:
        raise InputError(f"the PLL takes {least} to {most} MHz, not {keys['clock_mhz']:g}")
    clock_hz = round(keys["clock_mhz"] * 1e6)
    if keys["baud"] > (fastest := clock_hz // FEWEST_CYCLES_PER_BIT):
        raise InputError(f"this clock allows at most {fastest:,} baud, not {keys['baud']:,}")
    pins = [_pin(key, keys[key], headers) for key in ("clock_pin", "rx", "tx")]
    if len(set(pins)) < len(pins):
        raise InputError(f"clock_pin, rx and tx must differ, not be {', '.join(pins)}")
    package = keys["package"].upper() if chip.family == "ecp5" else keys["package"].lower()
    package = _PACKAGE_PREFIXES.get(package[:2], package[:2]) + package[2:]
    loader, memory = Loader(**keys.get("loader", {})), keys.get("memory_pins", ())
    if keys.get("sdram") and not (memory and chip.family == "ecp5"):
        raise InputError(
            "sdram needs a platform whose SDRAM and flash are described as the ULX3S's"
        )
    return Board(
        name, chip, package, keys.get("speed"), clock_hz, pins[0], pins[1], pins[2], keys["baud"],
        loader, memory if keys.get("sdram") or chip.family == "ice40" else (),
    )  # fmt: skip


def _pin(key: str, name: str, headers: dict[str, str]) -> str:
    pin = {header.upper(): pin for header, pin in headers.items()}.get(name.upper(), name.upper())
    if not _PACKAGE_PIN.fullmatch(pin):
        example = f", or a header's such as {next(iter(headers))}" if headers else ""
        raise InputError(f"{key} must be a pin of the chip{example}; there is no {name}")
    return pin
