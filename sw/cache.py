"""Keeps the files that slow tools make, under a digest of everything that went into them."""

import hashlib
import os
import shutil
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

from sw.files import replacing

VARIABLE, MOST_BYTES = "LUTLOOM_CACHE", 2 << 30


def reusing(
    settings: object, inputs: Sequence[Path], outputs: Sequence[Path], make: Callable[[], object]
) -> None:
    """Calls `make` unless its `outputs` are known for these `settings` and `inputs`' contents.

    A cache that is damaged or cannot be written only costs time.
    """
    if (chosen := os.environ.get(VARIABLE, "")).lower() == "off":
        make()
        return
    key = hashlib.sha256(repr([settings, *(path.name for path in (*inputs, *outputs))]).encode())
    for path in inputs:
        with path.open("rb") as file:
            key.update(hashlib.file_digest(file, "sha256").digest())
    folder = Path(chosen or platformdirs.user_cache_path("lutloom")) / "results"
    if not _restore(entry := folder / f"{key.hexdigest()}.zip", outputs):
        make()
        with suppress(OSError):
            _store(entry, outputs)
            _evict(folder)


def _restore(entry: Path, outputs: Sequence[Path]) -> bool:
    try:
        with zipfile.ZipFile(entry) as archive:  # Reading checks each file's checksum.
            for number, path in enumerate(outputs):
                with replacing(path) as draft, draft.open("wb") as file:
                    shutil.copyfileobj(archive.open(str(number)), file)
                    draft.chmod(archive.getinfo(str(number)).external_attr >> 16 & 0o755 | 0o600)
    except OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error:
        return False
    with suppress(OSError):
        entry.touch()
    return True


def _store(entry: Path, outputs: Sequence[Path]) -> None:
    entry.parent.mkdir(0o700, parents=True, exist_ok=True)  # Designs hold their users' weights.
    with (
        replacing(entry) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, True, 1) as archive,
    ):
        for number, path in enumerate(outputs):
            archive.write(path, str(number))


def _evict(folder: Path) -> None:
    """The longest unused go first."""
    entries, total = [(path.stat(), path) for path in folder.glob("[0-9a-f]" * 64 + ".zip")], 0
    for facts, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if (total := total + facts.st_size) > MOST_BYTES:
            path.unlink()
