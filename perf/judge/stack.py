"""Judges a PR against its stack: inherited findings, and small changes that add up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.changes import Accounted, change_finding
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.estimate import Estimate
from drperf.perf.judge.faults import fault_findings
from drperf.perf.judge.own import unless_stuck
from drperf.perf.judge.same_program import proof_of
from drperf.perf.judge.sequential import PATIENCE
from drperf.perf.judge.series import alike, sides
from drperf.perf.model.case import Mode
from drperf.perf.model.comparison import Pair
from drperf.perf.model.metrics import COSTS, Metric
from drperf.perf.model.reasons import Reason

Below = Sequence[tuple[Pair, Sequence[DraftFinding]]]
_ACCOUNTED = ("real", "waived")


def with_stack(
    compared: CaseComparison, pair: Pair, own: Sequence[DraftFinding], below: Below
) -> tuple[list[DraftFinding], list[DraftFinding]]:
    """Return the PR's own findings that still stand, and those that its stack adds.

    `compared` sets the head against the merge base; `below` has each lower PR's drafts, bottom first.
    """
    lower = [(under, draft) for under, drafts in below for draft in drafts if draft.origin is None]
    drafts = [kept for draft in own if (kept := _unless_caused_below(draft, lower))]
    found: list[DraftFinding] = []
    is_same = all(
        (proof := proof_of(compared, mode)) and not proof.judges_compile_time for mode in compared.case.running_modes
    )
    if not (pair.filtered or is_same) and pair.merge_base not in (pair.base, pair.head):
        bases, heads = [*(p.base for p, _ in below), pair.base], [pair.merge_base, *(p.head for p, _ in below)]
        chained = bases == heads and not any(p.filtered for p, _ in below)
        found = list(_added_up(compared, own, below, chained))
        if not chained:
            unowned = _unowned_faults(compared, [*own, *(draft for _, draft in lower)])
            found += [unless_stuck(compared, draft) for draft in unowned]
            blamed = {(r.mode, r.metric) for r in found if r.verdict == "real"}
            drafts = [r for r in drafts if r.verdict != "broken_trunk" or (r.mode, r.metric) not in blamed]
    return drafts, [*(replace(draft, stack=True) for draft in found), *inherited(lower)]


def inherited(lower: Sequence[tuple[Pair, DraftFinding]]) -> Iterator[DraftFinding]:
    """Yield the lower PRs' blocking and pending findings, since landing a PR also lands those under it."""
    waiting: set[tuple[Mode | None, str]] = set()
    for under, draft in lower:
        if draft.verdict == "real":
            yield inherit(draft, under)
        elif draft.verdict in ("pending", "no_result") and (draft.mode, draft.verdict) not in waiting:
            waiting.add((draft.mode, draft.verdict))
            yield replace(inherit(draft, under).because("from_below"), wants=frozenset())


def inherit(draft: DraftFinding, under: Pair) -> DraftFinding:
    """Copy a lower PR's finding to a PR above it, turning `real` into `inherited`."""
    return replace(draft, verdict="inherited" if draft.verdict == "real" else draft.verdict, origin=under)


def _unless_caused_below(draft: DraftFinding, lower: Sequence[tuple[Pair, DraftFinding]]) -> DraftFinding | None:
    """Drop a `broken_trunk` finding that a lower PR caused, or inherit that PR's waived finding."""
    if draft.verdict == "broken_trunk":
        for under, cause in reversed(lower):
            if (cause.mode, cause.metric) == (draft.mode, draft.metric):
                if cause.verdict in ("real", "pending"):
                    return None
                if cause.verdict == "waived":
                    return replace(cause, origin=under, wants=frozenset())
    return draft


def _unowned_faults(compared: CaseComparison, known: Sequence[DraftFinding]) -> Iterator[DraftFinding]:
    """Yield faults that no PR accounts for, which can come from commits between the PRs of a stack."""
    owned = {(r.mode, r.metric) for r in known if r.verdict in (*_ACCOUNTED, "pending", "flaky", "unstable")}
    for mode in compared.case.running_modes:
        for draft in fault_findings(compared, mode):
            if draft.verdict in ("real", "pending") and (mode, draft.metric) not in owned:
                yield draft


def _added_up(
    compared: CaseComparison, own: Sequence[DraftFinding], below: Below, chained: bool
) -> Iterator[DraftFinding]:
    modes = compared.case.running_modes
    keys: list[tuple[Mode, Metric]] = [(mode, metric) for mode in modes for metric in compared.case.costs]
    if compared.case.has_gap:
        keys.append(("unbacked", "gap"))
    trees = [compared.base, *(under.head for under, _ in below)]
    by_pr = [*(drafts for _, drafts in below), own]
    for mode, metric in keys:
        same = [any(r.evidence == "same_program" for r in step) for step in _steps(by_pr, mode, metric)]
        if chained and same[-1]:  # the stack is what it was under this PR
            continue
        lowest = _lowest_comparable(compared, trees, _modes(mode, metric)) if chained else 0
        start = max(lowest, same.index(False)) if chained else 0
        steps = _steps(by_pr[start:], mode, metric)
        accounted = [[r for r in step if r.verdict in _ACCOUNTED and r.estimate] for step in steps]
        if chained and (len(steps) == 1 or accounted[-1] or (steps[-1] and _all_accounted(accounted[:-1]))):
            # The remainder is this PR's own change, or was already judged on the PR under it.
            continue
        divided: Accounted = {(mode, each): _sizes(_steps(by_pr[start:], mode, each)) for each in (metric, "latency")}
        unsettled = any(r.wants for step in steps for r in step)
        above = replace(compared, base=trees[start])
        if draft := _residual(above, mode, metric, divided, unsettled):
            if start:
                draft = replace(draft.because("from_lowest_tree") if lowest else draft, baseline=above.base)
            if draft.wants and draft.rounds >= PATIENCE and any(accounted):
                # The subtracted changes are uncertain too, and only rounds of the intermediate trees narrow them.
                between = {(tree, each) for tree in trees[start:] for each in _modes(mode, metric)}
                draft = replace(draft, wants=draft.wants | between)
            yield unless_stuck(above, draft)


def _modes(mode: Mode, metric: Metric) -> tuple[Mode, ...]:
    return ("backed", "unbacked") if metric == "gap" else (mode,)


def _steps(by_pr: Sequence[Sequence[DraftFinding]], mode: Mode, metric: Metric) -> list[list[DraftFinding]]:
    return [[r for r in drafts if (r.mode, r.metric) == (mode, metric) and r.origin is None] for drafts in by_pr]


def _sizes(steps: Sequence[Sequence[DraftFinding]]) -> list[Estimate]:
    return [r.estimate for step in steps for r in step if r.verdict in _ACCOUNTED and r.estimate]


def _lowest_comparable(compared: CaseComparison, trees: Sequence[str], modes: Sequence[Mode]) -> int:
    """Return the index of the lowest tree comparable with the head, such as that of a PR that fixed the cell."""
    fitting = (index for index, tree in enumerate(trees) if all(_comparable(compared, tree, mode) for mode in modes))
    return next(fitting, 0)


def _comparable(compared: CaseComparison, tree: str, mode: Mode) -> bool:
    """Whether the tree's and the head's latest successful runs are alike. True if either has not run yet."""
    last = []
    for place in ((tree, mode), (compared.head, mode)):
        samples = [taken.by_place[place] for taken in compared.rounds if place in taken.by_place]
        if not samples:
            return True
        last.append(next((sample for sample in reversed(samples) if sample.status == "ok"), samples[-1]))
    return alike(*last)


def _all_accounted(accounted: Sequence[Sequence[DraftFinding]]) -> bool:
    """Whether every lower PR's change is divided out, by its own finding or by a stack finding at or above it."""
    for step in reversed(accounted):
        if not step:
            return False
        if any(draft.stack for draft in step):
            break
    return True


def _residual(
    compared: CaseComparison, mode: Mode, metric: Metric, divided: Accounted, unsettled: bool
) -> DraftFinding | None:
    draft = change_finding(compared, mode, metric, divided)
    if draft is None:
        shared = sides(compared.rounds, (compared.base, mode), (compared.head, mode))
        missed = _comparable(compared, compared.base, mode) and not any(alike(old, new) for _, old, new in shared)
        if metric == compared.chief_metric and (missed or not shared):
            return DraftFinding(mode, metric, "pending", Reason("stack_unmeasured"), wants=compared.places(mode))
        return None
    draft = draft.because("with_stack")
    if draft.verdict == "improved":
        return replace(draft, verdict="unchanged", wants=frozenset(), detectable=None)
    if unsettled and draft.verdict != "unchanged":
        # One PR may yet account for the whole change, so request only screening rounds for now.
        screening = metric in COSTS and COSTS[metric].is_timed and draft.rounds < 2
        return replace(draft, verdict="pending", wants=draft.wants if screening else frozenset())
    return draft
