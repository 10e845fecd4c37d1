"""Any two measured commits, side by side. Nothing here is a verdict."""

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

# Of each case. A commit of trunk is in the rounds of every PR that starts from it.
MOST_ROUNDS = 6
Place = tuple[str, str, Mode]  # a tree, the name of a case or benchmark, and a mode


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
class Both:
    left: float | None
    right: float | None

    @property
    def change(self) -> float | None:
        return self.right / self.left - 1 if self.left and self.right else None


@dataclass(frozen=True)
class CaseRow:
    """`latency` is given only where the two were measured `together`."""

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

    def figure(self, name: str) -> Both:
        return Both(*(side.figure(name) if side else None for side in (self.left, self.right)))


@dataclass(frozen=True)
class Summary:
    """One suite in one mode on one runner class, over only the cases that both sides have."""

    models: Sequence[CaseRow]

    @property
    def passed(self) -> tuple[int, int]:
        left = sum(bool(model.left and model.left.passed) for model in self.models)
        return left, sum(bool(model.right and model.right.passed) for model in self.models)

    def figure(self, name: str) -> Both:
        """Geometric means, over the cases that have the figure on both sides."""
        pairs = [(both.left, both.right) for m in self.models if (both := m.figure(name)).left and both.right]
        return Both(*map(geometric_mean, zip(*pairs, strict=True))) if pairs else Both(None, None)


def compare(store: Store, left: str, right: str) -> list[CaseRow]:
    """Of two trees. What broke comes first, then what slowed most."""
    held = sorted({*store.rounds.cases_on(left), *store.rounds.cases_on(right)})
    cases = store.cases.get({key for _, key in held})
    models = [m for runner, key in held if key in cases for m in _models(store, runner, cases[key], left, right)]
    return sorted(models, key=_concern)


def summaries(models: Sequence[CaseRow]) -> list[Summary]:
    groups: dict[tuple[str, ...], list[CaseRow]] = defaultdict(list)
    for model in models:
        if model.shared:
            case = model.case
            precision = case.dtype or "", case.matmul_precision or ""
            groups[model.runner, model.suite, case.phase, case.backend, *precision, model.mode].append(model)
    return [Summary(groups[key]) for key in sorted(groups)]


def _models(store: Store, runner: str, case: Case, left: str, right: str) -> Iterator[CaseRow]:
    def rounds(tree: str, beside: str | None = None) -> list[Round]:
        return list(map(compact, store.rounds.latest(runner, case.key, tree, MOST_ROUNDS, beside)))

    shared = rounds(right, left) if left != right else []
    both = _sides(case, shared, runner, left, right)
    apart: dict[Place, CommitReadings] = {}
    if any((tree, case.name, mode) not in both for tree in (left, right) for mode in case.running_modes):
        apart = _sides(case, rounds(left), runner, left) | _sides(case, rounds(right), runner, right)
    named = rounds_by_name(case, shared)
    for name, mode in dict.fromkeys(place[1:] for place in (*both, *apart)):
        together = any((left, mode) in taken.by_place and (right, mode) in taken.by_place for taken in shared)
        old, new = ((both if together else apart).get((tree, name, mode)) for tree in (left, right))
        latency = paired_change(named.get(name, ()), "latency", mode, left, right)
        if known := old or new:
            yield CaseRow(known.cell.cell, name, runner, case, mode, old, new, together, latency)


def _sides(case: Case, rounds: Sequence[Round], runner: str, *trees: str) -> dict[Place, CommitReadings]:
    modes = tuple(dict.fromkeys(sample.mode for taken in rounds for sample in taken.samples))
    parts = split(case.model_copy(update={"modes": modes, "skipped": {}}), rounds, trees)
    found = [item for part, own in parts for item in summarise(part, own, trees, runner)]
    gaps = {item.tree: item for item in found if isinstance(item, Gap)}
    return {
        (cell.tree, cell.case, cell.mode): CommitReadings(
            cell, gaps.get(cell.tree) if cell.mode == "unbacked" else None
        )
        for cell in found
        if isinstance(cell, Cell) and _measured(cell)
    }


def _measured(cell: Cell) -> bool:
    """A case that a commit does not have is no failure of that commit."""
    missing = cell.fault is not None and cell.fault.cause == "missing"
    return cell.status != "skipped" and not missing and concerns(cell.fault)


def _concern(model: CaseRow) -> tuple[object, ...]:
    broke = bool(model.left and model.right and model.left.passed and not model.right.passed)
    change = model.latency.change if model.latency else model.figure("latency_ms").change
    return not broke, not model.shared, -(change or 0), model.name, model.mode
