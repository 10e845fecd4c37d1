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
from drperf.perf.processes.sandbox import NO_GRANTS, Grants, current_isolation
from drperf.perf.worker import subreaper

_SUBREAPER_TIMEOUT_S = 60
_MAX_LINE = 4096
_PYTHON = (sys.executable, "-I", "-S", "-B")


class ProcessHandle:
    """A thread-safe handle on a process and its descendants. Raises OSError if the process could not start.

    `sandbox` is the handle on the sandbox that the subreaper is in. The ID that such a subreaper reports means nothing
    outside it, so it is never signalled. With `owns_sandbox`, the sandbox ends with the process.
    """

    def __init__(
        self,
        connection: socket.socket,
        subreaper_process: subprocess.Popen[bytes] | None = None,
        sandbox: "ProcessHandle | None" = None,
        owns_sandbox: bool = False,
    ) -> None:
        self._socket, self._subreaper = connection, subreaper_process
        self.sandbox, self._owns_sandbox = sandbox, owns_sandbox
        connection.settimeout(_SUBREAPER_TIMEOUT_S)
        self._reading = threading.Lock()
        self._status: int | None = None
        reply = self._read(_SUBREAPER_TIMEOUT_S)
        if not (reply and reply.isdecimal()):
            self._close()
            raise OSError(reply or "the process that starts it gave no answer")
        self._pid = int(reply)

    def wait(self, seconds: float) -> int | None:
        """The exit status once the process and all its descendants are gone, or None after `seconds`."""
        with self._reading:
            if self._status is None and (reply := self._read(seconds)) is not None:
                if not (is_status := reply.removeprefix("-").isdecimal()):
                    self._kill_directly()
                self._status = int(reply) if is_status else -signal.SIGKILL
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
        if self.sandbox:
            self.sandbox.kill()
            return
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
        with suppress(ConnectionError, TimeoutError), self._socket.makefile("rb", buffering=0) as lines:
            return lines.readline(_MAX_LINE).decode(errors="replace").strip()
        return ""

    def _close(self) -> None:
        self._socket.close()
        if self.sandbox and self._owns_sandbox:
            self.sandbox.kill()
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
    grants: Grants = NO_GRANTS,
) -> ProcessHandle:
    """Starts a command with no stdin or terminal, and only `output` and `pipes` open. `mounts` are mount plans.

    In an isolated job it runs in a sandbox of its own, with `grants`. A subreaper outside ends the sandbox when the
    coordinator dies. A second one inside tells a signal from an exit status, which bubblewrap does not.
    """
    if (isolation := current_isolation()) is None:
        return _start_unconfined(command, folder, environment, output, pipes, mounts)
    ours, theirs = socket.socketpair()
    with theirs:
        confined = [*isolation.command(grants), *_PYTHON, subreaper.__file__, str(theirs.fileno())]
        try:
            sandbox = _start_unconfined(confined, Path("/"), _loader_variables(), output, (theirs.fileno(), *pipes), ())
        except OSError:
            ours.close()
            raise
    _request(ours, command, folder, environment, pipes)
    return ProcessHandle(ours, sandbox=sandbox, owns_sandbox=True)


def _start_unconfined(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    output: int,
    pipes: Sequence[int],
    mounts: Sequence[Path],
) -> ProcessHandle:
    ours, theirs = socket.socketpair()
    descriptor = str(theirs.fileno())
    mount_command = (*_PYTHON, mounting.__file__, descriptor, json.dumps(list(map(str, mounts)))) if mounts else ()
    with theirs:
        try:
            process = subprocess.Popen(
                [*mount_command, *_PYTHON, subreaper.__file__, descriptor],
                env=_loader_variables(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=(theirs.fileno(), *pipes),
                start_new_session=True,
            )
        except OSError:
            ours.close()
            raise
    _request(ours, command, folder, environment, pipes)
    return ProcessHandle(ours, process)


def _request(
    connection: socket.socket,
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    pipes: Sequence[int],
) -> None:
    request = {"args": list(command), "cwd": str(folder), "env": dict(environment), "pass_fds": list(pipes)}
    with suppress(ConnectionError):
        connection.sendall(json.dumps(request).encode() + b"\n")


def _loader_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")}


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
