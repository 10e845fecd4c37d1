"""Renders a PR's comment, and decides whether it needs one."""

from drperf.bot.model.config import Config
from drperf.bot.model.report import PullReport
from drperf.bot.report.view import view_of

COMMENT_MARKER = "<!-- drperf-comment -->"
COMMENT_BYTES = 65_000


def render_comment(report: PullReport) -> str:
    """Render the comment deterministically, so that it is edited only when the report changes."""
    start = COMMENT_MARKER + "\n"
    return start + view_of(report).fitted("comment/comment.md", COMMENT_BYTES - len(start))


def needs_comment(report: PullReport, config: Config) -> bool:
    """Return whether to create a comment. One that exists is always kept up to date."""
    is_asked_for = bool(report.explained) or any(section.advisory for section in report.sections)
    if is_asked_for or report.other_jobs.failed or any(finding.blocks for finding in report.findings):
        return True
    if config.auto.comment == "findings":
        return any(finding.verdict in ("improved", "waived") for finding in report.findings)
    is_idle = any(notice.kind in ("filtered", "missing_label") for notice in report.notices)
    return not is_idle or any(section.ran for section in report.sections)
