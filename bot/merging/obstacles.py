"""What stands in a PR's way besides Dr. Perf's own check: reviews and other checks."""

from collections.abc import Iterator

from bot.config import Merge as MergeRules
from bot.github.api import GitHubError
from bot.github.ci import Ci
from bot.github.repository import Repository
from bot.github.values import Pull
from bot.publish import CHECK_NAME

_PASSING = ("success", "neutral", "skipped")


def merge_obstacles(repository: Repository, rules: MergeRules, pull: Pull) -> Iterator[str]:
    if pull.draft:
        yield "it is a draft"
    stances = {
        r.user.login: r.state for r in repository.reviews(pull.number) if r.state not in ("COMMENTED", "PENDING")
    }
    counted = {
        login: state for login, state in stances.items() if login != pull.user.login and repository.may_write(login)
    }
    yield from (f"{login} has requested changes" for login, state in counted.items() if state == "CHANGES_REQUESTED")
    if (approvals := list(counted.values()).count("APPROVED")) < rules.approvals:
        yield f"it has {approvals} of the {rules.approvals} approvals needed from people with write access"
    results = _other_checks(repository, pull.head.sha)
    yield from (f"the check {name} has not run" for name in rules.checks if name not in (CHECK_NAME, *dict(results)))
    for name, result in results:
        if result not in _PASSING:
            yield f"the check {name} " + ("has not finished" if result in (None, "pending") else f"ended in {result}")


def _other_checks(repository: Repository, commit: str) -> list[tuple[str, str | None]]:
    """The newest result of each check and commit status. Jobs of two workflows are two checks, whatever their names."""
    runs = [run for run in reversed(repository.check_runs(commit)) if run.name != CHECK_NAME]
    repeated = len({(run.suite, run.name) for run in runs}) > len({run.name for run in runs})
    workflows = _workflows(repository, commit) if repeated else {}
    newest = {(run.app, workflows.get(run.suite, run.suite), run.name): run.conclusion for run in runs}
    results = [(name, conclusion) for (_, _, name), conclusion in newest.items()]
    try:
        return [*results, *((status.context, status.state) for status in repository.statuses(commit))]
    except GitHubError as error:
        if not error.refused:  # reading statuses takes a permission that the App need not have
            raise
        return results


def _workflows(repository: Repository, commit: str) -> dict[int | None, tuple[int, str]]:
    """By check suite. Each run has its own, so only this tells that a run replaces an earlier one."""
    try:
        return {run.check_suite_id: (run.workflow_id, run.event) for run in Ci(repository).runs_of(commit)}
    except GitHubError as error:
        if not error.refused:
            raise
        return {}
