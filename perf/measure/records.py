"""Turns a recording worker's reply into a record, with an estimate of what timing its cell would cost."""

from pydantic import ValidationError

from drperf.perf.measure.device_kind import DeviceKind
from drperf.perf.measure.turns import seconds_to_time
from drperf.perf.measure.worker_client import WorkerClient
from drperf.perf.model.sameness import ProgramRecord

# Building and tracing take about this share of a cold compile, and of a warm one.
_TRACING_OF_COLD, _TRACING_OF_WARM = 0.3, 0.8


def record_of(worker: WorkerClient, device: DeviceKind, cores: int) -> ProgramRecord | None:
    """Return the worker's record, or None if it has given no valid one."""
    if not worker.recorded:
        return None
    sample, spec = worker.sample(()), worker.spec
    is_inductor = worker.case.backend == "inductor" and spec.mode != "eager"
    traced_s = worker.ready_s * (_TRACING_OF_COLD if is_inductor and worker.recorded.get("is_compiled") else 1)
    ready_s = traced_s * (1 / _TRACING_OF_COLD + 1 / _TRACING_OF_WARM if is_inductor else 2)
    at_once = min(cores, 2 * len(worker.case.running_modes)) if device.compiles_in_parallel else 1
    known = {"tree": spec.tree, "mode": spec.mode, "timing_s": 2 * (ready_s / at_once + seconds_to_time(worker.call_s))}
    if sample.shapes not in (None, "verified"):
        known |= {"shapes": sample.shapes, "shapes_message": sample.shapes_fault.worded if sample.shapes_fault else ""}
    try:
        return ProgramRecord.model_validate({**worker.recorded, **known})
    except ValidationError:
        return None
