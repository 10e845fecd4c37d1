"""A case: a model with its inputs at one size, and everything about how it is measured and judged."""

from functools import cached_property
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, JsonValue

from drperf.perf.model.environment import Environment
from drperf.perf.model.metrics import BANDS, DEFAULT_COSTS, Cost, Metric, Thresholds
from drperf.perf.model.traffic import SizeRange
from drperf.perf.patterns import matches_wildcards
from drperf.perf.units import Fraction
from drperf.perf.value import Value, digest

Mode = Literal["backed", "unbacked", "static", "eager", "auto", "size_oblivious"]
Phase = Literal["inference", "training"]
Optimizer = Literal["sgd", "adam", "adamw"]
Dtype = Literal["float32", "float64", "float16", "bfloat16"]
Autocast = Literal["float16", "bfloat16"]
MatmulPrecision = Literal["highest", "high", "medium"]
Device = Literal["cpu", "cuda"]
Size = Annotated[int, Field(ge=0, lt=2**63, strict=True)]


class Dimension(Value):
    """The values that a dynamic size may take. Probes and proofs stay inside them."""

    min: Size | None = None
    max: Size | None = None
    multiple_of: Annotated[int, Field(ge=1, strict=True)] = 1
    hint: Size | None = None
    check: tuple[Size, ...] = ()

    def allows(self, value: int) -> bool:
        return (self.min or 0) <= value and (self.max is None or value <= self.max) and value % self.multiple_of == 0


class Compile(Value):
    """Arguments for `torch.compile`. `target` is the dotted path, from the model, of what is compiled."""

    fullgraph: bool = False
    dynamic: bool | None = None
    mode: str | None = None
    options: dict[str, JsonValue] = Field(default_factory=dict)
    target: str | None = None


class Accuracy(Value):
    """How outputs are checked. Tolerances left out follow the dtype."""

    rtol: Annotated[float, Field(ge=0)] | None = None
    atol: Annotated[float, Field(ge=0)] | None = None
    reference: str | None = None
    same_as_base: bool = False
    skip: str | None = None


class CellKey(NamedTuple):
    """The parts of a cell's key. `case` is the case's key, and only `name` may hold a slash."""

    name: str
    mode: str
    runner: str
    case: str

    @classmethod
    def parse(cls, key: str) -> "CellKey":
        """Split a key into its parts. Missing parts are empty."""
        return cls(*["", "", "", *key.rsplit("/", 3)][-4:])

    def __str__(self) -> str:
        return "/".join(self)


class Case(Value):
    """Code is named as `path/in/checkout.py:function`, or as `@suite:function` for perf/suites/<suite>.py."""

    name: str
    model: str = ""
    inputs: str = ""
    command: str | None = Field(default=None, description="In place of a model: a shell line that writes a result file")
    args: dict[str, JsonValue] = Field(default_factory=dict)
    sizes: dict[str, int] = Field(default_factory=dict)
    dynamic: dict[str, Dimension] = Field(default_factory=dict)
    sweep: dict[str, tuple[int, ...]] = Field(default_factory=dict, description="Other sizes to time, and only show")
    traffic: dict[str, SizeRange] | str | None = Field(default=None, description="Ranges of sizes, or a file of them")
    requests: int | None = Field(default=None, description="How many of them are replayed")
    backend: str = "inductor"
    # A stored case that names no dtype was cast to float32, and its key depends on that. A config always gives one.
    dtype: Dtype | None = Field(default="float32", description="None casts nothing")
    autocast: Autocast | None = None
    matmul_precision: MatmulPrecision | None = Field(default=None, description="None leaves torch's own setting")
    phase: Phase = "inference"
    optimizer: Optimizer | None = Field(default=None, description="In training, each call ends with its compiled step")
    compile: Compile | Literal[False] = Field(default_factory=Compile)
    torch_config: dict[str, JsonValue] = Field(default_factory=dict)
    entry: str | None = None
    reset: str | None = None
    accuracy: Accuracy = Accuracy()
    env: dict[str, str] = Field(default_factory=dict)
    environment: Environment = Environment()
    metrics: tuple[Cost, ...] = DEFAULT_COSTS
    compile_clock: Literal["wall", "work"] = "wall"

    # The fields below affect scheduling and judging but not samples, so they are not part of the key.
    modes: tuple[Mode, ...] = ("backed", "unbacked")
    skipped: dict[Mode, str] = Field(default_factory=dict, description="Modes that the policy skips, with the reason")
    timeout: float = Field(default=1800, description="Seconds for one worker to build, compile and check the case")
    thresholds: Thresholds = Thresholds()
    max_gap: Fraction | None = None
    always_time: bool = Field(default=False, description="It is timed even where it is proved to be the same program")
    group: str | None = Field(default=None, description="On one tree, the cases of a group take turns with each other")
    suite: str | None = None
    origin: str = Field(default="", description="Where it is defined, for messages: `.github/drperf.yml: cases[0]`")

    @cached_property
    def key(self) -> str:
        """A hash of everything that a sample depends on, except the tree, the mode and the runner class."""
        judged_only = {
            "modes",
            "skipped",
            "timeout",
            "thresholds",
            "max_gap",
            "always_time",
            "group",
            "suite",
            "origin",
        }
        return digest(self.model_dump(mode="json", exclude=judged_only, exclude_defaults=True))

    @property
    def running_modes(self) -> tuple[Mode, ...]:
        return tuple(mode for mode in self.modes if mode not in self.skipped)

    @cached_property
    def costs(self) -> tuple[Metric, ...]:
        """What is judged: `metrics`, where latency brings a traffic's bands and compile time the warm start."""
        bands = BANDS if self.traffic and "latency" in self.metrics else ()
        has_cache = self.backend == "inductor" or ":" in self.backend
        warm: tuple[Metric, ...] = ("warm_start",) if has_cache and "compile_time" in self.metrics else ()
        return tuple(dict.fromkeys((*self.metrics, *bands, *warm)))

    @property
    def tests(self) -> float:
        """A cell's share of the error rate. Two cells share a gap, and the warm start's wide threshold needs none."""
        return sum(cost != "warm_start" for cost in self.costs) + 0.5

    @property
    def has_gap(self) -> bool:
        return "latency" in self.metrics and {"backed", "unbacked"} <= {*self.running_modes}

    def cell(self, mode: Mode, runner: str) -> str:
        """The key of this case in one mode on one runner class."""
        return str(CellKey(self.name, mode, runner, self.key))

    def changed(self, **fields: object) -> "Case":
        """Return a copy with these fields replaced. `model_copy` would keep the stale cached key."""
        return Case.model_validate({**self.model_dump(), **fields})


def names_case(pattern: str, name: str) -> bool:
    """Whether `pattern` is that case's name, its name without `[sizes]`, or matches with `*` for any text."""
    if "*" not in pattern:
        return name.startswith(pattern) and pattern in (name, name.partition("[")[0])
    return matches_wildcards(pattern, name) or matches_wildcards(pattern, name.partition("[")[0])
