"""The result file: the judgement, with the raw rounds and the question, so that it can be judged again."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from perf.comparison import Comparison, Tree
from perf.errors import InputError
from perf.evidence import Round
from perf.findings import Cell, Finding, Gap, Judgement, Outcome
from perf.value import Value, first_mistake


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

    @staticmethod
    def read(path: Path) -> "Results":
        try:
            return Results.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"{path}: cannot be read: {error}") from None
        except ValidationError as error:
            raise InputError(
                f"{path}: not a result file of format 1 ({first_mistake(error)}). Write one with `--json FILE`."
            ) from None

    def write(self, path: Path) -> None:
        try:
            path.write_text(self.model_dump_json() + "\n", encoding="utf-8")
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}. Give another path to --json.") from None
