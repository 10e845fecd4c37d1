"""Detects changes in a commit's CI runs, from webhooks and from the sweep, and enqueues the PRs that they affect."""

import logging
import secrets

from drperf.bot.github.api import PAGE_SIZE, GitHubError
from drperf.bot.github.ci import EVENTS, MAX_LISTED, Ci, CiRun
from drperf.bot.github.events import Event
from drperf.bot.model.github import ACTIONS_APP
from drperf.bot.model.triage_config import TriageConfig
from drperf.bot.store import Store
from drperf.bot.store.ci import CiNotes, Shelf
from drperf.bot.store.ci_budget import Budget
from drperf.perf.value import Value

log = logging.getLogger(__name__)

# Jobs end in bursts, and one look serves them all.
SETTLE_SECONDS = 30
LISTED_STATUSES = ("pending", "queued", "waiting", "in_progress")
_OVERLAP = 120
_MOST_UNLISTED = 5000
_KEPT: dict[Shelf, int] = {"run": 2000, "log": 2000, "retry": 2000, "awaited": 2000, "news": 10_000}


class News(Value):
    """A random token that is replaced whenever a PR's CI jobs need triage again."""

    token: str


class Awaiting(Value):
    """The PRs whose triage waits for the CI jobs of a trunk commit."""

    numbers: tuple[int, ...] = ()


class Seen(Value):
    commit: str
    status: str
    attempt: int


class Watch(Value):
    """The runs that were new or unfinished at the last sweep. It is stored only while triage is on."""

    at: float
    runs: dict[int, Seen]


def notes_of(store: Store) -> CiNotes:
    return CiNotes(store.database, store.repository)


def turn_on(store: Store, settings: TriageConfig) -> None:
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
        _wake(store, commit, now, now + SETTLE_SECONDS)


def sweep_ci(store: Store, ci: Ci, enabled: bool, now: float) -> None:
    """Enqueue the PRs whose CI runs changed. It reads five lists of runs, whatever the number of PRs."""
    notes = notes_of(store)
    if not enabled:
        if store.notes.get("triage"):
            store.notes.set("triage", "")
            notes.drop("watch", "")
        return
    budget, before = Budget(store), notes.get("watch", "", Watch) or Watch(at=now, runs={})
    if budget.wait("lists", now) or ci.repository.api.rate_limiter.wait_for_spare():
        return
    try:
        unfinished = [ci.runs_in(status) for status in LISTED_STATUSES]
        # On whole ten minutes, the query repeats, and GitHub does not count the answer that nothing changed.
        lists = [*unfinished, ci.runs_since((before.at - _OVERLAP) // 600 * 600)]
    except GitHubError as error:
        log.warning("cannot list the CI runs", extra={"error": str(error)})
        return
    budget.charge_requests("lists", sum(1 + len(listed) // PAGE_SIZE for listed in lists), now)
    runs = {run.id: _seen(run) for listed in lists for run in listed if run.event in EVENTS}
    moved = {seen.commit for key, seen in runs.items() if before.runs.get(key) != seen}
    absent = {key: seen for key, seen in before.runs.items() if key not in runs and seen.status != "completed"}
    # GitHub cuts a long list off at its old end, so a run from before that may not have ended.
    cut_at = max((listed[-1].id for listed in unfinished if len(listed) >= MAX_LISTED), default=0)
    moved |= {seen.commit for key, seen in absent.items() if not 0 < key < cut_at}
    runs |= {key: absent[key] for key in sorted(absent)[-_MOST_UNLISTED:] if 0 < key < cut_at}
    with store.database.transaction():
        for commit in moved:
            _wake(store, commit, now, now)
        notes.set("watch", "", Watch(at=now, runs=runs))
    for shelf, keep in _KEPT.items():
        notes.prune(shelf, keep)


def watch(store: Store, number: int, unfinished: list[CiRun], head: str, now: float) -> None:
    """Have the sweep enqueue the PR when these runs end, even if one starts and ends between two sweeps."""
    notes = notes_of(store)
    with store.database.transaction():
        for commit in {run.head_sha for run in unfinished} - {head}:
            numbers = (notes.get("awaited", commit, Awaiting) or Awaiting()).numbers
            notes.set("awaited", commit, Awaiting(numbers=tuple({*numbers, number})))
        if runs := {run.id: _seen(run) for run in unfinished if run.status in LISTED_STATUSES}:
            before = notes.get("watch", "", Watch) or Watch(at=now, runs={})
            # Another PR may not have seen what this one has, so a run that the sweep knows as unfinished is left.
            known = {key: seen for key, seen in before.runs.items() if seen.status != "completed" or key not in runs}
            notes.set("watch", "", before.model_copy(update={"runs": runs | known}))


def wake_at_next_sweep(store: Store, number: int, head: str, now: float) -> None:
    """Have the next sweep enqueue the PR, by watching a placeholder run that will seem to have ended."""
    notes = notes_of(store)
    before = notes.get("watch", "", Watch) or Watch(at=now, runs={})
    runs = {**before.runs, -number: Seen(commit=head, status="unread", attempt=0)}
    notes.set("watch", "", before.model_copy(update={"runs": runs}))


def _seen(run: CiRun) -> Seen:
    return Seen(commit=run.head_sha, status=run.status, attempt=run.run_attempt)


def _wake(store: Store, commit: str, now: float, earliest: float) -> None:
    notes = notes_of(store)
    numbers = store.heads.pulls_at(commit) | set((notes.get("awaited", commit, Awaiting) or Awaiting()).numbers)
    for number in sorted(numbers):
        turn = Budget(store).turn(number, now)
        notes.set("news", number, News(token=secrets.token_hex(8)))
        store.tasks.add("pull", max(turn, earliest), number, bulk=True)
