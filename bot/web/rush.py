"""Lets webhooks, which GitHub waits ten seconds for, go ahead of the tasks that share their interpreter."""

import time

_LASTS = 0.01
_MOST_PAUSES = 50


class Rush:
    def __init__(self) -> None:
        self._until = 0.0

    def note_backlog(self) -> None:
        self._until = time.monotonic() + _LASTS

    def give_way(self) -> None:
        """Pauses while webhooks pile up, but never for long."""
        for _ in range(_MOST_PAUSES):
            if time.monotonic() >= self._until:
                return
            time.sleep(_LASTS)
