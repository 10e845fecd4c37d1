"""What a diagnostic worker answers. The case's code runs in it, so it is untrusted."""

from typing import Literal

from pydantic import Field

from drperf.perf.model.diagnosis import Decision, Obstacle
from drperf.perf.model.evidence import Integer
from drperf.perf.value import Value

Sizes = dict[str, Integer]


class SizeBranch(Value):
    """A condition on sizes, with some that give the example's answer (`near`) and some that do not (`far`)."""

    file: str | None = None
    line: Integer | None = None
    near: tuple[Sizes, ...] = Field(default=(), max_length=100)
    far: tuple[Sizes, ...] = Field(default=(), max_length=100)


class Bound(Value):
    size: str
    min: Integer | None = Field(default=None, ge=0)
    max: Integer | None = Field(default=None, ge=0)
    multiple_of: Integer | None = Field(default=None, ge=1)

    def allows(self, sizes: Sizes) -> bool:
        value = sizes.get(self.size, 0)
        return (self.min or 0) <= value <= (value if self.max is None else self.max) and not value % (
            self.multiple_of or 1
        )


class Sighting(SizeBranch):
    """An obstacle as the worker met it, with what is needed to propose a fix."""

    obstacle: Obstacle
    answer: bool | None = Field(default=None, description="The condition's value at the example")
    is_branch: bool = Field(default=False, description="The model's own Python asked")
    tests_values: bool = Field(default=False, description="It is about a tensor's values, and no size")
    in_backend: bool = Field(default=False, description="It was met after Dynamo")
    bounds: tuple[Bound, ...] = Field(default=(), max_length=10)
    log: str = ""

    @property
    def key(self) -> tuple[object, ...]:
        """What is equal for one obstacle before and after an edit of the same tree."""
        found = self.obstacle
        return (found.kind, found.expression) if found.kind == "backed" else (found.file, found.line, found.expression)


class SourceFile(Value):
    text: str
    is_installed: bool


class Mismatch(Value):
    sizes: Sizes
    text: str
    stress: Literal["inputs", "masks", "nan", "weights"] | None


class FunctionTime(Value):
    name: str
    file: str | None
    line: Integer | None
    is_traced: bool = False
    calls: Integer
    seconds: float = Field(ge=0, lt=1e9)


class Found(Value):
    """The reply to any one step. Each step fills in its own fields."""

    sightings: tuple[Sighting, ...] = Field(default=(), max_length=200)
    branches: tuple[SizeBranch, ...] = ()
    files: dict[str, SourceFile] = Field(default_factory=dict)
    decisions: tuple[Decision, ...] = ()
    results: tuple[Literal["ran", "refused", "unknown"], ...] = ()
    mismatch: Mismatch | None = None
    functions: tuple[FunctionTime, ...] = ()
