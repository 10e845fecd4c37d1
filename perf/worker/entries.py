"""Cache folders that runs share. A user of `NAME` holds a shared lock on `NAME.use`, which its death releases.

`NAME.ready` marks a complete folder. It holds the size in bytes, and its mtime is the time of the last use.
"""

import fcntl
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO


def hold(folder: Path) -> IO[str]:
    """Protects the folder from eviction until the returned file is closed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    while (lock := _lock(folder, fcntl.LOCK_SH)) is None:
        pass
    return lock


def mark_ready(folder: Path) -> None:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                size += Path(parent, name).lstat().st_size
    folder.with_suffix(".ready").write_text(f"{size}\n")


def evict(folder: Path, is_still_due: Callable[[], bool] = lambda: True) -> bool:
    """Removes the folder unless it is in use. Returns whether it did."""
    lock = _lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    if lock is None:
        return False
    with lock:
        if not is_still_due():
            return False
        remove(folder)
        folder.with_suffix(".make").unlink(missing_ok=True)
        if not folder.exists():  # or nobody would try again
            folder.with_suffix(".use").unlink()
    return True


def remove(folder: Path) -> None:
    folder.with_suffix(".ready").unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # a build left read-only folders
        for parent, names, _ in os.walk(folder):
            for inner in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not inner.is_symlink():
                        inner.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _lock(folder: Path, how: int) -> IO[str] | None:
    """Locks the folder's `.use` file. None if another process holds it, or has removed it meanwhile."""
    path = folder.with_suffix(".use")
    file = path.open("a+")  # over NFS, a shared lock needs a readable file and an exclusive one a writable file
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(file, how)
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            return file
    file.close()
    return None
