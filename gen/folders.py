"""Output folders: nobody else's file is replaced, and no result is left half written."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock

from sw.errors import InputError
from sw.files import replacing

GENERATOR = "lutloom"
REPORT_FILE, WEIGHTS_FILE = "report.json", "weights.bin"
_DIGESTS = ".digests"


def check_writable(out: Path) -> None:
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write {out}: {nearest} is not a folder that you may write to")


def check_folder(out: Path, names: Sequence[str]) -> None:
    """Files of these `names` may be there only if an earlier build left its report."""
    check_writable(out)
    report = out / REPORT_FILE
    ours = report.is_file() and f'"generator": "{GENERATOR}"'.encode() in report.read_bytes()
    if not ours and (taken := [name for name in names if (out / name).exists()]):
        raise InputError(f"{out / taken[0]} is not from an earlier build; choose another folder")


def check_unedited(out: Path, names: Sequence[str]) -> None:
    """Files of these `names` may be there only just as `publish_editable` left them."""
    check_writable(out)
    known = (out / _DIGESTS).read_bytes().split() if (out / _DIGESTS).is_file() else []
    for path in (out / name for name in names):
        if path.exists() and _digest(path) not in known:
            raise InputError(f"{path} was changed or is not lutloom's; choose another folder")


def publish_editable(
    folder: Path, out: Path, names: Sequence[str], outdated: Sequence[str]
) -> None:
    check_unedited(out, [*names, *outdated])
    (folder / _DIGESTS).write_bytes(b"".join(_digest(folder / name) + b"\n" for name in names))
    publish(folder, out, [*names, _DIGESTS], outdated)


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def publish(folder: Path, out: Path, names: Sequence[str], outdated: Sequence[str] = ()) -> None:
    """Copies every file before it replaces any, so a full disk leaves the earlier ones whole."""
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".lock"):
        with ExitStack() as stack:
            for name in names:
                shutil.copyfile(folder / name, stack.enter_context(replacing(out / name)))
        for name in set(outdated) - set(names):
            (out / name).unlink(missing_ok=True)
