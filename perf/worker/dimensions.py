"""Finds what each dynamic size controls, by changing one size at a time, and picks the sizes to compile and probe."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from .faults import Failure, bad_case
from .subject import Sizes
from .tensors import walk


class Slot(NamedTuple):
    """A dimension of a tensor argument, or with `dim` None an integer argument, in the n-th call of the target."""

    call: int
    path: str
    dim: int | None

    def __str__(self) -> str:
        return self.path if self.dim is None else f"dimension {self.dim} of {self.path}"


Lengths = dict[Slot, int]


@dataclass(frozen=True)
class Mark:
    """A slot whose length depends on dynamic sizes. Slots that were equal in every probe share a symbol."""

    slot: Slot
    sizes: tuple[str, ...]
    symbol: str
    min: int
    max: int | None
    line: tuple[int, int] | None = None  # the slope and offset of a length that is linear in one size

    def admits(self, length: int, sizes: Sizes) -> bool:
        if self.line and length != self.line[0] * sizes[self.sizes[0]] + self.line[1]:
            return False
        return length >= self.min and (self.max is None or length <= self.max)


def arguments_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict([*walk(args, "args"), *walk(kwargs, "kwargs")])


def lengths_in(args: tuple[Any, ...], kwargs: dict[str, Any], call: int = 0) -> Lengths:
    found = {}
    for path, each in arguments_in(args, kwargs).items():
        if isinstance(each, torch.Tensor) and not each.is_nested:
            found.update({Slot(call, path, dim): length for dim, length in enumerate(each.shape)})
        elif type(each) is int:
            found[Slot(call, path, None)] = each
    return found


@dataclass(frozen=True)
class Range:
    """The values that one dynamic size may take, around the one asked for."""

    asked: int
    min: int | None
    max: int | None
    multiple_of: int
    hint: int | None
    check: list[int]

    @property
    def lowest(self) -> int:
        return min(1, self.asked) if self.min is None else self.min

    def allows(self, value: int) -> bool:
        return value >= self.lowest and (self.max is None or value <= self.max) and value % self.multiple_of == 0

    def neighbours(self) -> list[int]:
        """Other values of 2 or more, nearest first, then some that suit inputs which want round numbers."""
        step = self.multiple_of
        start = self.asked // step * step
        near = [start + step * offset for offset in (-1, 1, -2, 2, 3, 4)]
        return self._others([*near, self.asked * 2, self.asked // 2, self.asked * 3, self.asked * 4], least=2)

    def probes(self, least: int, may_grow: bool, is_cheap: bool = True) -> list[int]:
        """The values to probe: an odd, a small and a large one, 0 and 1 if `least` allows, and the case's `check`."""
        step = self.multiple_of
        odd = [value for value in self.neighbours() if value // step % 2][:1]
        small = -(-max(2, self.lowest) // step) * step
        large = max(2 * self.asked + step, 17 * is_cheap) if may_grow or self.max is not None else self.asked
        large = min(large, self.max or large) // step * step
        if not is_cheap and large != self.asked and large // step % 2 and self.allows(large):
            odd = []
        return self._others([*odd, small, large, 1, 0, *self.check], least)

    def _others(self, values: list[int], least: int) -> list[int]:
        return [each for each in dict.fromkeys(values) if each >= least and each != self.asked and self.allows(each)]


def ranges_of(case: dict[str, Any]) -> dict[str, Range]:
    ranges = {name: Range(case["sizes"][name], **limits) for name, limits in case["dynamic"].items()}
    for name, each in ranges.items():
        for value in (each.asked, *each.check, *([each.hint] if each.hint else [])):
            if not each.allows(value):
                raise bad_case("dynamic", f"{name}={value} is outside its min, max or multiple_of. Change either.")
    return ranges


def find_marks(sizes: Sizes, ranges: dict[str, Range], observe: Callable[[Sizes], Lengths]) -> list[Mark]:
    """The slots that depend on dynamic sizes. `observe` gives the lengths at some sizes, or raises a Failure."""
    asked = observe(sizes)
    probes = {name: _observe_others(sizes, name, each, observe) for name, each in ranges.items()}
    marks = []
    symbols: dict[tuple[int, ...], str] = {}
    for slot, length in asked.items():
        seen = {name: {value: other.get(slot, length) for value, other in probes[name].items()} for name in ranges}
        follows = tuple(name for name in ranges if set(seen[name].values()) != {length})
        if not follows:
            continue
        signature = (length, *(each for name in ranges for each in seen[name].values()))
        symbol = symbols.setdefault(signature, f"{'_'.join(follows)}_{len(symbols)}")
        limits = ranges[follows[0]]
        if len(follows) == 1 and (line := _line(limits.asked, length, seen[follows[0]])):
            slope, offset = line
            highest = None if limits.max is None else slope * limits.max + offset
            marks.append(Mark(slot, follows, symbol, max(0, slope * limits.lowest + offset), highest, line))
        else:
            lowest = min(1, *signature, *(ranges[name].lowest for name in follows))
            marks.append(Mark(slot, follows, symbol, lowest, None))
    for name in ranges:
        if not any(name in mark.sizes for mark in marks):
            raise bad_case(
                "dynamic",
                f"The dynamic size `{name}` controls no dimension of the inputs. "
                f"Use it in `inputs`, or leave it out of `dynamic`.",
            )
    return marks


def _observe_others(sizes: Sizes, name: str, limits: Range, observe: Callable[[Sizes], Lengths]) -> dict[int, Lengths]:
    """The lengths at two near values of a size, and at a far one, which moves lengths such as `seq // 16`."""
    found: dict[int, Lengths] = {}
    refusal = "its min, max and multiple_of allow none"
    far = [value for value in (limits.asked // 2, limits.asked * 2) if value in limits.neighbours()]
    for values, wanted in ((limits.neighbours(), 2), (far, 3)):
        for value in values:
            if len(found) < wanted and value not in found:
                try:
                    found[value] = observe({**sizes, name: value})
                except Failure as failure:
                    refusal = f"at {name}={value}: {failure}"
    if not found:
        raise bad_case("dynamic", f"`{name}` can take no other value ({refusal}). Leave it out of `dynamic`.")
    return found


def _line(asked: int, length: int, seen: dict[int, int]) -> tuple[int, int] | None:
    """The slope and offset of a length such as `batch * 4` or `past + 1`."""
    slopes = {(other - length) / (value - asked) for value, other in seen.items()}
    slope = slopes.pop()
    if slopes or slope < 1 or not slope.is_integer():
        return None
    return int(slope), length - int(slope) * asked


def sizes_to_trace(sizes: Sizes, ranges: dict[str, Range]) -> list[Sizes]:
    """The sizes to compile at, best first. All are 2 or more, since torch specializes on 0 and 1."""
    choices = {
        name: [value for value in (each.hint or 0, each.asked, *each.neighbours()) if value >= 2]
        for name, each in ranges.items()
    }
    depth = max(map(len, choices.values()))
    return [{**sizes, **{name: each[min(at, len(each) - 1)] for name, each in choices.items()}} for at in range(depth)]
