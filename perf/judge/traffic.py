"""Judges the recompiles over a case's traffic, and sums up each mode's replays."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.estimate import estimate
from drperf.perf.judge.noise import DEFAULT_DF
from drperf.perf.judge.repeats import weigh
from drperf.perf.judge.workload import same_inputs
from drperf.perf.model.case import Mode
from drperf.perf.model.comparison import Noise
from drperf.perf.model.evidence import Replay, Round, Sample, Stall
from drperf.perf.model.metrics import COSTS
from drperf.perf.model.reasons import Reason
from drperf.perf.model.traffic import Overtaking

_NAMED_STALLS = 10
_PLOTTED = 48


def traffic_finding(compared: CaseComparison, mode: Mode, ran: Sequence[tuple[Sample, Sample]]) -> DraftFinding | None:
    """Compare how often each side compiled again over the same requests."""
    replays = [(old.traffic, new.traffic) for old, new in ran if old.traffic and new.traffic and same_inputs(old, new)]
    if not replays or mode == "eager":
        return None
    # A count that varies between processes is weighed like a failure that both sides may have.
    fewest = min((old for old, _ in replays), key=lambda each: (each.recompiles, -(each.limit_at or math.inf)))
    base, head = ([_signature(each, fewest) for each in side] for side in zip(*replays, strict=True))
    old, new = replays[next((at for at, each in enumerate(head) if each), 0)]
    found = DraftFinding(mode, "recompiles", "unchanged", describe(new), len(replays), old.recompiles, new.recompiles)
    if not any(head):
        is_better = all(_signature(a, b) for a, b in replays)
        return replace(found, verdict="improved" if is_better else "broken_trunk" if new.limit_at else "unchanged")
    known = {stall.request for stall in old.stalls}
    added = [stall for stall in new.stalls if stall.request not in known]
    quarantine = compared.policy_quarantine(mode, "recompiles")
    weighed = weigh(base, head, None, quarantined=quarantine is not None)
    return replace(
        found,
        verdict=weighed.verdict,
        reason=found.reason.then("tally", head=weighed.head, runs=weighed.runs, base=weighed.base),
        signature=weighed.signature,
        fault=next((stall.cause for stall in added if stall.cause), None),
        notes=tuple(str(describe_stall(stall)) for stall in added[:_NAMED_STALLS]),
        wants=compared.places(mode) if weighed.is_open else frozenset(),
        is_seen_untimed=True,
    )


def _signature(replay: Replay, other: Replay) -> str | None:
    """Return how a replay is worse than another, or None. Past the recompile limit, new sizes run in eager."""
    if (replay.limit_at or math.inf) < (other.limit_at or math.inf):
        return "in traffic, to the limit"
    return "in traffic" if replay.recompiles > other.recompiles else None


def describe(replay: Replay) -> Reason:
    code = "traffic_recompiles" if replay.recompiles else "traffic_no_recompile"
    reason = Reason(code, count=replay.recompiles, s="s" * (replay.recompiles != 1), requests=replay.requests)
    return reason.then("traffic_limit", limit=replay.limit, request=replay.limit_at) if replay.limit_at else reason


def describe_stall(stall: Stall) -> Reason:
    sizes = ", ".join(f"{name}={value}" for name, value in stall.sizes.items())
    reason, cause = Reason("traffic_stall", request=stall.request, sizes=sizes), stall.cause
    if cause and cause.expression:
        reason = reason.then("guard_fails", guard=cause.expression[:200])
    return reason.then("at_line", place=cause.place) if cause and cause.place else reason


def summed_up(own: Sequence[tuple[Round, Sample]]) -> Replay | None:
    """Return one cell's replays as one: the stalls of a cold start, and the latencies of all that were timed."""
    replays = [(taken, sample.traffic) for taken, sample in own if sample.traffic and sample.status == "ok"]
    if not replays:
        return None
    cold = next((replay for taken, replay in replays if taken.cold), replays[0][1])
    figures = {
        name: median(values)
        for name in ("mean_ms", "median_ms", "p99_ms")
        if (values := [value for _, replay in replays if (value := getattr(replay, name)) is not None])
    }
    points = max((replay.points for _, replay in replays), key=len)
    return cold.model_copy(update={**figures, "points": points[:: math.ceil(len(points) / _PLOTTED) or 1]})


def overtaking(rounds: Sequence[Round], tree: str) -> Overtaking | None:
    """Weigh backed mode's stalls against its faster calls. None without a cold round of both modes."""
    pairs = [
        (taken, backed.traffic, unbacked.traffic)
        for taken in rounds
        if (backed := taken.by_place.get((tree, "backed"))) and (unbacked := taken.by_place.get((tree, "unbacked")))
        if backed.traffic and unbacked.traffic and backed.status == unbacked.status == "ok"
    ]
    stalls = [backed.stall_s - unbacked.stall_s for taken, backed, unbacked in pairs if taken.cold]
    means = [
        (a.mean_ms, b.mean_ms) for _, a, b in pairs if a.mean_ms and b.mean_ms and min(a.mean_ms, b.mean_ms) > 1e-9
    ]
    if not (stalls and means):
        return None
    found = estimate([math.log(b / a) for a, b in means], Noise(sd=COSTS["latency"].noise, df=DEFAULT_DF))
    extra_s, backed_ms = median(stalls), median(a for a, _ in means)
    saved_ms, (low, high) = backed_ms * found.change, found.interval
    known = {"extra_stall_s": extra_s, "saved_ms": saved_ms}
    if low <= 0 <= high:
        most_ms = backed_ms * max(high if extra_s > 0 else -low, 1e-9)
        return Overtaking(when="unclear", requests=math.ceil(1000 * abs(extra_s) / most_ms), **known)
    if (extra_s > 0) != (saved_ms > 0):
        return Overtaking(when="always" if saved_ms > 0 else "never", **known)
    return Overtaking(when="after" if saved_ms > 0 else "until", requests=math.ceil(1000 * extra_s / saved_ms), **known)
