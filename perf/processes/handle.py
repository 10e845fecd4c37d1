"""Starts, awaits and kills a process tree, over a socket to its subreaper in `perf.worker`."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from drperf.perf.processes import mounts as mounting
from drperf.perf.worker import subreaper

_SUBREAPER_TIMEOUT_S = 60


class ProcessHandle:
    """A thread-safe handle on a process and its descendants. Raises OSError if the process could not start."""

    def __init__(self, connection: socket.socket, subreaper_process: subprocess.Popen[bytes] | None = None) -> None:
        self._socket, self._subreaper = connection, subreaper_process
        self._reading = threading.Lock()
        self._status: int | None = None
        reply = self._read(_SUBREAPER_TIMEOUT_S)
        if not (reply and reply.isdigit()):
            self._close()
            raise OSError(reply or "the process that starts it gave no answer")
        self._pid = int(reply)

    def wait(self, seconds: float) -> int | None:
        """The exit status once the process and all its descendants are gone, or None after `seconds`."""
        with self._reading:
            if self._status is None and (reply := self._read(seconds)) is not None:
                if not reply:
                    self._kill_directly()
                self._status = int(reply or -signal.SIGKILL)
                self._close()
            return self._status

    def kill(self) -> None:
        """Kills the process and all its descendants."""
        if self._status is None:
            if sys.platform != "linux":
                self._kill_directly()
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)
            if self.wait(_SUBREAPER_TIMEOUT_S) is None:
                self._kill_directly()

    def _kill_directly(self) -> None:
        """Kills the descendants that can still be found, for when the subreaper is dead, stopped or unsupported."""
        descendants = []
        with suppress(psutil.Error):
            descendants = psutil.Process(self._pid).children(recursive=True)
        with suppress(OSError):
            os.killpg(self._pid, signal.SIGKILL)
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()

    def _read(self, seconds: float) -> str | None:
        """The subreaper's next line: empty if it has exited, and None on a timeout."""
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        if not poller.poll(1000 * seconds):
            return None
        with suppress(ConnectionError), self._socket.makefile("rb", buffering=0) as lines:
            return lines.readline().decode(errors="replace").strip()
        return ""

    def _close(self) -> None:
        self._socket.close()
        if self._subreaper:
            with suppress(subprocess.TimeoutExpired):
                self._subreaper.wait(_SUBREAPER_TIMEOUT_S)


def start(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    output: int,
    pipes: Sequence[int] = (),
    mounts: Sequence[Path] = (),
) -> ProcessHandle:
    """Starts a command with no stdin or terminal, and only `output` and `pipes` open. `mounts` are mount plans."""
    ours, theirs = socket.socketpair()
    python, descriptor = (sys.executable, "-I", "-S", "-B"), str(theirs.fileno())
    mount_command = (*python, mounting.__file__, descriptor, json.dumps(list(map(str, mounts)))) if mounts else ()
    with theirs:
        try:
            process = subprocess.Popen(
                [*mount_command, *python, subreaper.__file__, descriptor],
                env={name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=(theirs.fileno(), *pipes),
                start_new_session=True,
            )
        except OSError:
            ours.close()
            raise
    request = {"args": list(command), "cwd": str(folder), "env": dict(environment), "pass_fds": list(pipes)}
    with suppress(ConnectionError):
        ours.sendall(json.dumps(request).encode() + b"\n")
    return ProcessHandle(ours, process)


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
