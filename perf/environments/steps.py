"""Runs a step of preparing a tree. It may be PR code, so it gets no credentials, and its time and output are capped."""

import os
import re
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

from drperf.perf.environments.confined import cache_variables
from drperf.perf.environments.site import Unusable, infra_error
from drperf.perf.processes.credentials import without_credentials
from drperf.perf.processes.execute import execute
from drperf.perf.processes.sandbox import NO_GRANTS, Grants, current_isolation
from drperf.perf.processes.scratch import scratch_folder
from drperf.perf.processes.space import Space

_MACHINE_LACKS = re.compile(
    r"No space left on device|Disk quota exceeded|Cannot allocate memory|Killed signal terminated|^Killed$"
    r"|Could not resolve host|Temporary failure in name resolution|Name or service not known|Network is unreachable"
    r"|Failed to establish a new connection|Connection timed out|Read timed out|No module named pip$"
)
_ERROR_LINE = re.compile(r"error( at\b.*)?:", re.I)


class StepFailed(Unusable):
    """The step's command exited with an error, which the tree may have caused."""


def step_variables() -> dict[str, str]:
    """Our environment, less credentials and the variables that would redirect pip, uv or git."""
    elsewhere = {"PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PIP_PYTHON", "UV_PYTHON", "UV_SYSTEM_PYTHON"}
    dropped = elsewhere | {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"}
    return {name: value for name, value in without_credentials(os.environ).items() if name not in dropped}


def run_step(
    title: str,
    command: Sequence[str],
    folder: Path | None,
    variables: Mapping[str, str],
    seconds: float,
    grants: Grants = NO_GRANTS,
) -> None:
    """Runs a command in `folder` or an empty one. `title` starts a failure's message, as in "The build"."""
    with scratch_folder() as scratch:
        environment = {**step_variables(), "GIT_TERMINAL_PROMPT": "0", "TMPDIR": str(scratch), **variables}
        if current_isolation():
            environment |= cache_variables(scratch / "cache")
        grants += Grants(write=(scratch,))
        space = Space([scratch, folder or scratch])
        status, filling, log = execute(command, folder or scratch, environment, seconds, space, grants=grants)
    if status is None:
        why = filling or f"did not end within {seconds:g} s. Raise `environment.timeout`."
        raise infra_error(f"{title} {why}", log=log or None)
    if status:
        raise _failure(title, status, log)


def _failure(title: str, status: int, log: str) -> Unusable:
    lines = [line.strip()[:300] for line in log.splitlines() if line.strip()]
    if lack := next(filter(_MACHINE_LACKS.search, lines), None):
        return infra_error(f"{title} failed for a lack of this machine's: {lack}", log=log)
    if status in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return infra_error(f"{title} was killed, perhaps for lack of memory.", log=log or None)
    last = lines[-1] if lines else "it printed nothing"
    error_line = next(filter(_ERROR_LINE.search, lines), last)
    failure = infra_error(f"{title} failed with status {status}: {error_line}", log=log or None)
    # The shell's statuses for a program that is not installed or cannot be run.
    return failure if status in (126, 127) else StepFailed(failure.fault)
