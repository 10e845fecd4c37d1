"""Runs each planted change through the measuring loop, as a comparison of its own."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import get_args

from drperf.perf.calibrate.calibration import Plant
from drperf.perf.calibrate.plants import BASE, with_plants
from drperf.perf.judge import judge
from drperf.perf.measure.loop import run_job
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.evidence import Round, RoundSpec
from drperf.perf.model.findings import Cell, Judgement
from drperf.perf.model.job import Job

Take = Callable[[RoundSpec], Round]
PLANTS: tuple[Plant, ...] = get_args(Plant)

# A fault that shows in every round is real from the second.
_ROUNDS_OF_A_FAULT = 2


@dataclass
class PlantTrial:
    """One planted change in some cases. `skipped` has a code for each cell that cannot show it, by name and mode."""

    plant: Plant
    comparison: Comparison
    skipped: dict[tuple[str, Mode], str]
    rounds: list[Round] = field(default_factory=list)
    ended: str | None = "it was not reached"

    def judged(self) -> Judgement:
        return judge(self.comparison, self.rounds, self.ended)


class Trials:
    """The four trials of some cases. What was measured stays here if `run` is interrupted."""

    def __init__(self, cases: Sequence[Case], runner: str, clock: Callable[[], float] = time.monotonic) -> None:
        self.cases, self.concurrency, self._runner, self._clock = cases, 1, runner, clock
        self._started: dict[Plant, PlantTrial] = {}

    def trial(self, plant: Plant) -> PlantTrial:
        """The trial as far as it got. The cells of the later ones depend on what the change of nothing showed."""
        if plant in self._started:
            return self._started[plant]
        cases, skipped = list(self.cases), dict[tuple[str, Mode], str]()
        if plant != "nothing":
            cells = {(c.case, c.mode): c for c in self.trial("nothing").judged().cells if c.tree == BASE}
            skipped = {
                (case.name, mode): why
                for case in self.cases
                for mode in case.running_modes
                if (why := _why_skipped(plant, case, mode, cells.get((case.name, mode))))
            }
            # No other cost is planted, and compile time would ask for cold rounds.
            cases = [
                case.changed(modes=modes, metrics=[each for each in case.metrics if each == "latency"])
                for case in self.cases
                if (modes := [mode for mode in case.running_modes if (case.name, mode) not in skipped])
            ]
        comparison = Comparison(
            trees=(Tree(tree=BASE), Tree(tree=plant)),
            pairs=(Pair(base=BASE, head=plant, merge_base=BASE),),
            cases=tuple(cases),
            runner=self._runner,
        )
        return PlantTrial(plant, comparison, skipped)

    def run(
        self,
        take: Take,
        folder: Path,
        budget: float,
        concurrency: int = 1,
        on_round: Callable[[Plant, RoundSpec], None] = lambda *_: None,
    ) -> None:
        """Takes each trial's rounds until the judge is done. No round starts after `budget` seconds."""
        deadline, self.concurrency = self._clock() + budget, concurrency

        def take_planted(plant: Plant, spec: RoundSpec) -> Round:
            on_round(plant, spec)
            return take(with_plants(spec, plant, folder))

        for plant in PLANTS:
            trial = self._started[plant] = self.trial(plant)
            trial.ended = "it was stopped"
            job = Job(
                comparison=trial.comparison,
                proves=False,
                at_most=None if plant in ("nothing", "slowdown") else _ROUNDS_OF_A_FAULT,
                # A noisy change of nothing must leave time for the rest.
                budget=(deadline - self._clock()) / (2 if plant == "nothing" else 1),
            )
            ending = run_job(job, partial(take_planted, plant), trial.rounds.append, self._clock, concurrency)
            trial.ended = ending.reason or None

    @property
    def rounds(self) -> list[Round]:
        return [taken for trial in self._started.values() for taken in trial.rounds]


def _why_skipped(plant: Plant, case: Case, mode: Mode, cell: Cell | None) -> str | None:
    """A code for why a cell cannot show the change. `cell` is how it ran with no change, if it was reached."""
    if case.command:
        return "command"
    if cell and cell.status != "ok":
        return "does_not_run"
    if plant == "slowdown":
        return None if "latency" in case.metrics else "not_timed"
    if mode == "eager" or not case.compile or (cell and cell.shapes in (None, "eager")):
        return "not_compiled"
    if plant == "wrong_output":
        return "not_checked" if cell and not cell.accurate else None
    if not case.dynamic or mode in ("static", "auto"):
        return "not_dynamic"
    return "not_proved" if cell and cell.shapes != "verified" else None
