"""Keeps each PR's sorted jobs up to date. Nothing that goes wrong here reaches the check or holds up the comment."""

import logging

from bot.github.allowance import Deferred
from bot.github.api import GitHubError
from bot.reconcile.desk import Desk
from bot.reconcile.plan import Stack
from bot.reconcile.quarantine import marked_unstable
from bot.report.pull import PullReport
from bot.stacks.trunk import Trunk
from bot.triage.gather import Gatherer
from bot.triage.look import Look
from bot.triage.values import JobFinding, OtherJobs
from bot.triage.watch import News, notes_of, wake_at_next_sweep, watch
from perf.git import GitError
from perf.value import Value, digest

log = logging.getLogger(__name__)

_TRIES = 6


class Sorted(Value):
    """`question` names all that the jobs were sorted by, and is empty while the look is unfinished."""

    commit: str
    question: str = ""
    jobs: OtherJobs = OtherJobs()
    errors: int = 0


def follow_jobs(desk: Desk, trunk: Trunk, stack: Stack) -> dict[int, float]:
    """Gives the time at which to come back, by PR. A PR with no news costs no request."""
    if not trunk.config.triage.enabled:
        return {}
    notes, again = notes_of(desk.records), {}
    gatherer = Gatherer(desk, trunk.config.triage)
    unstable = {entry.case: entry.reason for entry in marked_unstable(desk)}
    found: dict[int, tuple[JobFinding, ...]] = {}
    for member in stack.members:
        number, position, now = member.number, member.position, desk.clock.now()
        head, root = position.pull.head.sha, position.merge_base.commit if position.merge_base else None
        lower = {one.number: [f for f in found[one.number] if f.verdict == "real"] for one in stack.under(member)}
        news, may_retry = notes.get("news", number, News), stack.may_run(member)
        question = digest(repr([head, root, trunk.config.triage, unstable, lower, news, may_retry]))
        known = notes.get("pull", number, Sorted)
        known = known if known and known.commit == head else Sorted(commit=head)
        if known.question != question:
            look = Look(gatherer, trunk, position, lower, unstable, may_retry)
            try:
                jobs, wait = look.sort()
                known = Sorted(commit=head, question="" if wait else question, jobs=jobs)
            except Deferred as deferred:
                known, wait = _behind(known, known.errors), deferred.seconds
            except (GitHubError, GitError) as error:
                log.warning("cannot read the other CI jobs", extra={"pr": number, "error": str(error)})
                known = _behind(known, known.errors + 1)
                wait = 5 * 2**known.errors if known.errors < _TRIES else None
                if wait is None:
                    wake_at_next_sweep(desk.records, number, head, now)
            watch(desk.records, number, look.unfinished, head, now)
            notes.set("pull", number, known)
            if wait:
                again[number] = desk.clock.now() + wait
        found[number] = known.jobs.findings
    return again


def jobs_as_known(desk: Desk, trunk: Trunk, report: PullReport) -> OtherJobs:
    known = notes_of(desk.records).get("pull", report.number, Sorted) if trunk.config.triage.enabled else None
    return known.jobs if known and known.commit == report.head.commit else OtherJobs()


def forget_jobs(desk: Desk, number: int) -> None:
    notes_of(desk.records).drop("pull", number)
    notes_of(desk.records).drop("news", number)


def _behind(known: Sorted, errors: int) -> Sorted:
    return Sorted(commit=known.commit, jobs=OtherJobs(findings=known.jobs.findings, behind=True), errors=errors)
