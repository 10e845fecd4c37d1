"""Keeps the triage of each PR's CI jobs up to date. A failure here never affects the check or delays the comment."""

import logging

from drperf.bot.github.api import GitHubError
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.intake.ci_events import TriageTrigger, enable_triage, enqueue_at_next_sweep, watch_runs
from drperf.bot.model.ci_jobs import JobFinding, OtherJobs
from drperf.bot.model.report import PullReport
from drperf.bot.model.stack import Trunk
from drperf.bot.plan.stack import Stack
from drperf.bot.store.ci_budget import TriageBudget
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.quarantine import marked_unstable
from drperf.bot.tasks.triage.ci_reader import CiReader
from drperf.bot.tasks.triage.pull_triage import PullTriage
from drperf.perf.git import GitError
from drperf.perf.value import Value, digest

log = logging.getLogger(__name__)

_MAX_TRIES = 6
# A shorter wait is not worth an edit of the comment.
_SHORT_WAIT_SECONDS = 120
# Otherwise, turning triage on would put every old PR in line ahead of the next push.
_DORMANT_SECONDS = 3 * 24 * 3600


class TriageInputs(Value):
    """Hashes of a triage's inputs: the PR's `jobs`, and the `excuses` that a failure may have."""

    jobs: str
    excuses: str


class StoredTriage(Value):
    """A PR's stored triage. `question` holds the inputs that it is valid for, or None if it is incomplete."""

    commit: str
    question: TriageInputs | None = None
    jobs: OtherJobs = OtherJobs()
    errors: int = 0

    def is_valid_for(self, inputs: TriageInputs) -> bool:
        """Return whether it is valid for these inputs. Excuses count only if some job failed, to save requests."""
        if self.question is None or self.question.jobs != inputs.jobs:
            return False
        return self.question.excuses == inputs.excuses or all(f.cause == "running" for f in self.jobs.findings)


def sync_triage(context: TaskContext, trunk: Trunk, stack: Stack) -> dict[int, float]:
    """Triage the stack's PRs whose inputs changed, as the budget allows. Return, by PR, when to try again."""
    settings = trunk.config.triage
    if not settings.enabled:
        return {}
    enable_triage(context.store, settings)
    notes, budget, reader = context.store.ci_notes, TriageBudget(context.store), CiReader(context, settings)
    unstable = {marked.case: marked.reason for marked in marked_unstable(context)}
    found: dict[int, tuple[JobFinding, ...]] = {}
    again = {}
    for member in stack.members:
        number, entry, now = member.number, member.entry, context.clock.now()
        head, root = entry.pull.head.sha, entry.merge_base.commit if entry.merge_base else None
        lower = {one.number: [f for f in found[one.number] if f.verdict == "real"] for one in stack.under(member)}
        trigger, may_retry = notes.get("news", number, TriageTrigger), stack.may_run(member)
        inputs = TriageInputs(
            jobs=digest(repr([head, settings, trigger])), excuses=digest(repr([root, unstable, lower, may_retry]))
        )
        stored = notes.get("pull", number, StoredTriage)
        known = stored if stored and stored.commit == head else StoredTriage(commit=head)
        dormant = not (stored or trigger) and now - entry.pull.updated_at.timestamp() > _DORMANT_SECONDS
        if not (dormant or known.is_valid_for(inputs)):
            if (slot := budget.reserve_slot(number, now)) > now:
                known = _outdated(known) if slot > now + _SHORT_WAIT_SECONDS else known
                again[number] = slot
            else:
                triage = PullTriage(reader, trunk, entry, lower, unstable, may_retry)
                known, wait = _run_triage(context, triage, number, known, inputs)
                if wait:
                    again[number] = max(context.clock.now() + wait, budget.reserve_slot(number, now))
            notes.set("pull", number, known)
        found[number] = known.jobs.findings
    return again


def _run_triage(
    context: TaskContext, triage: PullTriage, number: int, known: StoredTriage, inputs: TriageInputs
) -> tuple[StoredTriage, float | None]:
    """Triage one PR. Return the result, and the seconds after which to retry if it is incomplete."""
    budget, head, now = TriageBudget(context.store), known.commit, context.clock.now()
    wait: float | None = max(budget.wait("looks", now), context.rate_limiter.wait_for_spare())
    budget.use_slot(number, now)
    if wait:
        return _outdated(known) if wait > _SHORT_WAIT_SECONDS else known, wait
    try:
        jobs, wait = triage.classify()
        known = StoredTriage(commit=head, question=None if wait else inputs, jobs=jobs)
    except RateLimited as limited:
        known, wait = _outdated(known), limited.seconds
    except (GitHubError, GitError) as error:
        log.warning("cannot read the other CI jobs", extra={"pr": number, "error": str(error)})
        known = _outdated(known, new_errors=1)
        wait = 5 * 2**known.errors if known.errors < _MAX_TRIES else None
        if wait is None:
            enqueue_at_next_sweep(context.store, number, head, now)
    watch_runs(context.store, number, triage.unfinished, head, now)
    return known, wait


def stored_triage(context: TaskContext, trunk: Trunk, report: PullReport) -> OtherJobs:
    known = context.store.ci_notes.get("pull", report.number, StoredTriage) if trunk.config.triage.enabled else None
    return known.jobs if known and known.commit == report.head.commit else OtherJobs()


def drop_triage(context: TaskContext, number: int) -> None:
    context.store.ci_notes.drop("pull", number)
    context.store.ci_notes.drop("news", number)
    TriageBudget(context.store).release_slot(number)


def _outdated(known: StoredTriage, new_errors: int = 0) -> StoredTriage:
    """Return the stored findings, marked as out of date."""
    jobs = OtherJobs(findings=known.jobs.findings, behind=True)
    return StoredTriage(commit=known.commit, jobs=jobs, errors=known.errors + new_errors)
