"""Folders that are costly to make, kept between runs and shared by concurrent ones."""

import contextlib
import os
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Self

from filelock import FileLock

from drperf.perf.errors import InputError
from drperf.perf.processes.sandbox import current_isolation
from drperf.perf.value import digest
from drperf.perf.worker.entries import evict, hold, mark_ready, remove

KEPT_DAYS = 14
DEFAULT_GB = 50


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "drperf"


def cache_root() -> Path:
    root = user_cache() / "kept"
    return root.resolve() if current_isolation() else root  # a sandbox mounts its entries at their real paths


class Cache:
    """Cache entries are built in place, since virtualenvs cannot move, and are valid once marked ready."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._held = contextlib.ExitStack()
        self._limit = _limit_in_bytes()
        self._growing: set[Path] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            for folder in self._growing:
                with contextlib.suppress(OSError):  # it is then pruned as unfinished
                    mark_ready(folder)
        self.prune()

    def entry(self, kind: str, key: object, make: Callable[[Path], None]) -> Path:
        """The folder for a key, which `make` fills on a miss. It is not evicted until this cache is closed."""
        folder = self._hold(f"{kind}-{digest(key)}")
        ready = folder.with_suffix(".ready")
        with FileLock(folder.with_suffix(".make")):
            if not (folder.is_dir() and _size_in(ready) is not None):
                self.prune()
                remove(folder)
                folder.mkdir()
                try:
                    make(folder)
                except BaseException:
                    remove(folder)
                    raise
                mark_ready(folder)
            ready.touch()
        return folder

    def growing(self, kind: str, key: object) -> Path:
        """A folder that the caller keeps adding to. It is measured and marked ready when this cache is closed."""
        folder = self._root / f"{kind}-{digest(key)}"
        if folder not in self._growing:
            self._growing.add(self._hold(folder.name))
            folder.with_suffix(".ready").unlink(missing_ok=True)
            folder.mkdir(exist_ok=True)
        return folder

    def scratch(self) -> Path:
        """A folder for this run alone. It is never marked ready, so the next pruning removes it, even after a crash."""
        folder = self._hold(f"scratch-{uuid.uuid4().hex}")
        folder.mkdir()
        return folder

    def prune(self) -> None:
        """Evicts unfinished and old entries, then the least recently used until the rest fit. Skips those in use."""
        folders = [file.with_suffix("") for file in self._root.glob("*.use")]
        total = 0
        for folder in sorted(folders, key=_last_use, reverse=True):
            size = _size_in(folder.with_suffix(".ready"))
            used = _last_use(folder)
            is_wanted = size is not None and total + size <= self._limit and time.time() - used < KEPT_DAYS * 86400
            if is_wanted or not _evict(folder, used):
                total += size or 0

    def _hold(self, name: str) -> Path:
        self._held.enter_context(hold(self._root / name))
        return self._root / name


def _evict(folder: Path, last_use: float) -> bool:
    with contextlib.suppress(OSError):  # a cache that cannot be written must not cost a run its results
        return evict(folder, lambda: _last_use(folder) == last_use)
    return False


def _last_use(folder: Path) -> float:
    try:
        return folder.with_suffix(".ready").stat().st_mtime
    except FileNotFoundError:
        return 0


def _size_in(ready: Path) -> int | None:
    try:
        return int(ready.read_text())
    except (FileNotFoundError, ValueError):
        return None


def _limit_in_bytes() -> float:
    text = os.environ.get("DRPERF_CACHE_GB") or str(DEFAULT_GB)
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise InputError(f"DRPERF_CACHE_GB: {text!r} is not a number of gigabytes. Write it like {DEFAULT_GB}.")
