"""Stands over one process, and kills all that it started once it ends or the coordinator lets go of the leash.

The leash is a socket, so the coordinator's death lets go of it too. The keeper writes two lines on it: the process's
ID or why there is none, and its exit status when nothing is left. `keeper.py LEASH` first reads what to start.
"""

import ctypes
import json
import os
import resource
import select
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

_PR_SET_CHILD_SUBREAPER = 36


def take_charge() -> None:
    """Before the process starts. On Linux its orphans then come to the keeper, whatever session they move to."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would land in the user's folder
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def keep(child: int, leash: int) -> NoReturn:
    """`child` leads a session of its own."""
    status = None
    try:
        # A service that is being stopped signals all its processes, and this one must be the last to go.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.write(leash, b"%d\n" % child)
        status = _await(child, leash)
    finally:
        with suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        _kill_children()
        with suppress(OSError):
            os.write(leash, b"%d\n" % (-signal.SIGKILL if status is None else status))
        os._exit(0)


def _await(child: int, leash: int) -> int | None:
    """The child's exit status, or None if the leash was let go first."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == child:
            return os.waitstatus_to_exitcode(status)
        if not ended:
            poller = select.poll()
            for descriptor in (leash, woken):
                poller.register(descriptor, select.POLLIN)
            if leash in dict(poller.poll()):
                return None
            os.read(woken, 4096)


def _kill_children() -> None:
    """A generation at a time, as each that dies hands its children to the keeper."""
    while killed := [pid for pid in _children() if _kill(pid)]:
        for pid in killed:
            os.waitpid(pid, 0)


def _kill(pid: int) -> bool:
    with suppress(OSError):  # it may have become another user's
        os.kill(pid, signal.SIGKILL)
        return True
    return False


def _children() -> Iterator[int]:
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(folder.name)


def _start(leash: int) -> None:
    with os.fdopen(leash, closefd=False) as lines:
        order = json.loads(lines.readline())
    take_charge()
    try:
        child = subprocess.Popen(**order, start_new_session=True)
    except (OSError, ValueError) as error:
        os.write(leash, f"{error}\n".encode(errors="replace"))
        return
    for descriptor in order["pass_fds"]:
        os.close(descriptor)
    keep(child.pid, leash)


if __name__ == "__main__":
    _start(int(sys.argv[1]))
