"""Detects a process that is filling the disk, and deletes what it wrote."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_RESERVE = 10**9


class Space:
    """Watches the folders that one process writes to. It never deletes from `theirs`, the user's own."""

    def __init__(self, ours: Sequence[Path], theirs: Sequence[Path] = ()) -> None:
        self._ours, self._all = ours, (*ours, *theirs)
        self._since = time.time()
        self._most_free = {folder: free for folder, free, _ in _disks(self._all)}

    def filling(self) -> str | None:
        """An error message if the process wrote more than the reserve and less than that is free, or else None."""
        for folder, free, reserve in _disks(self._all):
            most = self._most_free[folder] = max(free, self._most_free.get(folder, 0))
            if free < reserve < most - free and sum(self._written(self._all).values()) > reserve:
                return "was stopped, as it was filling the disk. Make it write less, or free some space."
        return None

    def reclaim(self) -> None:
        """Deletes what the exited process wrote, if the disk is low and the files exceed the free space."""
        if short := [free for _, free, reserve in _disks(self._ours) if free < reserve]:
            written = self._written(self._ours)
            for file in written if sum(written.values()) > min(short) else ():
                with suppress(OSError):
                    file.unlink()

    def _written(self, folders: Sequence[Path]) -> dict[Path, int]:
        sizes = {}
        for parent, _, names in (step for folder in folders for step in os.walk(folder)):
            for file in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if (about := file.lstat()).st_ctime > self._since:
                        sizes[file] = about.st_blocks * 512
        return sizes


def _disks(folders: Sequence[Path]) -> Iterator[tuple[Path, int, int]]:
    """Each folder that exists, with its disk's free bytes and the bytes that should stay free."""
    for folder in folders:
        with suppress(OSError):
            usage = shutil.disk_usage(folder)
            yield folder, usage.free, min(_RESERVE, usage.total // 10)
