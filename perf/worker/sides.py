"""Finds the sizes on each side of a condition, and the bounds that would settle it."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

from .dimensions import Range
from .internals.names import Condition
from .subject import Sizes

# Every value up to here is tried. Past it, only doublings and the condition's own constants are.
_DENSE = 300
_FEWEST_KEPT_SIZES = 3
_LARGE = 4097  # past most caps and block sizes


class Sides:
    """The allowed sizes at which a condition gives the example's answer (`near`), and those where not (`far`).

    Both are sorted by distance from the example, and hold only sizes that `is_reached`.
    """

    def __init__(
        self,
        condition: Condition,
        example: Sizes,
        ranges: dict[str, Range],
        least: int,
        is_reached: Callable[[Sizes], bool] = lambda _: True,
    ) -> None:
        self._condition, self._example, self._ranges, self._least = condition, example, ranges, least
        self._answer = condition.at(example)
        self.near: list[Sizes] = []
        self.far: list[Sizes] = []
        self._sort(({**example, name: value} for name in condition.sizes for value in self._values(name)), is_reached)
        if len(condition.sizes) > 1 and not self.far:  # as for `batch == 1 and seq == 1`
            few = (
                [v for v in self._values(name) if v < 4 or v > _DENSE or v & (v - 1) == 0]
                for name in condition.sizes[:3]
            )
            self._sort(
                ({**example, **dict(zip(condition.sizes, each, strict=False))} for each in itertools.product(*few)),
                is_reached,
            )

    @property
    def is_example_only(self) -> bool:
        return bool(self.far) and all(each == self._example for each in self.near)

    def to_check(self, side: Sequence[Sizes], constants: Iterable[int] = ()) -> list[Sizes]:
        """A few sizes that stand for a side: along each size its edge, some further ones, and past each constant."""
        found = []
        for name in self._condition.sizes:
            along = [each for each in side if self._moved(each) <= {name}] or list(side[:1])
            values = sorted({each[name] for each in along})
            other = [each[name] for each in (self.far if side is self.near else self.near)] or [self._example[name]]
            if values:
                edge = min(values, key=lambda value: min(abs(value - each) for each in other))
                wanted = [edge, values[0], edge + 1, 2 * edge + 1, 8 * edge, *(each + 1 for each in constants)]
                wanted.append(_LARGE)
                chosen = dict.fromkeys(next((v for v in values if v >= each), edge) for each in wanted)
                found += [next(each for each in along if each[name] == value) for value in chosen]
        return found

    def bounds(self) -> list[dict[str, object]]:
        """For each size that can settle the condition alone, the `min`, `max` or `multiple_of` that does."""
        found: list[dict[str, object]] = []
        for name in self._condition.sizes if len(self._condition.sizes) == 1 else ():
            own, limits = self._example[name], self._ranges[name]
            far = [each[name] for each in self.far]
            near = {each[name] for each in self.near}
            step = math.gcd(*near)
            if step > limits.multiple_of and len(near) >= _FEWEST_KEPT_SIZES and all(each % step for each in far):
                bound = {"multiple_of": step}
            else:
                below, above = [each for each in far if each < own], [each for each in far if each > own]
                bound = {"min": max(below) + 1} if below else {}
                bound |= {"max": self._edge(name, min(above)) - 1} if above else {}
                near = {each for each in near if bound.get("min", 0) <= each <= bound.get("max", math.inf)}
            keeps_asked = bound.get("min", 0) <= limits.asked <= bound.get("max", math.inf)
            if (
                bound
                and len(near) >= _FEWEST_KEPT_SIZES
                and keeps_asked
                and limits.asked % bound.get("multiple_of", 1) == 0
            ):
                found.append({"size": name, **bound})
        return found

    def _sort(self, candidates: Iterable[Sizes], is_reached: Callable[[Sizes], bool]) -> None:
        for sizes in sorted({tuple(each.items()): each for each in candidates}.values(), key=self._distance):
            if (answer := self._condition.at(sizes)) is not None and is_reached(sizes):
                (self.near if answer == self._answer else self.far).append(sizes)

    def _values(self, name: str) -> list[int]:
        limits, own = self._ranges[name], self._example[name]
        marks = [
            *self._condition.constants,
            *self._example.values(),
            limits.max or 0,
            *(2**power for power in range(31)),
        ]
        counts = {*range(_DENSE), *(each // limits.multiple_of + offset for each in marks for offset in (-1, 0, 1))}
        values = sorted(v for count in counts if (v := count * limits.multiple_of) >= self._least and limits.allows(v))
        if first := next((v for v in values if v > own and self._differs(name, v)), None):
            edge = self._edge(name, first)
            values += [v for v in (edge - limits.multiple_of, edge, 2 * edge + 1) if limits.allows(v)]
        return sorted({own, *values})

    def _edge(self, name: str, high: int) -> int:
        """The least value, above the example's and up to `high`, that gives the other answer, by bisection."""
        step = self._ranges[name].multiple_of
        low = max(self._example[name], high // 2 // step * step) if high > _DENSE * step else high
        while high - low > step:
            middle = (low + high) // 2 // step * step
            low, high = (low, middle) if self._differs(name, middle) else (middle, high)
        return high

    def _differs(self, name: str, value: int) -> bool:
        return bool(self._condition.at({**self._example, name: value}) != self._answer)

    def _moved(self, sizes: Sizes) -> set[str]:
        return {name for name, value in sizes.items() if value != self._example[name]}

    def _distance(self, sizes: Sizes) -> float:
        return sum(
            abs(math.log(max(sizes[name], 0.5) / max(self._example[name], 0.5))) for name in self._condition.sizes
        )
