"""Lets webhooks, which GitHub waits ten seconds for, go ahead of the tasks that share their interpreter."""

import contextlib
import threading
from collections.abc import Iterator

_LONGEST_PAUSE = 0.2


class Rush:
    def __init__(self) -> None:
        self._under_way = 0
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def webhook(self) -> Iterator[None]:
        with self._changed:
            self._under_way += 1
        try:
            yield
        finally:
            with self._changed:
                self._under_way -= 1
                self._changed.notify_all()

    def give_way(self) -> None:
        """Pauses while webhooks pile up, but never for long."""
        with self._changed:
            if self._under_way > 1:
                self._changed.wait_for(lambda: not self._under_way, _LONGEST_PAUSE)
