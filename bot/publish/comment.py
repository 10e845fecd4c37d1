"""Writes a PR's comment, and the replies to commands."""

import re

from drperf.bot.github.api import GitHubError
from drperf.bot.github.repository import Repository
from drperf.bot.model.github import Comment
from drperf.bot.model.writes import WritePriority
from drperf.bot.report.markdown import COMMENT_MARKER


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
    mark = f"<!-- drperf-reply {name} -->"
    if not _own_comments(repository, app, number, mark):
        repository.add_comment(number, f"{mark}\n{body}", WritePriority.COMMAND)


def _own_comments(repository: Repository, app: str, number: int, mark: str) -> list[Comment]:
    """Return the App's comments that start with `mark`. Anyone can paste a mark, so the author must match too."""
    return [c for c in repository.comments(number) if c.user.login == f"{app}[bot]" and c.body.startswith(mark)]
