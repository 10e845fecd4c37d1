"""The result file: the judgement, plus the comparison and raw rounds needed to judge it again."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from drperf.perf.model.bisection import Bisection, CommitRange, Culprit
from drperf.perf.model.comparison import Comparison, Tree
from drperf.perf.model.diagnosis import Diagnosis, Obstacle
from drperf.perf.model.evidence import Round
from drperf.perf.model.findings import Cell, Finding, Gap, Judgement, Outcome, SettingChange
from drperf.perf.model.generation import GenerationSpeed, generation_speeds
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
    versus: tuple[SettingChange, ...] = ()
    generation: tuple[GenerationSpeed, ...] = ()
    diagnoses: tuple[Diagnosis, ...] = ()
    obstacles: tuple[Obstacle, ...] = Field(default=(), description="Those of all the diagnoses")
    commits: int | None = Field(default=None, description="How many a bisection searched")
    culprits: tuple[Culprit, ...] = ()
    drifts: tuple[CommitRange, ...] = ()
    undecided: tuple[CommitRange, ...] = ()

    @staticmethod
    def of(
        comparison: Comparison, rounds: tuple[Round, ...], judgement: Judgement, diagnoses: tuple[Diagnosis, ...] = ()
    ) -> "Results":
        return Results(
            outcome=judgement.outcome,
            trees=comparison.trees,
            cells=judgement.cells,
            gaps=judgement.gaps,
            findings=judgement.findings,
            environment={name: value for taken in rounds for name, value in taken.environment.items()},
            comparison=comparison,
            rounds=rounds,
            versus=judgement.versus,
            generation=generation_speeds(comparison.every_case, judgement.cells),
            diagnoses=diagnoses,
            obstacles=tuple(obstacle for each in diagnoses for obstacle in each.obstacles),
        )

    def bisected(self, found: Bisection, commits: int) -> "Results":
        """Return the results of a range's ends, with what was found between them."""
        return self.model_copy(
            update={
                "commits": commits,
                **{name: getattr(found, name) for name in ("outcome", "culprits", "drifts", "undecided")},
            }
        )

    @property
    def rounds_run(self) -> int:
        """The number of rounds, without those that only carry proofs."""
        return sum(bool(taken.samples or taken.versus) for taken in self.rounds)

    def write(self, path: Path) -> None:
        path.write_text(self.model_dump_json() + "\n", encoding="utf-8")
