"""Counts the seconds spent in the case's own code, to tell them from the harness's overhead."""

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
    """Returns the seconds since the last call."""
    global _seconds
    taken, _seconds = _seconds, 0.0
    return taken
