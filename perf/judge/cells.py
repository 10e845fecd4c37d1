"""Summarises each cell and gap on each tree, for display."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean, median

from drperf.perf.judge.estimate import Estimate, estimate
from drperf.perf.judge.explain import explain
from drperf.perf.judge.noise import DEFAULT_DF
from drperf.perf.judge.plain_loop import describe_growth, describe_recompiles, grows
from drperf.perf.judge.series import gap_in
from drperf.perf.judge.traffic import overtaking, summed_up
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Noise
from drperf.perf.model.evidence import Place, Round, Sample
from drperf.perf.model.findings import Cell, Gap
from drperf.perf.model.metrics import COSTS

# Smaller gaps get no explanation.
EXPLAINED_GAP = 0.01
_SHOWN_LIMITS = 3
_SHOWN_STALL_MS = 100
_UNKNOWN = Noise(sd=COSTS["latency"].noise, df=DEFAULT_DF)


def gap_estimate(rounds: Sequence[Round], tree: str) -> Estimate | None:
    """Estimate a tree's gap. None unless both modes were verified in every round, as only some run the full proof."""
    modes = ("backed", "unbacked")
    own = (s for taken in rounds for s in taken.samples if s.tree == tree and s.mode in modes and s.status == "ok")
    values = [gap for taken in rounds if (gap := gap_in(taken, tree)) is not None]
    return estimate(values, _UNKNOWN) if values and all(sample.shapes == "verified" for sample in own) else None


def summarise(case: Case, rounds: Sequence[Round], trees: Iterable[str], runner: str) -> Iterator[Cell | Gap]:
    fitted = _latencies(rounds)
    for tree in trees:
        latency = {mode: fitted[tree, mode] for mode in case.modes if (tree, mode) in fitted}
        if {"backed", "unbacked"} <= latency.keys() and (gap := gap_estimate(rounds, tree)):
            latency["unbacked"] = latency["backed"] * (1 + gap.change)
            low, high = gap.interval
            significant = low * high > 0 and abs(gap.change) >= EXPLAINED_GAP
            why = explain(rounds, (tree, "backed"), (tree, "unbacked"), is_timed=True) if significant else None
            yield Gap(
                tree=tree, case=case.name, change=gap.change, interval=(low, high), rounds=gap.rounds, explanation=why
            )
        own = [(taken, sample) for taken in rounds for at, sample in taken.by_place.items() if at[0] == tree]
        # One eager time for all modes, so that their speedups differ by exactly their gap.
        eager = _typical(s.speedup * latency[s.mode] for _, s in own if s.speedup and s.mode in latency)
        eager = latency.get("eager", eager)
        for mode in case.modes:
            named = {"cell": case.cell(mode, runner), "tree": tree, "case": case.name, "backend": case.backend}
            if mode in case.skipped:
                yield Cell.model_validate({**named, "mode": mode, "status": "skipped", "notes": [case.skipped[mode]]})
            elif samples := [sample for _, sample in own if sample.mode == mode]:
                speedup = eager / latency[mode] if eager and mode in latency else None
                cold = _typical(sample.compile_s for taken, sample in own if taken.cold and sample.mode == mode)
                timed = {"mode": mode, "latency_ms": latency.get(mode), "speedup": speedup, "compile_s": cold}
                costs = (s.compile_cost for taken, s in own if taken.cold and s.mode == mode and s.compile_cost)
                traffic = {
                    "traffic": summed_up([(taken, sample) for taken, sample in own if sample.mode == mode]),
                    "overtaking": overtaking(rounds, tree) if case.traffic and mode == "backed" else None,
                }
                yield Cell.model_validate(
                    {**named, **timed, **traffic, "compile_cost": next(costs, None), **_state(samples)}
                )


def _state(samples: Sequence[Sample]) -> dict[str, object]:
    """Return a cell's status and readings. It is `ok` if any run was, and shows the worst of those runs."""
    ran = [sample for sample in samples if sample.status == "ok"]
    worst = min(ran, key=lambda s: (s.shapes in (None, "verified"), s.accurate is not False), default=samples[-1])
    return {
        "status": worst.status,
        "shapes": worst.shapes,
        "memory_mb": _typical(sample.memory_mb for sample in ran),
        "warm_start_s": _typical(sample.warm_start_s for sample in ran),
        "device_ms": _typical(sample.device_ms for sample in ran),
        "call_overhead_us": _typical(sample.call_overhead_us for sample in ran),
        "graphs": worst.graphs,
        "graph_breaks": worst.graph_breaks,
        "accurate": worst.accurate,
        "loop_calls": next((sample.loop.calls for sample in ran if sample.loop), None),
        "held_calls": next((sample.loop.held_calls for sample in ran if sample.loop), 0),
        "rounds": len(samples),
        "fault": worst.fault or worst.shapes_fault or worst.accuracy_fault,
        "notes": tuple(dict.fromkeys(note for sample in samples for note in sample.notes)) + tuple(_notes(ran)),
    }


def _notes(ran: Sequence[Sample]) -> Iterator[str]:
    """Yield informational notes from the compile caches, the guards and the first plain loop."""
    for why in next((sample.caches.bypassed for sample in ran if sample.caches), ()):
        yield f"The compile cache is bypassed, which slows every warm start ({why})."
    for limit in next((sample.limits for sample in ran if sample.limits), ())[:_SHOWN_LIMITS]:
        at = ", ".join(f"{name}={value}" for name, value in limit.sizes.items())
        place = f" ({limit.fault.place})" if limit.fault.place else ""
        yield f"The guard {limit.fault.expression}{place} does not hold at {at}."
    if (loop := next((sample.loop for sample in ran if sample.loop), None)) is None:
        return
    if loop.error:
        call = loop.calls_before_error + 1
        yield f"A plain loop fails at call {call:,}. The case may need `reset`. {loop.error.message}"
    remarks = [
        loop.recompiles and not loop.keeps_recompiling and str(describe_recompiles(loop)),
        grows(loop) and str(describe_growth(loop)),
    ]
    yield from (f"{remark[0].upper()}{remark[1:]}." for remark in remarks if isinstance(remark, str))
    if loop.mean_ms and loop.longest_ms > max(_SHOWN_STALL_MS, 10 * loop.mean_ms):
        yield f"In a plain loop the longest call took {loop.longest_ms:,.0f} ms, and the mean {loop.mean_ms:,.3g} ms."


def _latencies(rounds: Sequence[Round]) -> dict[Place, float]:
    """Return each worker's median latency, corrected for drift between rounds, which hold different workers."""
    levels: dict[Place, list[float]] = defaultdict(list)
    drifts = []
    for taken in rounds:
        logs = {place: math.log(ms) for place, ms in taken.latency_ms.items()}
        shifts = [value - fmean(levels[place]) for place, value in logs.items() if place in levels]
        drifts.append(median(shifts) if shifts else 0.0)
        for place, value in logs.items():
            levels[place].append(value - drifts[-1])
    return {place: math.exp(median(values) + median(drifts)) for place, values in levels.items()}


def _typical(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None and math.isfinite(value)]
    return median(known) if known else None
