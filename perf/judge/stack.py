"""Rulings on a PR that come from the stack under it: what it inherits, and small changes that add up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from perf.case import Metric, Mode
from perf.comparison import Pair
from perf.judge.changes import Accounted, change_ruling
from perf.judge.estimate import Estimate
from perf.judge.faults import fault_rulings
from perf.judge.own import unless_stuck
from perf.judge.question import Question
from perf.judge.ruling import Ruling
from perf.judge.series import sides

Below = Sequence[tuple[Pair, Sequence[Ruling]]]
_ACCOUNTED = ("real", "waived")


def with_stack(
    question: Question, pair: Pair, own: Sequence[Ruling], below: Below
) -> tuple[list[Ruling], list[Ruling]]:
    """The own rulings that stand, and those that the stack adds.

    `question` sets the head against the merge base; `below` has each lower PR's rulings, bottom first.
    """
    lower = [(under, ruling) for under, rulings in below for ruling in rulings if ruling.origin is None]
    rulings = [kept for ruling in own if (kept := _not_trunks(ruling, lower))]
    found: list[Ruling] = []
    if not pair.filtered and pair.merge_base not in (pair.base, pair.head):
        bases, heads = [*(p.base for p, _ in below), pair.base], [pair.merge_base, *(p.head for p, _ in below)]
        chained = bases == heads and not any(p.filtered for p, _ in below)
        found = list(_added_up(question, own, below, chained))
        if not chained:
            found += _unowned_faults(question, [*own, *(ruling for _, ruling in lower)])
            blamed = {(r.mode, r.metric) for r in found if r.verdict == "real"}
            rulings = [r for r in rulings if r.verdict != "broken_trunk" or (r.mode, r.metric) not in blamed]
    return rulings, [*(unless_stuck(question, replace(ruling, stack=True)) for ruling in found), *inherited(lower)]


def inherited(lower: Sequence[tuple[Pair, Ruling]]) -> Iterator[Ruling]:
    """Landing a PR lands those under it, so it cannot pass while one of them blocks or waits."""
    waiting: set[tuple[Mode | None, str]] = set()
    for under, ruling in lower:
        if ruling.verdict == "real":
            yield replace(ruling, verdict="inherited", origin=under)
        elif ruling.verdict in ("pending", "no_result") and (ruling.mode, ruling.verdict) not in waiting:
            waiting.add((ruling.mode, ruling.verdict))
            yield replace(ruling, origin=under, wants=frozenset(), reason=f"lower in the stack, {ruling.reason}")


def _not_trunks(ruling: Ruling, lower: Sequence[tuple[Pair, Ruling]]) -> Ruling | None:
    """A failure on both sides is not trunk's where a lower PR brought it."""
    if ruling.verdict == "broken_trunk":
        for under, cause in reversed(lower):
            if (cause.mode, cause.metric) == (ruling.mode, ruling.metric):
                if cause.verdict in ("real", "pending"):
                    return None
                if cause.verdict == "waived":
                    return replace(cause, origin=under, wants=frozenset())
    return ruling


def _unowned_faults(question: Question, known: Sequence[Ruling]) -> Iterator[Ruling]:
    """Where the PRs do not chain up from the merge base, a fault can come from a commit that is in none of them."""
    owned = {(r.mode, r.metric) for r in known if r.verdict in (*_ACCOUNTED, "pending", "flaky", "unstable")}
    for mode in question.case.running_modes:
        for ruling in fault_rulings(question, mode):
            if ruling.verdict in ("real", "pending") and (mode, ruling.metric) not in owned:
                yield ruling


def _added_up(question: Question, own: Sequence[Ruling], below: Below, chained: bool) -> Iterator[Ruling]:
    modes = question.case.running_modes
    keys: list[tuple[Mode, Metric]] = [(mode, metric) for mode in modes for metric in question.case.metrics]
    if question.case.has_gap:
        keys.append(("unbacked", "gap"))
    divided: dict[tuple[Mode, Metric], list[Estimate]] = {}
    for mode, metric in keys:
        steps = [
            [r for r in rulings if (r.mode, r.metric) == (mode, metric) and r.origin is None]
            for rulings in (*(rulings for _, rulings in below), own)
        ]
        accounted = [[r for r in step if r.verdict in _ACCOUNTED and r.estimate] for step in steps]
        divided[mode, metric] = [r.estimate for step in accounted for r in step if r.estimate]
        if chained and (accounted[-1] or (steps[-1] and _all_accounted(accounted[:-1]))):
            # What is left is this PR's own change, or what the PR under it was judged on.
            continue
        unsettled = any(r.wants for step in steps for r in step)
        if ruling := _residual(question, mode, metric, divided, unsettled):
            yield ruling


def _all_accounted(accounted: Sequence[Sequence[Ruling]]) -> bool:
    """Whether every lower PR's change is divided out, by its own finding or by a stack finding at or above it."""
    for step in reversed(accounted):
        if not step:
            return False
        if any(ruling.stack for ruling in step):
            break
    return True


def _residual(question: Question, mode: Mode, metric: Metric, divided: Accounted, unsettled: bool) -> Ruling | None:
    ruling = change_ruling(question, mode, metric, divided)
    if ruling is None:
        if metric == "latency" and not sides(question.rounds, (question.base, mode), (question.head, mode)):
            return Ruling(mode, metric, "pending", "the stack has not been measured", wants=question.places(mode))
        return None
    ruling = replace(ruling, reason=f"with the stack under it, {ruling.reason}")
    if ruling.verdict == "improved" or (
        ruling.wants and ruling.rounds > 1 and ruling.estimate and ruling.estimate.mean < 0
    ):
        return replace(ruling, verdict="unchanged", wants=frozenset(), detectable=None)
    if unsettled and ruling.verdict != "unchanged":
        # It may all turn out to be one PR's own change, so only screening is worth a round yet.
        screening = metric == "latency" and ruling.rounds < 2
        return replace(ruling, verdict="pending", wants=ruling.wants if screening else frozenset())
    return ruling
