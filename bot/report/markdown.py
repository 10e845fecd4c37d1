"""A PR's comment."""

from drperf.bot.model.report import PullReport
from drperf.bot.report.view import view_of

COMMENT_MARKER = "<!-- drperf-comment -->"
COMMENT_BYTES = 65_000


def render_comment(report: PullReport) -> str:
    """The same report always gives the same text, so a comment is rewritten only when something changed."""
    start = COMMENT_MARKER + "\n"
    return start + view_of(report).fitted("comment/comment.md", COMMENT_BYTES - len(start))
