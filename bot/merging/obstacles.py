"""What blocks a merge besides Dr. Perf's own check: reviews, other checks and dependent PRs."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from drperf.bot.github.api import GitHubError
from drperf.bot.github.ci import Ci, latest_runs
from drperf.bot.github.repository import Repository
from drperf.bot.model.check import CHECK_NAME
from drperf.bot.model.config import MergeConfig
from drperf.bot.model.github import Pull

T = TypeVar("T")
_PASSING = ("success", "neutral", "skipped")


def merge_obstacles(repository: Repository, rules: MergeConfig, pull: Pull) -> Iterator[str]:
    if pull.draft:
        yield "it is a draft"
    latest = {r.user.login: r.state for r in repository.reviews(pull.number) if r.state not in ("COMMENTED", "PENDING")}
    counted = {user: state for user, state in latest.items() if user != pull.user.login and repository.may_write(user)}
    yield from (f"{login} has requested changes" for login, state in counted.items() if state == "CHANGES_REQUESTED")
    if (approvals := list(counted.values()).count("APPROVED")) < rules.approvals:
        yield f"it has {approvals} of the {rules.approvals} approvals needed from people with write access"
    results = _other_checks(repository, pull.head.sha)
    yield from (f"the check {name} has not run" for name in rules.checks if name not in (CHECK_NAME, *dict(results)))
    for name, result in results:
        if result not in _PASSING:
            yield f"the check {name} " + ("has not finished" if result in (None, "pending") else f"ended in {result}")


def stranded(repository: Repository, stack: Sequence[Pull]) -> Iterator[tuple[int, str]]:
    """Yield (PR, reason) where landing would delete the base branch of another PR, which GitHub then closes."""
    for pull in stack:
        for other in repository.pulls_onto(pull.head.ref):
            if all(other.number != landing.number for landing in stack):
                fix = f"merge from #{other.number}, or change its base"
                yield pull.number, f"landing would close #{other.number}, which is based on its branch; {fix}"


def _other_checks(repository: Repository, commit: str) -> list[tuple[str, str | None]]:
    """Return the newest result of each check and commit status. Same-named jobs of two workflows are distinct."""
    checks = list(reversed(repository.check_runs(commit)))
    runs = _if_allowed(lambda: Ci(repository).runs_of(commit))
    # Each run has its own suite, so map suites to workflows to see which run supersedes which.
    workflows = {run.check_suite_id: (run.workflow_id, run.event) for run in runs}
    newest = {(one.app, workflows.get(one.suite, one.suite), one.name): one for one in checks if one.name != CHECK_NAME}
    results = [(check.name, check.conclusion) for check in newest.values()]
    # A job has no check until those that it needs have ended, and a run that cannot start has none at all.
    failing_suites = {check.suite for check in newest.values() if check.conclusion not in _PASSING}
    unreported = (
        run for run in latest_runs(runs) if run.check_suite_id not in failing_suites and run.conclusion not in _PASSING
    )
    results += [(run.name, run.conclusion) for run in unreported]
    statuses = _if_allowed(lambda: repository.statuses(commit))
    return results + [(status.context, status.state) for status in statuses if status.context != CHECK_NAME]


def _if_allowed(read: Callable[[], list[T]]) -> list[T]:
    """Return `read()`, or an empty list if the token lacks the permission."""
    try:
        return read()
    except GitHubError as error:
        if not error.refused:
            raise
        return []
