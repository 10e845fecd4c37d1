"""A worker's process: sends it one request at a time, and turns its death or silence into a fault."""

import json
import os
import re
import select
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from drperf.perf.model.evidence import Cause, Fault, Status
from drperf.perf.processes.handle import ProcessHandle, signal_name
from drperf.perf.processes.output import OutputTail
from drperf.perf.processes.space import Space

_MAX_REPLY = 4 * 2**20

Spawn = Callable[[Sequence[int], int], ProcessHandle]  # given the worker's ends of its two pipes, and of its output


class WorkerLost(Exception):
    """The worker has died, timed out or broken the protocol."""

    def __init__(self, status: Status, fault: Fault) -> None:
        super().__init__(fault.message)
        self.status, self.fault = status, fault


class WorkerProcess:
    def __init__(self, spawn: Spawn, folder: Path, space: Callable[[], Space]) -> None:
        self._folder, self._space = folder, space()
        self._oom_kills = _oom_kills()
        self._stopping = threading.Lock()
        self._is_stopped = False
        their_commands, commands = os.pipe()
        replies, their_replies = os.pipe()
        os.set_blocking(commands, False)  # a worker that hangs may not read a long command
        self._commands, self._replies = os.fdopen(commands, "wb", buffering=0), os.fdopen(replies, "rb", buffering=0)
        self._output = OutputTail()
        try:
            self._handle = spawn((their_commands, their_replies), self._output.pipe)
        except OSError as error:
            self.close()
            fault = Fault(cause="infrastructure", message=f"No worker could start: {error}")
            raise WorkerLost("error", fault) from error
        finally:
            for theirs in (their_commands, their_replies, self._output.pipe):
                os.close(theirs)

    def ask(self, command: Mapping[str, object], seconds: Callable[[], float], if_late: str) -> bytes:
        """Sends a command and returns the reply's line. `seconds` may shrink meanwhile; `if_late` is the message."""
        started = time.monotonic()
        poller = select.poll()
        poller.register(self._replies, select.POLLIN)
        unsent, line = json.dumps(command).encode() + b"\n", b""
        while not line.endswith(b"\n"):
            if unsent:
                with suppress(BrokenPipeError):
                    unsent = unsent[self._commands.write(unsent) or 0 :]
            if time.monotonic() - started > seconds():
                raise self.lost("timeout", if_late)
            if poller.poll(200):
                if not (chunk := self._replies.read(2**16)):
                    raise self._exit_error()
                line += chunk
            elif self._handle.wait(0) is not None:  # a process that escaped may hold the pipe open
                raise self._exit_error()
            if len(line) > _MAX_REPLY:
                raise self.lost("crash", "The worker's reply was too large")
            if filling := self._space.filling():
                raise self.lost("error", f"The worker {filling}", "infrastructure")
        return line

    def lost(self, status: Status, message: str, cause: Cause = "process") -> WorkerLost:
        self.stop()
        return WorkerLost(status, Fault(cause=cause, message=message, log=self._output.text(self._folder) or None))

    def stop(self) -> None:
        """Kills the worker and all that it started. Thread-safe."""
        with self._stopping:
            if not self._is_stopped:
                self._handle.kill()
                self._space.reclaim()
            self._is_stopped = True

    def close(self) -> None:
        """Closes the pipes. No thread may still be in `ask`."""
        self._commands.close()
        self._replies.close()

    def _exit_error(self) -> WorkerLost:
        code = self._handle.wait(5)
        if code is None:
            return self.lost("crash", "The worker closed its pipe")
        if code >= 0:
            return self.lost("crash", f"The worker exited with status {code}")
        if -code == signal.SIGKILL and _oom_kills() > self._oom_kills:
            return self.lost("oom", "The worker was killed for lack of memory")
        return self.lost("crash", f"The worker was killed by {signal_name(-code)}")


def _oom_kills() -> int:
    with suppress(OSError):
        if match := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.M):
            return int(match[1])
    return 0
