"""A worker's process: started apart from everything, asked one thing at a time, and never left behind."""

import json
import os
import re
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from perf.evidence import Fault, Status

_START = Path(__file__).resolve().parents[1] / "worker" / "start.py"
_MAX_REPLY = 4 * 2**20
_OUTPUT_TAIL = 8000
# Its input ends when this process does, however that happens, and it needs nothing of a worker that may be stuck.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$0"'


class Lost(Exception):
    """The worker gives no further answers."""

    def __init__(self, status: Status, fault: Fault) -> None:
        super().__init__(fault.message)
        self.status, self.fault = status, fault


class WorkerProcess:
    def __init__(self, python: str, folder: Path, environment: Mapping[str, str]) -> None:
        self._folder = folder
        self._tail = b""
        self._oom_kills = _oom_kills()
        self._stopping = threading.Lock()
        self._is_stopped = False
        their_commands, commands = os.pipe()
        replies, their_replies = os.pipe()
        self._commands, self._replies = os.fdopen(commands, "wb", buffering=0), os.fdopen(replies, "rb", buffering=0)
        try:
            self._process = subprocess.Popen(
                [python, str(_START), str(their_commands), str(their_replies)],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(their_commands, their_replies),
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            self.close()
            raise Lost("error", Fault(cause="infrastructure", message=f"No worker could start: {error}")) from error
        finally:
            os.close(their_commands)
            os.close(their_replies)
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(self._process.pid)],
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._keep_tail, daemon=True)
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
            if self._is_stopped:
                return
            strays = []
            if self._process.returncode is None:
                with suppress(psutil.Error):
                    strays = psutil.Process(self._process.pid).children(recursive=True)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            for stray in strays:
                with suppress(psutil.Error):
                    stray.kill()
            self._watchdog.kill()
            self._watchdog.communicate()
            self._process.wait()
            self._is_stopped = True

    def close(self) -> None:
        """Once nobody is asking any more."""
        self._commands.close()
        self._replies.close()

    def _death(self) -> Lost:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        code = self._process.returncode
        if code is None:
            return self.lost("crash", "The worker closed its pipe")
        if code >= 0:
            return self.lost("crash", f"The worker exited with status {code}")
        if -code == signal.SIGKILL and _oom_kills() > self._oom_kills:
            return self.lost("oom", "The worker was killed for lack of memory")
        name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        return self.lost("crash", f"The worker was killed by {name}")

    def _keep_tail(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            while chunk := os.read(output.fileno(), 2**16):
                self._tail = (self._tail + chunk)[-_OUTPUT_TAIL:]


def _oom_kills() -> int:
    with suppress(OSError):
        if match := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.M):
            return int(match[1])
    return 0
