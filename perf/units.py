"""Parses percentages and durations."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer

MAX_DAYS = 365

_NUMBER = r"\d{1,20}(?:\.\d+)?|\.\d+"
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_fraction(value: object) -> float:
    """`3%` and `0.03` are both 0.03. A bare `3` could mean either 3% or 300%, so it is refused."""
    text = _text(value)
    if match := re.fullmatch(rf"({_NUMBER})\s*%", text.replace(",", ".")):
        return float(Decimal(match[1]) / 100)
    if re.fullmatch(_NUMBER, text) and float(text) < 1:
        return float(text)
    raise ValueError(f"{value!r} is not a percentage; write it like 3%")


def parse_duration(value: object) -> float:
    """Seconds, from `90`, `90s`, `10m` or `1h30m`."""
    text, part = _text(value).lower(), rf"({_NUMBER})\s*(ms|sec|min|[smhd])\s*"
    if re.fullmatch(_NUMBER, text):
        text += "s"
    if not re.fullmatch(f"(?:{part})+", text):
        raise ValueError(f"{value!r} is not a duration; write it like 90s, 10m or 1h30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, text))
    if seconds > MAX_DAYS * _SECONDS["d"]:
        raise ValueError(f"{value!r} is over {MAX_DAYS} days; give a shorter time")
    return seconds


def _text(value: object) -> str:
    """The value as text. A float gets no exponent, which the parsers would refuse."""
    return f"{Decimal(str(value)):f}" if isinstance(value, float) else str(value).strip()


def _serialize_fraction(fraction: float) -> float | str:
    """Serializes a fraction. From 100% up it needs the percent sign to be parsed again."""
    return fraction if fraction < 1 else f"{Decimal(str(fraction)) * 100:f}%"


Fraction = Annotated[float, BeforeValidator(parse_fraction), Field(gt=0, lt=1e6), PlainSerializer(_serialize_fraction)]
Duration = Annotated[float, BeforeValidator(parse_duration)]
