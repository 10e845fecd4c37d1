"""Compares a case with itself under another setting, on one tree. This only informs."""

from collections.abc import Iterator, Sequence
from math import exp

from drperf.perf.judge.alone import GAP_PRECISION, GAP_ROUNDS
from drperf.perf.judge.estimate import estimate
from drperf.perf.judge.noise import DEFAULT_DF
from drperf.perf.judge.series import Series
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.comparison import Noise, Versus
from drperf.perf.model.evidence import Round, RoundSpec, WorkerSpec, twin_of
from drperf.perf.model.findings import SettingChange
from drperf.perf.model.metrics import COSTS, Metric


def setting_changes(versus: Versus, case: Case, rounds: Sequence[Round]) -> Iterator[SettingChange]:
    """Yield, for each mode, how each cost differs under the other setting, or why that cannot be said."""
    own = _rounds_of(versus, rounds)
    for mode in _modes(versus, case):
        about = {"case": case.name, "mode": mode, "setting": versus.label, "tree": versus.tree}
        samples = [s for taken in own for s in taken.samples if s.mode == mode]
        faults = (s.fault or s.accuracy_fault or s.shapes_fault for s in samples)
        side, fault = next(((at % 2, each) for at, each in enumerate(faults) if each), (0, None))
        about |= {"fault": fault, "is_others_fault": bool(side)}  # type: ignore[dict-item]
        read = {metric: values for metric in case.metrics if (values := _series(own, versus.tree, mode, metric)).old}
        for metric, values in read.items():
            found, old = estimate(values.changes, Noise(sd=COSTS[metric].noise, df=DEFAULT_DF)), values.typical_old
            sizes = {"old": old, "new": old * exp(found.mean), "change": found.change, "interval": found.interval}
            unit = samples[0].unit_of(metric)
            yield SettingChange.model_validate(
                {**about, **sizes, "metric": metric, "unit": unit, "rounds": found.rounds}
            )
        if not read:
            yield SettingChange.model_validate({**about, "metric": "status", "rounds": len(own)})


def versus_order(versus: Versus, case: Case, rounds: Sequence[Round]) -> RoundSpec | None:
    """Return the next round, until the latency's interval is as narrow as a gap's. A mode that fails gets no more."""
    own = _rounds_of(versus, rounds)
    modes = [mode for mode in _modes(versus, case) if not own or _is_vague(own, versus.tree, mode)]
    workers = tuple(
        WorkerSpec(tree=versus.tree, mode=mode, thorough=not own, case=each)
        for each in (None, versus.other)
        for mode in modes
    )
    if not workers or len(own) >= GAP_ROUNDS[-1]:
        return None
    return RoundSpec(case=case, workers=workers, cold=not own, fresh=len(own) >= 2, versus=versus.other.key)


def _modes(versus: Versus, case: Case) -> list[Mode]:
    return [mode for mode in case.running_modes if mode in versus.other.running_modes]


def _rounds_of(versus: Versus, rounds: Sequence[Round]) -> list[Round]:
    """Return its rounds, with the two sides as samples. The other setting's worker is the usual one's twin."""
    own = (r for r in rounds if r.case == versus.case and r.versus == versus.other.key and r.trees == {versus.tree})
    return [taken.with_samples(taken.side_by_side) for taken in own]


def _series(rounds: Sequence[Round], tree: str, mode: Mode, metric: Metric) -> Series:
    old, new = (tree, mode), twin_of((tree, mode))
    read = [logs for taken in rounds if {old, new} <= (logs := taken.readings[metric]).keys()]
    return Series([logs[old][0] for logs in read], [logs[new][0] for logs in read])


def _is_vague(rounds: Sequence[Round], tree: str, mode: Mode) -> bool:
    changes = _series(rounds, tree, mode, "latency").changes
    if not changes:
        return False
    found = estimate(changes, Noise(sd=COSTS["latency"].noise, df=DEFAULT_DF))
    low, high = found.interval
    return found.rounds < GAP_ROUNDS[0] or (high - low) / 2 > GAP_PRECISION * (1 + found.change)
