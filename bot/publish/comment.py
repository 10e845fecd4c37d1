"""Writes a PR's comment, the replies to commands, and what the bot has to say of a commit on trunk."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from drperf.bot.github.api import GitHubError
from drperf.bot.github.repository import Repository
from drperf.bot.model.github import Comment, CommitComment
from drperf.bot.model.writes import WritePriority
from drperf.bot.report.markdown import COMMENT_BYTES, COMMENT_MARKER
from drperf.bot.report.templates import phrase
from drperf.bot.store.outbox import Reply


def publish_comment(
    repository: Repository,
    app: str,
    number: int,
    body: str,
    urgency: WritePriority = WritePriority.COMMENT,
    *,
    create: bool = True,
) -> None:
    """Create or edit the PR's one comment. `app` is the slug of the App whose token is used."""
    ours = _own_comments(repository, app, number, COMMENT_MARKER)
    try:
        if not ours and create:
            repository.add_comment(number, body, urgency)
        elif ours and ours[0].body.strip() != body.strip():
            repository.edit_comment(ours[0].id, body, urgency)
    except GitHubError as error:
        # A locked conversation, or one with 2,500 comments, takes no more. The check still shows the result.
        if not (error.status == 403 and re.search("locked|Commenting is disabled", str(error))):
            raise
    for duplicate in ours[1:]:
        repository.delete_comment(duplicate.id)


def publish_reply(repository: Repository, app: str, number: int, name: str, body: str) -> None:
    """Add a comment, unless a hidden mark with its `name` shows that an earlier try got through."""
    mark = _mark(name)
    if not _own_comments(repository, app, number, mark):
        repository.add_comment(number, f"{mark}\n{body}", WritePriority.COMMAND)


def publish_about_commit(repository: Repository, app: str, reply: Reply) -> None:
    """Comment on the PR that landed a commit. With `number` 0, or if GitHub refuses, try the commit, then an issue."""
    name, body, commit = reply.name, reply.body, reply.commit or ""
    text = f"{_mark(name)}\n{body}"
    with _unless_refused():
        if reply.number:
            _add_to_pull(repository, app, reply, text)
            return
    # GitHub's docs say that read access is enough for this, and its users report that it is not.
    with _unless_refused():
        if not any(_is_own(each, app, _mark(name)) for each in repository.commit_comments(commit)):
            repository.add_commit_comment(commit, text)
        return
    title = phrase("issue_title", commit)
    issue = next((each for each in repository.issues_by(f"{app}[bot]") if each.body.endswith(commit)), None)
    if issue is None:
        repository.open_issue(title, f"{text}\n\n{commit}")
    elif not issue.body.startswith(_mark(name)):
        publish_reply(repository, app, issue.number, name, body)


def _add_to_pull(repository: Repository, app: str, reply: Reply, text: str) -> None:
    """Append a reply to the comment that it adds to, where that exists and has room, and else comment anew."""
    ours = _own_comments(repository, app, reply.number, "<!-- drperf-reply ")
    if any(_mark(reply.name) in comment.body for comment in ours):
        return
    first = next((each for each in ours if each.body.startswith(f"<!-- drperf-reply {reply.adds_to}")), None)
    if reply.adds_to and first and len((longer := f"{first.body}\n\n{text}").encode()) <= COMMENT_BYTES:
        repository.edit_comment(first.id, longer, WritePriority.COMMENT)
    else:
        repository.add_comment(reply.number, text, WritePriority.COMMENT)


@contextmanager
def _unless_refused() -> Iterator[None]:
    try:
        yield
    except GitHubError as error:
        if not error.refused:
            raise


def _mark(name: str) -> str:
    return f"<!-- drperf-reply {name} -->"


def _is_own(comment: Comment | CommitComment, app: str, mark: str) -> bool:
    """Return whether the App wrote it, starting with `mark`. Anyone can paste a mark, so the author must match too."""
    return comment.user.login == f"{app}[bot]" and comment.body.startswith(mark)


def _own_comments(repository: Repository, app: str, number: int, mark: str) -> list[Comment]:
    return [comment for comment in repository.comments(number) if _is_own(comment, app, mark)]
