"""Why a finding has its verdict, as a code with fields. templates/reasons.toml has each code's wording."""

import tomllib
from importlib.resources import files

WORDING: dict[str, str] = tomllib.loads(files("drperf").joinpath("templates/reasons.toml").read_text("utf-8"))


class Reason:
    """A reason code with fields, which may be reasons. Logic reads `codes`; `str(reason)` is for display."""

    __slots__ = ("code", "fields")

    def __init__(self, code: str, /, **fields: object) -> None:
        self.code, self.fields = code, fields

    def then(self, code: str, /, **fields: object) -> "Reason":
        """Return this reason with another clause appended."""
        return Reason(code, reason=self, **fields)

    @property
    def codes(self) -> tuple[str, ...]:
        """Its own code, then those of the reasons within it."""
        inner = (each for each in self.fields.values() if isinstance(each, Reason))
        return (self.code, *(code for each in inner for code in each.codes))

    def __str__(self) -> str:
        return WORDING[self.code].format_map(self.fields)


def quoted(text: str) -> Reason:
    """Return a reason that quotes text verbatim, such as from a config or a runner."""
    return Reason("quoted", text=text)


def in_rounds(count: int) -> Reason:
    return Reason("one_round") if count == 1 else Reason("rounds", count=count)
