"""Shrinks a round so that it can be sent in a job."""

from drperf.perf.judge.command_cases import typical
from drperf.perf.model.evidence import Fault, Loop, Round, Sample


def compact(taken: Round) -> Round:
    """Drop display-only data (raw turns, sweeps, programs and logs). Verdicts are unaffected."""
    kept = {name: getattr(taken, name) for name in ("id", "case", "runner", "cold", "proofs", "versus")}
    return Round(**kept, samples=_samples(taken), side_by_side=_samples(taken.with_samples(taken.side_by_side)))


def _samples(taken: Round) -> tuple[Sample, ...]:
    return tuple(_compact(sample, taken.latency_ms.get(place)) for place, sample in taken.by_place.items())


def _without_logs(value: Sample | Loop) -> dict[str, object]:
    return {name: each.model_copy(update={"log": None}) for name, each in value if isinstance(each, Fault)}


def _compact(sample: Sample, latency_ms: float | None) -> Sample:
    turns = ((latency_ms,),) if latency_ms else ()
    benchmarks = {name: typical(values) for name, values in sample.benchmarks_ms.items()}
    only_shown: dict[str, object] = {"sweep": (), "program": None, "imported": {}, "notes": (), "settings": {}}
    only_shown["compile_cost"] = sample.compile_cost and sample.compile_cost.model_copy(update={"passes": {}})
    only_shown["traffic"] = sample.traffic and sample.traffic.model_copy(update={"points": ()})
    trials = tuple(each.model_copy(update={"fault": None}) for each in sample.trials)
    kept = {"trials": trials, "loop": sample.loop and sample.loop.model_copy(update=_without_logs(sample.loop))}
    return sample.model_copy(
        update={**_without_logs(sample), **only_shown, **kept, "turns_ms": turns, "benchmarks_ms": benchmarks}
    )
