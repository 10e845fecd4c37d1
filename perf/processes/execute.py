"""Runs a command until it exits, times out or fills the disk."""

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
    """Runs the command, then kills its descendants. Raises OSError if it cannot start."""
    output, deadline = OutputTail(), time.monotonic() + seconds
    try:
        handle = start(command, folder, environment, output.pipe, mounts=mounts)
    finally:
        os.close(output.pipe)
    filling = None
    try:
        while (status := handle.wait(0.2)) is None:
            if (filling := space.filling()) or time.monotonic() > deadline or not is_wanted():
                break
    finally:
        handle.pull()
    return Ended(status, filling, output.text(folder))
