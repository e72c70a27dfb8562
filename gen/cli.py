"""The command line: its commands, and the exit code of each kind of error."""

import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

import typer

from gen.commands import board, design, models, parts, use
from sw.errors import InputError, ToolError, VerificationError

COMMANDS: dict[str, Callable[..., None]] = {
    "build": design.build, "plan": design.plan, "sim": design.sim, "explore": design.explore,
    "flash": board.flash, "doctor": board.doctor,
    "run": use.run, "eval": use.evaluate, "selftest": use.selftest,
    "core": parts.core, "pe": parts.pe,
    "train": models.train, "experiment": models.experiment,
    "import": models.import_file, "list": models.list_bundled,
}  # fmt: skip

app = typer.Typer(
    help="Turns a quantized neural network into a verified FPGA bitstream, with open tools.",
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False,
    rich_markup_mode=None,
)  # fmt: skip
for name, command in COMMANDS.items():
    app.command(name)(command)


def _stop(*_: object) -> None:
    """Cleans up as Ctrl-C does, which reaches the tools and their own children too."""
    import psutil

    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.terminate()
    raise KeyboardInterrupt


def main() -> None:
    # OpenMP's threads spin 100 times as long, which makes training crawl beside other work.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    logging.basicConfig(format="%(message)s")
    for package in ("gen", "sim", "sw"):
        logging.getLogger(package).setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, _stop)
    try:
        app(prog_name="lutloom")
    except (InputError, OSError, ToolError, VerificationError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, ToolError | VerificationError) else 2)
