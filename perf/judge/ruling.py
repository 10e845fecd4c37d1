"""A finding in the making, with the workers that would settle it."""

from dataclasses import dataclass, replace

from perf.case import Case, Metric, Mode
from perf.comparison import Pair
from perf.evidence import Fault, Place
from perf.findings import BLOCKING, Explanation, Finding, Verdict
from perf.judge.estimate import Estimate


@dataclass(frozen=True, slots=True)
class Ruling:
    mode: Mode | None
    metric: Metric
    verdict: Verdict
    reason: str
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

    def given_up(self, why: str) -> "Ruling":
        """What a pending ruling comes to when no more rounds will be taken."""
        if self.verdict != "pending":
            return replace(self, wants=frozenset()) if self.wants else self
        return replace(self, verdict="no_result", reason=f"{why}; {self.reason}", wants=frozenset())

    def finding(
        self,
        case: Case | None,
        runner: str,
        trees: tuple[str | None, str],
        pair: int | None,
        explanation: Explanation | None = None,
    ) -> Finding:
        return Finding(
            cell=case.cell(self.mode, runner) if case and self.mode else "",
            case=case.name if case else "",
            mode=self.mode,
            metric=self.metric,
            scope="stack" if self.stack or self.origin else "own",
            base_tree=trees[0],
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
            reason=self.reason,
            pair=pair,
            rounds=self.rounds,
            detectable=self.detectable,
            fault=self.fault,
            signature=self.signature,
            explanation=explanation,
            waived_by=self.waived_by,
        )


def in_rounds(count: int) -> str:
    return f"in {count} round{'' if count == 1 else 's'}"
