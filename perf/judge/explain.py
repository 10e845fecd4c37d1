"""Says how two compiled programs differ."""

import difflib
import itertools
import math
from collections.abc import Iterator, Sequence
from statistics import median

from drperf.perf.judge.moved import moved_time
from drperf.perf.judge.series import alike, sides
from drperf.perf.model.case import CellKey
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.evidence import CompileCost, Place, Program, Round, Sample
from drperf.perf.model.findings import Explanation, Finding, Moved
from drperf.perf.model.metrics import Metric
from drperf.perf.worker.essence import essence

MAX_DIFF_LINES = 40
MAX_LINE = 160
# difflib is quadratic, so only this many lines after the first difference are compared.
MAX_COMPARED_LINES = 1500
MAX_PASSES = 4
# A pass is named if it has this share of the compile time's growth.
GREW = 0.15
OBSTACLE_METRICS: tuple[Metric, ...] = ("status", "shapes", "graph_breaks")


def explain(rounds: Sequence[Round], old: Place, new: Place, is_timed: bool = False) -> Explanation | None:
    """Compare two programs, from the last round that has both, else each one's latest. None if one is missing.

    Only with `is_timed`, for latencies that are known to differ, does it say where the time moved.
    """
    described = [{place: s for place, s in taken.by_place.items() if s.program} for taken in rounds]
    together = [samples for samples in described if old in samples and new in samples]
    known = together[-1] if together else {place: s for samples in described for place, s in samples.items()}
    if old not in known or new not in known:
        return None
    before, after = known[old].program, known[new].program
    assert before and after
    identical = before.code is not None and before.code == after.code
    moved = _moved(rounds, old, new, before, after) if is_timed else ()
    return Explanation(
        changes=tuple(_counts(known[old], known[new])),
        operators=tuple(f"{(m.kernels or m.old_kernels)[0]}: {m.old_us:,.0f} → {m.new_us:,.0f} µs" for m in moved),
        moved=moved,
        diff=_shown(code_diff(before.code, after.code)) if before.code and after.code else None,
        identical=identical,
    )


def with_diagnosis(finding: Finding, diagnoses: Sequence[Diagnosis]) -> Finding:
    """Return the finding with the latest diagnosis of its change, cut down to what is about its mode and metric."""
    about = CellKey.parse(finding.cell).case, finding.base_tree, finding.head_tree
    found = next((each for each in reversed(diagnoses) if (each.case, each.base_tree, each.tree) == about), None)
    if found is None or finding.verdict not in ("real", "waived"):
        return finding
    obstacles = tuple(
        each for each in found.obstacles if each.mode == finding.mode and finding.metric in OBSTACLE_METRICS
    )
    own = {
        "obstacles": obstacles,
        "remedy": found.remedy if any(each.fix and each.fix.verified for each in obstacles) else None,
        "decisions": found.decisions if finding.mode == "unbacked" and finding.metric in ("latency", "gap") else (),
        "functions": found.functions if finding.metric == "compile_time" else (),
    }
    if not any(own.values()):
        return finding
    explanation = (finding.explanation or Explanation()).model_copy(update={"diagnosis": found.model_copy(update=own)})
    return finding.model_copy(update={"explanation": explanation})


def compile_phases(rounds: Sequence[Round], old: Place, new: Place) -> tuple[str, ...]:
    """Describe each compile phase's median cost before and after, over the cold rounds with both sides."""
    both = [(a.compile_cost, b.compile_cost) for taken, a, b in sides(rounds, old, new) if taken.cold and alike(a, b)]
    costs = [(a, b) for a, b in both if a and b and a.unit == b.unit and math.isfinite(a.total + b.total)]
    lines = []
    for phase in ("Dynamo", "AOTAutograd", "Inductor"):
        if known := [(a.phases[phase], b.phases[phase]) for a, b in costs if phase in a.phases and phase in b.phases]:
            before, after = map(median, zip(*known, strict=True))
            lines.append(f"{phase}: {before:,.2f} → {after:,.2f} {costs[0][0].unit}")
    return (*lines, *_grown_passes(costs))


def _grown_passes(costs: Sequence[tuple[CompileCost, CompileCost]]) -> list[str]:
    """Passes nest, so of those that grew alike the shortest, which is the innermost, comes first."""
    names = {name for _, new in costs for name in new.passes}
    seconds = {
        name: [median(each.passes.get(name, 0) for each in side) for side in zip(*costs, strict=True)]
        for name in sorted(names)
    }
    growth = {name: new - old for name, (old, new) in seconds.items() if math.isfinite(new - old)}
    most = max(growth.values(), default=0)
    grown = [name for name in growth if most > 0 and growth[name] >= GREW * most]
    innermost = [
        name
        for name in grown
        if not any(
            seconds[other][1] < seconds[name][1] and 0.9 <= growth[other] / growth[name] <= 1.1 for other in grown
        )
    ]
    ranked = sorted(innermost, key=lambda name: -growth[name] / seconds[name][1] * growth[name])[:MAX_PASSES]
    return [f"the pass {name}: {seconds[name][0]:,.2f} → {seconds[name][1]:,.2f} s" for name in ranked]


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


def code_diff(old: str, new: str, context: int = 1) -> list[str]:
    """The lines of a diff of two generated programs, without those that differ only in their names' numbers."""
    before, after = essence(old), essence(new)
    same = sum(1 for _ in itertools.takewhile(lambda both: both[0] == both[1], zip(before, after, strict=False)))
    window = slice(max(same - context, 0), same + MAX_COMPARED_LINES)
    lines = list(difflib.unified_diff(before[window], after[window], lineterm="", n=context))[2:]
    return ["@@" if line.startswith("@@") else line for line in lines]


def _moved(rounds: Sequence[Round], old: Place, new: Place, before: Program, after: Program) -> tuple[Moved, ...]:
    both = [(taken.latency_ms[old], taken.latency_ms[new]) for taken in rounds if {old, new} <= taken.latency_ms.keys()]
    if not both:
        return ()
    old_ms = median(a for a, _ in both)
    return moved_time(before, after, old_ms, old_ms * median(b / a for a, b in both))


def _shown(diff: Sequence[str]) -> str | None:
    lines = [line[:MAX_LINE] for line in diff[:MAX_DIFF_LINES]]
    return "\n".join(lines + (["… and more"] if len(diff) > MAX_DIFF_LINES else [])) or None
