"""Rulings on a PR that come from the stack under it: what it inherits, and small changes that add up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.changes import Accounted, change_ruling
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.estimate import Estimate
from drperf.perf.judge.faults import fault_rulings
from drperf.perf.judge.own import unless_stuck
from drperf.perf.judge.sequential import PATIENCE
from drperf.perf.judge.series import alike, sides
from drperf.perf.model.case import Metric, Mode
from drperf.perf.model.comparison import Pair

Below = Sequence[tuple[Pair, Sequence[DraftFinding]]]
_ACCOUNTED = ("real", "waived")


def with_stack(
    question: CaseComparison, pair: Pair, own: Sequence[DraftFinding], below: Below
) -> tuple[list[DraftFinding], list[DraftFinding]]:
    """The own rulings that stand, and those that the stack adds.

    `question` sets the head against the merge base; `below` has each lower PR's rulings, bottom first.
    """
    lower = [(under, ruling) for under, rulings in below for ruling in rulings if ruling.origin is None]
    rulings = [kept for ruling in own if (kept := _not_trunks(ruling, lower))]
    found: list[DraftFinding] = []
    if not pair.filtered and pair.merge_base not in (pair.base, pair.head):
        bases, heads = [*(p.base for p, _ in below), pair.base], [pair.merge_base, *(p.head for p, _ in below)]
        chained = bases == heads and not any(p.filtered for p, _ in below)
        found = list(_added_up(question, own, below, chained))
        if not chained:
            unowned = _unowned_faults(question, [*own, *(ruling for _, ruling in lower)])
            found += [unless_stuck(question, ruling) for ruling in unowned]
            blamed = {(r.mode, r.metric) for r in found if r.verdict == "real"}
            rulings = [r for r in rulings if r.verdict != "broken_trunk" or (r.mode, r.metric) not in blamed]
    return rulings, [*(replace(ruling, stack=True) for ruling in found), *inherited(lower)]


def inherited(lower: Sequence[tuple[Pair, DraftFinding]]) -> Iterator[DraftFinding]:
    """Landing a PR lands those under it, so it cannot pass while one of them blocks or waits."""
    waiting: set[tuple[Mode | None, str]] = set()
    for under, ruling in lower:
        if ruling.verdict == "real":
            yield inherit(ruling, under)
        elif ruling.verdict in ("pending", "no_result") and (ruling.mode, ruling.verdict) not in waiting:
            waiting.add((ruling.mode, ruling.verdict))
            yield replace(inherit(ruling, under), wants=frozenset(), reason=f"lower in the stack, {ruling.reason}")


def inherit(ruling: DraftFinding, under: Pair) -> DraftFinding:
    """Return a lower PR's finding as it stands on a PR above: `real` becomes `inherited`, and the rest stay."""
    return replace(ruling, verdict="inherited" if ruling.verdict == "real" else ruling.verdict, origin=under)


def _not_trunks(ruling: DraftFinding, lower: Sequence[tuple[Pair, DraftFinding]]) -> DraftFinding | None:
    """A failure on both sides is not trunk's where a lower PR brought it."""
    if ruling.verdict == "broken_trunk":
        for under, cause in reversed(lower):
            if (cause.mode, cause.metric) == (ruling.mode, ruling.metric):
                if cause.verdict in ("real", "pending"):
                    return None
                if cause.verdict == "waived":
                    return replace(cause, origin=under, wants=frozenset())
    return ruling


def _unowned_faults(question: CaseComparison, known: Sequence[DraftFinding]) -> Iterator[DraftFinding]:
    """Where the PRs do not chain up from the merge base, a fault can come from a commit that is in none of them."""
    owned = {(r.mode, r.metric) for r in known if r.verdict in (*_ACCOUNTED, "pending", "flaky", "unstable")}
    for mode in question.case.running_modes:
        for ruling in fault_rulings(question, mode):
            if ruling.verdict in ("real", "pending") and (mode, ruling.metric) not in owned:
                yield ruling


def _added_up(
    question: CaseComparison, own: Sequence[DraftFinding], below: Below, chained: bool
) -> Iterator[DraftFinding]:
    modes = question.case.running_modes
    keys: list[tuple[Mode, Metric]] = [(mode, metric) for mode in modes for metric in question.case.metrics]
    if question.case.has_gap:
        keys.append(("unbacked", "gap"))
    trees = [question.base, *(under.head for under, _ in below)]
    by_pr = [*(rulings for _, rulings in below), own]
    for mode, metric in keys:
        start = _lowest_comparable(question, trees, _modes(mode, metric)) if chained else 0
        steps = _steps(by_pr[start:], mode, metric)
        accounted = [[r for r in step if r.verdict in _ACCOUNTED and r.estimate] for step in steps]
        if chained and (len(steps) == 1 or accounted[-1] or (steps[-1] and _all_accounted(accounted[:-1]))):
            # What is left is this PR's own change, or what the PR under it was judged on.
            continue
        divided: Accounted = {(mode, each): _sizes(_steps(by_pr[start:], mode, each)) for each in (metric, "latency")}
        unsettled = any(r.wants for step in steps for r in step)
        above = replace(question, base=trees[start])
        if ruling := _residual(above, mode, metric, divided, unsettled):
            if start:
                reason = f"{ruling.reason}, counted from the lowest tree that can be compared"
                ruling = replace(ruling, baseline=above.base, reason=reason)
            if ruling.wants and ruling.rounds >= PATIENCE and any(accounted):
                # What is divided out has an error of its own, which only rounds of the trees in between can narrow.
                between = {(tree, each) for tree in trees[start:] for each in _modes(mode, metric)}
                ruling = replace(ruling, wants=ruling.wants | between)
            yield unless_stuck(above, ruling)


def _modes(mode: Mode, metric: Metric) -> tuple[Mode, ...]:
    return ("backed", "unbacked") if metric == "gap" else (mode,)


def _steps(by_pr: Sequence[Sequence[DraftFinding]], mode: Mode, metric: Metric) -> list[list[DraftFinding]]:
    return [[r for r in rulings if (r.mode, r.metric) == (mode, metric) and r.origin is None] for rulings in by_pr]


def _sizes(steps: Sequence[Sequence[DraftFinding]]) -> list[Estimate]:
    return [r.estimate for step in steps for r in step if r.verdict in _ACCOUNTED and r.estimate]


def _lowest_comparable(question: CaseComparison, trees: Sequence[str], modes: Sequence[Mode]) -> int:
    """Its index. Above a PR that fixes a cell, small steps add up from that PR's head."""
    fitting = (index for index, tree in enumerate(trees) if all(_comparable(question, tree, mode) for mode in modes))
    return next(fitting, 0)


def _comparable(question: CaseComparison, tree: str, mode: Mode) -> bool:
    """By the last run of each that worked, in whichever round. What has not been tried may yet be."""
    last = []
    for place in ((tree, mode), (question.head, mode)):
        samples = [taken.by_place[place] for taken in question.rounds if place in taken.by_place]
        if not samples:
            return True
        last.append(next((sample for sample in reversed(samples) if sample.status == "ok"), samples[-1]))
    return alike(*last)


def _all_accounted(accounted: Sequence[Sequence[DraftFinding]]) -> bool:
    """Whether every lower PR's change is divided out, by its own finding or by a stack finding at or above it."""
    for step in reversed(accounted):
        if not step:
            return False
        if any(ruling.stack for ruling in step):
            break
    return True


def _residual(
    question: CaseComparison, mode: Mode, metric: Metric, divided: Accounted, unsettled: bool
) -> DraftFinding | None:
    ruling = change_ruling(question, mode, metric, divided)
    if ruling is None:
        shared = sides(question.rounds, (question.base, mode), (question.head, mode))
        missed = _comparable(question, question.base, mode) and not any(alike(old, new) for _, old, new in shared)
        if metric == question.chief_metric and (missed or not shared):
            return DraftFinding(mode, metric, "pending", "the stack has not been measured", wants=question.places(mode))
        return None
    ruling = replace(ruling, reason=f"with the stack under it, {ruling.reason}")
    if ruling.verdict == "improved":
        return replace(ruling, verdict="unchanged", wants=frozenset(), detectable=None)
    if unsettled and ruling.verdict != "unchanged":
        # It may all turn out to be one PR's own change, so only screening is worth a round yet.
        screening = metric in ("latency", "call_overhead") and ruling.rounds < 2
        return replace(ruling, verdict="pending", wants=ruling.wants if screening else frozenset())
    return ruling
