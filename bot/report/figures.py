"""Formats numbers for display."""

import math


def number(value: float) -> str:
    """Format to three significant digits, with an exponent only for extreme values."""
    if not math.isfinite(value) or abs(value) >= 1e12 or 0 < abs(value) < 1e-6:
        return f"{value:.3g}"
    decimals = max(0, 2 - math.floor(math.log10(abs(float(f"{value:.3g}"))))) if value else 0
    return f"{value:,.{decimals}f}"


def amount(value: float | str | None, unit: str | None = None) -> str:
    """Format a value with its unit, as in `12.9 ms`. A whole number with no unit gets no decimals."""
    if value is None or isinstance(value, str):
        return value or "–"
    if unit == "x":
        return f"{value:.3f}x"
    if not unit:
        return f"{value:.0f}" if float(value).is_integer() and abs(value) < 1e12 else number(value)
    return f"{number(value)} {unit}"


def percent(fraction: float) -> str:
    """Format an unsigned percentage, for use beside `slower` or `faster`."""
    return signed(fraction).lstrip("+-")


def signed(fraction: float) -> str:
    if not abs(fraction) < 1e6:
        return f"{fraction * 100:+.3g}%"
    text = f"{fraction:+.1%}"
    return "+0.0%" if text == "-0.0%" else text


def duration(seconds: float) -> str:
    if not 90 <= seconds < 1e9:
        return f"{seconds:.3g} s" if seconds < 1 or seconds >= 1e9 else f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 120 else f"{minutes // 60} h {minutes % 60} min"


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def elapsed(seconds: float) -> str:
    """Format the time since a start, to lead a line of progress: `[1:05]`."""
    minutes, rest = divmod(int(seconds), 60)
    return f"[{minutes}:{rest:02}]"
