"""Getting a board to work: `flash` and `doctor`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from gen import options as o
from sw.errors import ToolError


def flash(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `build` wrote.")],
    to: Annotated[
        o.Memory | None,
        typer.Option(
            case_sensitive=False,
            help="Flash outlasts a power cut. By default RAM, where the board allows it.",
        ),
    ] = None,
    cable: Annotated[
        str | None, typer.Option(help="The programmer, from `openFPGALoader --list-cables`.")
    ] = None,
    on: Annotated[
        str | None, typer.Option(metavar="PORT", help="Send the weights for an SDRAM through it.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Load a build's bitstream into its board."""
    from gen.flash import flash

    done = flash(folder, to and to.value, cable, on)
    print(
        json.dumps(done)
        if as_json
        else "Loaded {bitstream} into the {memory} of the {board}".format(**done)
    )


def doctor(
    on: Annotated[
        str | None, typer.Option(metavar="PORT", help="Also ask this board what it holds.")
    ] = None,
    board: o.AnyBoard = None,
    as_json: o.Json = False,
) -> None:
    """Check the tools, the permissions and the serial ports."""
    from gen.doctor import examine

    findings = []
    for finding in examine(on, o.board_named(board) if board else None):
        findings.append(finding)
        if not as_json:
            print(f"{'ok' if finding.ok else 'FIX':4}{finding.what}: {finding.detail}", flush=True)
    if as_json:
        print(json.dumps([vars(finding) for finding in findings]))
    if faults := [finding.what for finding in findings if not finding.ok]:
        raise ToolError(f"see above for {', '.join(faults)}")
