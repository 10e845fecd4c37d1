"""Runs a command to its end, or to the end of its time or of the disk."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from drperf.perf.processes.handle import start
from drperf.perf.processes.output import OutputTail
from drperf.perf.processes.space import Space


class Ended(NamedTuple):
    """`status` is None where it was stopped: for the reason in `filling`, or else for its time."""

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
) -> Ended:
    """Raises OSError where it cannot start."""
    output, deadline = OutputTail(), time.monotonic() + seconds
    try:
        leash = start(command, folder, environment, output.pipe, mounts=mounts)
    finally:
        os.close(output.pipe)
    filling = None
    try:
        while (status := leash.wait(0.2)) is None:
            if (filling := space.filling()) or time.monotonic() > deadline or not is_wanted():
                break
    finally:
        leash.pull()
    return Ended(status, filling, output.text(folder))
