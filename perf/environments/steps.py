"""Runs a step of preparing a tree. It may be PR code, so it gets no credentials, and its time and output are capped."""

import contextlib
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from perf.environments.site import Unusable, cannot
from perf.measure.environment import without_credentials
from perf.watchdog import watch_over

OUTPUT_TAIL = 8000
_MACHINE_LACKS = re.compile(
    r"No space left on device|Disk quota exceeded|Cannot allocate memory|Killed signal terminated|^Killed$"
    r"|Could not resolve host|Temporary failure in name resolution|Name or service not known|Network is unreachable"
    r"|Failed to establish a new connection|Connection timed out|Read timed out|No module named pip$"
)
_TELLING = re.compile(r"error( at\b.*)?:", re.I)


class StepFailed(Unusable):
    """The step ran and failed by itself, which the tree may have caused."""


def step_variables() -> dict[str, str]:
    """Ours, less the credentials and whatever would send an installation elsewhere or point git at a repository."""
    elsewhere = {"PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PIP_PYTHON", "UV_PYTHON", "UV_SYSTEM_PYTHON"}
    dropped = elsewhere | {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"}
    return {name: value for name, value in without_credentials(os.environ).items() if name not in dropped}


def run_step(title: str, command: Sequence[str], folder: Path, variables: Mapping[str, str], seconds: float) -> None:
    """`title` starts the message of a failure, as in "The build"."""
    process = subprocess.Popen(
        command,
        cwd=folder,
        env={**step_variables(), "GIT_TERMINAL_PROMPT": "0", **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    # No build may go on writing into a cache entry whose lock is gone.
    with process, watch_over(process.pid) as dog:
        try:
            tail = _follow(process, time.monotonic() + seconds)
            status = process.poll()
        finally:
            _stop(process)
            dog.kill()
    log = tail.decode(errors="replace").replace(f"{folder}/", "").strip()
    if status is None:
        raise cannot(f"{title} did not end within {seconds:g} s. Raise `environment.timeout`.", log=log or None)
    if status:
        raise _failure(title, status, log)


def _follow(process: subprocess.Popen[bytes], deadline: float) -> bytes:
    """The end of its output. A server that it left behind may hold the pipe open, so the pipe's end is not awaited."""
    assert process.stdout
    tail = b""
    poller = select.poll()
    poller.register(process.stdout, select.POLLIN)
    while (left := deadline - time.monotonic()) > 0:
        has_ended = process.poll() is not None
        if poller.poll(0 if has_ended else 100):
            if not (chunk := os.read(process.stdout.fileno(), 2**20)):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(left)
                break
            tail = (tail + chunk)[-OUTPUT_TAIL:]
        if has_ended:
            break
    return tail


def _stop(process: subprocess.Popen[bytes]) -> None:
    strays = []
    if process.returncode is None:
        with contextlib.suppress(psutil.Error):
            strays = psutil.Process(process.pid).children(recursive=True)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    for stray in strays:
        with contextlib.suppress(psutil.Error):
            stray.kill()


def _failure(title: str, status: int, log: str) -> Unusable:
    lines = [line.strip()[:300] for line in log.splitlines() if line.strip()]
    if lack := next(filter(_MACHINE_LACKS.search, lines), None):
        return cannot(f"{title} failed for a lack of this machine's: {lack}", log=log)
    if status in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return cannot(f"{title} was killed, perhaps for lack of memory.", log=log or None)
    last = lines[-1] if lines else "it printed nothing"
    telling = next(filter(_TELLING.search, lines), last)
    failure = cannot(f"{title} failed with status {status}: {telling}", log=log or None)
    # The shell's statuses for a program that is not installed or cannot be run.
    return failure if status in (126, 127) else StepFailed(failure.fault)
