"""Splits a command case into cells: one for the command's status, and one per benchmark it reports."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from statistics import median

from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.faults import COMMAND_FAILED
from drperf.perf.model.case import Case, CellKey, Mode
from drperf.perf.model.evidence import Fault, Round, Sample
from drperf.perf.model.findings import Cell, Gap
from drperf.perf.model.reasons import Reason

# In `Sample.benchmarks_ms`, as in PyTorch's files, zero marks a failure. An empty tuple is an untimed pass.
FAILED = (0.0,)
MAX_BENCHMARKS = 2000
_REPORTED = Fault(cause="run", message="the command's result file reports a failure")
_ABSENT = Fault(cause="missing", message="the command's result file does not have it")


class Part(Case):
    """One benchmark of a command, named `command[benchmark]`, or the command's own status, named `command`."""

    whole: str  # the command's key

    @cached_property
    def key(self) -> str:
        return f"{self.whole}/{self.name}"

    def cell(self, mode: Mode, runner: str) -> str:
        return str(CellKey(self.name, mode, runner, self.whole))


Parts = list[tuple[Case, Sequence[Round]]]


def split(case: Case, rounds: Sequence[Round], trees: Collection[str] | None = None) -> Parts:
    """Split a command into its status and each benchmark that `trees` reported. A model is returned whole."""
    if not case.command:
        return [(case, rounds)]
    held = [(taken, [s for s in taken.samples if trees is None or s.tree in trees]) for taken in rounds]
    seen: Counter[str] = Counter()
    timed: set[str] = set()
    for sample in (sample for _, samples in held for sample in samples):
        seen.update(_reported(sample).keys())
        timed.update(name for name, values in _reported(sample).items() if values not in ((), FAILED))
    fields = {name: getattr(case, name) for name in Case.model_fields}
    parts: Parts = [(Part.model_construct(**{**fields, "metrics": (), "whole": case.key}), rounds)]
    # Cap the count, since benchmark names may differ on every run.
    for name in sorted(name for name, _ in seen.most_common(2 * MAX_BENCHMARKS)):
        own = {"name": f"{case.name}[{name}]", "metrics": ("latency",) if name in timed else (), "whole": case.key}
        part = Part.model_construct(**{**fields, **own})
        parts.append((part, [_round(taken, part, [_sample(s, name) for s in samples]) for taken, samples in held]))
    return parts


def concerns(fault: Fault | None) -> bool:
    """Whether a fault is the benchmark's own, rather than its absence or a failure of the whole command."""
    return fault is not _ABSENT and fault is not COMMAND_FAILED


def shown(case: Case, items: Iterable[Cell | Gap]) -> Iterable[Cell | Gap]:
    """Return the cells to display. A command is not compiled, so its cells have no backend or speedup."""
    if not case.command:
        return items
    cells = (item for item in items if isinstance(item, Cell) and concerns(item.fault))
    return [cell.model_copy(update={"backend": "command", "speedup": None}) for cell in cells]


def without_repeats(case: Case, drafts: Iterable[DraftFinding]) -> list[DraftFinding]:
    """Drop a benchmark's findings that only repeat its command's failure, or that are about other trees."""
    if not case.command:
        return list(drafts)
    kept = []
    for draft in drafts:
        if draft.metric == "status":
            elsewhere = draft.fault is _ABSENT and draft.verdict in ("skipped", "new")
            kept += [] if elsewhere or "command_failed" in draft.reason.codes else [draft]
        elif case.metrics:
            kept.append(draft)
        elif draft.verdict == "new":
            kept.append(DraftFinding(draft.mode, "status", "new", Reason("runs").then("added"), draft.rounds, new="ok"))
    return kept


def typical(values: tuple[float, ...]) -> tuple[float, ...]:
    """Reduce a benchmark's values in a round to their median, or to NaN if any is invalid."""
    if len(values) < 2:
        return values
    return (median(values) if all(0 < value < math.inf for value in values) else math.nan,)


def _reported(sample: Sample) -> dict[str, tuple[float, ...]]:
    """Return a sample's benchmarks, or none if over the limit: PR code can bypass the runner's own check."""
    return sample.benchmarks_ms if len(sample.benchmarks_ms) <= MAX_BENCHMARKS else {}


def _sample(sample: Sample, name: str) -> Sample:
    values = _reported(sample).get(name)
    if values is not None and values != FAILED:
        return Sample(tree=sample.tree, mode=sample.mode, turns_ms=(typical(values),) if values else ())
    fault = _REPORTED if values else _ABSENT if _reported(sample) or sample.status == "ok" else COMMAND_FAILED
    return Sample(tree=sample.tree, mode=sample.mode, status="error", fault=fault)


def _round(taken: Round, part: Part, samples: Sequence[Sample]) -> Round:
    return Round(id=taken.id, case=part.key, runner=taken.runner, samples=tuple(samples))
