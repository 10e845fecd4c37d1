"""One lock per device, across processes: compiles on the CPU may overlap each other, but never a timing."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from drperf.perf.environments.cache import user_cache
from drperf.perf.errors import InputError


class DeviceLock:
    """A readers-writer lock. All enter through a gate, which a writer keeps shut so that it does not starve."""

    def __init__(self, name: str, on_wait: Callable[[], None]) -> None:
        folder = Path(os.environ.get("DRPERF_LOCK_DIR") or user_cache() / "locks")
        self._name = folder / name
        self._on_wait = on_wait

    @contextmanager
    def hold(self, exclusive: bool) -> Iterator[None]:
        with ExitStack() as held:
            gate = held.enter_context(self._locked(".gate", fcntl.LOCK_EX))
            held.enter_context(self._locked(".room", fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH))
            if not exclusive:
                fcntl.flock(gate, fcntl.LOCK_UN)
            yield

    @contextmanager
    def _locked(self, suffix: str, how: int) -> Iterator[int]:
        file = self._open(self._name.with_suffix(suffix))
        try:
            try:
                fcntl.flock(file, how | fcntl.LOCK_NB)
            except BlockingIOError:
                self._on_wait()
                fcntl.flock(file, how)
            yield file
        finally:
            os.close(file)

    @staticmethod
    def _open(path: Path) -> int:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Another user's file can only be read. That is enough for a lock, except over NFS.
            with suppress(PermissionError):
                return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            return os.open(path, os.O_RDONLY)
        except OSError as error:
            fix = "Set DRPERF_LOCK_DIR to a folder that you may write in."
            raise InputError(f"The device lock {path} cannot be opened: {error.strerror}. {fix}") from error
