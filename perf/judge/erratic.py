"""Attributes excess noise to the base or the head, so that a PR cannot pass by making a cell noisy.

Raw timings also hold the machine's drift, so the base's noise is measured against a twin: a second worker of the base,
in the same round.
"""

from dataclasses import replace

from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.estimate import variance
from drperf.perf.judge.sequential import MAX_ROUNDS, SequentialRule
from drperf.perf.judge.series import Series, series
from drperf.perf.model.case import Mode
from drperf.perf.model.evidence import twin_of
from drperf.perf.model.metrics import Metric

# The ratio var(base vs twin) / var(head vs base) is 1 when both trees are equally noisy.
# At or above this ratio, after this many rounds with a twin, the noise is attributed to the base early.
EARLY_SHARE, EARLY_TWINS = 1 / 2, 8
# The head is blamed only after all rounds, and below this ratio (2.6 times the base's noise).
LEAST_SHARE, ENOUGH_TWINS = 1 / 4, 30


def with_twin(compared: CaseComparison, draft: DraftFinding) -> DraftFinding:
    """Request a twin of the base in the next round. A gap needs none, since drift cancels in it."""
    if draft.mode is None or draft.metric == "gap":
        return draft
    return replace(draft, wants=draft.wants | {twin_of((compared.base, draft.mode))})


def noisy_finding(
    compared: CaseComparison, still_open: DraftFinding, values: Series, rule: SequentialRule
) -> DraftFinding:
    """Resolve a "noisy" answer to `unstable`, `no_result`, or more rounds with a twin."""
    mode, metric, found = still_open.mode, still_open.metric, still_open.estimate
    assert mode and found
    ended = replace(
        still_open.because("detectable", size=rule.detectable(found)), verdict="no_result", wants=frozenset()
    )
    if rule.is_past_threshold(found):
        return ended.because("past_threshold")
    rounds, base_variance = _base_noise(compared, mode, metric, values)
    is_final = found.rounds >= MAX_ROUNDS and rounds >= ENOUGH_TWINS
    share = LEAST_SHARE if is_final else EARLY_SHARE
    if rounds >= EARLY_TWINS and base_variance >= share * variance(values.changes):
        known = compared.quarantine(mode, metric)
        return ended.quarantined(known) if known else replace(ended, verdict="unstable")
    if is_final:
        return ended.because("head_erratic")
    return with_twin(compared, still_open)


def _base_noise(compared: CaseComparison, mode: Mode, metric: Metric, values: Series) -> tuple[int, float]:
    """Return how many rounds measure the base's noise, and the variance of a base-to-base change."""
    if metric == "gap":
        return len(values.old), 2 * variance(values.old)
    base = compared.base, mode
    changes = series(compared.rounds, metric, base, twin_of(base)).changes
    return len(changes), variance(changes)
