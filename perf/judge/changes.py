"""Judges a cell's costs: latency, compile time, memory, and the gap between its modes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.erratic import noisy_finding, with_twin
from drperf.perf.judge.estimate import Estimate, estimate
from drperf.perf.judge.explain import compile_phases
from drperf.perf.judge.noise import COUNTED
from drperf.perf.judge.sequential import GROSS, MAX_ROUNDS, Answer, SequentialRule
from drperf.perf.judge.series import Series, alike, gap_series, series, sides
from drperf.perf.model.case import Mode
from drperf.perf.model.comparison import Noise
from drperf.perf.model.findings import Verdict
from drperf.perf.model.metrics import BANDS, COSTS, METRICS, Metric
from drperf.perf.model.reasons import Reason, in_rounds

# The smallest compile-time change on the work clock, which is far steadier than wall time.
LEAST_WORK = 0.05
# A gap blocks only when unbacked itself is this much slower.
UNBACKED_SLOWER = math.log(1.01)
HISTORY_DF_FOR_ONE_ROUND = 9
# A round with an invalid timing is ignored once there are this many valid rounds for each.
GOOD_PER_IMPOSSIBLE = 3
_VERDICTS: dict[Answer, Verdict] = {
    "worse": "real",
    "better": "improved",
    "cleared": "unchanged",
    "noisy": "unstable",
    "open": "pending",
}


Accounted = Mapping[tuple[Mode, Metric], Sequence[Estimate]]


def change_finding(
    compared: CaseComparison, mode: Mode, metric: Metric, accounted: Accounted | None = None
) -> DraftFinding | None:
    """Judge one cost, or return None if no round compares it. Lower PRs' `accounted` changes are divided out."""
    divided = accounted.get((mode, metric), ()) if accounted else ()
    if metric == "gap":
        return _gap(compared, divided, accounted.get((mode, "latency"), ()) if accounted else ())
    old, new, cost = (compared.base, mode), (compared.head, mode), COSTS[metric]
    values = series(compared.rounds, metric, old, new)
    if lacking := _lacking(compared, mode, metric, len(values.old)):
        return lacking
    if not values.old:
        return None
    unit = _unit(compared, mode, metric)
    changes = values.changes
    found = estimate(changes, COUNTED if unit == "G instructions" else compared.prior(mode, metric)).less(divided)
    rule = _rule(compared, mode, metric, values.typical_old)
    if accounted is not None:
        rule = replace(rule, seeks_wins=False)
    answer = rule.answer(found, compared.last)
    least = min(changes) - sum(each.mean for each in divided)
    gross = GROSS * (0.8 if compared.last else 1)
    if (cost.is_timed or cost.needs_cold) and found.rounds >= 2 and least > max(gross, rule.threshold):
        return _draft(compared, mode, metric, values, found, rule, "worse")
    return _concluded(compared, mode, metric, values, found, rule, answer)


def _lacking(compared: CaseComparison, mode: Mode, metric: Metric, read: int) -> DraftFinding | None:
    """Return a finding if rounds ran but too few gave a value. `read` is the number that did."""
    cost = COSTS[metric]
    if read == len(compared.rounds) or not (cost.is_timed or (cost.needs_cold and not read)):
        return None
    ran = [(r, a, b) for r, a, b in sides(compared.rounds, (compared.base, mode), (compared.head, mode)) if alike(a, b)]
    values = [(getattr(a, cost.field), getattr(b, cost.field)) for _, a, b in ran]
    if cost.needs_cold:
        if any(taken.cold for taken, _, _ in ran) or not any(map(all, values)):
            return None
        return DraftFinding(mode, metric, "pending", Reason("no_cold_compile"), wants=compared.places(mode))
    if ran and not any(a.is_timed for _, a, _ in ran):
        return DraftFinding(mode, metric, "pending", Reason("untimed"), wants=compared.places(mode))
    due = sum(a.is_timed and pair != (None, None) for (_, a, _), pair in zip(ran, values, strict=True))
    if read < GOOD_PER_IMPOSSIBLE * (due - read):
        return DraftFinding(mode, metric, "no_result", Reason("impossible_timing"), due)
    return None


def _rule(compared: CaseComparison, mode: Mode, metric: Metric, old: float) -> SequentialRule:
    cost = COSTS[metric]
    least = LEAST_WORK if metric == "compile_time" and compared.case.compile_clock == "work" else cost.least_change
    threshold = math.log1p(max(compared.case.thresholds.of(metric), least / old))
    if cost.is_timed:
        return SequentialRule(
            threshold, compared.tests, screen=_screen(compared, mode) if metric in ("latency", *BANDS) else 2
        )
    if cost.needs_cold or cost.needs_warm:
        return SequentialRule(threshold, compared.tests, screen=1, confirm=3, lenient=True)
    return SequentialRule(threshold, compared.tests, screen=1, lenient=True)


def _screen(compared: CaseComparison, mode: Mode) -> int:
    history = compared.history(mode)
    known = history.noise.get("latency") if history else None
    return 1 if known and known.df >= HISTORY_DF_FOR_ONE_ROUND else 2


def _gap(
    compared: CaseComparison, divided: Sequence[Estimate], divided_latency: Sequence[Estimate]
) -> DraftFinding | None:
    values = gap_series(compared.rounds, compared.base, compared.head)
    unbacked = series(compared.rounds, "latency", (compared.base, "unbacked"), (compared.head, "unbacked"))
    if not values.old or not unbacked.old:
        return None
    priors = compared.prior("backed", "latency"), compared.prior("unbacked", "latency")
    prior = Noise(sd=math.hypot(*(p.sd for p in priors)) / math.sqrt(2), df=min(p.df for p in priors))
    found = estimate(values.changes, prior, processes=4).less(divided)
    itself = estimate(unbacked.changes, priors[1]).less(divided_latency)

    threshold = math.log1p(compared.case.thresholds.gap)
    headroom = math.log1p(compared.case.max_gap) - math.log(values.typical_old) if compared.case.max_gap else math.inf
    # `max_gap` lowers the threshold to the headroom between the base's gap and that limit.
    rule = SequentialRule(min(threshold, headroom) if headroom >= 0 and not divided else threshold, compared.tests)

    doubt = 0.5 if found.rounds < rule.confirm else 0
    not_slower = itself.mean + (0.5 if itself.rounds < rule.confirm else 0) * itself.se < UNBACKED_SLOWER
    surely_slower = itself.mean >= UNBACKED_SLOWER and rule.surely_above_zero(itself)
    # After crashes, unbacked can have more rounds than the gap, which needs all four workers.
    screen = 0 if compared.last else max(_screen(compared, "backed"), _screen(compared, "unbacked"))
    narrow = found.mean + doubt * found.se < rule.threshold
    answer: Answer = "open"
    if surely_slower and itself.change >= compared.case.thresholds.latency:
        # Latency already blocks this cell, so the gap adds no false positive and needs no more rounds.
        answer = "worse" if found.mean >= max(rule.threshold, found.margin(0.005)) else "cleared"
    elif surely_slower and found.mean >= rule.threshold and rule.surely_above_zero(found):
        answer = "worse"
    elif (not_slower and itself.rounds >= screen) or (narrow and found.rounds >= screen):
        answer = "better" if replace(rule, threshold=threshold).answer(found) == "better" else "cleared"
    elif found.rounds >= 2 and not divided and not divided_latency and min(values.changes + unbacked.changes) > GROSS:
        answer = "worse"
    elif found.rounds >= MAX_ROUNDS:
        answer = "noisy" if surely_slower or itself.interval[0] > UNBACKED_SLOWER else "cleared"

    draft = _concluded(compared, "unbacked", "gap", values, found, rule, answer)
    if draft.verdict == "real" and rule.threshold < threshold:
        return draft.because("past_max_gap", limit=compared.case.max_gap)
    if draft.verdict == "unchanged" and found.mean >= threshold and not surely_slower:
        return replace(draft, reason=Reason("gap_only", change=found.change))
    return draft


def _concluded(
    compared: CaseComparison,
    mode: Mode,
    metric: Metric,
    values: Series,
    found: Estimate,
    rule: SequentialRule,
    answer: Answer,
) -> DraftFinding:
    """Turn a rule's answer into a draft finding, allowing for quarantine and the base's own noise."""
    if quarantined := _quarantined(compared, mode, metric, values, found, rule, answer):
        return quarantined
    draft = _draft(compared, mode, metric, values, found, rule, "open" if answer == "noisy" else answer)
    if answer == "noisy":
        return noisy_finding(compared, draft, values, rule)
    return with_twin(compared, draft) if answer == "open" and rule.is_too_noisy(found) else draft


def _quarantined(
    compared: CaseComparison,
    mode: Mode,
    metric: Metric,
    values: Series,
    found: Estimate,
    rule: SequentialRule,
    answer: Answer,
) -> DraftFinding | None:
    """Return an `unstable` finding for a quarantined metric, unless the change far exceeds its known noise."""
    reason = compared.policy_quarantine(mode, metric)
    if reason is None or answer in ("cleared", "better") or (found.rounds < 2 and not compared.last):
        return None
    history = compared.history(mode)
    known = history.noise.get("latency" if metric == "gap" else metric) if history else None
    raised = replace(rule, threshold=max(3 * rule.threshold, 4 * known.sd if known else 0))
    if found.mean >= raised.threshold and (answer != "noisy" or raised.is_past_threshold(found)):
        return None
    return _draft(compared, mode, metric, values, found, raised, "noisy").quarantined(reason)


def _draft(
    compared: CaseComparison,
    mode: Mode,
    metric: Metric,
    values: Series,
    found: Estimate,
    rule: SequentialRule,
    answer: Answer,
) -> DraftFinding:
    spec = METRICS[metric]
    direction = f"{spec.direction[found.mean < 0]} {spec.of_what}".strip()
    reason = Reason("changed", size=abs(found.change), direction=direction, rounds=in_rounds(found.rounds))
    detectable = None
    if answer in ("noisy", "open"):
        detectable = rule.detectable(found)
        reason = reason.then("detectable", size=detectable) if answer == "noisy" else reason
    modes: tuple[Mode, ...] = ("backed", "unbacked") if metric == "gap" else (mode,)
    old = values.typical_old
    compiles_slower = metric == "compile_time" and answer == "worse"
    return DraftFinding(
        mode,
        metric,
        _VERDICTS[answer],
        reason,
        found.rounds,
        old,
        old * math.exp(found.mean),
        _unit(compared, mode, metric),
        found,
        detectable,
        wants=compared.places(*modes) if answer == "open" else frozenset(),
        phases=compile_phases(compared.rounds, (compared.base, mode), (compared.head, mode)) if compiles_slower else (),
    )


def _unit(compared: CaseComparison, mode: Mode, metric: Metric) -> str | None:
    if metric != "compile_time":
        return METRICS[metric].unit
    heads = (taken.by_place.get((compared.head, mode)) for taken in compared.rounds if taken.cold)
    return next((sample.compile_unit for sample in heads if sample and sample.compile_cost), "s")
