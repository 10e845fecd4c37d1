"""Makes a round small enough to travel in a job."""

from perf.evidence import Fault, Round, Sample


def compact(taken: Round) -> Round:
    """It gives the same verdicts, without what is only shown: raw turns, programs and logs."""
    samples = tuple(_compact(s, taken.latency_ms.get((s.tree, s.mode))) for s in taken.samples)
    return Round(id=taken.id, case=taken.case, runner=taken.runner, cold=taken.cold, samples=samples)


def _compact(sample: Sample, latency_ms: float | None) -> Sample:
    faults = {name: value.model_copy(update={"log": None}) for name, value in sample if isinstance(value, Fault)}
    turns = ((latency_ms,),) if latency_ms else ()
    return sample.model_copy(update={**faults, "turns_ms": turns, "program": None, "imported": {}, "notes": ()})
