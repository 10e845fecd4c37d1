"""Finds the sizes at which the guards of a backed graph would make it compile again."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from .dimensions import Lengths, Mark, Range
from .faults import fault
from .internals.guards import Guard
from .internals.recorder import Graph
from .subject import Sizes

# Every value up to here is tried. Past it, only doublings and the guard's own constants are.
_DENSE = 300
_LARGEST = 2**20
# With no `max` to say otherwise, the compiler's own guards count up to this many times the size asked for.
_COMPILER_GUARD_REACH = 64
_INDEX_BOUND = 2**31 - 2
_MAX_LIMITS = 20


class SizeGuard:
    """A guard, as a condition on the case's dynamic sizes."""

    def __init__(self, guard: Guard, marks: dict[str, Mark], traced: Sizes) -> None:
        self.guard, self._marks, self._traced = guard, marks, traced
        self.names = sorted({name for mark in marks.values() for name in mark.sizes})

    def holds(self, sizes: Sizes) -> bool:
        lengths = {symbol: self._length(symbol, mark, sizes) for symbol, mark in self._marks.items()}
        # Backed mode compiles again at a length of 0 or 1 anyway.
        return min(lengths.values()) < 2 or self.guard.holds({**self.guard.hints, **lengths})

    def __str__(self) -> str:
        return re.sub(r"\b[a-z]+\d+\b", lambda symbol: self._name(symbol[0]), self.guard.text)

    def _length(self, symbol: str, mark: Mark, sizes: Sizes) -> int:
        if mark.line:
            return mark.line[0] * sizes[mark.sizes[0]] + mark.line[1]
        return round(self.guard.hints[symbol] * math.prod(sizes[name] / self._traced[name] for name in mark.sizes))

    def _name(self, symbol: str) -> str:
        if (mark := self._marks.get(symbol)) is None:
            return str(self.guard.hints.get(symbol, symbol))
        if mark.line is None:
            return f"<{mark.slot}>"
        (slope, offset), name = mark.line, mark.sizes[0]
        text = (name if slope == 1 else f"{slope}*{name}") + (f" {'+-'[offset < 0]} {abs(offset)}" if offset else "")
        return name if text == name else f"({text})"


def size_guards(
    graphs: Sequence[tuple[Graph, dict[str, Mark]]], lengths: Lengths, marks: Sequence[Mark], traced: Sizes
) -> list[SizeGuard]:
    """The graphs' guards on dynamic sizes. After a graph break, a symbol is matched to a mark by its length."""
    by_length = {lengths[mark.slot]: mark for mark in reversed(marks) if mark.slot in lengths}
    found = []
    for graph, known in graphs:
        for guard in graph.guards():
            own = {each: mark for each, hint in guard.hints.items() if (mark := known.get(each) or by_length.get(hint))}
            if own and max(guard.constants, default=0) < _INDEX_BOUND:
                found.append(SizeGuard(guard, own, traced))
    return found


def limits_of(guards: Sequence[SizeGuard], ranges: dict[str, Range], traced: Sizes) -> list[dict[str, Any]]:
    """For each guard that an allowed size fails, the nearest such size and a few further ones.

    If possible they fail no other guard. The further ones show a guard that is wider than another tree's.
    """
    found: dict[str, dict[str, Any]] = {}
    for guard in sorted(guards, key=lambda each: not each.guard.is_from_model):
        if str(guard) in found or not (failing := list(_failing(guard, ranges, traced))):
            continue
        others = [other for other in guards if str(other) != str(guard)]
        alone = [each for each in failing if all(other.holds(each) for other in others)]
        nearest, *further = ({name: each[name] for name in ranges} for each in _spread(alone or failing))
        where = fault("recompile", f"The guard {guard} fails", guard.guard.place, expression=str(guard)[:300])
        found[str(guard)] = {"sizes": nearest, "further": further, "fault": where}
    return list(found.values())[:_MAX_LIMITS]


def _spread(failing: Sequence[Sizes]) -> list[Sizes]:
    """Picks the first of the sizes, the next, and the first that differ from it by factors of two and eight."""
    first = failing[0]
    chosen = [first]
    for factor in (1, 2, 8):
        far = (s for s in failing if any(max(s[n], first[n]) >= factor * min(s[n], first[n]) > 0 for n in first))
        chosen += [each for each in far if each not in chosen][:1]
    return chosen


def _failing(guard: SizeGuard, ranges: dict[str, Range], traced: Sizes) -> Iterator[Sizes]:
    """Yields sizes that fail the guard. It varies one at a time, with the others as traced, then at their `max`."""
    corner = {**traced, **{name: ranges[name].max or traced[name] for name in guard.names}}
    for start in [traced, corner] if len(guard.names) > 1 and corner != traced else [traced]:
        for name in guard.names:
            limits = ranges[name]
            reach = _LARGEST if guard.guard.is_from_model else _COMPILER_GUARD_REACH * traced[name]
            values = _failing_values(guard, start, name, limits, min(limits.max or reach, _LARGEST))
            for value in sorted(values, key=lambda each, name=name: abs(math.log(each / traced[name]))):  # type: ignore[misc]
                yield {**start, name: value}


def _failing_values(guard: SizeGuard, start: Sizes, name: str, limits: Range, highest: int) -> list[int]:
    step = limits.multiple_of

    def fails(value: int) -> bool:
        return not guard.holds({**start, name: value})

    near = (constant // step + offset for constant in guard.guard.constants for offset in (-1, 0, 1, 2))
    counts = {*range(_DENSE), *near, *(2**power for power in range(21)), highest // step}
    values = sorted(value for count in counts if 2 <= (value := count * step) <= highest and limits.allows(value))
    failing = [value for value in values if fails(value)]
    # Between a value that holds and a far one that fails lies the guard's edge.
    low, high = start[name], next((value for value in failing if value > max(start[name], _DENSE * step)), None)
    if high is not None and not fails(low):
        while high - low > step:
            middle = (low + high) // 2 // step * step
            low, high = (low, middle) if fails(middle) else (middle, high)
        failing.append(high)
    return failing
