"""Renders a PR's comment."""

from drperf.bot.model.report import PullReport
from drperf.bot.report.view import view_of

COMMENT_MARKER = "<!-- drperf-comment -->"
COMMENT_BYTES = 65_000


def render_comment(report: PullReport) -> str:
    """Render the comment deterministically, so that it is edited only when the report changes."""
    start = COMMENT_MARKER + "\n"
    return start + view_of(report).fitted("comment/comment.md", COMMENT_BYTES - len(start))
