"""Makes a round small enough to travel in a job."""

from perf.evidence import Fault, Round, Sample
from perf.judge.command_cases import typical


def compact(taken: Round) -> Round:
    """It gives the same verdicts, without what is only shown: raw turns, sweeps, programs and logs."""
    samples = tuple(_compact(s, taken.latency_ms.get((s.tree, s.mode))) for s in taken.samples)
    return Round(id=taken.id, case=taken.case, runner=taken.runner, cold=taken.cold, samples=samples)


def _compact(sample: Sample, latency_ms: float | None) -> Sample:
    faults = {name: value.model_copy(update={"log": None}) for name, value in sample if isinstance(value, Fault)}
    turns = ((latency_ms,),) if latency_ms else ()
    benchmarks = {name: typical(values) for name, values in sample.benchmarks_ms.items()}
    only_shown: dict[str, object] = {"sweep": (), "program": None, "imported": {}, "notes": ()}
    return sample.model_copy(update={**faults, **only_shown, "turns_ms": turns, "benchmarks_ms": benchmarks})
