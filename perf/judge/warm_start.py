"""Judges the warm start: the first call of a new process whose compile cache is filled."""

from collections.abc import Sequence
from dataclasses import replace

from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.changes import change_finding
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.series import alike, sides
from drperf.perf.model.case import Mode
from drperf.perf.model.evidence import Sample
from drperf.perf.model.reasons import Reason

# Untimed rounds without a reading, after which none is expected.
_MOST_TRIES = 3


def warm_start_finding(compared: CaseComparison, mode: Mode) -> DraftFinding | None:
    """It is read from rounds that run anyway. A cell that they do not read gets an untimed round for it."""
    both = sides(compared.rounds, (compared.base, mode), (compared.head, mode))
    ran = [(old, new) for _, old, new in both if alike(old, new)]
    bypass = _new_bypass(ran)
    if found := change_finding(compared, mode, "warm_start"):
        cause = bypass or _new_miss(ran)
        if cause and found.verdict in ("unchanged", "improved"):
            return replace(found, notes=(str(cause),))
        return found.because("with_cause", cause=cause) if cause else found
    tries = sum(not (taken.cold or new.is_timed) for taken, _, new in both)
    is_wanted = any(old.caches and new.caches for old, new in ran) or "warm_start" in compared.case.metrics
    if is_wanted and tries < _MOST_TRIES and any(old.compile_s and new.compile_s for old, new in ran):
        return DraftFinding(mode, "warm_start", "pending", Reason("no_warm_start"), wants=compared.places(mode))
    return None


def _new_bypass(ran: Sequence[tuple[Sample, Sample]]) -> Reason | None:
    for old, new in ran:
        if old.caches and new.caches and len(new.caches.bypassed) > len(old.caches.bypassed):
            why = next((each for each in new.caches.bypassed if each not in old.caches.bypassed), "")
            return Reason("cache_bypassed", why=why[:400])
    return None


def _new_miss(ran: Sequence[tuple[Sample, Sample]]) -> Reason | None:
    for old, new in ran:
        is_warm = old.warm_start_s is not None and new.warm_start_s is not None
        if is_warm and old.caches and new.caches and (missed := set(new.caches.missed) - set(old.caches.missed)):
            return Reason("cache_missed", caches=" and ".join(sorted(missed)))
    return None
