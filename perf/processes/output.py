"""Keeps the tail of a process's output, in bounded memory."""

import os
import threading
from pathlib import Path

OUTPUT_TAIL = 8000


class OutputTail:
    """Drains a pipe in a thread. The caller closes `pipe`, the write end, once the process has its copy."""

    def __init__(self) -> None:
        self._tail = b""
        ours, self.pipe = os.pipe()
        self._reader = threading.Thread(target=self._keep_tail, args=(ours,), daemon=True)
        self._reader.start()

    def text(self, folder: Path) -> str:
        """The tail, once the process has exited. `folder` is cut from paths, so that they match across trees."""
        self._reader.join(5)
        return self._tail.decode(errors="replace").replace(f"{folder}/", "").strip()

    def _keep_tail(self, ours: int) -> None:
        with os.fdopen(ours, "rb", buffering=0) as pipe:
            while chunk := pipe.read(2**16):
                self._tail = (self._tail + chunk)[-OUTPUT_TAIL:]
