"""Learns that a commit's CI has moved, from webhooks and from the sweep, and wakes the PRs that it bears on."""

import logging
import secrets

from bot.github.api import PAGE_SIZE, GitHubError
from bot.github.ci import Ci, CiRun
from bot.github.events import Event
from bot.store import Records
from bot.store.ci import CiNotes, Shelf
from perf.value import Value

log = logging.getLogger(__name__)

# Jobs end in bursts, and one look serves them all.
SETTLE_SECONDS = 30
LISTED_STATUSES = ("queued", "in_progress")
EVENTS = ("pull_request", "pull_request_target", "push")
_OVERLAP = 120
# Long lists are read less often, so that their further pages take at most 360 requests an hour.
_SECONDS_A_PAGE = 10
_KEPT: dict[Shelf, int] = {"run": 2000, "log": 2000, "retry": 2000, "awaited": 2000, "news": 10_000}


class News(Value):
    """Changes whenever a PR's jobs are to be looked at again."""

    token: str


class Awaiting(Value):
    """The PRs whose verdicts wait for the jobs of a trunk commit."""

    numbers: tuple[int, ...] = ()


class Seen(Value):
    commit: str
    status: str
    attempt: int


class Watch(Value):
    """The runs that were new or unfinished at the last sweep. A repository has one only while triage is on."""

    at: float
    runs: dict[int, Seen]
    not_before: float = 0


def notes_of(records: Records) -> CiNotes:
    return CiNotes(records.database, records.repository)


def hear_of_jobs(records: Records, name: str, event: Event, now: float) -> None:
    """Takes in a `workflow_run` or `check_run` event. A job that passes can wait for the end of its run."""
    job = event.check_run
    if name == "workflow_run":
        commit = event.run_commit if event.run_cause in EVENTS else None
    else:
        failed = job and job.app == "github-actions" and job.conclusion in ("failure", "timed_out")
        commit = job.head_sha if job and failed else None
    if commit and records.notes.get("triage"):
        _wake(records, commit, now + SETTLE_SECONDS)


def sweep_jobs(records: Records, ci: Ci, enabled: bool, now: float) -> None:
    """Three lists of runs, whatever the number of PRs."""
    notes = notes_of(records)
    if not enabled:
        if records.notes.get("triage"):
            records.notes.set("triage", "")
            notes.drop("watch", "")
        return
    before = notes.get("watch", "", Watch) or Watch(at=now, runs={})
    if now < before.not_before:
        return
    try:
        listed = [run for status in LISTED_STATUSES for run in ci.runs_in(status)]
        # On whole ten minutes, the query repeats, and GitHub does not count the answer that nothing changed.
        listed += ci.runs_since((before.at - _OVERLAP) // 600 * 600)
    except GitHubError as error:
        log.warning("cannot list the CI runs", extra={"error": str(error)})
        return
    runs = {run.id: _seen(run) for run in listed if run.event in EVENTS}
    moved = {seen.commit for key, seen in runs.items() if before.runs.get(key) != seen}
    moved |= {seen.commit for key, seen in before.runs.items() if key not in runs and seen.status != "completed"}
    with records.database.transaction():
        for commit in moved:
            _wake(records, commit, now)
        notes.set("watch", "", Watch(at=now, runs=runs, not_before=now + len(listed) // PAGE_SIZE * _SECONDS_A_PAGE))
    for shelf, keep in _KEPT.items():
        notes.prune(shelf, keep)


def watch(records: Records, number: int, unfinished: list[CiRun], head: str, now: float) -> None:
    """Has the PR woken when these runs end, even if one starts and ends between two sweeps."""
    notes = notes_of(records)
    with records.database.transaction():
        if not records.notes.get("triage"):
            records.notes.set("triage", "on")
        for commit in {run.head_sha for run in unfinished} - {head}:
            numbers = (notes.get("awaited", commit, Awaiting) or Awaiting()).numbers
            notes.set("awaited", commit, Awaiting(numbers=tuple({*numbers, number})))
        if runs := {run.id: _seen(run) for run in unfinished if run.status in LISTED_STATUSES}:
            before = notes.get("watch", "", Watch) or Watch(at=now, runs={})
            # Another PR may not have seen what this one has, so a run that the sweep knows as unfinished is left.
            known = {key: seen for key, seen in before.runs.items() if seen.status != "completed" or key not in runs}
            notes.set("watch", "", before.model_copy(update={"runs": runs | known}))


def wake_at_next_sweep(records: Records, number: int, head: str, now: float) -> None:
    """The PR is entered as a run that no list holds, so the sweep takes it to have ended."""
    notes = notes_of(records)
    before = notes.get("watch", "", Watch) or Watch(at=now, runs={})
    runs = {**before.runs, -number: Seen(commit=head, status="unread", attempt=0)}
    notes.set("watch", "", before.model_copy(update={"runs": runs}))


def _seen(run: CiRun) -> Seen:
    return Seen(commit=run.head_sha, status=run.status, attempt=run.run_attempt)


def _wake(records: Records, commit: str, due: float) -> None:
    notes = notes_of(records)
    numbers = records.heads.pulls_at(commit) | set((notes.get("awaited", commit, Awaiting) or Awaiting()).numbers)
    for number in numbers:
        notes.set("news", number, News(token=secrets.token_hex(8)))
    records.inbox.add_pulls(numbers, due, bulk=True)
