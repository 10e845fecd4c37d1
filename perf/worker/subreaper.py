"""Supervises one process, and kills all its descendants when it exits or the control socket closes.

The coordinator's death closes the socket too. The subreaper writes two lines on it: the process's ID or an error,
and the exit status once no descendant is left. Run as `subreaper.py CONTROL_FD`, it first reads what to start.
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


def adopt_orphans() -> None:
    """Makes this process adopt its orphaned descendants, on Linux. Call it before starting the child."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would land in the user's folder
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def supervise(child: int, control: int) -> NoReturn:
    """Waits for `child`, a session leader, then kills its descendants, reports its status and exits."""
    status = None
    try:
        # A service that is being stopped signals all its processes, and this one must be the last to go.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.write(control, b"%d\n" % child)
        status = _wait_for(child, control)
    finally:
        with suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        _kill_children()
        with suppress(OSError):
            os.write(control, b"%d\n" % (-signal.SIGKILL if status is None else status))
        os._exit(0)


def _wait_for(child: int, control: int) -> int | None:
    """The child's exit status, or None if the control socket closed first."""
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
            for descriptor in (control, woken):
                poller.register(descriptor, select.POLLIN)
            if control in dict(poller.poll()):
                return None
            os.read(woken, 4096)


def _kill_children() -> None:
    """Kills the descendants a generation at a time, since this process adopts the children of each."""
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


def _start(control: int) -> None:
    with os.fdopen(control, closefd=False) as lines:
        request = json.loads(lines.readline())
    adopt_orphans()
    try:
        child = subprocess.Popen(**request, start_new_session=True)
    except (OSError, ValueError) as error:
        os.write(control, f"{error}\n".encode(errors="replace"))
        return
    for descriptor in request["pass_fds"]:
        os.close(descriptor)
    supervise(child.pid, control)


if __name__ == "__main__":
    _start(int(sys.argv[1]))
