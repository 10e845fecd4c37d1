"""Summarises trunk's recent rounds per cell: noise, failures, and whether it is too unstable to judge."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from drperf.perf.judge import signature
from drperf.perf.judge.command_cases import split
from drperf.perf.judge.estimate import variance
from drperf.perf.judge.faults import machine_fault
from drperf.perf.judge.series import series
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.comparison import History, Noise
from drperf.perf.model.evidence import Round, Sample
from drperf.perf.model.metrics import COSTS, Metric

# Five pushes of four rounds. A cell that calms down is cleared once its noisy rounds leave the window.
WINDOW = 20
# Above this per-process noise, in thresholds, even all rounds may not confirm 5/3 of the threshold.
UNSTABLE_NOISE = 4 / 3
UNSTABLE_DF = 6
UNSTABLE_FLAKES = 2
_SIGNATURES: dict[Metric, Callable[[Sample], str | None]] = {
    "status": signature.of_status,
    "accuracy": signature.of_accuracy,
    "graph_breaks": signature.of_graph_breaks,
}


def history_of(
    cases: Sequence[Case], runner: str, rounds: Sequence[Round], earlier: Mapping[str, History] | None = None
) -> dict[str, History]:
    """Return histories by cell key from trunk's rounds, oldest first. `earlier` keeps breaks older than WINDOW."""
    by_case: dict[str, list[Round]] = defaultdict(list)
    for taken in rounds:
        if taken.runner == runner:
            by_case[taken.case].append(taken)
    return {
        part.cell(mode, runner): _history(part, mode, own, (earlier or {}).get(part.cell(mode, runner)))
        for case in cases
        for mode in case.modes
        if (recent := [r for r in by_case[case.key] if any(s.mode == mode for s in r.samples)][-WINDOW:])
        for part, own in split(case, recent)
    }


def _history(case: Case, mode: Mode, rounds: Sequence[Round], earlier: History | None) -> History:
    samples = [s for taken in rounds for s in taken.samples if s.mode == mode and not machine_fault(s)]
    noisy = (metric for metric, cost in COSTS.items() if not cost.needs_cold)
    noise = {metric: found for metric in noisy if (found := _noise(rounds, mode, metric))}
    unstable: dict[Metric, str] = {}
    latency = noise.get("latency")
    if latency and latency.df >= UNSTABLE_DF and latency.sd > UNSTABLE_NOISE * case.thresholds.latency:
        unstable["latency"] = f"on trunk it varies by {latency.sd:.1%} from one process to the next"
    failures: Counter[str] = Counter()
    for metric, sign in _SIGNATURES.items():
        signed = [(s.tree, sign(s)) for s in samples if metric == "status" or s.status == "ok"]
        passing = {tree for tree, found in signed if found is None}
        # A tree that always failed is broken, not flaky. Count that only if every run in the window failed alike.
        flakes = [found for tree, found in signed if found and tree in passing]
        failures.update(flakes)
        if len({found for _, found in signed}) == 1:
            failures.update(found for _, found in signed if found)
        if len(flakes) >= UNSTABLE_FLAKES:
            unstable[metric] = f"on trunk it failed now and then, in {len(flakes)} of {len(signed)} recent runs"
    broken = _broken_by_commit(rounds, mode, earlier)
    return History(noise=noise, runs=len(samples), failures=dict(failures), unstable=unstable, broken_by_commit=broken)


def _broken_by_commit(rounds: Sequence[Round], mode: Mode, earlier: History | None) -> tuple[str, ...]:
    """Return failures seen in a round where another tree ran successfully. A later success clears them."""
    found = set(earlier.broken_by_commit if earlier else ())
    for taken in rounds:
        signatures = {signature.of_status(s) for s in taken.samples if s.mode == mode and not machine_fault(s)}
        if None in signatures:
            found = set(filter(None, signatures))
    return tuple(sorted(found))


def _noise(rounds: Sequence[Round], mode: Mode, metric: Metric) -> Noise | None:
    """Estimate per-process noise from the variance of the log ratio between two trees across rounds."""
    by_trees: dict[tuple[str, ...], list[Round]] = defaultdict(list)
    for taken in rounds:
        by_trees[tuple(sorted({sample.tree for sample in taken.samples}))[:2]].append(taken)
    groups = [series(own, metric, (t[0], mode), (t[1], mode)).changes for t, own in by_trees.items() if len(t) == 2]
    df = sum(len(changes) - 1 for changes in groups if changes)
    squares = sum(variance(changes) * (len(changes) - 1) for changes in groups if changes)
    return Noise(sd=math.sqrt(squares / df / 2), df=df) if df else None
