"""Judges new guards that would make a backed mode recompile at sizes that no probe covers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from drperf.perf.judge import signature
from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.repeats import weigh
from drperf.perf.model.case import Mode
from drperf.perf.model.evidence import Limit, Sample, Trial
from drperf.perf.model.reasons import Reason, in_rounds

# Each is tried at up to four sizes, and each size costs an eager call and a compiled one.
MOST_GUARDS = 4


def guard_finding(compared: CaseComparison, mode: Mode, ran: Sequence[tuple[Sample, Sample]]) -> DraftFinding | None:
    """Run both sides at sizes that fail a new guard, and report it if only the head recompiles."""
    suspects = _suspects(compared, mode)
    if not suspects or any(old.shapes == "eager" for old, _ in ran):
        return None
    waiting = DraftFinding(mode, "shapes", "pending", Reason("guard_untried"), len(ran))
    waiting = replace(waiting, wants=compared.places(mode))
    untried = []
    for limit in suspects:
        trials = [(a, b) for old, new in ran if (a := _trial(old, limit)) and (b := _trial(new, limit))]
        if not trials:
            untried.append(limit.sizes)
        sign = f"guard: {signature.normalise(limit.fault.expression or '')}"
        base = [None if a.result == "served" else sign for a, _ in trials]
        head = [sign if b.result == "refused" else None for _, b in trials]
        if not any(head) or all(base):
            continue
        weighed = weigh(base, head, None, quarantined=compared.policy_quarantine(mode, "shapes") is not None)
        at = ", ".join(f"{name}={value}" for name, value in limit.sizes.items())
        reason = Reason("new_guard", guard=limit.fault.expression, sizes=at, rounds=in_rounds(len(trials)))
        fault = limit.fault.model_copy(update={"message": str(reason)})
        found = replace(
            waiting, verdict=weighed.verdict, reason=reason, rounds=len(trials), fault=fault, signature=sign
        )
        found = replace(found, old=f"one graph at {at}", new="compiles again", sizes=(limit.sizes,))
        return found if weighed.is_open else replace(found, wants=frozenset(), sizes=())
    return replace(waiting, sizes=tuple(untried)) if untried else None


def _suspects(compared: CaseComparison, mode: Mode) -> list[Limit]:
    """Return the head's new guards, once per failing size not known to fail on the base. Nearest sizes first."""
    old, new = (_limits(compared, tree, mode) for tree in (compared.base, compared.head))
    known = [sizes for each in old for sizes in (each.sizes, *each.further)]
    texts = {each.fault.expression for each in old}
    by_guard = (
        [Limit(sizes=sizes, fault=each.fault) for sizes in (each.sizes, *each.further) if sizes not in known]
        for each in new
        if each.fault.expression not in texts
    )
    return [each for row in zip_longest(*list(filter(None, by_guard))[:MOST_GUARDS]) for each in row if each]


def _limits(compared: CaseComparison, tree: str, mode: Mode) -> tuple[Limit, ...]:
    samples = (taken.by_place.get((tree, mode)) for taken in compared.rounds)
    return next((sample.limits for sample in samples if sample and sample.limits), ())


def _trial(sample: Sample, limit: Limit) -> Trial | None:
    return next((each for each in sample.trials if each.sizes == limit.sizes), None)
