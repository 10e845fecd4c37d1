"""Judges a single tree with no baseline: `drperf run`, and cases that a PR adds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from drperf.perf.judge.cells import gap_estimate
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.faults import describe_accuracy, describe_shapes, describe_status, machine_fault
from drperf.perf.judge.plain_loop import describe_recompiles, recompile_fault
from drperf.perf.judge.traffic import describe
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.evidence import Round
from drperf.perf.model.reasons import Reason, quoted

# A gap gets more rounds until its interval's half-width is this small.
GAP_PRECISION = 0.015
GAP_ROUNDS = range(3, 7)


def alone_findings(case: Case, rounds: Sequence[Round], tree: str) -> list[DraftFinding]:
    drafts = [DraftFinding(mode, "status", "skipped", quoted(reason)) for mode, reason in case.skipped.items()]
    for mode in case.running_modes:
        drafts += _cell(case, rounds, tree, mode)
    gap = gap_estimate(rounds, tree) if case.has_gap else None
    if gap and all(draft.verdict == "unchanged" for draft in drafts if draft.mode in ("backed", "unbacked")):
        low, high = gap.interval
        vague = gap.rounds < GAP_ROUNDS[0] or (high - low) / 2 > GAP_PRECISION * (1 + gap.change)
        if vague and len(rounds) < GAP_ROUNDS[-1]:
            drafts[-1] = replace(drafts[-1], wants=frozenset({(tree, "backed"), (tree, "unbacked")}))
    return drafts


def added_findings(case: Case, rounds: Sequence[Round], tree: str) -> Iterator[DraftFinding]:
    """Yield a `new` finding per mode after one round. An added case cannot block until it is in trunk's policy."""
    for mode in case.running_modes:
        drafts = list(_cell(case, rounds, tree, mode))
        worst = next((draft for draft in drafts if draft.verdict != "unchanged"), drafts[0])
        yield worst if worst.wants else replace(worst, verdict="new", reason=worst.reason.then("added"))


def _cell(case: Case, rounds: Sequence[Round], tree: str, mode: Mode) -> Iterator[DraftFinding]:
    held = [taken for taken in rounds if (tree, mode) in taken.by_place]
    samples = [taken.by_place[tree, mode] for taken in held]
    count = len(samples)
    if not samples:
        yield DraftFinding(mode, "status", "pending", Reason("unmeasured"), wants=frozenset({(tree, mode)}))
        return
    if failed := next((sample for sample in samples if sample.status != "ok"), None):
        draft = DraftFinding(
            mode, "status", "real", describe_status(failed), count, new=failed.status, fault=failed.fault
        )
        if machine_fault(failed) or failed.status == "skipped":
            draft = replace(draft, verdict="skipped" if failed.status == "skipped" else "no_result")
        yield draft
        return
    yield DraftFinding(mode, "status", "unchanged", Reason("runs"), count, new="ok")
    if "latency" in case.metrics and any((tree, mode) not in taken.latency_ms for taken in held):
        yield DraftFinding(mode, "latency", "no_result", Reason("impossible_timing"), count)
    if bad := next((sample for sample in samples if sample.shapes not in (None, "verified")), None):
        yield DraftFinding(mode, "shapes", "real", describe_shapes(bad), count, new=bad.shapes, fault=bad.shapes_fault)
    elif samples[0].shapes:
        yield DraftFinding(mode, "shapes", "unchanged", Reason("verified", mode=mode), count, new="verified")
    if bad := next((sample for sample in samples if sample.accurate is False), None):
        yield DraftFinding(
            mode, "accuracy", "real", describe_accuracy(bad), count, new="wrong", fault=bad.accuracy_fault
        )
    elif samples[0].accurate:
        yield DraftFinding(mode, "accuracy", "unchanged", Reason("right"), count, new="right")
    if loop := next((sample.loop for sample in samples if sample.loop and sample.loop.keeps_recompiling), None):
        reason = describe_recompiles(loop)
        yield DraftFinding(mode, "recompiles", "real", reason, count, new=loop.recompiles, fault=recompile_fault(loop))
    elif replay := next((sample.traffic for sample in samples if sample.traffic and sample.traffic.limit_at), None):
        cause = replay.stalls[-1].cause if replay.stalls else None
        yield DraftFinding(mode, "recompiles", "real", describe(replay), count, new=replay.recompiles, fault=cause)
