"""A draft finding, with the workers that must run to decide it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from drperf.perf.judge.estimate import Estimate
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.comparison import Pair
from drperf.perf.model.evidence import Fault, Place
from drperf.perf.model.findings import BLOCKING, Explanation, Finding, FindingEvidence, Verdict
from drperf.perf.model.metrics import COSTS, Metric
from drperf.perf.model.reasons import Reason

_BEFORE_TIMING = ("missing", "load", "eager", "compile", "data_dependent", "specialized", "graph_break", "accuracy")


@dataclass(frozen=True, slots=True)
class DraftFinding:
    mode: Mode | None
    metric: Metric
    verdict: Verdict
    reason: Reason
    rounds: int = 0
    old: float | str | None = None
    new: float | str | None = None
    unit: str | None = None
    estimate: Estimate | None = None
    detectable: float | None = None
    fault: Fault | None = None
    signature: str | None = None
    wants: frozenset[Place] = frozenset()
    stack: bool = False
    origin: Pair | None = None
    waived_by: str | None = None
    apart: bool = False  # its two sides never ran in the same round
    baseline: str | None = None  # a stack's baseline tree, if not the merge base
    phases: tuple[str, ...] = ()  # where the compile time went
    notes: tuple[str, ...] = ()
    evidence: FindingEvidence = "timed"
    why_timed: Reason | None = None
    saved_s: float = 0
    loop: bool = False  # the wanted workers must run the plain loop
    loop_calls: int = 0  # the minimum number of calls in that loop
    is_seen_untimed: bool = False  # it shows once the wanted workers are ready
    sizes: tuple[dict[str, int], ...] = ()  # dynamic sizes for the wanted workers to try

    @property
    def needs_cold(self) -> bool:
        """Whether only a round with empty compile caches can settle it."""
        return self.metric in COSTS and COSTS[self.metric].needs_cold

    @property
    def needs_timing(self) -> bool:
        """Whether the workers that it wants must be timed. Much shows as soon as the case is compiled and checked."""
        if self.metric in COSTS:
            return COSTS[self.metric].is_timed
        if self.is_seen_untimed:
            return False
        return bool(self.loop or self.sizes) or self.fault is None or self.fault.cause not in _BEFORE_TIMING

    def because(self, code: str, /, **fields: object) -> "DraftFinding":
        """Return a copy with a clause appended to its reason."""
        return replace(self, reason=self.reason.then(code, **fields))

    def quarantined(self, why: str) -> "DraftFinding":
        return replace(self.because("quarantined", why=why), verdict="unstable", wants=frozenset())

    def given_up(self, why: Reason | str) -> "DraftFinding":
        """Return the final draft when no more rounds will run: `pending` becomes `no_result`."""
        if self.verdict != "pending":
            return replace(self, wants=frozenset()) if self.wants else self
        return replace(self, verdict="no_result", reason=self.reason.then("given_up", why=why), wants=frozenset())

    def finding(
        self,
        case: Case | None,
        runner: str,
        trees: tuple[str | None, str],
        pair: int | None,
        explanation: Explanation | None = None,
    ) -> Finding:
        if self.phases and self.verdict == "real":
            program = explanation or Explanation()
            explanation = program.model_copy(update={"changes": (*self.phases, *program.changes)})
        return Finding(
            cell=case.cell(self.mode, runner) if case and self.mode else "",
            case=case.name if case else "",
            mode=self.mode,
            metric=self.metric,
            scope="stack" if self.stack or self.origin else "own",
            base_tree=self.baseline or trees[0],
            head_tree=trees[1],
            from_pr=self.origin.pr if self.origin else None,
            from_tree=self.origin.head if self.origin else None,
            from_scope="stack" if self.stack and self.origin else "own",
            verdict=self.verdict,
            blocks=self.verdict in BLOCKING,
            old=self.old,
            new=self.new,
            unit=self.unit,
            change=self.estimate.change if self.estimate else None,
            interval=self.estimate.interval if self.estimate else None,
            reason=str(self.reason),
            evidence=self.evidence,
            why_timed=str(self.why_timed) if self.why_timed else None,
            saved_s=self.saved_s,
            codes=self.reason.codes,
            pair=pair,
            rounds=self.rounds,
            detectable=self.detectable,
            fault=self.fault,
            signature=self.signature,
            explanation=explanation,
            waived_by=self.waived_by,
            notes=self.notes,
        )


def nothing_compared(drafts: Iterable[DraftFinding]) -> bool:
    """Whether no cell ran on both sides, and none is fixed, newly broken or pending."""
    return all(
        draft.verdict in ("broken_trunk", "skipped", "new", "removed")
        or (draft.apart and draft.verdict in ("flaky", "unstable"))
        for draft in drafts
        if draft.metric == "status"
    )
