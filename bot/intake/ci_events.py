"""Detects changes in a commit's CI runs, from webhooks and from the sweep, and enqueues the PRs that they affect."""

import logging
import secrets

from drperf.bot.github.api import PAGE_SIZE, GitHubError
from drperf.bot.github.ci import EVENTS, MAX_LISTED, Ci, CiRun
from drperf.bot.github.events import Event
from drperf.bot.model.github import ACTIONS_APP
from drperf.bot.model.triage_config import TriageConfig
from drperf.bot.store import Store
from drperf.bot.store.ci import Namespace
from drperf.bot.store.ci_budget import TriageBudget
from drperf.perf.value import Value

log = logging.getLogger(__name__)

# Jobs end in bursts, and one triage serves them all.
SETTLE_SECONDS = 30
LISTED_STATUSES = ("pending", "queued", "waiting", "in_progress")
_OVERLAP_SECONDS = 120
_MAX_UNLISTED = 5000
_MAX_NOTES: dict[Namespace, int] = {"run": 2000, "log": 2000, "retry": 2000, "awaited": 2000, "news": 10_000}


class TriageTrigger(Value):
    """A random token that is replaced whenever a PR's CI jobs need triage again."""

    token: str


class WaitingPulls(Value):
    """The PRs whose triage waits for the CI jobs of a trunk commit."""

    numbers: tuple[int, ...] = ()


class SeenRun(Value):
    commit: str
    status: str
    attempt: int


class WatchedRuns(Value):
    """The runs that were new or unfinished at the last sweep. It is stored only while triage is on."""

    at: float
    runs: dict[int, SeenRun]


def enable_triage(store: Store, settings: TriageConfig) -> None:
    if store.notes.get("triage") != str(settings.requests_per_hour):
        store.notes.set("triage", str(settings.requests_per_hour))


def on_ci_event(store: Store, name: str, event: Event, now: float) -> None:
    """Handle a `workflow_run` or `check_run` webhook. A job that passed is ignored until its run ends."""
    job = event.check_run
    if name == "workflow_run":
        commit = event.run_commit if event.run_cause in EVENTS else None
    else:
        failed = job and job.app == ACTIONS_APP and job.conclusion in ("failure", "timed_out")
        commit = job.head_sha if job and failed else None
    if commit and store.notes.get("triage"):
        _enqueue_triage(store, commit, now, now + SETTLE_SECONDS)


def sweep_ci(store: Store, ci: Ci, enabled: bool, now: float) -> None:
    """Enqueue the PRs whose CI runs changed. It reads five lists of runs, whatever the number of PRs."""
    notes = store.ci_notes
    if not enabled:
        if store.notes.get("triage"):
            store.notes.set("triage", "")
            notes.drop("watch", "")
        return
    budget, before = TriageBudget(store), _watched(store, now)
    if budget.wait("lists", now) or ci.repository.api.rate_limiter.wait_for_spare():
        return
    try:
        unfinished = [ci.runs_in(status) for status in LISTED_STATUSES]
        # Rounded to ten minutes, the query repeats and can get a 304, which GitHub's rate limit does not count.
        lists = [*unfinished, ci.runs_since((before.at - _OVERLAP_SECONDS) // 600 * 600)]
    except GitHubError as error:
        log.warning("cannot list the CI runs", extra={"error": str(error)})
        return
    budget.charge_requests("lists", sum(1 + len(listed) // PAGE_SIZE for listed in lists), now)
    runs = {run.id: _seen(run) for listed in lists for run in listed if run.event in EVENTS}
    moved = {seen.commit for key, seen in runs.items() if before.runs.get(key) != seen}
    absent = {key: seen for key, seen in before.runs.items() if key not in runs and seen.status != "completed"}
    # GitHub truncates a long list, so an absent run that is older than the cut may still be running.
    cut_at = max((listed[-1].id for listed in unfinished if len(listed) >= MAX_LISTED), default=0)
    moved |= {seen.commit for key, seen in absent.items() if not 0 < key < cut_at}
    runs |= {key: absent[key] for key in sorted(absent)[-_MAX_UNLISTED:] if 0 < key < cut_at}
    with store.database.transaction():
        for commit in moved:
            _enqueue_triage(store, commit, now, now)
        notes.set("watch", "", WatchedRuns(at=now, runs=runs))
    for namespace, keep in _MAX_NOTES.items():
        notes.prune(namespace, keep)


def watch_runs(store: Store, number: int, unfinished: list[CiRun], head: str, now: float) -> None:
    """Have the sweep enqueue the PR when these runs end, even if one starts and ends between two sweeps."""
    notes = store.ci_notes
    with store.database.transaction():
        for commit in {run.head_sha for run in unfinished} - {head}:
            numbers = (notes.get("awaited", commit, WaitingPulls) or WaitingPulls()).numbers
            notes.set("awaited", commit, WaitingPulls(numbers=tuple({*numbers, number})))
        if runs := {run.id: _seen(run) for run in unfinished if run.status in LISTED_STATUSES}:
            before = _watched(store, now)
            # Keep the sweep's own state of an unfinished run, or other PRs would miss the change to it.
            known = {key: seen for key, seen in before.runs.items() if seen.status != "completed" or key not in runs}
            notes.set("watch", "", before.model_copy(update={"runs": runs | known}))


def enqueue_at_next_sweep(store: Store, number: int, head: str, now: float) -> None:
    """Have the next sweep enqueue the PR, by watching a placeholder run that will seem to have ended."""
    before = _watched(store, now)
    runs = {**before.runs, -number: SeenRun(commit=head, status="unread", attempt=0)}
    store.ci_notes.set("watch", "", before.model_copy(update={"runs": runs}))


def _watched(store: Store, now: float) -> WatchedRuns:
    return store.ci_notes.get("watch", "", WatchedRuns) or WatchedRuns(at=now, runs={})


def _seen(run: CiRun) -> SeenRun:
    return SeenRun(commit=run.head_sha, status=run.status, attempt=run.run_attempt)


def _enqueue_triage(store: Store, commit: str, now: float, earliest: float) -> None:
    notes = store.ci_notes
    numbers = store.heads.pulls_at(commit) | set((notes.get("awaited", commit, WaitingPulls) or WaitingPulls()).numbers)
    for number in sorted(numbers):
        slot = TriageBudget(store).reserve_slot(number, now)
        notes.set("news", number, TriageTrigger(token=secrets.token_hex(8)))
        store.tasks.add("pull", max(slot, earliest), number, bulk=True)
