"""Temporary folders that are cleaned up even after their process is killed."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from drperf.perf.errors import InputError
from drperf.perf.worker.entries import evict, hold


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a private temporary folder, and removes those left by this user's dead runs."""
    with ExitStack() as held:
        try:
            root = Path(tempfile.gettempdir()).resolve()
            _sweep(root)
            # Short, as a socket's path under it may have only about 100 bytes.
            folder = root / f"drperf-{secrets.token_hex(5)}"
            held.callback(_sweep, root)
            held.enter_context(hold(folder))
            folder.mkdir(0o700)
        except OSError as error:
            raise InputError(f"No temporary folder can be made: {error}. Free some space, or set TMPDIR.") from error
        yield folder


@contextmanager
def folder_in(parent: Path | str | None) -> Iterator[Path]:
    """Yields a new folder. Unlike TemporaryDirectory before Python 3.11.8, its cleanup follows no symlink."""
    folder = tempfile.mkdtemp(dir=parent)
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _sweep(root: Path) -> None:
    for lock in root.glob("drperf-*.use"):
        folder = lock.with_suffix("")
        with suppress(OSError):
            if lock.lstat().st_uid == os.getuid() and not folder.is_symlink():
                evict(folder)
