"""Starts a fresh interpreter, apart from everything, and sees that it is never left behind."""

import json
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol

import psutil

from perf.environments.site import Site
from perf.watchdog import watch_over

_START = Path(__file__).resolve().parents[1] / "worker" / "start.py"


class Child(Protocol):
    """A process that leads a session of its own."""

    @property
    def pid(self) -> int: ...
    def poll(self) -> int | None: ...
    def wait(self, timeout: float | None = None) -> int: ...


def interpreter_for(
    role: Literal["protocol", "parent"], site: Site, environment: Mapping[str, str], pipes: Sequence[int], output: int
) -> Child:
    import_path = json.dumps([str(folder) for folder in site.import_path])
    return subprocess.Popen(
        [site.python, str(_START), role, import_path, *map(str, pipes)],
        cwd=site.folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        pass_fds=pipes,
        start_new_session=True,
    )


class Leash:
    """Kills a child and all that it started: when asked, or when this process dies."""

    def __init__(self, child: Child) -> None:
        self._child = child
        self._watchdog = watch_over(child.pid)

    def pull(self) -> None:
        strays = []
        if self._child.poll() is None:
            with suppress(psutil.Error):
                strays = psutil.Process(self._child.pid).children(recursive=True)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        for stray in strays:
            with suppress(psutil.Error):
                stray.kill()
        self._watchdog.kill()
        self._watchdog.communicate()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(60)
