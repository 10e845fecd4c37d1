"""Finds the kernels and source lines whose time moved between two programs, and leaves out noise."""

import math
from collections.abc import Callable, Iterator, Sequence

from drperf.perf.model.evidence import Launch, Program, SourceLine
from drperf.perf.model.findings import Moved

MOST_ROWS = 5
# A row must have this share of the whole change, and of a call.
_OF_CHANGE, _OF_CALL = 0.1, 0.015
# One kernel's time differs by up to this much between two processes.
_KERNEL_NOISE = 0.25

_Line = tuple[str, str]
_Match = tuple[Launch | None, Launch | None]


def moved_time(old: Program, new: Program, old_ms: float, new_ms: float) -> tuple[Moved, ...]:
    """Return what moved, the largest increase first.

    The profiles were taken one after the other, so each gives only shares. The paired latencies give the scale.
    """
    is_by_line = bool(old.launches and new.launches)
    before, after = (_scaled(each, ms, is_by_line) for each, ms in ((old, old_ms), (new, new_ms)))
    rows: dict[frozenset[_Line] | str, list[_Match]] = {}
    lines: dict[frozenset[_Line] | str, tuple[SourceLine, ...]] = {}
    call_us = 1000 * old_ms
    known = {line for each in before for line in _lines(each)}
    for match in _matches(before, after, call_us) if before and after else ():
        a, b = match
        shown = b or a
        assert shown
        if not (a and b and _is_same_time(a, b, call_us)):
            # Of a fused kernel's lines, those that the other side lacks are the cause.
            own = tuple(each for each in shown.lines if _line(each) not in known) or shown.lines
            key = frozenset(map(_line, own)) or shown.kernel
            rows.setdefault(key, []).append(match)
            lines[key] = own if b or key not in lines else lines[key]
    least = 1000 * max(_OF_CHANGE * abs(new_ms - old_ms), _OF_CALL * old_ms)
    found = [row for key, own in rows.items() if abs((row := _row(own, lines[key])).new_us - row.old_us) >= least]
    return tuple(sorted(found, key=lambda row: row.old_us - row.new_us)[:MOST_ROWS])


def _scaled(program: Program, ms: float, is_by_line: bool) -> list[Launch]:
    operators = [Launch(kernel=name, us=us) for name, us in (program.operators_us or {}).items()]
    launches = program.launches if is_by_line else operators
    total = sum(each.us for each in launches)
    if not 0 < total < math.inf or any(each.us < 0 for each in launches):
        return []
    scale = 1000 * ms / total
    return [each.model_copy(update={"us": each.us * scale, "spread_us": each.spread_us * scale}) for each in launches]


def _matches(before: Sequence[Launch], after: Sequence[Launch], call_us: float) -> Iterator[_Match]:
    """Pair the launches that do the same work, by ever weaker likeness. The rest have no partner."""
    old, new = list(before), list(after)
    tests: list[Callable[[Launch, Launch], bool]] = [
        lambda a, b: a.kernel == b.kernel and _lines(a) == _lines(b),
        lambda a, b: a.kernel == b.kernel and _is_same_time(a, b, call_us),  # its line was reworded or moved
        lambda a, b: bool(a.lines) and _lines(a) == _lines(b),
        lambda a, b: _is_generated(a) and _is_generated(b) and bool(_lines(a) & _lines(b)),
    ]
    for is_alike in tests:
        for b in list(new):
            if alike := [a for a in old if is_alike(a, b)]:
                a = max(alike, key=lambda each, b=b: (len(_lines(each) & _lines(b)), -abs(each.us - b.us)))  # type: ignore[misc]
                old.remove(a)
                new.remove(b)
                yield a, b
    yield from ((a, None) for a in old)
    yield from ((None, b) for b in new)


def _is_same_time(old: Launch, new: Launch, call_us: float) -> bool:
    """The larger a kernel's share of the call, the better the paired latencies pin its time down."""
    noise = _KERNEL_NOISE * min(old.us, new.us) * (1 - old.us / call_us)
    return abs(new.us - old.us) <= max(noise, old.spread_us + new.spread_us)


def _row(matches: Sequence[_Match], lines: tuple[SourceLine, ...]) -> Moved:
    old, new = ([each for each in side if each] for side in zip(*matches, strict=True))
    was, now = (
        tuple(dict.fromkeys(each.kernel for each in sorted(side, key=lambda each: -each.us))) for side in (old, new)
    )
    old_us, new_us = (round(sum(each.us for each in side), 1) for side in (old, new))
    return Moved(kernels=now[:3], old_kernels=was[:3], lines=lines, old_us=old_us, new_us=new_us)


def _is_generated(launch: Launch) -> bool:
    return launch.kernel.startswith(("cpp_", "triton_"))


def _lines(launch: Launch) -> frozenset[_Line]:
    return frozenset(map(_line, launch.lines))


def _line(line: SourceLine) -> _Line:
    """A line by its text, since its number moves with any edit above it."""
    return line.file, line.source or str(line.line)
