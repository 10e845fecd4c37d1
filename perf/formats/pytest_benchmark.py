"""Reads pytest-benchmark's JSON. Files that were joined with `cat` give one sample each."""

from collections.abc import Sequence
from functools import cached_property

from pydantic import AliasChoices, Field, JsonValue

from drperf.perf.formats.calls import median_measure
from drperf.perf.formats.foreign import ForeignModel, Items, Name, Number
from drperf.perf.formats.hardware import Hardware, hardware_of
from drperf.perf.formats.saved import LATENCY, Measure, SavedBenchmark, SavedResults, pool_repeats


class _Stats(ForeignModel):
    median: Number
    iqr: Number | None = None
    rounds: int = Field(default=0, lt=10**15)

    @property
    def measure(self) -> Measure:
        return median_measure(self.median, self.iqr, self.rounds, 1000)


class _Test(ForeignModel):
    name: Name = Field(validation_alias=AliasChoices("fullname", "name"))
    stats: _Stats


class _Commit(ForeignModel):
    id: str | None = None


class _Machine(ForeignModel):
    node: str | None = None
    system: str | None = None
    machine: str | None = None
    cpu: JsonValue = None  # from py-cpuinfo, whose keys vary with its version

    @cached_property
    def hardware(self) -> Hardware:
        cpu = self.cpu if isinstance(self.cpu, dict) else {"brand": self.cpu}
        brand = cpu.get("brand_raw") or cpu.get("brand")
        return hardware_of(system=self.system, architecture=self.machine, CPU=brand, CPU_count=cpu.get("count"))


class _PytestRun(ForeignModel):
    benchmarks: Items[_Test]
    commit_info: _Commit | None = None
    machine_info: _Machine | None = None


def read_pytest_benchmark(documents: Sequence[object]) -> SavedResults:
    runs = [_PytestRun.model_validate(document) for document in documents]
    tests = (
        SavedBenchmark(
            test.name, measures={LATENCY: test.stats.measure}, hardware=(run.machine_info or _Machine()).hardware
        )
        for run in runs
        for test in run.benchmarks
    )
    commit, machine = runs[0].commit_info or _Commit(), runs[0].machine_info or _Machine()
    return SavedResults(
        "pytest-benchmark", pool_repeats(tests), None if commit.id == "unversioned" else commit.id, machine.node
    )
