"""A case's traffic: the sizes of its requests, and what replaying them showed."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from drperf.perf.value import Value

DEFAULT_REQUESTS = 300
MAX_REQUESTS = 10_000
Length = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
Request = dict[str, int]


class SizeRange(Value):
    """The values that one size takes, each as often as any other."""

    min: Length = 1
    max: Length

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"`min` is {self.min} and `max` is {self.max}; swap them")
        return self


class Overtaking(Value):
    """Whether backed mode's total time, stalls included, ends up under unbacked mode's.

    - `always`, `never`: one mode has both the shorter stalls and the faster calls.
    - `after`: backed stalls longer, and has made up for it after `requests`.
    - `until`: backed stalls less, and loses that lead after `requests`.
    - `unclear`: the calls are too close to tell apart. The mode that stalls less leads for at least `requests`.
    """

    when: Literal["always", "never", "after", "until", "unclear"]
    requests: int | None = None
    extra_stall_s: float = Field(description="Backed mode's total stall, less unbacked mode's")
    saved_ms: float = Field(description="Unbacked mode's mean call, less backed mode's")
