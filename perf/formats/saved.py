"""What a result file says, in terms that all formats share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from drperf.perf.formats.hardware import Hardware
from drperf.perf.model.case import Cost

Kind = Literal["drperf", "pytorch-csv", "pytorch-v3", "pytest-benchmark", "pyperf"]
Check = Literal["status", "accuracy", "shapes"]
SKIPPED = "skipped"


@dataclass(frozen=True)
class Quantity:
    """Something measured. Two files are compared on equal `name` and `unit`."""

    name: str
    metric: str
    unit: str | None
    cost: Cost | None  # whose threshold applies
    higher_is_better: bool | None = False  # None where the name does not tell
    steady: bool = False  # it repeats so closely that one value can be believed
    stands_in: bool = False  # a ratio to eager, judged only where the files lack the cost itself


LATENCY = Quantity("latency", "latency", "ms", "latency")
COMPILE_TIME = Quantity("compile_time", "compile_time", "s", "compile_time")
MEMORY = Quantity("memory", "memory", "MB", "memory", steady=True)
CALL_OVERHEAD = Quantity("call_overhead", "call_overhead", "us", "call_overhead")
GRAPH_BREAKS = Quantity("graph_breaks", "graph_breaks", None, None, steady=True)
SPEEDUP = Quantity("speedup", "speedup", "x", "latency", True, stands_in=True)
COMPRESSION = Quantity("compression_ratio", "compression_ratio", "x", "memory", True, steady=True, stands_in=True)


@dataclass(frozen=True)
class Measure:
    values: tuple[float, ...]  # one for each process
    call_error: float | None = None  # the relative standard error of a lone value, from the calls behind it
    threshold: float | None = None  # where the file itself sets one


@dataclass(frozen=True)
class SavedBenchmark:
    """`traits` tell apart those of one name. Each check has, for each run, None or the word for its failure."""

    name: str
    traits: Mapping[str, str] = field(default_factory=dict)
    checks: Mapping[Check, tuple[str | None, ...]] = field(default_factory=lambda: {"status": (None,)})
    measures: Mapping[Quantity, Measure] = field(default_factory=dict)
    unsized: tuple[str | None, ...] = ()  # the failures that named no batch size, and so may be of another
    hardware: Hardware = frozenset()

    @property
    def ran(self) -> bool:
        return None in self.checks["status"]


@dataclass(frozen=True)
class Saved:
    kind: Kind
    benchmarks: tuple[SavedBenchmark, ...]
    commit: str | None = None
    machine: str | None = None


def pooled(benchmarks: Iterable[SavedBenchmark]) -> tuple[SavedBenchmark, ...]:
    """Repeats of one benchmark become its samples. A failure, which has no batch size, joins the one that has."""
    groups: dict[object, list[SavedBenchmark]] = {}
    batches: dict[object, set[str]] = {}
    listed = list(benchmarks)
    for each in listed:
        if "batch_size" in each.traits:
            batches.setdefault(identity(each, without="batch_size"), set()).add(each.traits["batch_size"])
    for each in listed:
        if not each.ran and "batch_size" not in each.traits:
            each = replace(each, unsized=each.checks["status"])
        if not each.ran and len(known := batches.get(identity(each), set())) == 1:
            each = replace(each, traits={**each.traits, "batch_size": min(known)})
        groups.setdefault(identity(each), []).append(each)
    return tuple(map(_joined, groups.values()))


def varying(benchmarks: Sequence[SavedBenchmark]) -> set[str]:
    """The traits that tell these apart."""
    traits = {trait for each in benchmarks for trait in each.traits}
    return {trait for trait in traits if len({each.traits.get(trait) for each in benchmarks}) > 1}


def label(benchmark: SavedBenchmark, traits: Iterable[str]) -> str:
    """`name[device=cuda,tag=backed]`."""
    shown = ",".join(f"{trait}={benchmark.traits[trait]}" for trait in sorted(traits) if trait in benchmark.traits)
    return f"{benchmark.name}[{shown}]" if shown else benchmark.name


def by_name(benchmarks: Iterable[SavedBenchmark]) -> dict[str, list[SavedBenchmark]]:
    groups: dict[str, list[SavedBenchmark]] = {}
    for each in benchmarks:
        groups.setdefault(each.name, []).append(each)
    return groups


def identity(benchmark: SavedBenchmark, without: str = "") -> object:
    return benchmark.name, frozenset(item for item in benchmark.traits.items() if item[0] != without)


def _joined(repeats: Sequence[SavedBenchmark]) -> SavedBenchmark:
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
        unsized=tuple(word for each in repeats for word in each.unsized),
        hardware=frozenset(part for each in repeats for part in each.hardware),
    )
