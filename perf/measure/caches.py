"""A compiler cache for each tree, case and mode. A shared one could hide a change that its keys miss."""

import shutil
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from drperf.perf.environments.cache import Cache
from drperf.perf.measure.device_kind import DeviceKind
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.evidence import RoundSpec, Sample, Variant
from drperf.perf.value import digest

SharedCache = Callable[[Case, Mode, str], Path | None]
"""Gives the folder in which later runs find the cache of a case, mode and tree, if they may."""


class CompileCaches:
    """The caches last for one run, unless `shared` gives a folder or `kept_for` names the user's working folder."""

    def __init__(
        self, scratch: Path, kept: Cache, device: DeviceKind, kept_for: Path | None, shared: SharedCache | None
    ) -> None:
        self._scratch, self._kept, self._device, self._kept_for = scratch, kept, device, kept_for
        self._shared = shared
        self._filled: set[Path] = set()

    def for_round(self, round_spec: RoundSpec, private: Mapping[str, Path]) -> tuple[list[Path], bool]:
        """Returns a cache folder for each worker, and whether all of them are cold.

        `private` has the folder of each isolated tree. Its caches go directly in it, where no symlink is on the way.
        """
        folders = []
        seen: Counter[tuple[str, str]] = Counter()
        for spec in round_spec.workers:
            program = spec.mode if spec.variant == Variant() else f"{spec.mode} {digest(spec.variant.model_dump())}"
            seen[spec.tree, program] += 1
            owner = [str(self._kept_for or spec.tree), round_spec.case_of(spec).key, program, seen[spec.tree, program]]
            key = [self._device.name, *owner]
            home = self._kept.growing("compiled", key) if self._kept_for else self._scratch / digest(key)
            is_plain = program == spec.mode and seen[spec.tree, program] == 1 and not (spec.records or spec.diagnoses)
            if self._shared and is_plain:
                home = self._shared(round_spec.case_of(spec), spec.mode, spec.tree) or home
            folders.append(private[spec.tree] / digest(key) if spec.tree in private else home / "compiled")
        cold = round_spec.cold or not any(folder.exists() for folder in folders)
        for folder in folders:
            if round_spec.cold or folder.is_symlink():
                self.discard([folder])
            elif self._device.must_retune and round_spec.fresh and not round_spec.warm:
                shutil.rmtree(folder / "inductor", ignore_errors=True)  # it holds the autotuner's choices
                self._filled.discard(folder)
            if not folder.exists():
                self._filled.discard(folder)
            folder.mkdir(parents=True, exist_ok=True)
        return folders, cold

    def with_warm_start(self, sample: Sample, folder: Path) -> Sample:
        """Returns the sample of the worker that used this cache, with its warm start if this run had filled it."""
        if sample.compile_s is None:
            return sample
        was_filled = folder in self._filled
        self._filled.add(folder)
        return sample.model_copy(update={"warm_start_s": sample.compile_s}) if was_filled else sample

    def discard(self, folders: Sequence[Path]) -> None:
        """Removes caches, so that the next round of their workers counts as cold."""
        for folder in folders:
            folder.unlink() if folder.is_symlink() else shutil.rmtree(folder, ignore_errors=True)
