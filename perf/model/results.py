"""The result file: the judgement, plus the comparison and raw rounds needed to judge it again."""

from pathlib import Path
from typing import Literal

from drperf.perf.model.comparison import Comparison, Tree
from drperf.perf.model.evidence import Round
from drperf.perf.model.findings import Cell, Finding, Gap, Judgement, Outcome
from drperf.perf.value import Value


class Results(Value):
    format: Literal[1] = 1
    outcome: Outcome
    trees: tuple[Tree, ...]
    cells: tuple[Cell, ...]
    gaps: tuple[Gap, ...]
    findings: tuple[Finding, ...]
    environment: dict[str, str]
    comparison: Comparison
    rounds: tuple[Round, ...]

    @staticmethod
    def of(comparison: Comparison, rounds: tuple[Round, ...], judgement: Judgement) -> "Results":
        return Results(
            outcome=judgement.outcome,
            trees=comparison.trees,
            cells=judgement.cells,
            gaps=judgement.gaps,
            findings=judgement.findings,
            environment={name: value for taken in rounds for name, value in taken.environment.items()},
            comparison=comparison,
            rounds=rounds,
        )

    def write(self, path: Path) -> None:
        path.write_text(self.model_dump_json() + "\n", encoding="utf-8")
