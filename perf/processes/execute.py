"""Runs a command until it exits, times out or fills the disk."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from drperf.perf.processes.handle import start
from drperf.perf.processes.output import OutputTail
from drperf.perf.processes.sandbox import NO_GRANTS, Grants
from drperf.perf.processes.space import Space


class ExecutionResult(NamedTuple):
    """`status` is None if it was killed: it filled the disk (`filling` is the message), timed out or was cancelled."""

    status: int | None
    filling: str | None
    log: str


def execute(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    seconds: float,
    space: Space,
    is_wanted: Callable[[], bool] = lambda: True,
    mounts: Sequence[Path] = (),
    grants: Grants = NO_GRANTS,
) -> ExecutionResult:
    """Runs the command, then kills its descendants. Raises OSError if it cannot start."""
    output, deadline = OutputTail(), time.monotonic() + seconds
    try:
        handle = start(command, folder, environment, output.pipe, mounts=mounts, grants=grants)
    finally:
        os.close(output.pipe)
    filling = None
    try:
        while (status := handle.wait(0.2)) is None:
            if (filling := space.filling()) or time.monotonic() > deadline or not is_wanted():
                break
    finally:
        handle.kill()
    return ExecutionResult(status, filling, output.text(folder))
