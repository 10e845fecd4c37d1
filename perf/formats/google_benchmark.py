"""Reads Google Benchmark's JSON. A file's repetitions share one process, so together they are one sample."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from statistics import median, quantiles
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from drperf.perf.errors import InputError
from drperf.perf.formats.calls import IQR_IN_DEVIATIONS, median_measure
from drperf.perf.formats.foreign import ForeignModel, Items, Name, Number, lowercase
from drperf.perf.formats.hardware import Hardware, hardware_of
from drperf.perf.formats.limits import require_few_results
from drperf.perf.formats.quantities import BYTES_IN_MB
from drperf.perf.formats.saved import (
    LATENCY,
    MEMORY,
    SKIPPED,
    Measure,
    Quantity,
    SavedBenchmark,
    SavedResults,
    pool_repeats,
)
from drperf.perf.judge.signature import normalise

_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1000}
_STATISTICS = ("mean", "median", "stddev", "cv")
_COMPLEXITY_FITS = ("BigO", "RMS")


class _Cache(ForeignModel):
    level: int
    size: int


class _GoogleContext(ForeignModel):
    host_name: str | None = None
    num_cpus: int | None = None
    caches: Items[_Cache] = Field(default_factory=list)
    json_schema_version: Literal[1, "1"] = 1

    @property
    def hardware(self) -> Hardware:
        """The file names no CPU, so its caches stand for it. `mhz_per_cpu` is left out, as it varies with the load."""
        caches = ", ".join(f"L{cache.level} {cache.size // 1024} KB" for cache in self.caches)
        return hardware_of(CPU_count=self.num_cpus, CPU_cache=caches)


class _GoogleRow(ForeignModel):
    """One repetition of a benchmark, or one statistic (an aggregate) of all its repetitions."""

    name: Name
    run_name: str | None = None
    run_type: Annotated[Literal["iteration", "aggregate"] | None, BeforeValidator(lowercase)] = None
    aggregate_name: str | None = None
    family_index: int | None = None
    per_family_instance_index: int | None = None
    repetitions: int = Field(default=0, lt=10**15)
    real_time: Number | None = None
    time_unit: Annotated[Literal["ns", "us", "ms", "s"], BeforeValidator(lowercase)] = "ns"
    max_bytes_used: Number = 0
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False

    @property
    def failure(self) -> str | None:
        if self.error_occurred:
            # Without addresses and paths, one error has the same text in two runs.
            return f"error: {normalise(self.error_message)}".removesuffix(": ")
        return SKIPPED if self.skipped else None

    @property
    def ms(self) -> float:
        if self.real_time is None:
            raise InputError(f"the benchmark {self.name[:60]!r} has no `real_time`. Use the file as it was written.")
        return self.real_time * _MS[self.time_unit]

    def role(self, names: Collection[str]) -> tuple[str, str | None]:
        """The benchmark's name and the row's statistic, which is None for a repetition."""
        if self.aggregate_name:
            return self.run_name or self.name.removesuffix(f"_{self.aggregate_name}"), self.aggregate_name
        # Early versions mark an aggregate only by the end of its name, which a user's own name may share.
        stem, _, suffix = self.name.rpartition("_")
        is_statistic = suffix in _STATISTICS and f"{stem}_mean" in names and f"{stem}_stddev" in names
        if self.run_type != "iteration" and (is_statistic or suffix in _COMPLEXITY_FITS):
            return stem, suffix
        return self.name, None


class _GoogleRun(ForeignModel):
    context: _GoogleContext = _GoogleContext()
    benchmarks: Items[_GoogleRow]


def read_google_benchmark(documents: Sequence[object]) -> SavedResults:
    runs = [_GoogleRun.model_validate(document) for document in documents]
    benchmarks = pool_repeats(benchmark for run in runs for benchmark in _benchmarks(run))
    return SavedResults("google-benchmark", benchmarks, machine=runs[0].context.host_name)


def _benchmarks(run: _GoogleRun) -> Iterator[SavedBenchmark]:
    names = {row.name for row in run.benchmarks}
    groups: dict[tuple[str, int, int], tuple[list[_GoogleRow], dict[str, _GoogleRow]]] = {}
    for row in run.benchmarks:
        name, statistic = row.role(names)
        if statistic not in _COMPLEXITY_FITS:
            key = name, row.family_index or 0, row.per_family_instance_index or 0
            repetitions, aggregates = groups.setdefault(key, ([], {}))
            if statistic:
                aggregates[statistic.lower()] = row
            else:
                repetitions.append(row)
    require_few_results(len(groups))
    # A name may be registered twice. The indices tell the two apart, but shift when other benchmarks are added.
    seen: Counter[str] = Counter()
    hardware = run.context.hardware
    for key in sorted(groups, key=lambda key: key[1:]):
        name, (repetitions, aggregates) = key[0], groups[key]
        seen[name] += 1
        status = tuple(row.failure for row in repetitions) or (None,)
        measures = _measures([row for row in repetitions if not row.failure], aggregates) if None in status else {}
        yield SavedBenchmark(name, {"occurrence": str(seen[name])}, {"status": status}, measures, hardware=hardware)


def _measures(repetitions: Sequence[_GoogleRow], aggregates: dict[str, _GoogleRow]) -> dict[Quantity, Measure]:
    if not repetitions:
        return {LATENCY: _from_aggregates(aggregates)}
    measures = {LATENCY: _from_repetitions([row.ms for row in repetitions])}
    if (peak := max(row.max_bytes_used for row in repetitions)) > 0:
        measures[MEMORY] = Measure((peak / BYTES_IN_MB,))
    return measures


def _from_repetitions(times: Sequence[float]) -> Measure:
    if not all(0 < time < math.inf for time in times):
        return Measure((math.nan,))
    quartiles = quantiles(times) if len(times) > 1 else None
    return median_measure(median(times), quartiles[2] - quartiles[0] if quartiles else None, len(times))


def _from_aggregates(aggregates: dict[str, _GoogleRow]) -> Measure:
    """The timing of a file that was written with `--benchmark_report_aggregates_only`."""
    centre, spread = aggregates.get("median") or aggregates.get("mean"), aggregates.get("stddev")
    if centre is None:
        return Measure((math.nan,))
    return median_measure(centre.ms, spread.ms * IQR_IN_DEVIATIONS if spread else None, centre.repetitions)
