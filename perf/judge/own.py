"""Every ruling on one case between a PR's base and its head. Each metric is judged alone."""

from collections.abc import Iterator
from statistics import median

from perf.case import Mode
from perf.judge.changes import change_ruling
from perf.judge.faults import fault_rulings, machine_fault
from perf.judge.question import Question
from perf.judge.ruling import Ruling
from perf.judge.series import sides

# Crashes and timings together never need more. It also ends a cell whose two sides are seldom both alive.
MAX_ROUNDS_OF_A_CELL = 60


def own_rulings(question: Question) -> list[Ruling]:
    case = question.case
    rulings = [Ruling(mode, "status", "skipped", reason) for mode, reason in case.skipped.items()]
    if question.base == question.head:
        same = "both sides are the same tree"
        return rulings + [Ruling(mode, "status", "unchanged", same) for mode in case.running_modes]
    for mode in case.running_modes:
        rulings += fault_rulings(question, mode)
        rulings += _costs(question, mode)
    if gap := change_ruling(question, "unbacked", "gap") if case.has_gap else None:
        rulings.append(gap)
    return [unless_stuck(question, ruling) for ruling in rulings]


def unless_stuck(question: Question, ruling: Ruling) -> Ruling:
    """Gives up on a ruling that more rounds would not settle."""
    if not ruling.wants:
        return ruling
    shared = [taken for taken in question.rounds if ruling.wants <= taken.by_place.keys()]
    faults = [
        next(filter(None, (machine_fault(taken.by_place[p]) for p in ruling.wants)), None) for taken in shared[-2:]
    ]
    if len(faults) == 2 and faults[0] and faults[1]:
        return ruling.given_up(f"the runner cannot measure it: {faults[1].message}")
    if len(shared) >= MAX_ROUNDS_OF_A_CELL:
        return ruling.given_up(f"{len(shared)} rounds did not settle it")
    return ruling


def _costs(question: Question, mode: Mode) -> Iterator[Ruling]:
    base, head = (question.base, mode), (question.head, mode)
    ran = [(r, old, new) for r, old, new in sides(question.rounds, base, head) if old.status == new.status == "ok"]
    if not ran:
        return
    _, old, new = ran[-1]
    if all(a.inputs != b.inputs for _, a, b in ran):
        reason = f"the inputs differ, so the timings cannot be compared: {old.inputs} on the base, now {new.inputs}"
        yield Ruling(mode, "latency", "no_result", reason, len(ran), old.inputs, new.inputs, signature=f"{new.inputs}")
    elif all(a.shapes != b.shapes for _, a, b in ran):
        timed = [r.latency_ms for r, _, _ in ran if base in r.latency_ms and head in r.latency_ms]
        before, after = (median([ms[place] for ms in timed]) if timed else None for place in (base, head))
        reason = f"shown, not judged: the base is {old.shapes} and the head is {new.shapes}"
        yield Ruling(mode, "latency", "skipped", reason, len(ran), before, after, "ms")
    else:
        yield from filter(None, (change_ruling(question, mode, metric) for metric in question.case.metrics))
