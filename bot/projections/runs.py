"""Makes the record of a run of trunk: which cells fail and since when, and how many commits the run covers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from drperf.bot.projections.readings import case_and_mode, rounds_of_run, untimed_cells
from drperf.bot.report.escape import clip
from drperf.bot.store import Store
from drperf.bot.store.points import RunRecord, TrunkFailure
from drperf.perf.git import Git
from drperf.perf.judge.cells import summarise
from drperf.perf.judge.command_cases import concerns, split
from drperf.perf.judge.compact import compact
from drperf.perf.judge.history import WINDOW
from drperf.perf.model.case import Case, CellKey
from drperf.perf.model.comparison import Comparison, Tree
from drperf.perf.model.evidence import Fault, Round
from drperf.perf.model.findings import Cell

_KEPT_CHARACTERS = 1000
# How far back a failure is followed through runs that have no record.
_REPLAYED_RUNS = 12


@dataclass(frozen=True)
class _Run:
    number: int
    at: float
    base: Tree | None
    tip: Tree
    commits: int | None = None


def record_of_run(store: Store, git: Git, comparison: Comparison, rounds: Sequence[Round], now: float) -> RunRecord:
    """Return the record of the run that is about to be saved."""
    runner, tip = comparison.runner, comparison.trees[-1]
    last = store.points.last_run(runner)
    earlier, previous = store.points.record(runner, last), store.points.trees(runner, last, last).get(last)
    base = comparison.trees[0] if len(comparison.trees) > 1 else None
    run = _Run(last + 1, now, base, tip, _count_commits(git, base, tip))
    failures = _failures(comparison.cases, runner, rounds, run, failures_at(store, runner, last))
    added = run.commits if base and previous and base.commit == previous.commit else _count_commits(git, previous, tip)
    if added is None:
        return RunRecord(since=run.number, failures=failures)
    counted = earlier or RunRecord(since=last)
    return RunRecord(since=counted.since, commits=counted.commits + added, failures=failures)


def commits_between(store: Store, runner: str, first: int, last: int) -> int | None:
    """Return how many commits lead from one run to a later one, or None if they were not counted."""
    record = store.points.record(runner, last)
    return record.commits_after(store.points.record(runner, first) or RunRecord(since=first)) if record else None


def failures_at(store: Store, runner: str, run: int) -> dict[str, TrunkFailure]:
    """Return the cells that failed in a run. Where it has no record, they are read from the rounds still kept."""
    if record := store.points.record(runner, run):
        return record.failures
    points = store.points.get(runner, "latency", range(run - _REPLAYED_RUNS, run + 1))
    if not points:
        return {}
    timed, history = points[-1].readings(), store.histories.get(store.histories.latest(runner))
    suspects = {CellKey.parse(cell).case for cell, own in history.items() if own.failures or cell not in timed}
    cases = list(store.cases.get(suspects).values())
    rounds = [compact(taken) for case in cases for taken in store.rounds.of_trunk(runner, case.key, WINDOW)]
    failures: dict[str, TrunkFailure] = {}
    base = None
    for point in points:
        failures = _failures(cases, runner, rounds, _Run(point.run, point.at, base, point.tree), failures)
        base = point.tree
    return failures


def _count_commits(git: Git, old: Tree | None, new: Tree) -> int | None:
    """Count the first-parent commits after `old` up to `new`. Return None unless `old` is an ancestor."""
    if not (old and old.commit and new.commit) or git.merge_base(old.commit, new.commit) != old.commit:
        return None
    count = git.ask("rev-list", "--count", "--first-parent", f"{old.commit}..{new.commit}")
    return int(count) if count else None


def _failures(
    cases: Sequence[Case], runner: str, rounds: Sequence[Round], run: _Run, earlier: Mapping[str, TrunkFailure]
) -> dict[str, TrunkFailure]:
    """Return the cells that fail in a run. One that fails in the same way as in `earlier` keeps its beginning."""
    base = (run.base or run.tip).tree
    by_case = rounds_of_run(rounds, base, run.tip.tree)
    untimed = untimed_cells(cases, by_case)
    found = {cell: failure for cell, failure in earlier.items() if case_and_mode(cell) in untimed}
    cells = {(c.cell, c.tree): c for case in cases for c in _cells(case, by_case[case.key], runner, base, run.tip.tree)}
    for (key, tree), cell in cells.items():
        if tree != run.tip.tree or (kind := _failure_kind(cell)) is None:
            continue
        now = {"kind": kind, "status": cell.status, "shapes": cell.shapes, "fault": _shortened(cell.fault)}
        if key in earlier and earlier[key].kind == kind:
            found[key] = earlier[key].model_copy(update=now)
            continue
        old = cells.get((key, base)) if run.base else None
        is_added = old is None or (old.fault is not None and old.fault.cause == "missing")
        began = {"run": run.number, "at": run.at, "since": run.tip, "before": run.base, "commits": run.commits}
        failed_before = old is not None and not is_added and _failure_kind(old) == kind
        found[key] = TrunkFailure.model_validate({**now, **began, "failed_before": failed_before})
    return found


def _cells(case: Case, rounds: Sequence[Round], runner: str, base: str, tip: str) -> Iterator[Cell]:
    trees = dict.fromkeys((base, tip))
    for part, own in split(case, rounds, trees):
        yield from (cell for cell in summarise(part, own, trees, runner) if isinstance(cell, Cell))


def _failure_kind(cell: Cell) -> Literal["status", "shapes", "accuracy"] | None:
    """Return the metric that a cell fails by, or None if it passes or is skipped."""
    if cell.status != "ok":
        return "status" if cell.status != "skipped" and concerns(cell.fault) else None
    if cell.accurate is False:
        return "accuracy"
    return None if cell.shapes in (None, "verified") else "shapes"


def _shortened(fault: Fault | None) -> Fault | None:
    """Return a fault with its texts cut, since each run's record repeats it."""
    texts = {name: clip(text, _KEPT_CHARACTERS) for name, text in fault or () if isinstance(text, str)}
    return fault and fault.model_copy(update=texts)
