"""Turns one measurement of trunk into a reading for each cell and metric. Pure."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import median

from drperf.bot.store.points import Point, Reading
from drperf.perf.judge.command_cases import split
from drperf.perf.judge.estimate import Estimate, estimate
from drperf.perf.judge.noise import DEFAULT_DF
from drperf.perf.judge.series import gap_in, gap_series, series
from drperf.perf.model.case import Case, CellKey, Mode
from drperf.perf.model.comparison import Comparison, Noise
from drperf.perf.model.evidence import Round
from drperf.perf.model.metrics import COSTS, Metric


def readings_of(
    comparison: Comparison, rounds: Sequence[Round], run: int, previous: Callable[[str], Sequence[Point]]
) -> dict[str, dict[str, Reading]]:
    """Return readings by metric, then by cell. `previous` looks up a metric's point in the previous run."""
    base, tip = comparison.trees[0].tree, comparison.trees[-1].tree
    by_case = rounds_of_run(rounds, base, tip)
    found: dict[str, dict[str, Reading]] = defaultdict(dict)
    before: dict[str, dict[str, Reading]] = {}
    for case, own in (part for whole in comparison.cases for part in split(whole, by_case[whole.key])):
        for mode, metric, logs, unit in _levels(case, own, tip):
            if metric not in before:
                before[metric] = next((p.readings() for p in previous(metric) if p.tree.tree == base), {})
            cell = case.cell(mode, comparison.runner)
            reading = Reading(_short(math.exp(median(logs))), unit, run, 0, 0)
            last, change = before[metric].get(cell), paired_change(own, metric, mode, base, tip)
            if last and change:
                total, variance = round(last.total + change.mean, 6), _short(last.variance + change.wary_se**2)
                reading = reading._replace(since=last.since, total=total, variance=variance)
            found[metric][cell] = reading
    # A cell that was not timed is the same program as before, so its readings stand.
    untimed = untimed_cells(comparison.cases, by_case)
    for metric in (*COSTS, "gap") if untimed else ():
        earlier = next((p.readings() for p in previous(metric) if p.tree.tree == base), {})
        if kept := {cell: reading for cell, reading in earlier.items() if case_and_mode(cell) in untimed}:
            found[metric] = kept | found[metric]
    return found


def rounds_of_run(rounds: Sequence[Round], base: str, tip: str) -> dict[str, list[Round]]:
    """Return the rounds that hold both trees, by case key. A case with none has an empty list."""
    by_case: dict[str, list[Round]] = defaultdict(list)
    for taken in rounds:
        if {base, tip} <= {sample.tree for sample in taken.samples}:
            by_case[taken.case].append(taken)
    return by_case


def untimed_cells(cases: Sequence[Case], by_case: Mapping[str, Sequence[Round]]) -> set[tuple[str, str]]:
    """Return the case key and mode of each cell that no worker of these rounds was to time."""
    timed = {(key, s.mode) for key, own in by_case.items() for taken in own for s in taken.samples if s.is_timed}
    return {(case.key, mode) for case in cases for mode in case.running_modes if (case.key, mode) not in timed}


def case_and_mode(cell: str) -> tuple[str, str]:
    key = CellKey.parse(cell)
    return key.case, key.mode


def paired_change(rounds: Sequence[Round], metric: Metric, mode: Mode, old: str, new: str) -> Estimate | None:
    """Estimate the change from `old` to `new`, using only the rounds that measured both trees."""
    if metric == "gap":
        changes, noise, processes = gap_series(rounds, old, new).changes, COSTS["latency"].noise, 4
    else:
        changes, noise, processes = series(rounds, metric, (old, mode), (new, mode)).changes, COSTS[metric].noise, 2
    return estimate(changes, Noise(sd=noise, df=DEFAULT_DF), processes) if changes else None


def _levels(case: Case, rounds: Sequence[Round], tree: str) -> Iterator[tuple[Mode, Metric, list[float], str]]:
    for mode in case.running_modes:
        place = tree, mode
        for metric in rounds[0].readings if rounds else ():
            if held := [taken for taken in rounds if place in taken.readings[metric]]:
                logs = [taken.readings[metric][place][0] for taken in held]
                yield mode, metric, logs, held[-1].by_place[place].unit_of(metric)
    if gaps := [gap for taken in rounds if (gap := gap_in(taken, tree)) is not None]:
        yield "unbacked", "gap", gaps, "x"


def _short(value: float) -> float:
    return float(f"{value:.6g}")
