"""Reads the records of PyTorch's benchmark database, version 3."""

from collections.abc import Sequence

from pydantic import JsonValue, TypeAdapter

from perf.errors import InputError
from perf.formats.foreign import Foreign, Items, Name, Number
from perf.formats.quantities import harness_benchmark, plain
from perf.formats.saved import Saved, pooled

# They differ between repeats of one benchmark.
_INCIDENTAL = {"output", "output_directory", "partition_id", "total_partitions", "description", "benchmark_values"}


class _Benchmark(Foreign):
    name: str | None = None
    mode: str | None = None
    dtype: str | None = None
    extra_info: dict[str, JsonValue] | None = None


class _Model(Foreign):
    name: Name
    backend: str | None = None


class _Metric(Foreign):
    name: Name
    benchmark_values: Items[Number] | None = None
    extra_info: dict[str, JsonValue] | None = None


class _Runner(Foreign):
    name: str | None = None


class _Record(Foreign):
    benchmark: _Benchmark = _Benchmark()
    model: _Model | None = None
    metric: _Metric
    runners: Items[_Runner] | None = None
    head_sha: str | None = None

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


def read_v3(documents: Sequence[object]) -> Saved:
    records = TypeAdapter(Items[_Record]).validate_python(documents)
    groups: dict[tuple[str, frozenset[tuple[str, str]]], tuple[dict[str, list[float]], list[str]]] = {}
    for number, record in enumerate(records, 1):
        metric, name = record.metric, record.model.name if record.model else record.benchmark.name
        texts = (metric.extra_info or {}).get("benchmark_values")
        if not name or not (metric.benchmark_values or texts):
            lacking = "`metric.benchmark_values`" if name else "`model.name`"
            raise InputError(f"record {number} has no {lacking}. Complete the record, or remove it.")
        if metric.benchmark_values or plain(metric.name) == "accuracy":
            numbers, words = groups.setdefault((name, frozenset(record.traits.items())), ({}, []))
            if metric.benchmark_values:
                numbers.setdefault(metric.name, []).extend(metric.benchmark_values)
            else:
                words.extend(str(word).strip("[]'\" ") for word in (texts if isinstance(texts, list) else [texts]))
    benchmarks = (harness_benchmark(name, dict(traits), *found) for (name, traits), found in groups.items())
    return Saved("pytorch-v3", pooled(benchmarks), commit=records[0].head_sha if records else None)
