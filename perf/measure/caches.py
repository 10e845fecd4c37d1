"""A compiler cache for each tree, case and mode, so that no two sides share what a cache key could miss."""

import os
import shutil
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from perf.case import Device
from perf.evidence import Order
from perf.measure.environment import user_cache
from perf.value import digest

KEPT_DAYS = 14


class Caches:
    """They last for one run. With `kept_for`, the folder that is being worked on, they serve its later runs too."""

    def __init__(self, scratch: Path, device: Device, kept_for: Path | None) -> None:
        self._device, self._kept_for = device, kept_for
        self._home = user_cache() / "compiled" if kept_for else scratch / "compiled"
        self._home.mkdir(parents=True, exist_ok=True)
        for folder in self._home.iterdir():
            with suppress(OSError):
                if folder.stat().st_mtime < time.time() - KEPT_DAYS * 86400:
                    shutil.rmtree(folder)

    def for_round(self, order: Order) -> tuple[list[Path], bool]:
        """A folder for each seat, and whether all are empty."""
        folders = []
        seen: Counter[tuple[str, str]] = Counter()
        for seat in order.seats:
            seen[seat.tree, seat.mode] += 1
            owner = [str(self._kept_for or seat.tree), order.case.key, seat.mode, seen[seat.tree, seat.mode]]
            folders.append(self._home / digest([self._device, *owner]))
        cold = order.cold or not any(folder.exists() for folder in folders)
        for folder in folders:
            if order.cold:
                shutil.rmtree(folder, ignore_errors=True)
            elif self._device == "cuda":  # it holds the autotuner's choices; Triton's binaries may stay
                shutil.rmtree(folder / "inductor", ignore_errors=True)
            folder.mkdir(exist_ok=True)
            os.utime(folder)
        return folders, cold
