"""Converts one tree of Dr. Perf's own results to the common form, with a value for each round."""

import math
from collections.abc import Iterator, Sequence

from drperf.perf.errors import InputError
from drperf.perf.formats.hardware import Hardware, hardware_of
from drperf.perf.formats.saved import (
    CALL_OVERHEAD,
    COMPILE_TIME,
    GRAPH_BREAKS,
    LATENCY,
    MEMORY,
    SKIPPED,
    SPEEDUP,
    Check,
    Measure,
    Quantity,
    SavedBenchmark,
    SavedResults,
)
from drperf.perf.judge import signature
from drperf.perf.judge.command_cases import concerns, split
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.evidence import Round
from drperf.perf.model.results import Results


def saved_of(results: Results, base: bool = False) -> SavedResults:
    """Converts the newest tree, or with `base` the oldest."""
    if not results.trees:
        return SavedResults("drperf", ())
    tree = results.trees[0 if base else -1]
    device = results.environment.get("device")
    benchmarks = tuple(_benchmarks(results, tree.tree, device))
    if not any(each.measures for each in benchmarks) and untimed_cells(results) and results.outcome == "pass":
        raise InputError("Nothing was timed, since its cells were the same program. Use `compare --always-time`.")
    return SavedResults("drperf", benchmarks, tree.commit, results.environment.get("host"))


def untimed_cells(results: Results) -> int:
    """Counts the cells that have no timing because they were proved to be the same program."""
    timed = {cell.cell for cell in results.cells}
    return len({finding.cell for finding in results.findings if finding.evidence == "same_program"} - timed)


def _benchmarks(results: Results, tree: str, device: str | None) -> Iterator[SavedBenchmark]:
    for key, whole in results.comparison.every_case.items():
        rounds = [round_ for round_ in results.rounds if round_.case == key]
        for case, own in split(whole, rounds, {tree}):
            for mode in case.modes:
                measured = [r for r in own if (tree, mode) in r.by_place and concerns(r.by_place[tree, mode].fault)]
                traits = {"tag": mode, "device": device, "batch_size": case.sizes.get("batch")}
                if not case.command:
                    weights = next(filter(None, (r.by_place[tree, mode].weights for r in measured)), None)
                    traits |= {"backend": case.backend, "phase": case.phase}
                    traits["dtype"] = case.dtype or (weights and weights.partition(",")[0])
                    traits["uncast_weights"] = None if case.dtype else weights
                    traits["inputs"] = next(filter(None, (r.by_place[tree, mode].inputs for r in measured)), None)
                named = {name: str(value) for name, value in traits.items() if value is not None}
                if mode in case.skipped:
                    yield SavedBenchmark(case.name, named, {"status": (SKIPPED,)})
                elif measured:
                    measures = _measures(case, measured, tree, mode) if case.metrics or not case.command else {}
                    hardware = frozenset(part for round_ in measured for part in _hardware(round_))
                    yield SavedBenchmark(case.name, named, _checks(measured, tree, mode), measures, hardware=hardware)


def _hardware(round_: Round) -> Hardware:
    """The round's hardware. `device_name` is the GPU's model, or on a CPU the architecture."""
    known = round_.environment
    part = "GPU" if known.get("device") == "cuda" else "architecture"
    return hardware_of(CPU=known.get("cpu"), **{part: known.get("device_name")})


def _checks(rounds: Sequence[Round], tree: str, mode: Mode) -> dict[Check, tuple[str | None, ...]]:
    samples = [round_.by_place[tree, mode] for round_ in rounds]
    checks: dict[Check, tuple[str | None, ...]] = {
        "status": tuple(SKIPPED if s.status == "skipped" else signature.of_status(s) for s in samples),
        "accuracy": tuple(signature.of_accuracy(s) for s in samples if s.status == "ok" and s.accurate is not None),
        "shapes": tuple(signature.of_shapes(s) for s in samples if s.status == "ok" and s.shapes),
    }
    # Only some rounds run the whole proof, so one failure stands for the cell.
    return {
        check: runs if check == "status" else (next(filter(None, runs), None),)
        for check, runs in checks.items()
        if runs
    }


def _measures(case: Case, rounds: Sequence[Round], tree: str, mode: Mode) -> dict[Quantity, Measure]:
    ran = [(round_, sample) for round_ in rounds if (sample := round_.by_place[tree, mode]).status == "ok"]
    values: dict[Quantity, list[float | None]] = {
        LATENCY: [round_.latency_ms.get((tree, mode), math.nan) for round_, sample in ran if sample.is_timed],
        SPEEDUP: [sample.speedup for _, sample in ran],
        COMPILE_TIME: [sample.compile_s for round_, sample in ran if round_.cold],
        MEMORY: [sample.memory_mb for _, sample in ran],
        CALL_OVERHEAD: [sample.call_overhead_us for _, sample in ran],
        GRAPH_BREAKS: [sample.graph_breaks for _, sample in ran],
    }
    known = {quantity: tuple(value for value in own if value is not None) for quantity, own in values.items()}
    return {
        quantity: Measure(own, threshold=getattr(case.thresholds, quantity.cost) if quantity.cost else None)
        for quantity, own in known.items()
        if own
    }
