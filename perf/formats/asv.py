"""Reads a result file of airspeed velocity (asv), in its formats 1 and 2. Each file is one sample."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, ValidationError, model_validator

from drperf.perf.errors import InputError
from drperf.perf.formats.calls import median_measure
from drperf.perf.formats.foreign import ForeignModel, Items, Name, Number, without_addresses
from drperf.perf.formats.hardware import Hardware, hardware_of
from drperf.perf.formats.limits import require_few_results
from drperf.perf.formats.quantities import BYTES_IN_MB
from drperf.perf.formats.saved import (
    BENCHMARK_CODE,
    LATENCY,
    MEMORY,
    SKIPPED,
    Measure,
    Quantity,
    SavedBenchmark,
    SavedResults,
    pool_repeats,
)
from drperf.perf.value import first_error

MAX_NAME_CHARACTERS = 16 * 2**20  # of all names together; a parameter's text recurs in each of its combinations
FAILED = "no value, which marks a failure or a timeout"
# The file has no units. asv sets a benchmark's type by the start of its function's name.
_TIME = re.compile(r"time(raw)?_|Time(raw)?[A-Z_]")
_MEMORY = re.compile(r"(peak)?mem_|(Peak)?Mem[A-Z_]")


def _listed(value: object) -> object:
    return value if value is None or isinstance(value, list) else [value]


class _AsvModel(ForeignModel):
    """Accepts its own keys in any letter case. The document is parsed as written, since some keys are names."""

    @model_validator(mode="before")
    @classmethod
    def _lowercase_keys(cls, given: object) -> object:
        return {key.strip().lower(): value for key, value in given.items()} if isinstance(given, dict) else given


class _AsvMachine(_AsvModel):
    machine: str | None = None
    os: str | None = None
    arch: str | None = None
    cpu: str | None = None
    num_cpu: str | None = None

    @property
    def hardware(self) -> Hardware:
        system = re.split(r"[\s-]", self.os or "", maxsplit=1)[0]
        return hardware_of(system=system, architecture=self.arch, CPU=self.cpu, CPU_count=self.num_cpu)


class _Statistics(_AsvModel):
    q_25: Number | None = None
    q_75: Number | None = None
    repeat: Number | None = None


class _AsvEntry(_AsvModel):
    """One function's results. Each list has an item for each combination of `params`, or is null as a whole."""

    result: Annotated[list[Any] | None, BeforeValidator(_listed)] = None
    params: Items[Items[str]] | None = None
    version: str | None = None
    stats: Annotated[Items[_Statistics | None] | None, BeforeValidator(_listed)] = None  # format 1
    stats_q_25: Items[Number | None] | None = None
    stats_q_75: Items[Number | None] | None = None
    stats_repeat: Items[Number | None] | None = None

    @property
    def combinations(self) -> int:
        """How many benchmarks its parameters give. Counting stops at the limit, as the product can be huge."""
        count = 1
        for values in self.params or ():
            count *= len(values)
            require_few_results(count)
        return count

    def spread(self, index: int) -> tuple[float | None, float]:
        """The interquartile range of one combination's timings, and their number."""
        low, high, count = (
            column[index] if column and index < len(column) else None
            for column in (self.stats_q_25, self.stats_q_75, self.stats_repeat)
        )
        if self.stats and index < len(self.stats) and (own := self.stats[index]):
            low, high, count = own.q_25, own.q_75, own.repeat
        return (None if low is None or high is None else high - low), count or 0


class _AsvFile(_AsvModel):
    version: Literal[1, 2, "1", "2"] = 1
    commit_hash: Name
    env_name: str = ""
    params: _AsvMachine = _AsvMachine()
    result_columns: Items[str] | None = None
    results: dict[str, Any]
    benchmark_version: dict[str, JsonValue] = Field(default_factory=dict)  # format 1

    def entry(self, name: str) -> _AsvEntry:
        """Format 2 has a row under `result_columns`; format 1 has an object, or a bare value."""
        given = self.results[name]
        if self.result_columns is not None and isinstance(given, list):
            fields = dict(zip(self.result_columns, given, strict=False))
        elif self.result_columns is None and str(self.version) == "1":
            fields = given if isinstance(given, dict) else {"result": given}
            fields = {"version": self.benchmark_version.get(name), **fields}
        else:
            raise InputError(f"{name[:60]!r} is not a row under `result_columns`. Use the file as asv wrote it.")
        try:
            return _AsvEntry.model_validate(fields)
        except ValidationError as error:
            raise InputError(f"the results of {name[:60]!r} are not valid ({first_error(error)}).") from None


def is_asv_index(document: object) -> bool:
    """Whether it is `machine.json` or `benchmarks.json`, which lie beside asv's results and hold none."""
    if not isinstance(document, dict) or "version" not in document or "results" in document:
        return False
    return "machine" in document or any(isinstance(each, dict) and "param_names" in each for each in document.values())


def read_asv(documents: Sequence[object]) -> SavedResults:
    """Reads documents whose keys have their original letter case."""
    files = [_AsvFile.model_validate(document) for document in documents if not is_asv_index(document)]
    if not files:
        raise InputError(
            "is asv's list of benchmarks or a machine's description. Give MACHINE/COMMIT-ENVIRONMENT.json."
        )
    if len(commits := sorted({file.commit_hash for file in files})) > 1:
        raise InputError(f"joins asv's results of the commits {commits[0][:8]} and {commits[1][:8]}. Keep one commit.")
    entries = [(file, name, file.entry(name)) for file in files for name in file.results]
    _require_few_names([(name, entry) for _, name, entry in entries])
    benchmarks = pool_repeats(benchmark for entry in entries for benchmark in _benchmarks(*entry))
    return SavedResults("asv", benchmarks, commits[0], files[0].params.machine)


def _require_few_names(entries: Sequence[tuple[str, _AsvEntry]]) -> None:
    """Checks the limits before parameters are expanded, since a short file can describe any number of combinations."""
    require_few_results(sum(entry.combinations for _, entry in entries))
    characters = sum(
        entry.combinations * (len(name) + sum(max(map(len, values), default=0) + 2 for values in entry.params or ()))
        for name, entry in entries
    )
    if characters > MAX_NAME_CHARACTERS:
        raise InputError(f"has over {MAX_NAME_CHARACTERS >> 20} MB of names. Give the parameters shorter reprs.")


def _benchmarks(file: _AsvFile, function: str, entry: _AsvEntry) -> Iterator[SavedBenchmark]:
    values = entry.result or [None] * entry.combinations
    if len(values) != entry.combinations:
        raise InputError(
            f"{function[:60]!r} has {len(values)} results for {entry.combinations} combinations of parameters. "
            "Use the file as asv wrote it."
        )
    traits = {"environment": file.env_name, **({BENCHMARK_CODE: entry.version[:12]} if entry.version else {})}
    hardware, seen = file.params.hardware, Counter[str]()
    for index, (params, value) in enumerate(zip(itertools.product(*entry.params or ()), values, strict=True)):
        name = f"{function}({without_addresses(', '.join(params))})" if params else function
        seen[name] += 1
        status = FAILED if value is None else SKIPPED if isinstance(value, float) and math.isnan(value) else None
        measures = {} if status else _measures(function.rpartition(".")[2], _number(value), *entry.spread(index))
        own = {**traits, "occurrence": str(seen[name])}
        yield SavedBenchmark(name, own, {"status": (status,)}, measures, hardware=hardware)


def _number(value: Any) -> float:
    """The value as a number, or NaN. A `track_` benchmark may return anything."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _measures(function: str, value: float, iqr: float | None, count: float) -> dict[Quantity, Measure]:
    if _TIME.match(function):
        return {LATENCY: median_measure(value, iqr, count, 1000)}
    if _MEMORY.match(function):
        return {MEMORY: Measure((value / BYTES_IN_MB,))} if value else {}
    return {Quantity(function, function, None, "latency", higher_is_better=None): Measure((value,))}
