"""Counts the seconds in the case's own code, so that the harness's share of a run can be told."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_seconds = 0.0


def add(seconds: float) -> None:
    global _seconds
    _seconds += seconds


@contextmanager
def counted() -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    finally:
        add(time.perf_counter() - started)


def take() -> float:
    """The seconds since the last time."""
    global _seconds
    taken, _seconds = _seconds, 0.0
    return taken
