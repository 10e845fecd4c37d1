"""Says how the parts of the GPU path went: events, graphs, the monitor, and several workers on one card."""

from collections.abc import Sequence

from drperf.perf.calibrate.calibration import GpuCheck
from drperf.perf.calibrate.plants import BASE
from drperf.perf.measure.device_kind import GpuKind
from drperf.perf.model.case import Case
from drperf.perf.model.evidence import Round, RoundSpec, Sample, WorkerSpec

# Events are read in other calls than the wall time, and time only a part of one. The small model keeps a GPU busy.
_LEAST_OF_WALL, _MOST_OF_WALL = 0.1, 2.0
_ONE_BY_ONE = "each was timed alone"


def graphs_round(small: Case) -> RoundSpec:
    """A round that replays the small model from a graph, in each mode that is compiled."""
    case = small.changed(backend="inductor", compile={"mode": "reduce-overhead"})
    modes = [mode for mode in small.running_modes if mode != "eager"] or ["backed"]
    return RoundSpec(case=case, workers=tuple(WorkerSpec(tree=BASE, mode=mode) for mode in modes))


def gpu_checks(device: GpuKind, rounds: Sequence[Round], graphs: Round | None) -> list[GpuCheck]:
    """`rounds` are the small model's, and `graphs` is what `graphs_round` gave, if it was reached."""
    timed = [taken for taken in rounds if taken.latency_ms]
    return [_events(timed), _graphs(graphs), _monitor(device, timed), _resident(timed)]


def ran_one_by_one(rounds: Sequence[Round]) -> bool:
    """Whether some round's workers could not be on the device together."""
    return any(_ONE_BY_ONE in note for taken in rounds for sample in taken.samples for note in sample.notes)


def _events(rounds: Sequence[Round]) -> GpuCheck:
    pairs = [(taken.by_place[place].device_ms, wall) for taken in rounds for place, wall in taken.latency_ms.items()]
    if not pairs:
        return GpuCheck(part="events", result="not_run", code="not_run")
    read = sorted((device_ms / wall, device_ms, wall) for device_ms, wall in pairs if device_ms)
    if len(read) < len(pairs):
        return GpuCheck(part="events", result="failed", code="no_events")
    share, device_ms, wall = read[len(read) // 2]
    values: dict[str, str | float] = {"device_ms": device_ms, "wall_ms": wall}
    if _LEAST_OF_WALL <= share <= _MOST_OF_WALL:
        return GpuCheck(part="events", result="works", code="events", values=values)
    return GpuCheck(part="events", result="failed", code="events_disagree", values=values)


def _graphs(taken: Round | None) -> GpuCheck:
    if taken is None:
        return GpuCheck(part="graphs", result="not_run", code="not_run")
    for sample in taken.samples:
        if fault := sample.fault or sample.accuracy_fault or sample.shapes_fault:
            values: dict[str, str | float] = {"mode": sample.mode, "fault": fault.worded}
            return GpuCheck(part="graphs", result="failed", code="graphs_failed", values=values)
    if skipped := [sample.mode for sample in taken.samples if _graph_skips(sample)]:
        return GpuCheck(part="graphs", result="unavailable", code="graphs_skipped", values={"mode": skipped[0]})
    if any(_graph_skips(sample) is None for sample in taken.samples):
        return GpuCheck(part="graphs", result="unavailable", code="graphs_unread")
    return GpuCheck(part="graphs", result="works", code="graphs")


def _graph_skips(sample: Sample) -> int | None:
    return sample.program.cudagraph_skips if sample.program else None


def _monitor(device: GpuKind, rounds: Sequence[Round]) -> GpuCheck:
    if not rounds:
        return GpuCheck(part="monitor", result="not_run", code="not_run")
    if clock := rounds[-1].environment.get("clock"):
        return GpuCheck(part="monitor", result="works", code="monitor", values={"by": device.library, "clock": clock})
    return GpuCheck(part="monitor", result="unavailable", code="no_monitor", values={"by": device.library})


def _resident(rounds: Sequence[Round]) -> GpuCheck:
    if ran_one_by_one(rounds):
        return GpuCheck(part="resident", result="unavailable", code="one_by_one")
    if (workers := max((len(taken.latency_ms) for taken in rounds), default=0)) < 2:
        return GpuCheck(part="resident", result="not_run", code="not_run")
    return GpuCheck(part="resident", result="works", code="resident", values={"workers": workers})
