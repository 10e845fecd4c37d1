"""A compiler cache for each tree, case and mode, so that no two sides share what a cache key could miss."""

import shutil
from collections import Counter
from pathlib import Path

from drperf.perf.environments.cache import Cache
from drperf.perf.model.case import Device
from drperf.perf.model.evidence import RoundSpec
from drperf.perf.value import digest


class Caches:
    """They last for one run. With `kept_for`, the folder that is being worked on, they serve its later runs too."""

    def __init__(self, scratch: Path, kept: Cache, device: Device, kept_for: Path | None) -> None:
        self._scratch, self._kept, self._device, self._kept_for = scratch, kept, device, kept_for

    def for_round(self, order: RoundSpec) -> tuple[list[Path], bool]:
        """A folder for each seat, and whether all are empty."""
        folders = []
        seen: Counter[tuple[str, str]] = Counter()
        for seat in order.seats:
            seen[seat.tree, seat.mode] += 1
            owner = [str(self._kept_for or seat.tree), order.case.key, seat.mode, seen[seat.tree, seat.mode]]
            key = [self._device, *owner]
            home = self._kept.growing("compiled", key) if self._kept_for else self._scratch / digest(key)
            folders.append(home / "compiled")
        cold = order.cold or not any(folder.exists() for folder in folders)
        for folder in folders:
            if order.cold:
                shutil.rmtree(folder, ignore_errors=True)
            elif self._device == "cuda":  # it holds the autotuner's choices; Triton's binaries may stay
                shutil.rmtree(folder / "inductor", ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
        return folders, cold
