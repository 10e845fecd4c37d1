"""Says how two compiled programs differ."""

import difflib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from drperf.perf.judge.series import alike, sides
from drperf.perf.model.evidence import Place, Round, Sample
from drperf.perf.model.findings import Explanation

MAX_DIFF_LINES = 40
MAX_LINE = 160
MAX_OPERATORS = 5
# difflib is quadratic, so only this many lines after the first difference are compared.
MAX_COMPARED_LINES = 1500
# An operator is named when its time moved by this share of the whole call.
MOVED = 0.02


def explain(rounds: Sequence[Round], old: Place, new: Place) -> Explanation | None:
    """Compare two programs, from the last round that has both, else each one's latest. None if one is missing."""
    described = [{place: s for place, s in taken.by_place.items() if s.program} for taken in rounds]
    together = [samples for samples in described if old in samples and new in samples]
    known = together[-1] if together else {place: s for samples in described for place, s in samples.items()}
    if old not in known or new not in known:
        return None
    before, after = known[old].program, known[new].program
    assert before and after
    identical = before.code is not None and before.code == after.code
    return Explanation(
        changes=tuple(_counts(known[old], known[new])),
        operators=_operators(before.operators_us, after.operators_us),
        diff=_diff(before.code, after.code) if before.code and after.code and not identical else None,
        identical=identical,
    )


def compile_phases(rounds: Sequence[Round], old: Place, new: Place) -> tuple[str, ...]:
    """Describe each compile phase's median cost before and after, over the cold rounds with both sides."""
    both = [(a.compile_cost, b.compile_cost) for taken, a, b in sides(rounds, old, new) if taken.cold and alike(a, b)]
    costs = [(a, b) for a, b in both if a and b and a.unit == b.unit and math.isfinite(a.total + b.total)]
    lines = []
    for phase in ("Dynamo", "AOTAutograd", "Inductor"):
        if known := [(a.phases[phase], b.phases[phase]) for a, b in costs if phase in a.phases and phase in b.phases]:
            before, after = map(median, zip(*known, strict=True))
            lines.append(f"{phase}: {before:,.2f} → {after:,.2f} {costs[0][0].unit}")
    return tuple(lines)


def _counts(old: Sample, new: Sample) -> Iterator[str]:
    before, after = old.program, new.program
    assert before and after
    readings = [
        ("graphs", old.graphs, new.graphs),
        ("graph breaks", old.graph_breaks, new.graph_breaks),
        ("kernels", before.kernels, after.kernels),
        ("guards", before.guards, after.guards),
        ("runtime asserts", before.runtime_asserts, after.runtime_asserts),
        ("index bits", before.index_bits, after.index_bits),
        ("CUDA graphs skipped", before.cudagraph_skips, after.cudagraph_skips),
    ]
    if before.extern_calls is not None and after.extern_calls is not None:
        names = sorted({*before.extern_calls, *after.extern_calls})
        readings += [(f"calls of {n}", before.extern_calls.get(n, 0), after.extern_calls.get(n, 0)) for n in names]
    changed = (f"{name}: {a} → {b}" for name, a, b in readings if a is not None and b is not None and a != b)
    yield from itertools.islice(changed, 12)


def _operators(old: Mapping[str, float] | None, new: Mapping[str, float] | None) -> tuple[str, ...]:
    if not old or not new or not all(map(math.isfinite, (*old.values(), *new.values()))):
        return ()
    moved = {name: abs(new.get(name, 0) - old.get(name, 0)) for name in sorted({*old, *new})}
    largest = sorted(moved, key=moved.__getitem__, reverse=True)[:MAX_OPERATORS]
    return tuple(
        f"{name}: {old.get(name, 0):,.0f} → {new.get(name, 0):,.0f} µs"
        for name in largest
        if moved[name] >= max(MOVED * sum(old.values()), 0.1 * old.get(name, 0))
    )


def _diff(old: str, new: str) -> str:
    before, after = old.splitlines(), new.splitlines()
    same = sum(1 for _ in itertools.takewhile(lambda both: both[0] == both[1], zip(before, after, strict=False)))
    window = slice(max(same - 2, 0), same + MAX_COMPARED_LINES)
    lines = list(difflib.unified_diff(before[window], after[window], lineterm="", n=2))[2:]
    shown = ["@@" if line.startswith("@@") else line[:MAX_LINE] for line in lines[:MAX_DIFF_LINES]]
    return "\n".join(shown + (["… and more"] if len(lines) > MAX_DIFF_LINES else []))
