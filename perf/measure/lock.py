"""One lock per device, across processes: compiles on the CPU may overlap each other, but never a timing."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from perf.measure.environment import user_cache


class DeviceLock:
    """Everyone enters through a gate. Whoever needs the device alone keeps it shut, so is not overtaken."""

    def __init__(self, name: str, on_wait: Callable[[], None]) -> None:
        folder = Path(os.environ.get("DRPERF_LOCK_DIR") or user_cache() / "locks")
        self._name = folder / name
        self._on_wait = on_wait

    @contextmanager
    def hold(self, alone: bool) -> Iterator[None]:
        self._name.parent.mkdir(parents=True, exist_ok=True)
        gate = FileLock(self._name.with_suffix(".gate"))
        with ExitStack() as held:
            try:
                gate.acquire(timeout=1)
            except Timeout:
                self._on_wait()
                gate.acquire()
            held.callback(gate.release)
            room = held.enter_context(self._name.with_suffix(".room").open("w"))
            try:
                fcntl.flock(room, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            except BlockingIOError:
                self._on_wait()
                fcntl.flock(room, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            if not alone:
                gate.release()
            yield
