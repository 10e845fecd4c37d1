"""`plan_stack`: the one decision about a stack. It reads only its snapshot, and changes nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from drperf.bot.model.jobs import JobRequest
from drperf.bot.model.report import PullReport, Section
from drperf.bot.model.stack import PullState, Watch
from drperf.bot.plan.automatic import automatic_keys, plan_automatic
from drperf.bot.plan.explaining import plan_explain
from drperf.bot.plan.reports import reports_of
from drperf.bot.plan.requested import RequestedRun, plan_requested, run_orders
from drperf.bot.plan.sections import holding
from drperf.bot.plan.snapshot import StackSnapshot
from drperf.bot.plan.stack import Stack
from drperf.perf.judge import judge
from drperf.perf.model.reasons import Reason


@dataclass(frozen=True)
class StackPlan:
    """What should be true of a stack: the jobs that it needs, and what each PR is told."""

    stack: Stack
    jobs: tuple[JobRequest, ...]
    """Commands' jobs first."""
    reports: Mapping[int, PullReport]
    """By PR number, bottom first."""
    watches_tip: Watch | None
    """Whether a push to trunk calls for a new plan, because a failure on trunk excuses a cell."""
    abandoned: tuple[RequestedRun, ...]
    """The commands' runs that were given up on. Their authors get a reply."""
    explained: tuple[RequestedRun, ...]
    """The runs of `explain` that have finished. Their authors get one too."""
    filter_overrides: frozenset[int]
    """Path-filtered PRs that a run has newly failed. From now on they are measured."""


def plan_stack(snapshot: StackSnapshot) -> StackPlan:
    """Judge a stack by the rounds so far, and return its jobs and reports."""
    worse = {m.number for m in snapshot.stack.comparable if m.filtered and _is_worse_alone(snapshot, m)}
    plan, failed = _plan(snapshot, worse)
    return _plan(snapshot, worse | failed)[0] if failed else plan


def job_keys(snapshot: StackSnapshot) -> list[str]:
    """Return the keys of the jobs whose attempts `plan_stack` reads. This judges nothing, so it is cheap."""
    automatic = (key for on in snapshot.required for key in automatic_keys(snapshot, on))
    return [*automatic, *(order.key for order in run_orders(snapshot.stack, snapshot.config))]


def _plan(snapshot: StackSnapshot, filter_overrides: set[int]) -> tuple[StackPlan, set[int]]:
    """Plan with these PRs out of the path filter. Also return the filtered PRs that a command's run has failed."""
    stack = snapshot.stack.with_filter_overridden(filter_overrides)
    snapshot = replace(snapshot, stack=stack)
    requested = list(filter(None, _requested_runs(snapshot)))
    commanded = {run.job.runner.name for run in requested if run.is_rerun}
    automatic = [plan_automatic(snapshot, on, on.runner.name in commanded) for on in snapshot.required]
    sections = [section for runs in (automatic, requested) for run in runs for section in run.sections]
    jobs = (*(run.job for run in requested), *(job for run in reversed(automatic) for job in run.jobs))
    rests_on_tip = any(run.baselines.unrun for run in automatic)
    plan = StackPlan(
        stack=stack,
        jobs=jobs,
        reports=reports_of(snapshot, sections, requested, jobs, rests_on_tip),
        watches_tip="now" if rests_on_tip else "soon" if any(run.baselines.failing for run in automatic) else None,
        abandoned=tuple(run for run in requested if run.ended),
        explained=tuple(run for run in requested if run.explained and run.explained.state == "done"),
        filter_overrides=frozenset(filter_overrides),
    )
    return plan, {member.number for member in stack.comparable if _failed_on_command(member, sections, requested)}


def _requested_runs(snapshot: StackSnapshot) -> Iterator[RequestedRun | None]:
    """Plan each command. Where the whole stack is judged as merged, a `benchmark` is too."""
    asked = snapshot.merged() if snapshot.merges_all else snapshot
    runnable = {order.key: order for order in run_orders(asked.stack, snapshot.config)}
    for order in run_orders(snapshot.stack, snapshot.config):
        if order.explains:
            yield plan_explain(snapshot, order)
        elif order.key in runnable:
            yield plan_requested(asked, runnable[order.key])
        elif run := plan_requested(snapshot, order):
            why = str(Reason("partly_landed").then("conflict"))
            yield RequestedRun(order, replace(run.job, wanted=False), (), False, why)


def _is_worse_alone(snapshot: StackSnapshot, member: PullState) -> bool:
    """Return whether the stored rounds, whoever asked for them, show a fault in a filtered PR's own change."""
    alone = replace(member, touches_measured_paths=True, waivers=())
    for on in snapshot.required:
        comparison = snapshot.comparison([alone], on)
        pair = comparison.pairs[0].model_copy(update={"merge_base": comparison.pairs[0].base})
        comparison = comparison.model_copy(update={"pairs": (pair,)})
        rounds = on.rounds_of(comparison)
        if holding(pair, rounds) and judge(comparison, rounds).outcome == "blocked":
            return True
    return False


def _failed_on_command(member: PullState, sections: Sequence[Section], requested: Sequence[RequestedRun]) -> bool:
    """Return whether a command's run has failed a PR that the path filter would pass."""
    if member.touches_measured_paths or member.path_filter_overridden:
        return False
    if member.asked:
        deciding = (s for s in sections if s.pair.pr == member.number and not s.advisory)
        return any(finding.blocks and not finding.from_pr for section in deciding for finding in section.findings)
    counting = (s for run in requested if run.counts for s in run.sections if s.pair.pr == member.number)
    return any(finding.verdict == "real" for section in counting for finding in section.findings)
