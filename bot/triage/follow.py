"""Keeps each PR's sorted jobs up to date. Nothing that goes wrong here reaches the check or holds up the comment."""

import logging

from drperf.bot.desk import Desk
from drperf.bot.github.allowance import Deferred
from drperf.bot.github.api import GitHubError
from drperf.bot.planning.plan import Stack
from drperf.bot.planning.quarantine import marked_unstable
from drperf.bot.report.pull import PullReport
from drperf.bot.stacks.trunk import Trunk
from drperf.bot.triage.budget import Budget
from drperf.bot.triage.gather import Gatherer
from drperf.bot.triage.look import Look
from drperf.bot.triage.values import JobFinding, OtherJobs
from drperf.bot.triage.watch import News, notes_of, turn_on, wake_at_next_sweep, watch
from drperf.perf.git import GitError
from drperf.perf.value import Value, digest

log = logging.getLogger(__name__)

_TRIES = 6
# A shorter wait is not worth an edit of the comment.
_SOON = 120
# Otherwise, turning triage on would put every old PR in line ahead of the next push.
_DORMANT_SECONDS = 3 * 24 * 3600


class Question(Value):
    """Hashes of all that a PR's jobs are sorted by."""

    jobs: str
    excuses: str


class Sorted(Value):
    """It has no `question` while the look is unfinished."""

    commit: str
    question: Question | None = None
    jobs: OtherJobs = OtherJobs()
    errors: int = 0

    def answers(self, question: Question) -> bool:
        """Excuses matter only where something failed, so a new `unstable` issue costs the other PRs nothing."""
        if self.question is None or self.question.jobs != question.jobs:
            return False
        return self.question.excuses == question.excuses or all(f.cause == "running" for f in self.jobs.findings)


def follow_ci(desk: Desk, trunk: Trunk, stack: Stack) -> dict[int, float]:
    """Gives the time at which to come back, by PR. A PR with no news costs no request."""
    settings = trunk.config.triage
    if not settings.enabled:
        return {}
    turn_on(desk.records, settings)
    notes, budget, gatherer = notes_of(desk.records), Budget(desk.records), Gatherer(desk, settings)
    unstable = {entry.case: entry.reason for entry in marked_unstable(desk)}
    found: dict[int, tuple[JobFinding, ...]] = {}
    again = {}
    for member in stack.members:
        number, position, now = member.number, member.position, desk.clock.now()
        head, root = position.pull.head.sha, position.merge_base.commit if position.merge_base else None
        lower = {one.number: [f for f in found[one.number] if f.verdict == "real"] for one in stack.under(member)}
        news, may_retry = notes.get("news", number, News), stack.may_run(member)
        question = Question(
            jobs=digest(repr([head, settings, news])), excuses=digest(repr([root, unstable, lower, may_retry]))
        )
        stored = notes.get("pull", number, Sorted)
        known = stored if stored and stored.commit == head else Sorted(commit=head)
        dormant = not (stored or news) and now - position.pull.updated_at.timestamp() > _DORMANT_SECONDS
        if not (dormant or known.answers(question)):
            if (turn := budget.turn(number, now)) > now:
                known, again[number] = _behind(known, known.errors) if turn > now + _SOON else known, turn
            else:
                look = Look(gatherer, trunk, position, lower, unstable, may_retry)
                known, wait = _take_turn(desk, look, number, known, question)
                if wait:
                    again[number] = max(desk.clock.now() + wait, budget.turn(number, now))
            notes.set("pull", number, known)
        found[number] = known.jobs.findings
    return again


def _take_turn(desk: Desk, look: Look, number: int, known: Sorted, question: Question) -> tuple[Sorted, float | None]:
    """With the seconds after which to look again, where the look could not be finished."""
    budget, head, now = Budget(desk.records), known.commit, desk.clock.now()
    wait: float | None = max(budget.wait("looks", now), desk.repository.api.allowance.wait_for_spare())
    budget.use_turn(number, now)
    if wait:
        return _behind(known, known.errors) if wait > _SOON else known, wait
    try:
        jobs, wait = look.sort()
        known = Sorted(commit=head, question=None if wait else question, jobs=jobs)
    except Deferred as deferred:
        known, wait = _behind(known, known.errors), deferred.seconds
    except (GitHubError, GitError) as error:
        log.warning("cannot read the other CI jobs", extra={"pr": number, "error": str(error)})
        known = _behind(known, known.errors + 1)
        wait = 5 * 2**known.errors if known.errors < _TRIES else None
        if wait is None:
            wake_at_next_sweep(desk.records, number, head, now)
    watch(desk.records, number, look.unfinished, head, now)
    return known, wait


def jobs_as_known(desk: Desk, trunk: Trunk, report: PullReport) -> OtherJobs:
    known = notes_of(desk.records).get("pull", report.number, Sorted) if trunk.config.triage.enabled else None
    return known.jobs if known and known.commit == report.head.commit else OtherJobs()


def forget_ci(desk: Desk, number: int) -> None:
    notes_of(desk.records).drop("pull", number)
    notes_of(desk.records).drop("news", number)
    Budget(desk.records).drop_turn(number)


def _behind(known: Sorted, errors: int) -> Sorted:
    return Sorted(commit=known.commit, jobs=OtherJobs(findings=known.jobs.findings, behind=True), errors=errors)
