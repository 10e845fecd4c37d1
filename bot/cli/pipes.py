"""Lets a command finish after its reader has left, as in `drperf compare | head -1`.

Python, click and rich would each stop it with exit status 1, which means that a finding blocks.
"""

import io
import sys
from typing import Any, TextIO


class _Pipe(io.FileIO):
    """A file that discards writes once its reader has closed the pipe."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except ConnectionError:
            return len(data)


def survive_closed_pipes() -> None:
    """Make stdout and stderr ignore a closed pipe. Streams that a caller has replaced are left alone."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout is sys.__stdout__:
        sys.stdout = _reopened(sys.stdout)
    if isinstance(sys.stderr, io.TextIOWrapper) and sys.stderr is sys.__stderr__:
        sys.stderr = _reopened(sys.stderr)


def _reopened(stream: io.TextIOWrapper) -> TextIO:
    stream.flush()
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True)
