"""Compares the stored rounds of any two commits. It gives figures, not verdicts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from drperf.bot.projections.readings import paired_change
from drperf.bot.report.evidence import rounds_by_name
from drperf.bot.store import Store
from drperf.perf.judge.cells import summarise
from drperf.perf.judge.command_cases import concerns, split
from drperf.perf.judge.compact import compact
from drperf.perf.judge.estimate import Estimate
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.evidence import Round
from drperf.perf.model.findings import Cell, Gap

# Per case. A trunk commit can have many, as it is in the rounds of every PR based on it.
MAX_ROUNDS = 6
_ReadingKey = tuple[str, str, Mode]  # a tree, the name of a case or benchmark, and a mode


@dataclass(frozen=True)
class CommitReadings:
    cell: Cell
    gap: Gap | None

    @property
    def passed(self) -> bool:
        return self.cell.status == "ok" and self.cell.shapes in (None, "verified") and self.cell.accurate is not False

    def figure(self, name: str) -> float | None:
        value = (self.gap and 1 + self.gap.change) if name == "gap" else getattr(self.cell, name)
        return value if self.passed and value and 0 < value < 1e12 else None


@dataclass(frozen=True)
class FigurePair:
    left: float | None
    right: float | None

    @property
    def change(self) -> float | None:
        return self.right / self.left - 1 if self.left and self.right else None


@dataclass(frozen=True)
class CaseRow:
    """One case in one mode on both commits. `latency` is set only if they were measured in the same rounds."""

    cell: str
    name: str
    runner: str
    case: Case
    mode: Mode
    left: CommitReadings | None
    right: CommitReadings | None
    together: bool
    latency: Estimate | None

    @property
    def suite(self) -> str:
        return self.case.name if self.case.command else self.case.suite or "own"

    @property
    def shared(self) -> bool:
        return self.left is not None and self.right is not None

    def figure(self, name: str) -> FigurePair:
        return FigurePair(*(side.figure(name) if side else None for side in (self.left, self.right)))


@dataclass(frozen=True)
class Summary:
    """One suite in one mode on one runner class, over only the cases that both sides have."""

    models: Sequence[CaseRow]

    @property
    def passed(self) -> tuple[int, int]:
        left = sum(bool(row.left and row.left.passed) for row in self.models)
        return left, sum(bool(row.right and row.right.passed) for row in self.models)

    def figure(self, name: str) -> FigurePair:
        """Return the geometric means, over the cases that have the figure on both sides."""
        pairs = [(both.left, both.right) for row in self.models if (both := row.figure(name)).left and both.right]
        return FigurePair(*map(geometric_mean, zip(*pairs, strict=True))) if pairs else FigurePair(None, None)


def compare(store: Store, left: str, right: str) -> list[CaseRow]:
    """Return a row for each case and mode of two trees: newly broken ones first, then the largest slowdowns."""
    measured = sorted({*store.rounds.cases_on(left), *store.rounds.cases_on(right)})
    cases = store.cases.get({key for _, key in measured})
    groups = (_case_rows(store, runner, cases[key], left, right) for runner, key in measured if key in cases)
    return sorted((row for group in groups for row in group), key=_worst_first)


def summaries(models: Sequence[CaseRow]) -> list[Summary]:
    groups: dict[tuple[str, ...], list[CaseRow]] = defaultdict(list)
    for row in models:
        if row.shared:
            case = row.case
            precision = case.dtype or "", case.matmul_precision or ""
            groups[row.runner, row.suite, case.phase, case.backend, *precision, row.mode].append(row)
    return [Summary(groups[key]) for key in sorted(groups)]


def _case_rows(store: Store, runner: str, case: Case, left: str, right: str) -> Iterator[CaseRow]:
    def rounds(tree: str, beside: str | None = None) -> list[Round]:
        return list(map(compact, store.rounds.latest(runner, case.key, tree, MAX_ROUNDS, beside)))

    shared = rounds(right, left) if left != right else []
    both = _readings(case, shared, runner, left, right)
    unpaired: dict[_ReadingKey, CommitReadings] = {}
    if any((tree, case.name, mode) not in both for tree in (left, right) for mode in case.running_modes):
        unpaired = _readings(case, rounds(left), runner, left) | _readings(case, rounds(right), runner, right)
    named = rounds_by_name(case, shared)
    for name, mode in dict.fromkeys(place[1:] for place in (*both, *unpaired)):
        together = any((left, mode) in taken.by_place and (right, mode) in taken.by_place for taken in shared)
        old, new = ((both if together else unpaired).get((tree, name, mode)) for tree in (left, right))
        latency = paired_change(named.get(name, ()), "latency", mode, left, right)
        if known := old or new:
            yield CaseRow(known.cell.cell, name, runner, case, mode, old, new, together, latency)


def _readings(case: Case, rounds: Sequence[Round], runner: str, *trees: str) -> dict[_ReadingKey, CommitReadings]:
    modes = tuple(dict.fromkeys(sample.mode for taken in rounds for sample in taken.samples))
    parts = split(case.model_copy(update={"modes": modes, "skipped": {}}), rounds, trees)
    found = [item for part, own in parts for item in summarise(part, own, trees, runner)]
    gaps = {item.tree: item for item in found if isinstance(item, Gap)}
    cells = (cell for cell in found if isinstance(cell, Cell) and _measured(cell))
    return {
        (c.tree, c.case, c.mode): CommitReadings(c, gaps.get(c.tree) if c.mode == "unbacked" else None) for c in cells
    }


def _measured(cell: Cell) -> bool:
    """Return whether a cell has a result. A case that a commit lacks is not a failure of that commit."""
    missing = cell.fault is not None and cell.fault.cause == "missing"
    return cell.status != "skipped" and not missing and concerns(cell.fault)


def _worst_first(row: CaseRow) -> tuple[object, ...]:
    broke = bool(row.left and row.right and row.left.passed and not row.right.passed)
    change = row.latency.change if row.latency else row.figure("latency_ms").change
    return not broke, not row.shared, -(change or 0), row.name, row.mode
