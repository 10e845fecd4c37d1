"""Finds the settings in which two versions of a case differ, to measure them side by side."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Versus

# They change how one workload is computed, and not what it is.
SETTINGS = ("backend", "dtype", "autocast", "matmul_precision", "compile", "torch_config", "env", "dynamic")
_LONGEST_LABEL = 300


def edited_settings(old: Sequence[Case], new: Sequence[Case], judged: Sequence[Case], tree: str) -> Iterator[Versus]:
    """Yield a comparison for each judged case whose settings a change edits. `old` and `new` are its two configs'."""
    before, after = ({case.name: case for case in cases} for cases in (old, new))
    for case in judged:
        if case.name in before and case.name in after and not case.command:
            was, now = (each[case.name].model_dump(include=set(SETTINGS)) for each in (before, after))
            edited = {name: now[name] for name in SETTINGS if now[name] != was[name]}
            if found := versus_of(case, case.changed(**edited, skipped=after[case.name].skipped), tree):
                yield found


def versus_of(case: Case, other: Case, tree: str) -> Versus | None:
    """Return the comparison of two versions of a case, or None if they are the same."""
    was, now = (
        _flattened(each.model_dump(mode="json", include={*SETTINGS, "args", "phase"})) for each in (case, other)
    )
    edits = [f"{key}={now.get(key)}" for key in {**now, **was} if was.get(key) != now.get(key)]
    return Versus(case=case.key, other=other, tree=tree, label=", ".join(edits)[:_LONGEST_LABEL]) if edits else None


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in settings.items():
        inner = "" if key == "torch_config" else f"{prefix}{key}."
        found |= _flattened(value, inner) if isinstance(value, dict) else {f"{prefix}{key}": value}
    return found
