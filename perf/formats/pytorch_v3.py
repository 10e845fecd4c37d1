"""Reads the records of PyTorch's benchmark database, version 3."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import JsonValue, TypeAdapter

from drperf.perf.errors import InputError
from drperf.perf.formats.foreign import ForeignModel, Items, Name, Number
from drperf.perf.formats.hardware import Hardware, architecture_in, hardware_of
from drperf.perf.formats.quantities import harness_benchmark, snake_case
from drperf.perf.formats.saved import SavedResults, pool_repeats

# Keys that differ between repeats of one benchmark, and so are not traits.
_INCIDENTAL = {"output", "output_directory", "partition_id", "total_partitions", "description", "benchmark_values"}


class _Benchmark(ForeignModel):
    name: str | None = None
    mode: str | None = None
    dtype: str | None = None
    extra_info: dict[str, JsonValue] | None = None


class _Model(ForeignModel):
    name: Name
    backend: str | None = None


class _Metric(ForeignModel):
    name: Name
    benchmark_values: Items[Number] | None = None
    extra_info: dict[str, JsonValue] | None = None


class _Runner(ForeignModel):
    name: str | None = None
    type: str | None = None
    cpu_info: str | None = None
    cpu_count: str | None = None
    gpu_info: str | None = None

    @property
    def hardware(self) -> Hardware:
        """A phone's `name` is its model and its `type` its OS. For other runners, `name` is only a host name."""
        if (self.type or "").lower().startswith(("ios", "android")):
            return hardware_of(runner_type=self.name)
        cpu = {"architecture" if architecture_in(self.cpu_info) == self.cpu_info else "CPU": self.cpu_info}
        return hardware_of(runner_type=self.type, CPU_count=self.cpu_count, GPU=self.gpu_info, **cpu)


class _Record(ForeignModel):
    benchmark: _Benchmark = _Benchmark()
    model: _Model | None = None
    metric: _Metric
    runners: Items[_Runner] | None = None
    head_sha: str | None = None

    @property
    def hardware(self) -> Hardware:
        """`arch` is where PyTorch's own benchmarks name the GPU, or on a CPU its architecture."""
        arch = (self.benchmark.extra_info or {}).get("arch")
        return hardware_of(arch=arch).union(*(runner.hardware for runner in self.runners or ()))

    @property
    def traits(self) -> dict[str, str]:
        given: dict[str, JsonValue] = {
            **(self.benchmark.extra_info or {}),
            **(self.metric.extra_info or {}),
            "suite": self.benchmark.name,
            "phase": self.benchmark.mode,
            "dtype": self.benchmark.dtype,
            "backend": self.model.backend if self.model else None,
            "runner": ",".join(runner.name or "" for runner in self.runners or ()),
        }
        # The database stores every value as text, so `False` and "false" are one.
        texts = {name: str(value).strip().lower() for name, value in given.items() if name not in _INCIDENTAL}
        return {name: text for name, text in texts.items() if text not in ("", "none")}


def read_v3(documents: Sequence[object]) -> SavedResults:
    records = TypeAdapter(Items[_Record]).validate_python(documents)
    groups: dict[tuple[str, frozenset[tuple[str, str]]], tuple[dict[str, list[float]], list[str]]] = {}
    hardware: dict[object, Hardware] = {}
    for number, record in enumerate(records, 1):
        metric, name = record.metric, record.model.name if record.model else record.benchmark.name
        texts = (metric.extra_info or {}).get("benchmark_values")
        if not name or not (metric.benchmark_values or texts):
            lacking = "`metric.benchmark_values`" if name else "`model.name`"
            raise InputError(f"record {number} has no {lacking}. Complete the record, or remove it.")
        if metric.benchmark_values or snake_case(metric.name) == "accuracy":
            key = name, frozenset(record.traits.items())
            numbers, statuses = groups.setdefault(key, ({}, []))
            hardware[key] = record.hardware.union(hardware.get(key, ()))
            if metric.benchmark_values:
                numbers.setdefault(metric.name, []).extend(metric.benchmark_values)
            else:
                statuses.extend(str(word).strip("[]'\" ") for word in (texts if isinstance(texts, list) else [texts]))
    benchmarks = (
        replace(harness_benchmark(name, dict(traits), *found), hardware=hardware[name, traits])
        for (name, traits), found in groups.items()
    )
    return SavedResults("pytorch-v3", pool_repeats(benchmarks), commit=records[0].head_sha if records else None)
