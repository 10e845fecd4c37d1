"""Plot scales. Coordinates are percentages, so a plot fits any width without scaling its text."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @staticmethod
    def around(values: Iterable[float], least: float = 0.04) -> "Scale":
        """Return a scale over the values that spans at least `least` of their magnitude, so flat data looks flat."""
        known = [value for value in values if math.isfinite(value)] or [1.0]
        low, high = min(known), max(known)
        margin = max((high - low) * 0.08, (abs(high) * least - (high - low)) / 2, 1e-9)
        return Scale(low - margin, high + margin)

    @staticmethod
    def of_changes(changes: Iterable[float], threshold: float) -> "Scale":
        """Return a scale centred on zero, capped so that one huge change does not shrink all the others."""
        widest = max((abs(change) for change in changes if math.isfinite(change)), default=0)
        reach = min(max(widest * 1.1, 2 * threshold), 8 * threshold)
        return Scale(-reach, reach)

    def x(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(100 * min(max(share, 0), 1), 2) if not math.isnan(share) else 50

    def y(self, value: float) -> float:
        return round(100 - self.x(value), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Tick positions at round values, labelled with enough decimals to differ."""
        rough = (self.high - self.low) / 5
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        decimals = min(max(0, -math.floor(math.log10(step))), 9)
        values = (step * count for count in range(math.ceil(self.low / step), math.floor(self.high / step) + 1))
        return [(value, f"{value:,.{decimals}f}") for value in values]
