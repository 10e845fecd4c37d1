"""A worker's process: started apart from everything, asked one thing at a time, and never left behind."""

import json
import os
import re
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from perf.evidence import Fault, Status
from perf.measure.launch import Child, Leash

_MAX_REPLY = 4 * 2**20
_OUTPUT_TAIL = 8000

Spawn = Callable[[Sequence[int], int], Child]  # given the worker's ends of its two pipes, and of its output


class Lost(Exception):
    """The worker gives no further answers."""

    def __init__(self, status: Status, fault: Fault) -> None:
        super().__init__(fault.message)
        self.status, self.fault = status, fault


class WorkerProcess:
    def __init__(self, spawn: Spawn, folder: Path) -> None:
        self._folder = folder
        self._tail = b""
        self._oom_kills = _oom_kills()
        self._stopping = threading.Lock()
        self._is_stopped = False
        their_commands, commands = os.pipe()
        replies, their_replies = os.pipe()
        self._commands, self._replies = os.fdopen(commands, "wb", buffering=0), os.fdopen(replies, "rb", buffering=0)
        output, their_output = os.pipe()
        try:
            self._process = spawn((their_commands, their_replies), their_output)
        except (OSError, ValueError) as error:
            self.close()
            os.close(output)
            raise Lost("error", Fault(cause="infrastructure", message=f"No worker could start: {error}")) from error
        finally:
            for theirs in (their_commands, their_replies, their_output):
                os.close(theirs)
        self._leash = Leash(self._process)
        self._reader = threading.Thread(target=self._keep_tail, args=(output,), daemon=True)
        self._reader.start()

    def ask(self, command: Mapping[str, object], seconds: Callable[[], float], late: str) -> bytes:
        """The reply's line. `late` is the message if none comes in time, which may be cut short meanwhile."""
        started = time.monotonic()
        with suppress(BrokenPipeError):
            self._commands.write(json.dumps(command).encode() + b"\n")
        poller = select.poll()
        poller.register(self._replies, select.POLLIN)
        line = b""
        while not line.endswith(b"\n"):
            if time.monotonic() - started > seconds():
                raise self.lost("timeout", late)
            if poller.poll(200):
                if not (chunk := self._replies.read(2**16)):
                    raise self._death()
                line += chunk
            elif self._process.poll() is not None:  # a forked child may hold the pipe open
                raise self._death()
            if len(line) > _MAX_REPLY:
                raise self.lost("crash", "The worker's reply was too large")
        return line

    def lost(self, status: Status, message: str) -> Lost:
        self.stop()
        self._reader.join(1)
        log = self._tail.decode(errors="replace").replace(f"{self._folder}/", "").strip()
        return Lost(status, Fault(cause="process", message=message, log=log or None))

    def stop(self) -> None:
        """Kill the worker and all that it started. Any thread may call this."""
        with self._stopping:
            if not self._is_stopped:
                self._leash.pull()
            self._is_stopped = True

    def close(self) -> None:
        """Once nobody is asking any more."""
        self._commands.close()
        self._replies.close()

    def _death(self) -> Lost:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        code = self._process.poll()
        if code is None:
            return self.lost("crash", "The worker closed its pipe")
        if code >= 0:
            return self.lost("crash", f"The worker exited with status {code}")
        if -code == signal.SIGKILL and _oom_kills() > self._oom_kills:
            return self.lost("oom", "The worker was killed for lack of memory")
        name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        return self.lost("crash", f"The worker was killed by {name}")

    def _keep_tail(self, output: int) -> None:
        with os.fdopen(output, "rb", buffering=0) as pipe:
            while chunk := pipe.read(2**16):
                self._tail = (self._tail + chunk)[-_OUTPUT_TAIL:]


def _oom_kills() -> int:
    with suppress(OSError):
        if match := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.M):
            return int(match[1])
    return 0
