"""The judge's output, shared by the comment, the check, the gate and the exit status so that they agree."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from drperf.perf.model.case import Mode
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.evidence import CompileCost, Fault, Replay, RoundSpec, Shapes, SourceLine, Status
from drperf.perf.model.metrics import Metric
from drperf.perf.model.traffic import Overtaking
from drperf.perf.value import Value

Verdict = Literal[
    "real",
    "inherited",
    "no_result",
    "flaky",
    "unstable",
    "broken_trunk",
    "waived",
    "improved",
    "unchanged",
    "new",
    "removed",
    "skipped",
    "pending",
]
Outcome = Literal["pass", "blocked", "no_result", "pending"]
BLOCKING: frozenset[Verdict] = frozenset({"real", "inherited", "no_result"})
FindingEvidence = Literal["timed", "same_program"]
EXIT_STATUS: dict[Outcome, int] = {"pass": 0, "blocked": 1, "no_result": 3, "pending": 3}


class Moved(Value):
    """Some of the model's lines, or else a kernel, whose time in a call moved."""

    kernels: tuple[str, ...]
    old_kernels: tuple[str, ...] = ()
    lines: tuple[SourceLine, ...] = ()
    old_us: float
    new_us: float


class Explanation(Value):
    """How two compiled programs differ, and what a diagnosis found of the second."""

    changes: tuple[str, ...] = Field(default=(), description="Such as `kernels: 12 → 14`")
    operators: tuple[str, ...] = Field(default=(), description="The operators whose time moved most")
    moved: tuple[Moved, ...] = Field(default=(), description="The same by source line, the largest increase first")
    diagnosis: Diagnosis | None = None
    diff: str | None = None
    identical: bool = False


class Finding(Value):
    """A verdict on one metric of one cell. One about a whole comparison has an empty `cell` and `case`."""

    cell: str
    case: str
    mode: Mode | None
    metric: Metric
    scope: Literal["own", "stack"] = "own"
    base_tree: str | None
    head_tree: str
    from_pr: int | None = None
    verdict: Verdict
    blocks: bool
    old: float | str | None = None
    new: float | str | None = None
    unit: str | None = None
    change: float | None = None
    interval: tuple[float, float] | None = None
    reason: str
    evidence: FindingEvidence = "timed"
    why_timed: str | None = Field(default=None, description="On a cell's status: why it was not proved the same")
    saved_s: float = Field(default=0, description="On a cell's status: about how long timing it would have taken")
    codes: tuple[str, ...] = Field(default=(), description="Of the reason; see templates/reasons.toml")
    pair: int | None = Field(default=None, description="Its pair's index; None where one tree is measured alone")
    from_tree: str | None = Field(default=None, description="The head tree of the pair that it is inherited from")
    from_scope: Literal["own", "stack"] = Field(default="own", description="Its scope on the pair that it comes from")
    rounds: int = 0
    detectable: float | None = Field(default=None, description="The smallest change that these rounds could show")
    fault: Fault | None = None
    signature: str | None = None
    explanation: Explanation | None = None
    waived_by: str | None = None
    notes: tuple[str, ...] = Field(default=(), description="How the two sides' set-up differs, such as in threads")

    def has_code(self, *codes: str) -> bool:
        return any(code in self.codes for code in codes)


class Cell(Value):
    """One cell on one tree, over all its rounds."""

    cell: str
    tree: str
    case: str
    mode: Mode
    backend: str
    status: Status
    shapes: Shapes | None = None
    latency_ms: float | None = None
    speedup: float | None = None
    compile_s: float | None = None
    compile_cost: CompileCost | None = None
    warm_start_s: float | None = None
    traffic: Replay | None = None
    overtaking: Overtaking | None = Field(default=None, description="On the backed cell of a case with traffic")
    device_ms: float | None = None
    call_overhead_us: float | None = None
    memory_mb: float | None = None
    graphs: int | None = None
    graph_breaks: int | None = None
    accurate: bool | None = None
    loop_calls: int | None = Field(default=None, description="How many calls its plain loop covered")
    held_calls: int = Field(default=0, description="How many more it made with the model's state restored")
    rounds: int = 0
    fault: Fault | None = Field(default=None, description="Why it failed, was not proved or was wrong")
    notes: tuple[str, ...] = ()


class Gap(Value):
    """Unbacked latency / backed latency - 1, between two verified cells of one tree."""

    tree: str
    case: str
    change: float
    interval: tuple[float, float]
    rounds: int = 0
    explanation: Explanation | None = None


class SettingChange(Value):
    """How one cost of a cell differs under another setting, on one tree. With the metric `status`, none was read."""

    tree: str
    case: str
    mode: Mode
    setting: str
    metric: Metric
    old: float | None = None
    new: float | None = None
    unit: str | None = None
    change: float | None = None
    interval: tuple[float, float] | None = None
    rounds: int = 0
    fault: Fault | None = Field(default=None, description="Why a side failed, was wrong or was not proved")
    is_others_fault: bool = False


class Judgement(Value):
    cells: tuple[Cell, ...] = ()
    gaps: tuple[Gap, ...] = ()
    findings: tuple[Finding, ...] = ()
    versus: tuple[SettingChange, ...] = ()
    wanted: tuple[RoundSpec, ...] = Field(default=(), description="The next round of each case that is not settled")

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.findings)

    def of_pair(self, index: int) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.pair == index)


def outcome_of(findings: Iterable[Finding]) -> Outcome:
    """Return the overall outcome. A real failure takes precedence, and no findings means `no_result`."""
    verdicts = {finding.verdict for finding in findings}
    if verdicts & {"real", "inherited"}:
        return "blocked"
    if "pending" in verdicts:
        return "pending"
    return "no_result" if "no_result" in verdicts or not verdicts else "pass"
