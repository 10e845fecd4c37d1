"""Sees every file that is opened under some folders, by native code too, through Linux's inotify."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress

_IN_OPEN, _IN_Q_OVERFLOW, _IN_ISDIR = 0x20, 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")


class OpenedFiles:
    """Other processes' reads are seen as well, which can only make a proof more careful."""

    def __init__(self, roots: Iterable[str]) -> None:
        self.is_complete = False
        self._folders: dict[int, str] = {}
        if sys.platform != "linux":
            return
        libc = ctypes.CDLL(None)
        self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        for root in roots:
            for folder, inner, _ in os.walk(root):
                # Bytecode is its source's, and torch's headers change only with a build.
                inner[:] = [n for n in inner if n != "__pycache__" and not f"{folder}/{n}".endswith("/torch/include")]
                if (watch := libc.inotify_add_watch(self._descriptor, os.fsencode(folder), _IN_OPEN)) < 0:
                    return
                self._folders[watch] = folder
            self.take()  # the walk itself opened every folder
        self.is_complete = True

    def take(self) -> set[str]:
        """The files that were opened since the last call."""
        found = set()
        with suppress(BlockingIOError):
            while self._folders:
                events, at = os.read(self._descriptor, 2**16), 0
                while at < len(events):
                    watch, mask, _, length = _EVENT.unpack_from(events, at)
                    name = events[at + _EVENT.size : (at := at + _EVENT.size + length)].rstrip(b"\0")
                    if mask & _IN_Q_OVERFLOW:
                        self.is_complete = False
                    elif name and not mask & _IN_ISDIR:
                        found.add(f"{self._folders[watch]}/{os.fsdecode(name)}")
        return found
