"""Pushes to branches and tags."""

from collections.abc import Mapping

from drperf.bot.demo.fake_github.errors import invalid
from drperf.bot.demo.fake_github.git import NO_COMMIT, Files
from drperf.bot.demo.fake_github.operations.events import emit, locked
from drperf.bot.demo.fake_github.operations.pulls import follow_branches
from drperf.bot.demo.fake_github.payloads import commits
from drperf.bot.demo.fake_github.state import FakeRepository
from drperf.bot.demo.fake_github.values import FakeActivity


@locked
def push(
    repo: FakeRepository, branch: str, message: str, files: Files, user: str = "author", start: str | None = None
) -> str:
    """Commit without a working copy and return the SHA. The parent is `start`, else the branch's tip, else trunk's."""
    ref = f"refs/heads/{branch}"
    parent = repo.resolve(start) if start else repo.branch(branch) or repo.branch(repo.default_branch)
    if start and not parent:
        raise invalid(f"There is no commit {start}")
    sha = repo.bare.write_commit(ref, parent, user, message, files)
    notice_push(repo, user, repo.refs | {ref: sha})
    return sha


@locked
def notice_push(repo: FakeRepository, pusher: str, refs: Mapping[str, str] | None = None) -> None:
    """Send a `push` event for each ref that moved on disk, and update the pull requests on those branches."""
    before, repo.refs = repo.refs, repo.bare.refs() if refs is None else dict(refs)
    moved = {ref for ref, _ in before.items() ^ repo.refs.items()}
    for ref in sorted(moved):
        old, new = before.get(ref, NO_COMMIT), repo.refs.get(ref, NO_COMMIT)
        repo.activity.append(FakeActivity(repo.github.next_id(), ref, old, new, pusher, repo.github.clock()))
        emit(repo, "push", pusher, **commits.push(repo, ref, old, new, pusher))
    for pull in repo.open_pulls + (repo.parent.open_pulls if repo.parent else []):
        ends = ((pull.head_repo, pull.head), (pull.repo, pull.base))
        if any(side is repo and f"refs/heads/{branch}" in moved for side, branch in ends):
            follow_branches(pull, pusher)
