"""Keeps the triage of each PR's CI jobs up to date. A failure here never affects the check or delays the comment."""

import logging

from drperf.bot.github.api import GitHubError
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.intake.ci_events import News, notes_of, turn_on, wake_at_next_sweep, watch
from drperf.bot.model.ci_jobs import JobFinding, OtherJobs
from drperf.bot.model.report import PullReport
from drperf.bot.model.stack import Trunk
from drperf.bot.plan.stack import Stack
from drperf.bot.store.ci_budget import Budget
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.quarantine import marked_unstable
from drperf.bot.tasks.triage.gather import Gatherer
from drperf.bot.tasks.triage.look import Look
from drperf.perf.git import GitError
from drperf.perf.value import Value, digest

log = logging.getLogger(__name__)

_TRIES = 6
# A shorter wait is not worth an edit of the comment.
_SOON = 120
# Otherwise, turning triage on would put every old PR in line ahead of the next push.
_DORMANT_SECONDS = 3 * 24 * 3600


class SortingInputs(Value):
    """Hashes of a triage's inputs: the PR's `jobs`, and the `excuses` that a failure may have."""

    jobs: str
    excuses: str


class SortedJobs(Value):
    """A PR's stored triage. `question` holds the inputs that it is valid for, or None if it is incomplete."""

    commit: str
    question: SortingInputs | None = None
    jobs: OtherJobs = OtherJobs()
    errors: int = 0

    def answers(self, question: SortingInputs) -> bool:
        """Return whether it is valid for these inputs. Excuses count only if some job failed, to save requests."""
        if self.question is None or self.question.jobs != question.jobs:
            return False
        return self.question.excuses == question.excuses or all(f.cause == "running" for f in self.jobs.findings)


def follow_ci(context: TaskContext, trunk: Trunk, stack: Stack) -> dict[int, float]:
    """Triage the stack's PRs whose inputs changed, as the budget allows. Return, by PR, when to try again."""
    settings = trunk.config.triage
    if not settings.enabled:
        return {}
    turn_on(context.store, settings)
    notes, budget, gatherer = notes_of(context.store), Budget(context.store), Gatherer(context, settings)
    unstable = {marked.case: marked.reason for marked in marked_unstable(context)}
    found: dict[int, tuple[JobFinding, ...]] = {}
    again = {}
    for member in stack.members:
        number, entry, now = member.number, member.entry, context.clock.now()
        head, root = entry.pull.head.sha, entry.merge_base.commit if entry.merge_base else None
        lower = {one.number: [f for f in found[one.number] if f.verdict == "real"] for one in stack.under(member)}
        news, may_retry = notes.get("news", number, News), stack.may_run(member)
        question = SortingInputs(
            jobs=digest(repr([head, settings, news])), excuses=digest(repr([root, unstable, lower, may_retry]))
        )
        stored = notes.get("pull", number, SortedJobs)
        known = stored if stored and stored.commit == head else SortedJobs(commit=head)
        dormant = not (stored or news) and now - entry.pull.updated_at.timestamp() > _DORMANT_SECONDS
        if not (dormant or known.answers(question)):
            if (turn := budget.turn(number, now)) > now:
                known, again[number] = _behind(known, known.errors) if turn > now + _SOON else known, turn
            else:
                look = Look(gatherer, trunk, entry, lower, unstable, may_retry)
                known, wait = _take_turn(context, look, number, known, question)
                if wait:
                    again[number] = max(context.clock.now() + wait, budget.turn(number, now))
            notes.set("pull", number, known)
        found[number] = known.jobs.findings
    return again


def _take_turn(
    context: TaskContext, look: Look, number: int, known: SortedJobs, question: SortingInputs
) -> tuple[SortedJobs, float | None]:
    """Triage one PR. Return the result, and the seconds after which to retry if it is incomplete."""
    budget, head, now = Budget(context.store), known.commit, context.clock.now()
    wait: float | None = max(budget.wait("looks", now), context.repository.api.rate_limiter.wait_for_spare())
    budget.use_turn(number, now)
    if wait:
        return _behind(known, known.errors) if wait > _SOON else known, wait
    try:
        jobs, wait = look.sort()
        known = SortedJobs(commit=head, question=None if wait else question, jobs=jobs)
    except RateLimited as limited:
        known, wait = _behind(known, known.errors), limited.seconds
    except (GitHubError, GitError) as error:
        log.warning("cannot read the other CI jobs", extra={"pr": number, "error": str(error)})
        known = _behind(known, known.errors + 1)
        wait = 5 * 2**known.errors if known.errors < _TRIES else None
        if wait is None:
            wake_at_next_sweep(context.store, number, head, now)
    watch(context.store, number, look.unfinished, head, now)
    return known, wait


def jobs_as_known(context: TaskContext, trunk: Trunk, report: PullReport) -> OtherJobs:
    known = notes_of(context.store).get("pull", report.number, SortedJobs) if trunk.config.triage.enabled else None
    return known.jobs if known and known.commit == report.head.commit else OtherJobs()


def forget_ci(context: TaskContext, number: int) -> None:
    notes_of(context.store).drop("pull", number)
    notes_of(context.store).drop("news", number)
    Budget(context.store).drop_turn(number)


def _behind(known: SortedJobs, errors: int) -> SortedJobs:
    """Return the stored findings, marked as out of date."""
    return SortedJobs(commit=known.commit, jobs=OtherJobs(findings=known.jobs.findings, behind=True), errors=errors)
