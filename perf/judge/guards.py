"""The ruling on guards that would make backed mode compile again, at sizes that no probe has."""

from collections.abc import Sequence
from dataclasses import replace

from drperf.perf.judge import signature
from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.draft import DraftFinding, in_rounds
from drperf.perf.judge.repeats import weigh
from drperf.perf.model.evidence import Limit, Sample, Trial

# Each size that is tried costs an eager call and a compiled one.
MOST_TRIED = 4


def guard_ruling(question: CaseComparison, ran: Sequence[tuple[Sample, Sample]]) -> DraftFinding | None:
    """A guard's text does not decide. Both sides are run at a size that fails it, and only the base may serve it."""
    suspects = _suspects(question)
    if not suspects or any(old.shapes in ("specialized", "eager") for old, _ in ran):
        return None
    waiting = DraftFinding("backed", "shapes", "pending", "a new guard has not been tried yet", len(ran))
    waiting = replace(waiting, wants=question.places("backed"), sizes=tuple(each.sizes for each in suspects))
    untried = False
    for limit in suspects:
        trials = [(a, b) for old, new in ran if (a := _trial(old, limit)) and (b := _trial(new, limit))]
        untried |= not trials
        sign = f"guard: {signature.normalise(limit.fault.expression or '')}"
        base = [None if a.result == "served" else sign for a, _ in trials]
        head = [sign if b.result == "refused" else None for _, b in trials]
        if not any(head) or all(base):
            continue
        weighed = weigh(base, head, None, quarantined=question.policy_quarantine("backed", "shapes") is not None)
        at = ", ".join(f"{name}={value}" for name, value in limit.sizes.items())
        reason = f"a new guard, {limit.fault.expression}, makes it compile again at {at} {in_rounds(len(trials))}"
        fault = limit.fault.model_copy(update={"message": reason})
        found = replace(
            waiting, verdict=weighed.verdict, reason=reason, rounds=len(trials), fault=fault, signature=sign
        )
        found = replace(found, old=f"one graph at {at}", new="compiles again", sizes=(limit.sizes,))
        return found if weighed.is_open else replace(found, wants=frozenset(), sizes=())
    return waiting if untried else None


def _suspects(question: CaseComparison) -> list[Limit]:
    """The head's guards that fail at a size where none of the base's is known to."""
    old, new = (_limits(question, tree) for tree in (question.base, question.head))
    known = [each.sizes for each in old]
    return [each for each in new if each.sizes not in known][:MOST_TRIED]


def _limits(question: CaseComparison, tree: str) -> tuple[Limit, ...]:
    samples = (taken.by_place.get((tree, "backed")) for taken in question.rounds)
    return next((sample.limits for sample in samples if sample and sample.limits), ())


def _trial(sample: Sample, limit: Limit) -> Trial | None:
    return next((each for each in sample.trials if each.sizes == limit.sizes), None)
