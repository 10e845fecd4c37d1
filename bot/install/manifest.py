"""The GitHub App's manifest, with its minimal permissions, and the URL that registers it."""

from typing import Any
from urllib.parse import urlencode

PERMISSIONS = {
    "actions": ("write", "dispatch, cancel and retry runs, and read their artifacts and logs"),
    "checks": ("write", "the check"),
    "contents": ("read", "fetch trees and the config"),
    "issues": ("write", "hear of comments, read `unstable` issues, and open one about a culprit that has no PR"),
    "merge_queues": ("read", "hear of merge groups"),
    "metadata": ("read", "see who has write access"),
    "pull_requests": ("write", "the comment, replies and reactions"),
    "statuses": ("read", "see other CI's results before a merge"),
}
EVENTS = (
    "check_run",
    "check_suite",
    "issue_comment",
    "issues",
    "merge_group",
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
    "push",
    "workflow_run",
)


def manifest(name: str, homepage: str, webhook_url: str | None) -> dict[str, Any]:
    return {
        "name": name,
        "url": homepage,
        "description": "Tells whether a pull request made compiled PyTorch models slower, wrong or less dynamic.",
        "public": False,
        "default_permissions": {scope: level for scope, (level, _) in PERMISSIONS.items()},
        **({"hook_attributes": {"url": webhook_url}, "default_events": list(EVENTS)} if webhook_url else {}),
    }


def registration_url(server: str, organization: str | None, app: dict[str, Any]) -> str:
    """Return the URL of GitHub's form for a new App, prefilled from the manifest."""
    hook = app.get("hook_attributes")
    fields = [
        *((key, app[key]) for key in ("name", "url")),
        ("public", "false"),
        ("webhook_active", "true" if hook else "false"),
        *([("webhook_url", hook["url"])] if hook else []),
        *app["default_permissions"].items(),
        *(("events[]", event) for event in app.get("default_events", ())),
    ]
    owner = f"/organizations/{organization}" if organization else ""
    return f"{server}{owner}/settings/apps/new?{urlencode(fields, safe='[]/:')}"
