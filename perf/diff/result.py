"""The result of `drperf diff`. Its JSON uses the keys of Dr. Perf's own result file."""

from typing import Literal

from pydantic import Field

from drperf.perf.formats.saved import FileKind
from drperf.perf.model.findings import Outcome, Verdict
from drperf.perf.value import Value

Side = Literal["old", "new"]
# What an interval is estimated from, or why there is none.
Basis = Literal["processes", "calls", "too_few", "steady"]


class DiffedFile(Value):
    """One of the two files, in the place that a comparison gives to a tree."""

    tree: Side
    commit: str | None
    pr: None = None
    file: str
    kind: FileKind
    machine: str | None


class FileCell(Value):
    cell: str
    tree: Side
    case: str
    mode: str | None
    backend: str | None
    status: Literal["ok", "error", "skipped"]
    shapes: str | None
    latency_ms: float | None
    speedup: float | None


class FileFinding(Value):
    """The judge's `Finding` for two files: it has no rounds, and `metric` may be one that only other tools have."""

    cell: str
    case: str
    mode: str | None
    metric: str
    quantity: str = Field(description="The file's own name for it, where it has several of one metric")
    higher_is_better: bool | None = False
    scope: Literal["own"] = "own"
    base_tree: Side = "old"
    head_tree: Side = "new"
    from_pr: None = None
    verdict: Verdict
    blocks: bool
    old: float | str | None = None
    new: float | str | None = None
    unit: str | None = None
    change: float | None = None
    interval: tuple[float, float] | None = None
    detectable: float | None = None
    basis: Basis | None = None
    samples: tuple[int, int] | None = None
    reason: str


class Diff(Value):
    format: Literal[1] = 1
    outcome: Outcome
    trees: tuple[DiffedFile, DiffedFile]
    cells: tuple[FileCell, ...]
    gaps: tuple[()] = ()
    findings: tuple[FileFinding, ...]
    unshared: tuple[str, ...] = Field(description="Quantities that only one of the files has")
