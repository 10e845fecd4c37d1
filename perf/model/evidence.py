"""Measurement data: samples, grouped in rounds. PR code produces it, so it is untrusted."""

import math
import sys
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue

from drperf.perf.model.case import Case, Dimension, Mode
from drperf.perf.model.metrics import COSTS, METRICS, Metric
from drperf.perf.model.sameness import ProgramRecord, Sameness
from drperf.perf.model.turns import latencies
from drperf.perf.value import Value

Integer = Annotated[int, Field(ge=-(2**63), lt=2**63)]  # JSON integers can overflow a float
Duration = Annotated[float, Field(ge=0, lt=1e12)]
Place = tuple[str, Mode]  # a tree and a mode, which identify a worker in a round
Status = Literal["ok", "error", "crash", "timeout", "oom", "skipped"]
Shapes = Literal["verified", "specialized", "backed", "partial", "eager"]
Cause = Literal[
    "missing",  # the case's file or function is not in this tree
    "bad_case",  # the case breaks a rule of the harness, such as a dynamic size that controls nothing
    "load",  # importing the case's file, or calling `model` or `inputs`, raised
    "infrastructure",  # the machine lacks something: torch, a compiler, the device, disk space
    "eager",  # the uncompiled call raised
    "compile",
    "run",
    "data_dependent",
    "specialized",
    "recompile",
    "graph_break",
    "accuracy",
    "skip",
    "process",  # the worker died, hung or ran out of memory
]
Lack = Literal["file", "package", "header", "device"]
OBSTACLE_CAUSES = ("data_dependent", "specialized", "recompile", "graph_break")


def twin_of(place: Place) -> Place:
    """Return the key of a twin: a second worker of the same tree and mode, used to measure that tree's noise."""
    return f"{place[0]}'", place[1]


def original_of(place: Place) -> Place:
    """The tree and mode that a worker runs, whether or not it is a twin."""
    return place[0].removesuffix("'"), place[1]


class Fault(Value):
    """Something that went wrong. `message` is one line; `file` is relative to the checkout or to site-packages."""

    cause: Cause
    message: str
    expression: str | None = None
    condition: str | None = Field(default=None, description="The expression in the case's own names")
    file: str | None = None
    line: Integer | None = None
    source: str | None = Field(default=None, description="The text of that line")
    key: str | None = Field(default=None, description="The config key to fix, such as `inputs` or `dynamic`")
    log: str | None = Field(default=None, description="The traceback, or the end of the worker's output")
    lacks: Lack | None = Field(default=None, description="What was missing, where that is why it failed")
    untracked: str | None = Field(default=None, description="What it lacks, where another tree has that uncommitted")
    reached: Integer | None = Field(default=None, description="The operations traced before a data-dependent error")

    @property
    def place(self) -> str | None:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file

    @property
    def worded(self) -> str:
        """The message as it is shown. Signatures are made from torch's own spelling."""
        return (
            self.message.replace(self.expression, self.condition)
            if self.expression and self.condition
            else self.message
        )


class SourceLine(Value):
    """`file` is relative to the checkout or to site-packages."""

    file: str
    line: Integer
    source: str | None = None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


class Launch(Value):
    """The launches of one kernel for some of the model's lines, with their median time in a call."""

    kernel: str
    lines: tuple[SourceLine, ...] = Field(default=(), max_length=100)
    us: float
    spread_us: float = Field(default=0, description="The interquartile range over the calls")


class Program(Value):
    """Statistics and code of a compiled program. A reading that is unavailable is None."""

    kernels: Integer | None = None
    extern_calls: dict[str, Integer] | None = None
    guards: Integer | None = None
    runtime_asserts: Integer | None = None
    index_bits: Integer | None = None
    cudagraph_skips: Integer | None = None
    # Interned, since most trees of a comparison generate the same code.
    code: Annotated[str, AfterValidator(lambda code: sys.intern(code))] | None = Field(
        default=None, description="Generated code, with paths, hashes and symbols normalised"
    )
    operators_us: dict[str, float] | None = Field(default=None, description="Self time per call, profiled apart")
    launches: tuple[Launch, ...] = Field(default=(), max_length=200, description="The same by kernel and source line")


class Output(Value):
    """A fingerprint of one output tensor, small enough to store, for comparing trees."""

    path: str
    shape: tuple[Integer, ...]
    values: tuple[float, ...] = Field(description="Elements at fixed, spread positions, then the mean magnitude")
    rtol: float
    atol: float


class CompileCost(Value):
    """Compile cost by phase, on the case's `compile_clock`. The phases do not overlap."""

    unit: Literal["s", "CPU s", "G instructions"]
    phases: dict[Literal["Dynamo", "AOTAutograd", "Inductor"], float]
    passes: dict[str, float] = Field(default_factory=dict, description="Seconds in torch's named passes, which nest")

    @property
    def total(self) -> float:
        return sum(self.phases.values())


class CacheUse(Value):
    """What torch's graph caches did in a worker's first compile."""

    bypassed: tuple[str, ...] = Field(default=(), max_length=10, description="Torch's reason for each")
    missed: tuple[Literal["AOTAutograd", "Inductor"], ...] = Field(default=(), max_length=2)


class ShapeTiming(Value):
    """The calls at one shape of a sweep, or why there are none."""

    sizes: dict[str, Integer]
    wall_ms: tuple[float, ...] = ()
    device_ms: tuple[float, ...] = ()
    recompiled: bool = False
    failure: str | None = None


class Arguments(Value):
    """The inputs that are not tensors, as text by path."""

    given: dict[str, str] = Field(default_factory=dict, description="Arguments, and the items of containers")
    fields: dict[str, str] = Field(default_factory=dict, description="The public attributes of objects")


class Limit(Value):
    """A guard of a backed graph, with the nearest dynamic sizes that fail it."""

    sizes: dict[str, Integer]
    further: tuple[dict[str, Integer], ...] = Field(default=(), description="More sizes that fail it")
    fault: Fault


class Trial(Value):
    """Whether the compiled program serves some dynamic sizes. `rejected`: the case cannot run there, even in eager."""

    sizes: dict[str, Integer]
    result: Literal["served", "refused", "rejected"]
    fault: Fault | None = None


class Loop(Value):
    """The results of a plain loop: consecutive calls, with no outliers trimmed and the model's state not reset."""

    calls: Integer = Field(default=0, description="In a row, before the state was first put back")
    held_calls: Integer = Field(default=0, description="Further calls, with the state restored as it had to be")
    mean_ms: float | None = None
    longest_ms: float = 0
    growth_bytes: float | None = Field(default=None, description="Of memory, with each call")
    growth_calls: Integer | None = Field(default=None, description="The calls that growth was read over")
    recompiles: Integer = Field(default=0, description="Calls that compiled again, counted up to four")
    keeps_recompiling: bool = False
    first_recompile: Integer | None = Field(default=None, description="The number of that call")
    recompiled_at: tuple[Integer, ...] = Field(default=(), description="The numbers of all, where they were counted")
    recompile_fault: Fault | None = None
    error: Fault | None = Field(default=None, description="The first that a call raised")
    error_call: Integer | None = Field(default=None, description="The number of that call, held calls included")

    @property
    def all_calls(self) -> int:
        return self.calls + self.held_calls

    @property
    def calls_before_error(self) -> int:
        return self.error_call - 1 if self.error_call else self.all_calls


class Stall(Value):
    """A request of the traffic that waited for a compile. Requests count from 1."""

    request: Integer
    sizes: dict[str, Integer] = Field(max_length=50)
    seconds: Duration
    cause: Fault | None = Field(default=None, description="The guard that failed, with its line. None for the first.")


class SizeTiming(Value):
    sizes: dict[str, Annotated[int, Field(ge=0, lt=2**31)]] = Field(max_length=20)
    ms: Annotated[float, Field(gt=0, lt=1e12)]

    @property
    def size(self) -> int:
        return math.prod(self.sizes.values())


class Replay(Value):
    """One mode's way through a case's traffic, from a cold start. Its latencies leave the stalls out."""

    requests: Integer
    compiles: Integer = Field(description="The requests that stalled")
    stall_s: Duration
    stalls: tuple[Stall, ...] = Field(default=(), max_length=100)
    limit: Integer | None = Field(default=None, description="Dynamo's recompile limit, if it was reached")
    limit_at: Integer | None = Field(default=None, description="The request that reached it")
    mean_ms: Duration | None = None
    median_ms: Duration | None = None
    p99_ms: Duration | None = None
    points: tuple[SizeTiming, ...] = Field(default=(), max_length=1000, description="Timed requests, smallest first")

    @property
    def recompiles(self) -> int:
        return max(self.compiles - 1, 0)

    @property
    def longest_stall_s(self) -> float:
        return max((stall.seconds for stall in self.stalls), default=0)


class Untrimmed(Value):
    """The count and the longest of all timed calls, including discarded ones."""

    calls: Integer
    longest_ms: float


class Sample(Value):
    """What one worker process found for one tree in one mode."""

    tree: str
    mode: Mode
    status: Status = "ok"
    fault: Fault | None = Field(default=None, description="Why the status is not ok")
    shapes: Shapes | None = None
    shapes_fault: Fault | None = Field(default=None, description="Why the mode is not verified")
    accurate: bool | None = Field(default=None, description="None where outputs were not checked")
    accuracy_fault: Fault | None = None
    unchecked: str | None = Field(default=None, description="Why outputs were not checked")
    errors: dict[str, float] = Field(default_factory=dict, description="Of each wrong tensor, in typical magnitudes")
    errors_by_check: dict[str, dict[str, float]] = Field(
        default_factory=dict, description="Where any is wrong, the same for each size or reference that was checked"
    )
    is_timed: bool = Field(default=True, description="False where it was only compiled and checked")
    untrimmed: Untrimmed | None = None
    turns_ms: tuple[tuple[float, ...], ...] = Field(
        default=(), description="Timed calls by turn. Turn i of every sample in a round was taken in the same pass."
    )
    benchmarks_ms: dict[str, tuple[float, ...]] = Field(
        default_factory=dict, description="What a command timed, by name"
    )
    device_ms: float | None = Field(default=None, description="Between CUDA events around a call")
    call_overhead_us: float | None = Field(default=None, description="Of a call, the time outside its compiled graphs")
    sweep: tuple[ShapeTiming, ...] = ()
    speedup: float | None = Field(default=None, description="Eager time over compiled time, paired in this process")
    compile_s: float | None = None
    compile_cost: CompileCost | None = None
    warm_start_s: float | None = Field(default=None, description="`compile_s`, where its compile cache was filled")
    caches: CacheUse | None = None
    traffic: Replay | None = None
    small_ms: float | None = Field(default=None, description="The latency of the traffic's smallest quarter")
    large_ms: float | None = None
    ready_s: float | None = Field(default=None, description="Seconds to build, compile and check the case")
    memory_mb: float | None = None
    graphs: Integer | None = None
    graph_breaks: Integer | None = None
    break_fault: Fault | None = Field(default=None, description="The first graph break")
    inputs: str | None = Field(default=None, description="Shapes and dtypes of the inputs: `float32[8, 32], int64[8]`")
    arguments: Arguments | None = None
    weights: str | None = Field(default=None, description="Their dtypes, the commonest first: `bfloat16, float32`")
    settings: dict[str, str] = Field(default_factory=dict, description="Threads, precision and the like, as they were")
    is_random: bool | None = Field(default=None, description="Whether a call draws random numbers")
    limits: tuple[Limit, ...] = ()
    trials: tuple[Trial, ...] = ()
    failed_checks: dict[str, Fault] = Field(default_factory=dict, description="Eager's errors at the sizes in `check`")
    loop: Loop | None = None
    loop_planned: Integer = Field(default=0, description="The calls that its plain loop was asked for")
    lines_absent: tuple[str, ...] = Field(default=(), description="Of the round's obstacles, lines it has fewer of")
    outputs: tuple[Output, ...] = ()
    program: Program | None = None
    imported: dict[str, str] = Field(default_factory=dict, description="The files that torch and the case came from")
    notes: tuple[str, ...] = ()

    @property
    def kind(self) -> str | None:
        """The kind of program: verified, unproved or eager. Costs are compared only within a kind."""
        return self.shapes if self.shapes in (None, "verified", "eager") else "unproved"

    @property
    def obstacle(self) -> Fault | None:
        """The fault that prevents compiling in this mode, whether it raised or only broke the graph."""
        fault = self.fault or self.shapes_fault
        return fault if fault and fault.cause in OBSTACLE_CAUSES else None

    @property
    def compile_unit(self) -> str:
        return self.compile_cost.unit if self.compile_cost else "s"

    def unit_of(self, metric: Metric) -> str:
        return self.compile_unit if metric == "compile_time" else METRICS[metric].unit or ""

    @property
    def compile_work(self) -> float | None:
        """The value by which compile time is judged, in `compile_unit`."""
        return self.compile_cost.total if self.compile_cost and self.compile_unit != "s" else self.compile_s

    @property
    def patience_s(self) -> float | None:
        """A timeout for other trees, from this sample's set-up time. None if it failed or was not verified."""
        whole = self.status == "ok" and self.shapes in (None, "verified")
        return 120 + 10 * self.ready_s if whole and self.ready_s is not None and self.ready_s >= 0 else None


class Round(Value):
    """One fresh worker per tree and mode of a case, taking turns on one device. Ratios are formed only within it.

    A round with no `samples` carries `proofs`, or compares two settings `side_by_side`.
    """

    id: str
    case: str = Field(description="The case's key")
    runner: str
    cold: bool = Field(default=False, description="Every worker compiled with an equally empty cache")
    samples: tuple[Sample, ...]
    seconds: float = 0
    working_s: float = Field(default=0, description="Of `seconds`, those in the case's own build, compile and calls")
    environment: dict[str, str] = Field(default_factory=dict, description="device, torch, python, host, threads")
    proofs: tuple[Sameness, ...] = ()
    records: tuple[ProgramRecord, ...] = ()
    versus: str | None = Field(default=None, description="The key of the case under the other setting")
    side_by_side: tuple[Sample, ...] = Field(default=(), description="The usual case's samples, then that one's")

    @property
    def trees(self) -> set[str]:
        proved = (tree for proof in self.proofs for tree in (proof.base, proof.head))
        return {*(sample.tree for sample in (*self.samples, *self.side_by_side)), *proved}

    @property
    def is_timed(self) -> bool:
        return any(sample.is_timed for sample in self.samples)

    def of_trees(self, trees: Collection[str]) -> "Round":
        kept = {
            "proofs": tuple(proof for proof in self.proofs if proof.base in trees and proof.head in trees),
            "side_by_side": tuple(sample for sample in self.side_by_side if sample.tree in trees),
        }
        return self.with_samples(sample for sample in self.samples if sample.tree in trees).model_copy(update=kept)

    def with_samples(self, samples: Iterable[Sample]) -> "Round":
        """Return a new round with these samples. `model_copy` would keep the stale cached readings."""
        fields = {name: getattr(self, name) for name in Round.model_fields}
        return Round(**fields | {"samples": tuple(samples)})

    @cached_property
    def by_place(self) -> dict[Place, Sample]:
        """The samples by tree and mode. A second sample of the same tree and mode is keyed by `twin_of`."""
        found: dict[Place, Sample] = {}
        for sample in self.samples:
            place = sample.tree, sample.mode
            found[twin_of(place) if place in found else place] = sample
        return found

    @cached_property
    def latency_ms(self) -> dict[Place, float]:
        """The latency of each worker that ran and gave valid timings."""
        return latencies({place: s.turns_ms for place, s in self.by_place.items() if s.status == "ok"})

    @cached_property
    def readings(self) -> dict[Metric, dict[Place, tuple[float, object]]]:
        """Each cost's log value by worker, with the program kind and unit, which must match to compare workers."""
        found: dict[Metric, dict[Place, tuple[float, object]]] = {metric: {} for metric in COSTS}
        for place, sample in self.by_place.items():
            for metric, cost in COSTS.items():
                value = self.latency_ms.get(place) if metric == "latency" else getattr(sample, cost.field)
                if (
                    sample.status == "ok"
                    and value is not None
                    and abs(value) < 1e12
                    and (self.cold or not cost.needs_cold)
                ):
                    found[metric][place] = math.log(max(value, cost.floor)), (sample.kind, sample.unit_of(metric))
        return found


class Variant(Value):
    """Changes that one worker tries out. Its sample is never a tree's own, so it is not stored or judged."""

    edits: dict[str, str] = Field(default_factory=dict, description="The new text of some source files")
    dynamic: dict[str, Dimension] = Field(default_factory=dict)
    torch_config: dict[str, JsonValue] = Field(default_factory=dict)
    flipped: tuple[str, ...] = Field(default=(), description="Decisions that get the answer of backed mode")

    def applied_to(self, case: Case) -> Case:
        if not (self.dynamic or self.torch_config):
            return case
        return case.changed(dynamic=case.dynamic | self.dynamic, torch_config=case.torch_config | self.torch_config)


class WorkerSpec(Value):
    """A worker to start. A thorough one also proves the mode at other sizes, times eager and describes its program."""

    tree: str
    mode: Mode
    thorough: bool = True
    timed: bool = Field(default=True, description="False stops once it has compiled and checked the case")
    records: bool = Field(default=False, description="It records what the cell depends on, and what program it is")
    case: Case | None = Field(default=None, description="In place of the round's own")
    timeout: float | None = Field(default=None, description="Seconds, where that is less than the case's own limit")
    loop: bool = Field(default=False, description="It also runs the plain loop")
    loop_calls: Integer = Field(default=0, description="The fewest calls of that loop, where a suspect needs many")
    sizes: tuple[dict[str, Integer], ...] = Field(
        default=(), description="Dynamic sizes to try the compiled program at"
    )
    variant: Variant = Variant()
    diagnoses: bool = Field(default=False, description="It takes the steps that explain a cell, and is not timed")
    files_to: str | None = Field(default=None, description="A folder for such a worker's logs and generated code")


class RoundSpec(Value):
    """The specification of a round to run."""

    case: Case
    workers: tuple[WorkerSpec, ...]
    cold: bool = False
    fresh: bool = Field(default=False, description="It confirms a finding, so shares no interpreter with other rounds")
    warm: bool = Field(default=False, description="It reads the warm start, so all of the compile caches are kept")
    versus: str | None = Field(default=None, description="It compares two settings; see `Round.versus`")
    suspicion: float = Field(default=0, description="Rounds with more are taken first. From 1, something was seen.")

    def case_of(self, worker: WorkerSpec) -> Case:
        return worker.case or self.case
