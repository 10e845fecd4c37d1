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
            if free < reserve < most - free and self._size(self._all) > reserve:
                return "was stopped, as it was filling the disk. Make it write less, or free some space."
        return None

    def reclaim(self) -> None:
        """Deletes what the exited process wrote, if the disk is low and the files exceed the free space."""
        short = [free for _, free, reserve in _disks(self._ours) if free < reserve]
        if short and self._size(self._ours) > min(short):
            for parent, name, _ in self._written(self._ours):
                with suppress(OSError):
                    os.unlink(name, dir_fd=parent)

    def _size(self, folders: Sequence[Path]) -> int:
        return sum({(each.st_dev, each.st_ino): each.st_blocks * 512 for *_, each in self._written(folders)}.values())

    def _written(self, folders: Sequence[Path]) -> Iterator[tuple[int, str, os.stat_result]]:
        """Each new file, by its folder's descriptor, since a process may swap the folder for a symlink meanwhile."""
        for folder in folders:
            with suppress(OSError):
                for _, _, names, parent in os.fwalk(folder):
                    for name in names:
                        with suppress(OSError):
                            if (about := os.lstat(name, dir_fd=parent)).st_ctime > self._since:
                                yield parent, name, about


def _disks(folders: Sequence[Path]) -> Iterator[tuple[Path, int, int]]:
    """Each folder that exists, with its disk's free bytes and the bytes that should stay free."""
    for folder in folders:
        with suppress(OSError):
            usage = shutil.disk_usage(folder)
            yield folder, usage.free, min(_RESERVE, usage.total // 10)
