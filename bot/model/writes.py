"""How urgent a write to GitHub is."""

from enum import IntEnum


class WritePriority(IntEnum):
    WITHDRAWAL = -1
    """It takes back a pass."""
    COMMAND = 0
    VERDICT = 1
    DISPATCH = 2
    COMMENT = 3
    PROGRESS = 4
