"""Gives each group of a merge queue a check: its PRs' results, and its own where their changes may add up."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import TypeAdapter

from drperf.bot.merging.gate import Gate, gate_stack
from drperf.bot.model.check import GatedPull
from drperf.bot.model.jobs import GROUP_JOB, JobRequest
from drperf.bot.model.stack import Trunk
from drperf.bot.plan.groups import GroupPlan, plan_groups
from drperf.bot.publish.check import publish_check
from drperf.bot.report.check import render_group_check
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.load_snapshot import load_queue
from drperf.bot.tasks.queue_job import ensure_queued
from drperf.perf.model.findings import Finding, Outcome, outcome_of
from drperf.perf.value import Value

QUEUE_BRANCHES = "gh-readonly-queue/"
_BRANCH = re.compile(rf"{QUEUE_BRANCHES}(.+)/pr-(\d+)-\w+")
_NOTE = "merge groups"


class MergeGroup(Value):
    """The commit that a group was built on, and each PR with the commit that merges it. The last is the group."""

    root: str
    pulls: tuple[tuple[int, str], ...]


_GROUPS = TypeAdapter(dict[str, MergeGroup])


def enqueue_merge_groups(context: TaskContext) -> None:
    if context.mirror.branches(QUEUE_BRANCHES):
        context.store.tasks.add("queue", context.clock.now())


def report_merge_groups(context: TaskContext) -> None:
    """Bring the groups' jobs and checks up to date."""
    trunk, store = context.trunk, context.store
    groups = _find_groups(context) if trunk else {}
    pulls = {number: context.resolver.open_pull(number) for group in groups.values() for number, _ in group.pulls}
    rows = {
        number: gate_stack(context.repository, context.mirror, context.app, trunk, context.resolver.up_to(pull)).pulls
        for number, pull in pulls.items()
        if trunk and pull
    }
    plans: dict[MergeGroup, GroupPlan] = {}
    jobs: list[JobRequest] = []
    # The longest first, since one job serves all the groups that a group is built on.
    for commit, group in sorted(groups.items(), key=lambda item: -len(item[1].pulls)):
        if not trunk or group.pulls[-1][0] not in rows:
            continue
        gate = Gate(pulls=tuple({row.pr: row for n, _ in group.pulls for row in rows.get(n, ())}.values()))
        findings: Sequence[Finding] = ()
        if gate.may_land:
            longer = (p for g, p in plans.items() if (g.root, g.pulls[: len(group.pulls)]) == (group.root, group.pulls))
            if (plan := next(longer, None)) is None:
                plan = plans[group] = _plan(context, trunk, group)
                jobs += plan.jobs
            findings = plan.findings.get(group.pulls[-1][0], ())
        _publish(context, commit, gate, findings)
    with store.database.transaction():
        if store.jobs.need(GROUP_JOB.owner, {job.key for job in jobs if ensure_queued(context, job)}):
            store.tasks.add("jobs", context.clock.now())
        for retry_at in filter(None, (job.retry_at for job in jobs)):
            store.tasks.add("later", retry_at)


def _find_groups(context: TaskContext) -> dict[str, MergeGroup]:
    """Return the groups by commit. Each is remembered as first seen, since those under it land while it waits."""
    mirror, notes = context.mirror, context.store.notes
    mirror.fetch([f"refs/heads/{QUEUE_BRANCHES}"])
    named = {c: found for branch, c in mirror.branches(QUEUE_BRANCHES).items() if (found := _BRANCH.fullmatch(branch))}
    known = _GROUPS.validate_json(notes.get(_NOTE) or "{}")
    numbers = {commit: int(found[2]) for commit, found in named.items()}
    groups = {commit: known.get(commit) or _group(context, commit, named[commit][1], numbers) for commit in named}
    if groups != known:
        notes.set(_NOTE, _GROUPS.dump_json(groups).decode())
    return groups


def _group(context: TaskContext, commit: str, branch: str, numbers: Mapping[str, int]) -> MergeGroup:
    context.mirror.fetch([f"refs/heads/{branch}"])
    git = context.mirror.git
    root = git.merge_base(f"refs/heads/{branch}", commit) or commit
    held = git.run("rev-list", "--first-parent", "--reverse", f"{root}..{commit}").split()
    return MergeGroup(root=root, pulls=tuple((numbers[c], c) for c in dict.fromkeys([*held, commit]) if c in numbers))


def _plan(context: TaskContext, trunk: Trunk, group: MergeGroup) -> GroupPlan:
    reports = [found[1] for number, _ in group.pulls if (found := context.store.reports.get(number))]
    if len(reports) < 2:
        return GroupPlan((), {})
    snapshot = load_queue(context, trunk, group.root, group.pulls)
    plan = plan_groups(snapshot, reports)
    attempts = {job.key: context.store.jobs.attempts(job.key) for job in plan.jobs}
    return plan_groups(replace(snapshot, attempts=attempts), reports) if any(attempts.values()) else plan


def _publish(context: TaskContext, commit: str, gate: Gate, findings: Sequence[Finding]) -> None:
    outcome = _outcome(gate.pulls) if not findings else outcome_of(findings)
    info, number = context.repository.info, (gate.in_the_way or gate.pulls[-1]).pr
    url = context.settings.pull_page(info.full_name, number) or f"{info.html_url}/pull/{number}"
    output = render_group_check(gate.pulls, gate.in_the_way, findings)
    publish_check(context.repository, context.app, commit, "merge-group", outcome, output, url)


def _outcome(rows: Sequence[GatedPull]) -> Outcome:
    states = {row.state for row in rows}
    return "pass" if states == {"pass"} else "blocked" if states & {"blocked", "no_result"} else "pending"
