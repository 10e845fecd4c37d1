"""Reconciles PRs, a whole stack at a time, since a stack is one job."""

from collections.abc import Collection, Sequence

from drperf.bot.dashboard.keep import keep_closing, keep_report
from drperf.bot.desk import Desk
from drperf.bot.reconcile.assess import Assessment
from drperf.bot.reconcile.merge_queue import wake_merge_groups
from drperf.bot.reconcile.post import wake_twins
from drperf.bot.reconcile.stacks import fingerprint, gather
from drperf.bot.reconcile.tell import reply, tell_check, tell_comment, withdraw_unfinished
from drperf.bot.reconcile.work import ensure, given_up
from drperf.bot.report.pull import PullReport
from drperf.bot.stacks.survey import Position
from drperf.bot.stacks.trunk import Trunk
from drperf.bot.triage.follow import follow_ci, forget_ci, jobs_as_known


def reconcile_pulls(desk: Desk, numbers: Collection[int], bulk: bool) -> dict[int, float]:
    """Gives the time at which to come back, for each PR that needs it. What is woken in `bulk` can wait."""
    trunk = desk.trunk
    stacks, gone = gather(desk, trunk.branch, numbers) if trunk else ([], set(numbers))
    again: dict[int, float] = {}
    for stack in stacks:
        assert trunk
        seen = {position.number: fingerprint(position.pull, desk.mirror.branch, trunk.branch) for position in stack}
        # A push whose webhook has not come is no less urgent for being found this way.
        pushed = any(known not in ("", seen[n]) for n, known in desk.records.pulls.fingerprints(seen).items())
        again |= reconcile_stack(desk, trunk, stack, triage=True, bulk=bulk and not pushed)
        for number in seen:
            desk.records.pulls.reconciled(number, seen[number])
    for number in gone:
        _close(desk, number)
    if stacks:
        wake_merge_groups(desk)
    return again


def reconcile_stack(
    desk: Desk, trunk: Trunk, positions: Sequence[Position], *, triage: bool = False, bulk: bool = False
) -> dict[int, float]:
    """Without `triage`, the other CI jobs are shown as they were last seen."""
    assessment = Assessment(desk, trunk, positions)
    jobs = desk.records.jobs
    with desk.records.database.transaction():
        # Work that was given up on stays needed, so that a command can find it and grant it new tries.
        alive = [w for w in assessment.works if ensure(desk, w, bulk) or given_up(jobs.attempts(w.key))]
        for member in assessment.stack.members:
            needed = {work.key for work in alive if member.number in work.numbers}
            if not trunk.config.auto.cancel_stale and not member.cancelled:
                needed |= jobs.running_for(member.number)
            if jobs.need(member.number, needed):
                desk.records.inbox.add("jobs", desk.clock.now())
        # An edited comment notifies nobody, so this is a reply.
        for abandoned in assessment.abandoned:
            reply(desk, abandoned.key, abandoned.number, "abandoned", abandoned=abandoned)
    reports = [_linked(desk, report) for report in assessment.reports.values()]
    for report in reports:
        keep_report(desk.records, _with_jobs(desk, trunk, report), desk.clock.now())
        tell_check(desk, report, bulk)
    again = follow_ci(desk, trunk, assessment.stack) if triage else {}
    for report in reports:
        shown = _with_jobs(desk, trunk, report)
        if trunk.config.triage.enabled:
            keep_report(desk.records, shown, desk.clock.now())
        tell_comment(desk, shown, bulk)
    return again


def _linked(desk: Desk, report: PullReport) -> PullReport:
    return report.model_copy(update={"dashboard_url": desk.settings.pull_page(report.repository, report.number)})


def _with_jobs(desk: Desk, trunk: Trunk, report: PullReport) -> PullReport:
    return report.model_copy(update={"other_jobs": jobs_as_known(desk, trunk, report)})


def _close(desk: Desk, number: int) -> None:
    with desk.records.database.transaction():
        if desk.records.jobs.need(number, ()):
            desk.records.inbox.add("jobs", desk.clock.now())
        withdraw_unfinished(desk, number, None)
        desk.records.outbox.close(number)
        wake_twins(desk, number)
        forget_ci(desk, number)
        keep_closing(desk.records, number, desk.clock.now())
        desk.records.pulls.forget(number)
