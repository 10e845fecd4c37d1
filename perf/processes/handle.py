"""The coordinator's hold on a process and all that it starts. The other end is `perf.worker.subreaper`."""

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

_KEEPER_S = 60


class ProcessHandle:
    """Any thread may use it. Raises OSError where the process could not start."""

    def __init__(self, line: socket.socket, own_keeper: subprocess.Popen[bytes] | None = None) -> None:
        self._line, self._own_keeper = line, own_keeper
        self._reading = threading.Lock()
        self._status: int | None = None
        said = self._read(_KEEPER_S)
        if not (said and said.isdigit()):
            self._close()
            raise OSError(said or "the process that starts it gave no answer")
        self._pid = int(said)

    def wait(self, seconds: float) -> int | None:
        """The exit status, once nothing that it started is left. None while it runs."""
        with self._reading:
            if self._status is None and (said := self._read(seconds)) is not None:
                if not said:
                    self._kill_in_sight()
                self._status = int(said or -signal.SIGKILL)
                self._close()
            return self._status

    def pull(self) -> None:
        """Kills them all."""
        if self._status is None:
            if sys.platform != "linux":
                self._kill_in_sight()
            with suppress(OSError):
                self._line.shutdown(socket.SHUT_WR)
            if self.wait(_KEEPER_S) is None:
                self._kill_in_sight()

    def _kill_in_sight(self) -> None:
        """For a keeper that was killed or stopped, or that cannot adopt orphans."""
        family = []
        with suppress(psutil.Error):
            family = psutil.Process(self._pid).children(recursive=True)
        with suppress(OSError):
            os.killpg(self._pid, signal.SIGKILL)
        for member in family:
            with suppress(psutil.Error):
                member.kill()

    def _read(self, seconds: float) -> str | None:
        """The keeper's next line: empty if it is gone, and None if it is silent."""
        poller = select.poll()
        poller.register(self._line, select.POLLIN)
        if not poller.poll(1000 * seconds):
            return None
        with suppress(ConnectionError), self._line.makefile("rb", buffering=0) as lines:
            return lines.readline().decode(errors="replace").strip()
        return ""

    def _close(self) -> None:
        self._line.close()
        if self._own_keeper:
            with suppress(subprocess.TimeoutExpired):
                self._own_keeper.wait(_KEEPER_S)


def start(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    output: int,
    pipes: Sequence[int] = (),
    mounts: Sequence[Path] = (),
) -> ProcessHandle:
    """With no input and no terminal, and no descriptors but `output` and `pipes`. `mounts` are plans to follow."""
    ours, theirs = socket.socketpair()
    python, leash = (sys.executable, "-I", "-S", "-B"), str(theirs.fileno())
    first = (*python, mounting.__file__, leash, json.dumps(list(map(str, mounts)))) if mounts else ()
    with theirs:
        try:
            process = subprocess.Popen(
                [*first, *python, subreaper.__file__, leash],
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
    order = {"args": list(command), "cwd": str(folder), "env": dict(environment), "pass_fds": list(pipes)}
    with suppress(ConnectionError):
        ours.sendall(json.dumps(order).encode() + b"\n")
    return ProcessHandle(ours, process)


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
