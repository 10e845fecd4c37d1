"""The keys of `.github/drperf.yml` that say what is measured and how it is judged."""

import datetime
import re
import unicodedata
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator, model_validator

from drperf.perf.model.case import (
    Accuracy,
    Autocast,
    Compile,
    Device,
    Dimension,
    Dtype,
    MatmulPrecision,
    Mode,
    Optimizer,
    Phase,
    Size,
)
from drperf.perf.model.comparison import Quarantine
from drperf.perf.model.environment import Environment
from drperf.perf.model.metrics import DEFAULT_COSTS, Cost, Metric, Thresholds
from drperf.perf.model.traffic import MAX_REQUESTS, SizeRange
from drperf.perf.spelling import nearest
from drperf.perf.units import Duration, Fraction
from drperf.perf.value import Value

CONFIG_PATH = ".github/drperf.yml"
TORCH_CONFIGS = ("dynamo", "inductor", "functorch", "fx", "compiler")
MAX_NAMED = 1000
MAX_WILDCARDS = 200
_COMMAND_KEYS = {"name", "command", "thresholds", "timeout", "env"}


def _as_list(value: object) -> object:
    """Wraps a single item in a list, and turns None into an empty one."""
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def _dimensions(value: object) -> object:
    if isinstance(value, dict):
        return {name: {} if dimension is None else dimension for name, dimension in value.items()}
    names = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names):
        raise ValueError("write a list of size names, like [batch], or a mapping, like {batch: {max: 64}}")
    return {name: {} for name in names}


def _function_path(text: str) -> str:
    file, _, name = text.rpartition(":")
    if not file.endswith(".py") or not re.fullmatch(r"[^\W\d]\w*(\.\w+)*", name):
        raise ValueError(f"{text!r} does not name a function; write it like benchmarks/encoder.py:model")
    return f"{_repository_file(file)}:{name}"


def _repository_file(file: str) -> str:
    path = PurePosixPath(file.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{file} is outside the repository; give its path from the repository's root")
    return str(path)


Function = Annotated[str, AfterValidator(_function_path)]
NonEmptyText = Annotated[str, Field(min_length=1)]
Ranges = Annotated[dict[str, SizeRange], Field(min_length=1, max_length=20)]
# macOS saves accents decomposed (NFD), and such a name would not match the same one typed in a comment.
CaseName = Annotated[NonEmptyText, AfterValidator(lambda name: unicodedata.normalize("NFC", name))]


class CaseSettings(Value):
    """Keys that may be set at the top level, for all cases, or on one entry."""

    modes: Annotated[tuple[Mode, ...], BeforeValidator(_as_list), Field(min_length=1)] = ("backed", "unbacked")
    metrics: Annotated[tuple[Cost, ...], BeforeValidator(_as_list), Field(min_length=1)] = DEFAULT_COSTS
    compile_clock: Literal["wall", "work"] = "wall"
    backend: Annotated[str, AfterValidator(lambda name: _function_path(name) if ":" in name else name)] = "inductor"
    dtype: Dtype | None = None
    autocast: Autocast | None = None
    matmul_precision: MatmulPrecision | None = None
    phase: Phase = "inference"
    optimizer: Optimizer | None = None
    thresholds: Thresholds = Thresholds()
    timeout: Annotated[Duration, Field(gt=0)] = 1800
    env: dict[str, str] = Field(default_factory=dict)
    dynamic: Annotated[dict[str, Dimension], BeforeValidator(_dimensions)] = Field(default_factory=dict)
    traffic: Annotated[
        Ranges | str | None, BeforeValidator(lambda v: _repository_file(v) if isinstance(v, str) else v)
    ] = None
    requests: Annotated[int, Field(ge=1, le=MAX_REQUESTS, strict=True)] | None = None
    compile: Annotated[Compile | Literal[False], BeforeValidator(lambda v: {} if v is True else v)] = Compile()
    torch_config: dict[str, JsonValue] = Field(default_factory=dict)
    entry: str | None = None
    args: dict[str, JsonValue] = Field(default_factory=dict)
    reset: Function | None = None
    accuracy: Accuracy = Accuracy()
    max_gap: Fraction | None = None
    always_time: bool = False

    @field_validator("torch_config")
    @classmethod
    def _check_prefixes(cls, settings: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in settings:
            whose, dot, rest = name.partition(".")
            if whose not in TORCH_CONFIGS:
                if dot and (meant := nearest(whose, TORCH_CONFIGS, cutoff=0.75)):
                    raise ValueError(f"torch has no config named {whose}; write {meant}.{rest}")
                raise ValueError(f"say whose setting {name} is: write dynamo.{name} or inductor.{name}")
        return settings

    @field_validator("env")
    @classmethod
    def _check_variable_names(cls, env: dict[str, str]) -> dict[str, str]:
        for name in env:
            if not name or "=" in name:
                raise ValueError(f"{name!r} cannot name a variable; write it like OMP_NUM_THREADS: 4")
        return env

    @field_validator("accuracy")
    @classmethod
    def _reference_is_a_function(cls, accuracy: Accuracy) -> Accuracy:
        if accuracy.reference is None:
            return accuracy
        return accuracy.model_copy(update={"reference": _function_path(accuracy.reference)})

    def given(self, mode: str = "python") -> dict[str, object]:
        """The settings that were set explicitly, without defaults."""
        return self.model_dump(mode=mode, include=set(CaseSettings.model_fields), exclude_unset=True)


class CaseEntry(CaseSettings):
    """One of the user's cases, a command that writes a result file, or a built-in suite."""

    name: Annotated[CaseName, Field(max_length=200)] | None = None
    model: Function | None = None
    inputs: Function | None = None
    command: NonEmptyText | None = None
    suite: str | None = None
    only: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    sizes: dict[str, Size | Annotated[tuple[Size, ...], Field(min_length=1)]] = Field(default_factory=dict)
    sweep: dict[str, Annotated[tuple[Size, ...], BeforeValidator(_as_list)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _case_or_suite(self) -> Self:
        own = {"name": self.name, "model": self.model, "inputs": self.inputs}
        if self.suite is not None:
            if extra := [key for key, value in {**own, "command": self.command}.items() if value]:
                raise ValueError(f"a `suite` entry takes no `{extra[0]}`; pick its models with `only`")
        elif self.command is not None:
            if extra := sorted(self.model_fields_set - _COMMAND_KEYS):
                raise ValueError(f"a `command` entry takes no `{extra[0]}`; remove it")
            if not self.name:
                raise ValueError("`name` is missing; add a line like `name: benchmarks`")
        elif missing := [key for key, value in own.items() if not value]:
            example = "encoder" if missing[0] == "name" else f"benchmarks/encoder.py:{missing[0]}"
            raise ValueError(f"`{missing[0]}` is missing; add a line like `{missing[0]}: {example}`")
        elif self.only:
            raise ValueError("`only` picks models from a `suite`; remove it from this case")
        return self


class Skip(Value):
    """Skips the cells that match all the keys that it gives."""

    case: CaseName | None = None
    backend: str | None = None
    mode: Mode | None = None
    device: Device | None = None
    reason: NonEmptyText


class QuarantineEntry(Value):
    case: CaseName
    mode: Mode | None = None
    metric: Metric | None = None
    reason: NonEmptyText
    until: datetime.date


class Policy(CaseSettings):
    cases: Annotated[tuple[CaseEntry, ...], BeforeValidator(_as_list)] = ()
    skip: Annotated[tuple[Skip, ...], BeforeValidator(_as_list)] = ()
    quarantine: Annotated[tuple[QuarantineEntry, ...], BeforeValidator(_as_list)] = ()
    environment: Environment = Environment()
    budget: Annotated[Duration, Field(gt=0)] = 3600

    @model_validator(mode="after")
    def _limit_names(self) -> Self:
        """Limits the names and wildcards, since each is matched against every case."""
        names = [name for entry in self.cases for name in entry.only]
        names += [skip.case or "*" for skip in self.skip] + [entry.case for entry in self.quarantine]
        if len(names) > MAX_NAMED or sum(name.count("*") for name in names) > MAX_WILDCARDS:
            raise ValueError(
                f"`only`, `skip` and `quarantine` have over {MAX_NAMED:,} names or {MAX_WILDCARDS} wildcards "
                "together; list fewer"
            )
        return self

    def quarantine_on(self, day: datetime.date) -> tuple[Quarantine, ...]:
        """The quarantine entries in force on a day. `until` is inclusive."""
        return tuple(
            Quarantine(case=q.case, mode=q.mode, metric=q.metric, reason=f"{q.reason} (until {q.until})")
            for q in self.quarantine
            if day <= q.until
        )
