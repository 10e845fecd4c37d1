"""The `triage` key of the config."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from drperf.perf.patterns import Expression
from drperf.perf.value import Value


class OwnRule(Value):
    """`pattern` is searched for in each line. Its groups, where it has any, say which failure this is."""

    pattern: Annotated[str, Field(min_length=1, max_length=1000)]
    kind: Literal["failure", "infrastructure", "ignore"] = "failure"

    @field_validator("pattern")
    @classmethod
    def _usable(cls, pattern: str) -> str:
        try:
            everywhere = Expression(pattern).search("")
        except ValueError as error:
            raise ValueError(f"{pattern!r} is not a regular expression that can be used: {error}") from None
        except TimeoutError:
            raise ValueError(f"{pattern!r} takes too long to match; use fewer nested repeats") from None
        if everywhere:
            raise ValueError(f"{pattern!r} matches an empty line; make it require some text")
        return pattern


class TriageConfig(Value):
    enabled: bool = False
    retry: bool = Field(default=True, description="Run a job again, once, after an infrastructure failure")
    ignore: tuple[str, ...] = Field(default=(), description="Jobs to leave out, by name or by a pattern with `*`")
    rules: Annotated[tuple[OwnRule, ...], Field(max_length=100)] = ()
    requests_per_hour: Annotated[int, Field(ge=30, strict=True)] = 1500
