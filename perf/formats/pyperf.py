"""Reads pyperf's JSON. Each worker process is one sample; warm-ups and calibration runs are ignored."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import AliasChoices, Field, field_validator

from drperf.perf.errors import InputError
from drperf.perf.formats.calls import MIN_CALLS
from drperf.perf.formats.foreign import ForeignModel, Items, Number, lowercase
from drperf.perf.formats.hardware import Hardware, architecture_in, hardware_of
from drperf.perf.formats.quantities import BYTES_IN_MB
from drperf.perf.formats.saved import LATENCY, MEMORY, Measure, Quantity, SavedBenchmark, SavedResults, pool_repeats

_UNITS = {
    "second": (LATENCY, 1000),
    "byte": (MEMORY, 1 / BYTES_IN_MB),
    "integer": (Quantity("count", "count", None, "latency"), 1),
}


class _Metadata(ForeignModel):
    name: str | None = None
    unit: Literal["second", "byte", "integer"] | None = None
    commit_id: str | None = None
    hostname: str | None = None
    platform: str | None = None
    cpu_model_name: str | None = None
    cpu_count: str | None = None

    @field_validator("unit", mode="before")
    @classmethod
    def _lower(cls, unit: object) -> object:
        return lowercase(unit)


class _PyperfRun(ForeignModel):
    metadata: _Metadata = _Metadata()
    values: Items[Number] = Field(default_factory=list, validation_alias=AliasChoices("values", "samples"))


class _PyperfBenchmark(ForeignModel):
    metadata: _Metadata = Field(default=_Metadata(), validation_alias=AliasChoices("metadata", "common_metadata"))
    runs: Items[_PyperfRun]


class _Suite(ForeignModel):
    metadata: _Metadata = _Metadata()
    benchmarks: Items[_PyperfBenchmark]


def read_pyperf(documents: Sequence[object]) -> SavedResults:
    suites = [_Suite.model_validate(document) for document in documents]
    found = []
    for suite in suites:
        for index, benchmark in enumerate(suite.benchmarks):
            # A benchmark that was only calibrated has no value, which is no result.
            for run in [run for run in benchmark.runs if run.values] or [_PyperfRun(values=[math.nan])]:
                levels = (run.metadata, benchmark.metadata, suite.metadata)
                if not (name := next((level.name for level in levels if level.name), None)):
                    raise InputError(f"benchmarks.{index} has no `name` in its metadata. Add one.")
                quantity, factor = _UNITS[next((level.unit for level in levels if level.unit), "second")]
                measures = {quantity: _measure(run.values, factor)}
                found.append(SavedBenchmark(name, measures=measures, hardware=_hardware(levels)))
    return SavedResults("pyperf", pool_repeats(found), suites[0].metadata.commit_id, suites[0].metadata.hostname)


@lru_cache(maxsize=16)
def _hardware(levels: tuple[_Metadata, ...]) -> Hardware:
    """Looks through run, benchmark and suite, since pyperf moves a key up where all runs agree on it."""
    platform = next((level.platform for level in levels if level.platform), "")
    return hardware_of(
        system=platform.partition("-")[0],
        architecture=architecture_in(platform),
        CPU=next((level.cpu_model_name for level in levels if level.cpu_model_name), None),
        CPU_count=next((level.cpu_count for level in levels if level.cpu_count), None),
    )


def _measure(values: Sequence[float], factor: float) -> Measure:
    if not all(0 < value < 1e100 for value in values):
        return Measure((math.nan,))
    mean = float(np.mean(values))
    error = float(np.std(values, ddof=1)) / mean / math.sqrt(len(values)) if len(values) >= MIN_CALLS else None
    return Measure((mean * factor,), error)
