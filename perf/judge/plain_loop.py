"""Judges the plain loop (consecutive, untrimmed calls): late errors, recompiles, stalls and memory growth."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from drperf.perf.judge import signature
from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.estimate import estimate
from drperf.perf.judge.repeats import Signatures, weigh
from drperf.perf.judge.sequential import GROSS, SequentialRule
from drperf.perf.judge.series import alike, sides
from drperf.perf.model.case import Mode
from drperf.perf.model.comparison import Noise
from drperf.perf.model.evidence import Fault, Loop, Sample, Untrimmed
from drperf.perf.model.metrics import METRICS
from drperf.perf.model.reasons import Reason, in_rounds

Loops = Sequence[tuple[Loop, Loop]]

# The minimum growth to report, in bytes per call and in bytes over the whole loop.
LEAST_GROWTH, LEAST_GROWN = 256, 2**18
# Nothing is trimmed from a loop's mean, so it is far noisier than a latency.
_STALL_NOISE = Noise(sd=0.04, df=4)
# Rounds needed to confirm a gross stall. The machine is unlikely to stall only the head this often.
_GROSS_ROUNDS = 3
# A timed call is an outlier if it takes this many times as long as the base's longest.
_OUTLIER = 3
_MOST_CALLS = 1_000_000
# A small cache filling up looks like a leak at first, so confirm over this many calls or milliseconds.
_CALLS_TO_CONFIRM_GROWTH, _MS_TO_CONFIRM_GROWTH = 24, 30_000


def loop_error_finding(
    compared: CaseComparison, mode: Mode, ran: Sequence[tuple[Sample, Sample]]
) -> DraftFinding | None:
    """Return a finding if the head's loop fails at a call that the base's loop completes."""
    loops = _loops(ran)
    head = [f"in a loop: {signature.of_fault(b.error)}" if b.error and _gets_further(a, b) else None for a, b in loops]
    if not any(head):
        return None
    _, new = loops[_first(head)]
    assert new.error
    reason = Reason("loop_error", call=new.calls_before_error + 1, message=new.error.message)
    found = DraftFinding(mode, "status", "pending", reason, len(loops), "ok", "error", fault=new.error)
    return _weighed(compared, found, head)


def _gets_further(old: Loop, new: Loop) -> bool:
    """Whether the base's loop passed the head's failing call. Held-state calls count only if that was one."""
    was_held = new.calls_before_error > new.calls
    return (old.calls_before_error if was_held else old.calls) > new.calls_before_error


def _recompiles_more(old: Loop, new: Loop) -> bool:
    if (new.first_recompile or 0) > old.calls:
        return False
    shared = sum(call <= old.calls for call in new.recompiled_at) if new.recompiled_at else new.recompiles
    return shared > old.recompiles or (new.keeps_recompiling and not old.keeps_recompiling)


def recompiles_finding(
    compared: CaseComparison, mode: Mode, ran: Sequence[tuple[Sample, Sample]]
) -> DraftFinding | None:
    """Compare recompiles, counting only the calls that the base's loop also reached."""
    loops = _loops(ran)
    if not loops or mode == "eager":
        return None
    head = [f"recompiles {b.recompiles}" if _recompiles_more(a, b) else None for a, b in loops]
    old, new = loops[_first(head)]
    found = DraftFinding(
        mode, "recompiles", "unchanged", describe_recompiles(new), len(loops), old.recompiles, new.recompiles
    )
    if any(head):
        return _weighed(compared, replace(found, fault=recompile_fault(new)), head)
    if new.keeps_recompiling:
        return replace(found, verdict="broken_trunk", fault=recompile_fault(new))
    return replace(found, verdict="improved") if all(a.keeps_recompiling and b.calls > 1 for a, b in loops) else found


def recompile_fault(loop: Loop) -> Fault | None:
    return loop.recompile_fault and loop.recompile_fault.model_copy(update={"message": str(describe_recompiles(loop))})


def describe_recompiles(loop: Loop) -> Reason:
    if not loop.recompiles:
        return Reason("no_recompile", calls=loop.calls)
    guard = loop.recompile_fault.expression if loop.recompile_fault else None
    reason = Reason("keeps_recompiling" if loop.keeps_recompiling else "recompiles", call=loop.first_recompile or 1)
    return reason.then("guard_fails", guard=guard) if guard else reason


def loop_cost_findings(compared: CaseComparison, mode: Mode) -> Iterator[DraftFinding]:
    metrics = compared.case.metrics
    stalls = _stalls(compared, mode) if "latency" in metrics else None
    growth = _growth(compared, mode) if "memory" in metrics else None
    yield from filter(None, (stalls, growth))


def _stalls(compared: CaseComparison, mode: Mode) -> DraftFinding | None:
    """Judge the slowdown of the loop's mean call beyond what the steady-state latency explains."""
    base, head = (compared.base, mode), (compared.head, mode)
    timed = [
        (old, new, taken.latency_ms[base], taken.latency_ms[head])
        for taken, old, new in sides(compared.rounds, base, head)
        if alike(old, new) and {base, head} <= taken.latency_ms.keys()
    ]
    outlier = next(filter(None, (_outlier(compared, mode, *each) for each in timed)), None)
    # A loop of twice the timed calls will hit the stall again. Shorter loops may miss it, so ignore them.
    needed = min(2 * outlier.calls, _MOST_CALLS) if outlier else 0
    timed = [each for each in timed if min(each[0].loop_planned, each[1].loop_planned) >= needed]
    if outlier and not timed:
        reason = Reason("stall_suspected", calls=outlier.calls, longest=outlier.longest_ms)
        return DraftFinding(
            mode, "stalls", "pending", reason, wants=compared.places(mode), loop=True, loop_calls=needed
        )
    loops, changes = [], []
    for old, new, old_ms, new_ms in timed:
        if old.loop and new.loop:
            discount = _one_shared_stall(old.loop, new.loop, old_ms) if outlier else 0
            means = old.loop.mean_ms or 0, (new.loop.mean_ms or 0) - discount
            if all(1e-9 < mean < 1e12 for mean in means):
                changes.append(math.log(means[1] / means[0]) - max(math.log(new_ms / old_ms), 0))
                loops.append((old.loop, new.loop))
    if not loops:
        return None
    thresholds, found = compared.case.thresholds, estimate(changes, _STALL_NOISE)
    rule = SequentialRule(
        math.log1p(max(thresholds.stalls, thresholds.latency)), compared.tests, screen=1, lenient=True
    )
    answer = rule.answer(found, compared.last)
    if len(changes) >= _GROSS_ROUNDS and min(changes) > max(GROSS, rule.threshold):
        answer = "worse"
    calls = min(each.all_calls for each in loops[-1])
    before, after = (median(loop.mean_ms or 0 for loop in side) for side in zip(*loops, strict=True))
    draft = DraftFinding(mode, "stalls", "unchanged", Reason("no_stall", calls=calls), len(loops))
    if answer in ("cleared", "better"):
        return draft
    was, longest = (median(loop.longest_ms for loop in side) for side in zip(*loops, strict=True))
    reason = Reason("stalls", calls=calls, change=found.change, rounds=in_rounds(len(loops)), longest=longest, was=was)
    draft = replace(draft, reason=reason, old=before, new=after, unit="ms", estimate=found)
    if answer == "open":
        return replace(draft, verdict="pending", wants=compared.places(mode), loop=True, loop_calls=needed)
    if quarantine := compared.policy_quarantine(mode, "stalls"):
        return draft.quarantined(quarantine)
    return replace(draft, verdict="real" if answer == "worse" else "no_result")


def _outlier(
    compared: CaseComparison, mode: Mode, old: Sample, new: Sample, old_ms: float, new_ms: float
) -> Untrimmed | None:
    """Return the head's timed calls if the longest far exceeds the base's and shifts the mean past the threshold."""
    if not (old.untrimmed and new.untrimmed) or compared.policy_quarantine(mode, "stalls"):
        return None
    thresholds, longest = compared.case.thresholds, new.untrimmed.longest_ms
    is_gross = longest > _OUTLIER * old.untrimmed.longest_ms * max(new_ms / old_ms, 1)
    moves_mean = longest - new_ms > max(thresholds.stalls, thresholds.latency) * new.untrimmed.calls * new_ms
    return new.untrimmed if is_gross and moves_mean else None


def _one_shared_stall(old: Loop, new: Loop, steady_ms: float) -> float:
    """Return one stall's share of the head's mean if the base stalls too: a loop may catch one more by chance."""
    is_shared = 2 * old.longest_ms > new.longest_ms
    return max(min(old.longest_ms, new.longest_ms) - steady_ms, 0) / max(new.all_calls, 1) if is_shared else 0


def _growth(compared: CaseComparison, mode: Mode) -> DraftFinding | None:
    ran = [(a, b) for _, a, b in sides(compared.rounds, (compared.base, mode), (compared.head, mode)) if alike(a, b)]
    loops = [(a, b) for a, b in _loops(ran) if a.growth_bytes is not None and b.growth_bytes is not None]
    if not loops:
        calls = [min(a.all_calls, b.all_calls) for a, b in _loops(ran)]
        reason = Reason("growth_unmeasured", call=max(calls, default=0) + 1)
        return DraftFinding(mode, "memory_growth", "skipped", reason, len(calls)) if calls else None
    allowed = 1 + compared.case.thresholds.memory
    head = ["grows" if grows(b, allowed * (a.growth_bytes or 0)) else None for a, b in loops]
    old, new = loops[_first(head)]
    reason = Reason("no_growth", calls=new.growth_calls or new.calls)
    found = DraftFinding(mode, "memory_growth", "unchanged", reason, len(loops))
    if not any(head):
        return found
    before, after = ((each.growth_bytes or 0) / 1024 for each in (old, new))
    found = replace(found, reason=describe_growth(new), old=before, new=after, unit=METRICS["memory_growth"].unit)
    call_ms = new.mean_ms if new.mean_ms and new.mean_ms > 1 else 1
    needed = int(min(_CALLS_TO_CONFIRM_GROWTH, _MS_TO_CONFIRM_GROWTH / call_ms))
    return replace(_weighed(compared, found, head), loop_calls=needed)


def grows(loop: Loop, beyond: float = 0) -> bool:
    more = (loop.growth_bytes or 0) - beyond
    return more >= LEAST_GROWTH and more * (loop.growth_calls or loop.calls) >= LEAST_GROWN


def describe_growth(loop: Loop) -> Reason:
    return Reason("growth", kb=(loop.growth_bytes or 0) / 1024, calls=loop.growth_calls or loop.calls)


def _loops(ran: Sequence[tuple[Sample, Sample]]) -> Loops:
    return [(old.loop, new.loop) for old, new in ran if old.loop and new.loop]


def _first(signatures: Signatures) -> int:
    return next((at for at, each in enumerate(signatures) if each), 0)


def _weighed(compared: CaseComparison, draft: DraftFinding, head: Signatures) -> DraftFinding:
    """Decide a loop finding by repetition. `head` has a signature for each round in which the head was worse."""
    mode = draft.mode
    assert mode
    quarantine = compared.policy_quarantine(mode, draft.metric)
    weighed = weigh([None] * len(head), head, None, quarantined=quarantine is not None)
    reason = draft.reason.then("loop_tally", head=weighed.head, runs=weighed.runs)
    draft = replace(draft, verdict=weighed.verdict, reason=reason, signature=weighed.signature)
    return replace(draft, wants=compared.places(mode), loop=True) if weighed.is_open else draft
