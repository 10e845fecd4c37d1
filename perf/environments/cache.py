"""Folders that are costly to make, kept between runs and shared by concurrent ones."""

import contextlib
import fcntl
import os
import shutil
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import IO, Self

from filelock import FileLock

from perf.errors import InputError
from perf.value import digest

KEPT_DAYS = 14
DEFAULT_GB = 50


class Cache:
    """An entry is made where it stays, since virtual environments cannot move, and counts once it has a `.ready` file.

    That file holds its size, and is touched on each use. Whoever uses an entry holds a shared lock on its `.use` file.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._held = contextlib.ExitStack()
        self._limit = _limit_in_bytes()
        self._is_used = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()
        if self._is_used:
            self.prune()

    def entry(self, kind: str, key: object, make: Callable[[Path], None]) -> Path:
        """The folder for that key, which `make` fills unless an earlier call did. It stays until this cache is left."""
        folder = self._hold(f"{kind}-{digest(key)}")
        ready = folder.with_suffix(".ready")
        with FileLock(folder.with_suffix(".make")):
            if not (folder.is_dir() and _size_in(ready) is not None):
                self.prune()
                _remove(folder)
                folder.mkdir()
                try:
                    make(folder)
                except BaseException:
                    _remove(folder)
                    raise
                ready.write_text(f"{_size_of(folder)}\n")
            ready.touch()
        return folder

    def scratch(self) -> Path:
        """A folder for this run alone. It is never ready, so the next pruning takes it even after a crash."""
        folder = self._hold(f"scratch-{uuid.uuid4().hex}")
        folder.mkdir()
        return folder

    def prune(self) -> None:
        """Removes what is unfinished or old, then the least recently used until the rest fits. Nothing in use goes."""
        folders = [file.with_suffix("") for file in self._root.glob("*.use")]
        total = 0
        for folder in sorted(folders, key=_last_use, reverse=True):
            size = _size_in(folder.with_suffix(".ready"))
            used = _last_use(folder)
            is_wanted = size is not None and total + size <= self._limit and time.time() - used < KEPT_DAYS * 86400
            if is_wanted or not _evict(folder, used):
                total += size or 0

    def _hold(self, name: str) -> Path:
        self._root.mkdir(parents=True, exist_ok=True)
        self._is_used = True
        folder = self._root / name
        while (lock := _lock(folder, fcntl.LOCK_SH)) is None:
            pass
        self._held.enter_context(lock)
        return folder


def _lock(folder: Path, how: int) -> IO[str] | None:
    """None where another holds it, or has removed the file meanwhile."""
    path = folder.with_suffix(".use")
    file = path.open("a")
    with contextlib.suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(file, how)
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            return file
    file.close()
    return None


def _evict(folder: Path, last_use: float) -> bool:
    lock = _lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    if lock is None:
        return False
    with lock:
        if _last_use(folder) != last_use:
            return False
        _remove(folder)
        folder.with_suffix(".make").unlink(missing_ok=True)
        folder.with_suffix(".use").unlink()
    return True


def _remove(folder: Path) -> None:
    folder.with_suffix(".ready").unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # a build left read-only folders
        for parent, names, _ in os.walk(folder):
            for inner in (Path(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    if not inner.is_symlink():
                        inner.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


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


def _size_of(folder: Path) -> int:
    return sum(Path(parent, name).lstat().st_size for parent, _, names in os.walk(folder) for name in names)


def _limit_in_bytes() -> float:
    text = os.environ.get("DRPERF_CACHE_GB") or str(DEFAULT_GB)
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise InputError(f"DRPERF_CACHE_GB: {text!r} is not a number of gigabytes. Write it like {DEFAULT_GB}.")
