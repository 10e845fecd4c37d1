"""Percentages and durations as people type them."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer

_NUMBER = r"\d+(?:\.\d+)?|\.\d+"
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_fraction(value: object) -> float:
    """`3%` and `0.03` are both 0.03. A bare `3` could mean either 3% or 300%, so it is refused."""
    text = str(value).strip()
    if match := re.fullmatch(rf"({_NUMBER})\s*%", text.replace(",", ".")):
        return float(match[1]) / 100
    if re.fullmatch(_NUMBER, text) and float(text) < 1:
        return float(text)
    raise ValueError(f"{value!r} is not a percentage; write it like 3%")


def parse_duration(value: object) -> float:
    """Seconds, from `90`, `90s`, `10m` or `1h30m`."""
    text = str(value).strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    part = rf"({_NUMBER})\s*(ms|sec|min|[smhd])\s*"
    if not re.fullmatch(f"(?:{part})+", text):
        raise ValueError(f"{value!r} is not a duration; write it like 90s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, text))


def _written(fraction: float) -> float | str:
    """From 100% up, only the form with a percent sign reads back."""
    return fraction if 0.001 <= fraction < 1 else f"{fraction * 100:f}%"


Fraction = Annotated[float, BeforeValidator(parse_fraction), Field(gt=0), PlainSerializer(_written)]
Duration = Annotated[float, BeforeValidator(parse_duration)]
