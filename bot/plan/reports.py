"""Puts each PR's report together: the judge's sections, and what only the bot knows."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from drperf.bot.model.jobs import JobRequest
from drperf.bot.model.report import Notice, PullReport, Section, StackRow
from drperf.bot.model.stack import PullState, Trunk
from drperf.bot.plan.policy import cases_of
from drperf.bot.plan.requested import RequestedRun
from drperf.bot.plan.snapshot import StackSnapshot
from drperf.bot.plan.stack import Hold, Stack
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.stack import inherit
from drperf.perf.judge.waivers import waive
from drperf.perf.model.comparison import Pair, Waiver
from drperf.perf.model.findings import Finding, outcome_of
from drperf.perf.model.reasons import Reason, quoted


def reports_of(
    snapshot: StackSnapshot,
    sections: Sequence[Section],
    requested: Sequence[RequestedRun],
    jobs: Sequence[JobRequest],
    rests_on_tip: bool,
) -> dict[int, PullReport]:
    """Return each PR's report, bottom first.

    With `rests_on_tip`, a case is excused because the target's tip cannot run it.
    """
    stack, trunk = snapshot.stack, snapshot.trunk
    measured = {member.number for member in stack.measured(trunk.config.auto)}
    rerun_by = {number: run.order.request.login for run in requested if run.is_rerun for number in run.job.numbers}
    reports: dict[int, PullReport] = {}
    for member in stack.members:
        entry, own = member.entry, [section for section in sections if section.pair.pr == member.number]
        hold, tip = None, snapshot.target.tip if snapshot.target else entry.merge_base
        if member.number not in measured and not member.filtered and _lacks_rounds(own):
            hold = stack.hold(member, trunk.config.auto)
            own = [section for section in own if section.advisory or section.ran or _blocks(section)]
        judged = [finding for section in own if not section.advisory for finding in section.findings]
        general = list(_general(member, hold, rerun_by.get(member.number), judged))
        general += _from_below([reports[lower.number] for lower in stack.under(member)], general, judged)
        pair = Pair(base="", head=entry.head.tree, merge_base="", waivers=_for_whole_pr(snapshot, member))
        reports[member.number] = PullReport(
            repository=snapshot.repository.full_name,
            repository_url=snapshot.repository.html_url,
            number=member.number,
            head=entry.head,
            base=entry.base,
            merge_base=entry.merge_base,
            policy=trunk.policy,
            landed=entry.landed,
            tip=tip if rests_on_tip and not member.filtered else None,
            sections=tuple(own),
            general=tuple(waive(draft, None, pair).finding(None, "", (None, pair.head), None) for draft in general),
            notices=(
                *_awaited_wheels(snapshot, member),
                *_notices(stack, member, trunk, hold),
                *_notices_of_runs(snapshot, member, own, jobs),
            ),
            explained=tuple(r.explained for r in reversed(requested) if r.explained and member.number in r.job.numbers),
            bot_name=snapshot.app,
        )
    return {m.number: reports[m.number].model_copy(update={"stack": _rows(stack, m, reports)}) for m in stack.members}


def _for_whole_pr(snapshot: StackSnapshot, member: PullState) -> tuple[Waiver, ...]:
    """Return a PR's waivers. One accepts that nothing is measured only if it covers every case of today's policy."""
    names = {case.name for on in snapshot.required for case in cases_of(snapshot.config, on.device)}
    return tuple(w if names <= set(w.missing) else w.model_copy(update={"missing": ()}) for w in member.waivers)


def _lacks_rounds(sections: Sequence[Section]) -> bool:
    findings = (finding for section in sections if not section.advisory for finding in section.findings)
    return any(finding.verdict == "pending" and finding.from_pr is None for finding in findings)


def _blocks(section: Section) -> bool:
    return any(finding.blocks for finding in section.findings)


def _general(
    member: PullState, hold: Hold | None, rerun_by: str | None, judged: Sequence[Finding]
) -> Iterator[DraftFinding]:
    """Yield a PR's own findings that are about no cell."""
    if member.config_error:
        yield DraftFinding(None, "status", "real", Reason("config_invalid"))
    if problem := member.entry.problem:
        yield DraftFinding(None, "status", "no_result", problem)
    elif hold and not any(finding.verdict == "pending" and finding.from_pr is None for finding in judged):
        yield DraftFinding(None, "status", "pending", Reason(hold))
    elif rerun_by and not any(finding.verdict == "pending" for finding in judged):
        yield DraftFinding(None, "status", "pending", Reason("measured_again", login=rerun_by))


def _from_below(
    lower: Sequence[PullReport], general: Sequence[DraftFinding], judged: Sequence[Finding]
) -> list[DraftFinding]:
    """Return what a PR inherits that the judge could not see, such as a lower PR's invalid config."""
    named = {finding.from_pr for finding in judged if finding.blocks or finding.verdict == "pending"}
    is_held_up = bool(general) or None in named
    found = []
    for report in lower:
        theirs = [finding for finding in report.findings if finding.from_pr is None]
        outcome = outcome_of(theirs)
        if outcome == "pass" or report.number in named or (outcome == "pending" and is_held_up):
            continue
        if cause := next((f for f in theirs if f.verdict == ("real" if outcome == "blocked" else outcome)), None):
            under = Pair(base="", head=report.head.tree, merge_base="", pr=report.number)
            found.append(inherit(DraftFinding(None, "status", cause.verdict, quoted(cause.reason)), under))
    return found


def _awaited_wheels(snapshot: StackSnapshot, member: PullState) -> list[Notice]:
    own = (attempt for attempts in snapshot.attempts.values() for attempt in attempts if member.number in attempt.pulls)
    return [Notice(kind="awaiting_wheel", detail=f"{text}.") for text in dict.fromkeys(a.awaits for a in own) if text]


def _notices(stack: Stack, member: PullState, trunk: Trunk, hold: Hold | None) -> Iterator[Notice]:
    if hold:
        yield Notice(kind=hold)
    if member.config_error:
        yield Notice(kind="config_invalid", detail=member.config_error)
    if member.edits_policy and trunk.config.cases and trunk.has_config:
        yield Notice(kind="policy_edited")
    if trunk.error:
        yield Notice(kind="trunk_config_invalid", detail=trunk.error)
    if trunk.unsound_paths:
        yield Notice(kind="filter_unsound", detail=", ".join(trunk.unsound_paths))
    if not trunk.has_config:
        yield Notice(kind="config_deleted")
    if member.entry.problem:
        return
    if member.filtered:
        yield Notice(kind="filtered")
    elif member.path_filter_overridden and not member.touches_measured_paths:
        yield Notice(kind="filter_lifted")
    if member.environment_changes:
        yield Notice(kind="environment_changed", detail=" ".join(member.environment_changes))
    if member.entry.approximate:
        yield Notice(kind="approximate_merge_base")
    if not stack.in_sync(member):
        yield Notice(kind="out_of_sync")


def _notices_of_runs(
    snapshot: StackSnapshot, member: PullState, sections: Sequence[Section], jobs: Sequence[JobRequest]
) -> Iterator[Notice]:
    onto = snapshot.target and snapshot.target.onto
    if onto and not member.filtered and any(section.pair.merge_base == onto.tree for section in sections):
        yield Notice(kind="merged", detail=f"{onto.commit:.12}.")
    cells = {finding.cell for section in sections for finding in section.findings}
    if misses := [miss for on in snapshot.required for cell, miss in on.misses.items() if cell in cells]:
        yield Notice(kind="proof_missed", detail="; ".join(misses[:5]) + ".")
    if times := [job.retry_at for job in jobs if job.retry_at and not job.wanted and member.number in job.numbers]:
        yield Notice(kind="will_retry", detail=f"{datetime.fromtimestamp(min(times), UTC):%Y-%m-%d %H:%M} UTC.")


def _rows(stack: Stack, member: PullState, reports: Mapping[int, PullReport]) -> tuple[StackRow, ...]:
    related = [
        one
        for one in stack.members
        if one.number in (member.number, *member.entry.below) or member.number in one.entry.below
    ]
    return tuple(
        StackRow(
            number=m.number,
            title=m.entry.pull.title,
            outcome=reports[m.number].outcome,
            commits=(m.entry.merge_base, m.entry.base, m.entry.head),
        )
        for m in related
    )
