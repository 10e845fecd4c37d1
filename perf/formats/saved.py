"""The content of a result file, in a form common to all formats."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from drperf.perf.formats.hardware import Hardware
from drperf.perf.model.metrics import Cost

FileKind = Literal[
    "drperf", "pytorch-csv", "pytorch-v3", "pytorch-operators", "pytest-benchmark", "pyperf", "google-benchmark", "asv"
]
Check = Literal["status", "accuracy", "shapes"]
SKIPPED = "skipped"
BENCHMARK_CODE = "benchmark_code"  # a trait: the hash of the benchmark's own source


@dataclass(frozen=True)
class Quantity:
    """A measured metric with its unit. Two files are compared where `name` and `unit` are equal."""

    name: str
    metric: str
    unit: str | None
    cost: Cost | None  # selects the threshold
    higher_is_better: bool | None = False  # None where the name does not tell
    steady: bool = False  # repeatable enough that one sample suffices
    is_proxy: bool = False  # a ratio to eager, judged only where the files lack the cost itself


LATENCY = Quantity("latency", "latency", "ms", "latency")
COMPILE_TIME = Quantity("compile_time", "compile_time", "s", "compile_time")
MEMORY = Quantity("memory", "memory", "MB", "memory", steady=True)
CALL_OVERHEAD = Quantity("call_overhead", "call_overhead", "us", "call_overhead")
GRAPH_BREAKS = Quantity("graph_breaks", "graph_breaks", None, None, steady=True)
SPEEDUP = Quantity("speedup", "speedup", "x", "latency", True, is_proxy=True)
COMPRESSION = Quantity("compression_ratio", "compression_ratio", "x", "memory", True, steady=True, is_proxy=True)


@dataclass(frozen=True)
class Measure:
    values: tuple[float, ...]  # one for each process
    call_error: float | None = None  # the relative standard error of a lone value, from the calls behind it
    threshold: float | None = None  # where the file itself sets one


@dataclass(frozen=True)
class SavedBenchmark:
    """One benchmark's results. `traits`, such as the device, distinguish benchmarks that share a name."""

    name: str
    traits: Mapping[str, str] = field(default_factory=dict)
    # For each check, an entry for each run: None for a pass, or else the failure.
    checks: Mapping[Check, tuple[str | None, ...]] = field(default_factory=lambda: {"status": (None,)})
    measures: Mapping[Quantity, Measure] = field(default_factory=dict)
    unsized_failures: tuple[str | None, ...] = ()  # failures with no batch size, which may belong to another size
    hardware: Hardware = frozenset()

    @property
    def ran(self) -> bool:
        return None in self.checks["status"]


@dataclass(frozen=True)
class SavedResults:
    kind: FileKind
    benchmarks: tuple[SavedBenchmark, ...]
    commit: str | None = None
    machine: str | None = None


def pool_repeats(benchmarks: Iterable[SavedBenchmark]) -> tuple[SavedBenchmark, ...]:
    """Merges repeats of a benchmark into samples. A failure with no batch size joins the only known size, if any."""
    groups: dict[object, list[SavedBenchmark]] = {}
    batches: dict[object, set[str]] = {}
    listed = list(benchmarks)
    for each in listed:
        if "batch_size" in each.traits:
            batches.setdefault(identity(each, without="batch_size"), set()).add(each.traits["batch_size"])
    for each in listed:
        if not each.ran and "batch_size" not in each.traits:
            each = replace(each, unsized_failures=each.checks["status"])
        if not each.ran and len(known := batches.get(identity(each), set())) == 1:
            each = replace(each, traits={**each.traits, "batch_size": min(known)})
        groups.setdefault(identity(each), []).append(each)
    return tuple(map(_merge, groups.values()))


def varying(benchmarks: Sequence[SavedBenchmark]) -> set[str]:
    """The traits whose values differ among the benchmarks."""
    traits = {trait for each in benchmarks for trait in each.traits}
    return {trait for trait in traits if len({each.traits.get(trait) for each in benchmarks}) > 1}


def label(benchmark: SavedBenchmark, traits: Iterable[str]) -> str:
    """The name with the given traits, such as `name[device=cuda,tag=backed]`."""
    shown = ",".join(f"{trait}={benchmark.traits[trait]}" for trait in sorted(traits) if trait in benchmark.traits)
    return f"{benchmark.name}[{shown}]" if shown else benchmark.name


def by_name(benchmarks: Iterable[SavedBenchmark]) -> dict[str, list[SavedBenchmark]]:
    groups: dict[str, list[SavedBenchmark]] = {}
    for each in benchmarks:
        groups.setdefault(each.name, []).append(each)
    return groups


def identity(benchmark: SavedBenchmark, without: str = "") -> object:
    return benchmark.name, frozenset(item for item in benchmark.traits.items() if item[0] != without)


def _merge(repeats: Sequence[SavedBenchmark]) -> SavedBenchmark:
    if len(repeats) == 1:
        return repeats[0]
    checks: dict[Check, list[str | None]] = {}
    parts: dict[Quantity, list[Measure]] = {}
    for each in repeats:
        for check, runs in each.checks.items():
            checks.setdefault(check, []).extend(runs)
        for quantity, measure in each.measures.items():
            parts.setdefault(quantity, []).append(measure)
    measures = {
        quantity: replace(own[0], values=tuple(value for measure in own for value in measure.values))
        for quantity, own in parts.items()
    }
    return replace(
        repeats[0],
        checks={check: tuple(runs) for check, runs in checks.items()},
        measures=measures,
        unsized_failures=tuple(word for each in repeats for word in each.unsized_failures),
        hardware=frozenset(part for each in repeats for part in each.hardware),
    )
