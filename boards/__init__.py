"""The bundled boards: one small file each, which `gen.boards` reads."""

from pathlib import Path

BOARD_FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
DEFAULT_BOARD = "ulx3s-85f"
