"""Keeps Verilator's compiled run-time library, which takes longer to build than a small design."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from sw.files import replacing

_OBJECTS = "verilated*.o"
_DAY = 86_400


def programs() -> list[tuple[Path, int]]:
    """The `verilator` and the compiler that are on PATH, with the times of their last change."""
    paths = (Path(path).resolve() for name in ("verilator", "g++") if (path := shutil.which(name)))
    return [(path, path.stat().st_mtime_ns) for path in paths]


@contextmanager
def kept_runtime(build_folder: Path, settings: object) -> Iterator[None]:
    """Around a build in that folder, with those `programs`."""
    key = repr([settings, *programs()])
    cache = platformdirs.user_cache_path("lutloom") / "runtime"
    cache /= hashlib.sha256(key.encode()).hexdigest()[:16]
    for kept in cache.glob(_OBJECTS):
        # make builds it again unless it is newer than the makefile that is yet to be written.
        os.utime(shutil.copy(kept, build_folder), (time.time() + _DAY,) * 2)
    yield
    with suppress(OSError):  # A cache that cannot be written only costs time.
        cache.mkdir(parents=True, exist_ok=True)
        for built in build_folder.glob(_OBJECTS):
            if not (cache / built.name).exists():
                with replacing(cache / built.name) as draft:
                    shutil.copyfile(built, draft)
