"""Puts each PR's report together: the judge's sections, and what only the bot knows. Pure."""

from collections.abc import Iterator, Mapping, Sequence

from drperf.bot.model.github import RepositoryInfo
from drperf.bot.model.report import Notice, PullReport, Section, StackRow
from drperf.bot.model.stack import PullState, Trunk
from drperf.bot.plan.stack import Hold, Stack
from drperf.perf.model.findings import BLOCKING, Finding, Verdict, outcome_of

_WAITING: dict[Hold, str] = {
    "cancelled": "the run was cancelled",
    "awaiting_approval": "this commit awaits a maintainer's approval",
    "draft": "drafts are not measured",
    "missing_label": "it lacks the label that starts a run",
}


def reports_of(
    stack: Stack,
    trunk: Trunk,
    sections: Mapping[int, Sequence[Section]],
    rerunning: Mapping[int, str],
    repository: RepositoryInfo,
    app: str,
) -> dict[int, PullReport]:
    """`rerunning` names who asked, for the PRs that are being measured again."""
    measured = {member.number for member in stack.measured(trunk.config.auto)}
    reports: dict[int, PullReport] = {}
    for member in stack.members:
        entry, own = member.entry, list(sections.get(member.number, ()))
        hold = None
        if member.number not in measured and not member.filtered and _unmeasured(own):
            hold = stack.hold(member, trunk.config.auto)
            own = [section for section in own if section.advisory or section.ran or _blocks(section)]
        judged = [finding for section in own if not section.advisory for finding in section.findings]
        general = list(_general(member, hold, rerunning.get(member.number), judged))
        general += _from_below(member, [reports[lower.number] for lower in stack.under(member)], [*general, *judged])
        reports[member.number] = PullReport(
            repository=repository.full_name,
            repository_url=repository.html_url,
            number=member.number,
            head=entry.head,
            base=entry.base,
            merge_base=entry.merge_base,
            policy=trunk.policy,
            sections=tuple(own),
            general=tuple(_waived(finding, member) for finding in general),
            notices=tuple(_notices(stack, member, trunk, hold)),
            bot_name=app,
        )
    return {m.number: reports[m.number].model_copy(update={"stack": _rows(stack, m, reports)}) for m in stack.members}


def _unmeasured(sections: Sequence[Section]) -> bool:
    findings = (finding for section in sections if not section.advisory for finding in section.findings)
    return any(finding.verdict == "pending" and finding.from_pr is None for finding in findings)


def _blocks(section: Section) -> bool:
    return any(finding.blocks for finding in section.findings)


def _general(member: PullState, hold: Hold | None, asker: str | None, judged: Sequence[Finding]) -> Iterator[Finding]:
    head = member.entry.head.tree
    if member.config_error:
        yield general_finding("real", "the config is invalid", head)
    if problem := member.entry.problem:
        yield general_finding("no_result", problem, head)
    elif hold and not judged:
        yield general_finding("pending", _WAITING[hold], head)
    elif asker and not any(finding.verdict == "pending" for finding in judged):
        yield general_finding("pending", f"it is being measured again, as {asker} asked", head)


def _from_below(member: PullState, lower: Sequence[PullReport], own: Sequence[Finding]) -> Iterator[Finding]:
    """What the judge cannot know of the lower PRs, such as a broken config. Landing this PR would land them too."""
    named = {finding.from_pr for finding in own if finding.blocks or finding.verdict == "pending"}
    for report in lower:
        theirs = [finding for finding in report.findings if finding.from_pr is None]
        outcome = outcome_of(theirs)
        if outcome != "pass" and report.number not in named and not (outcome == "pending" and None in named):
            verdict = "real" if outcome == "blocked" else outcome
            reason = next((finding.reason for finding in theirs if finding.verdict == verdict), None)
            if reason:
                found = general_finding("inherited" if verdict == "real" else verdict, reason, member.entry.head.tree)
                yield found.model_copy(update={"from_pr": report.number, "from_tree": report.head.tree})


def _waived(finding: Finding, member: PullState) -> Finding:
    waiver = next((w for w in reversed(member.waivers) if w.head_tree == member.entry.head.tree), None)
    if waiver is None:
        return finding
    reason = f"{finding.reason}; waived: {waiver.reason}"
    return finding.model_copy(update={"verdict": "waived", "blocks": False, "reason": reason, "waived_by": waiver.by})


def _notices(stack: Stack, member: PullState, trunk: Trunk, hold: Hold | None) -> Iterator[Notice]:
    if hold:
        yield Notice(kind=hold)
    if member.config_error:
        yield Notice(kind="config_invalid", detail=member.config_error)
    if member.edits_policy and trunk.config.cases:
        yield Notice(kind="policy_edited")
    if trunk.error:
        yield Notice(kind="trunk_config_invalid", detail=trunk.error)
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


def general_finding(verdict: Verdict, reason: str, head_tree: str) -> Finding:
    """A finding about no cell, such as a missing merge base or an invalid config."""
    return Finding(
        cell="",
        case="",
        mode=None,
        metric="status",
        base_tree=None,
        head_tree=head_tree,
        verdict=verdict,
        blocks=verdict in BLOCKING,
        reason=reason,
    )
