"""Creates and updates check runs, refusing what GitHub refuses."""

from collections.abc import Mapping
from typing import Any

from drperf.bot.demo.fake_github.access import FakeApp
from drperf.bot.demo.fake_github.errors import invalid
from drperf.bot.demo.fake_github.operations.events import emit, locked
from drperf.bot.demo.fake_github.payloads import checks as payloads
from drperf.bot.demo.fake_github.state import FakeCheck, FakeRepository
from drperf.bot.demo.fake_github.values import SizeLimits, timestamp

_STATUSES = ("queued", "in_progress", "completed")
_CONCLUSIONS = ("action_required", "cancelled", "failure", "neutral", "success", "skipped", "timed_out")
_BUTTON_LENGTHS = {"label": 20, "description": 40, "identifier": 20}


@locked
def create_check(
    repo: FakeRepository, app: FakeApp, sha: str, fields: Mapping[str, Any], run_id: int | None = None
) -> FakeCheck:
    if repo.resolve(sha) != sha:
        raise invalid(f"No commit found for SHA: {sha}")
    check = FakeCheck(repo, app, repo.github.next_id(), sha, fields["name"], run_id)
    completed = update(check, fields)
    repo.checks[check.id] = check
    repo.checks_by_sha[sha].append(check)
    announce(check, "created", app.login)
    if completed:
        announce(check, "completed", app.login)
    return check


def update(check: FakeCheck, fields: Mapping[str, Any]) -> bool:
    """Apply a request's body to a check run, and return whether that completed it."""
    _validate(fields, check.repo.github.limits)
    now = timestamp(check.repo.github.clock())
    for name in ("name", "external_id", "details_url", "started_at", "actions"):
        setattr(check, name, fields.get(name, getattr(check, name)))
    check.started_at = check.started_at or now
    if output := fields.get("output"):
        check.title, check.summary, check.text = output["title"], output["summary"], output.get("text", check.text)
        check.annotations += output.get("annotations", [])
    if "conclusion" in fields:
        check.status, check.conclusion = "completed", fields["conclusion"]
        check.completed_at = fields.get("completed_at", now)
        return True
    # GitHub accepts a request to reopen a completed run, and leaves the run completed.
    if check.status != "completed":
        check.status = fields.get("status", check.status)
    return False


def announce(check: FakeCheck, action: str, sender: str, **details: Any) -> None:
    """Send a `check_run` event. A request to run again goes only to the App that made the check."""
    is_request = action in ("rerequested", "requested_action")
    if check.app is check.repo.github.app or not is_request:
        emit(check.repo, "check_run", sender, action=action, check_run=payloads.check_run(check), **details)


def _validate(fields: Mapping[str, Any], limits: SizeLimits) -> None:
    if fields.get("status", "queued") not in _STATUSES:
        raise invalid(f"status must be one of {', '.join(_STATUSES)}")
    concludes = fields.get("status") == "completed" or "completed_at" in fields or "conclusion" in fields
    if concludes and fields.get("conclusion") not in _CONCLUSIONS:
        raise invalid(f"conclusion must be one of {', '.join(_CONCLUSIONS)}")
    if "output" in fields:
        _validate_output(fields["output"], limits)
    buttons = fields.get("actions", [])
    if len(buttons) > limits.check_buttons:
        raise invalid(f"No more than {limits.check_buttons} actions are allowed; {len(buttons)} were supplied.")
    for button in buttons:
        for name, length in _BUTTON_LENGTHS.items():
            if not 0 < len(button.get(name, "")) <= length:
                raise invalid(f"An action's {name} must have 1 to {length} characters.")


def _validate_output(output: Any, limits: SizeLimits) -> None:
    if not isinstance(output, dict) or not all(isinstance(output.get(name), str) for name in ("title", "summary")):
        raise invalid("output needs a title and a summary")
    for name in ("summary", "text"):
        if len(str(output.get(name, "")).encode(errors="replace")) > limits.check_text_bytes:
            raise invalid(f"{name} exceeds a maximum bytesize of {limits.check_text_bytes}")
    annotations = output.get("annotations", [])
    if len(annotations) > limits.annotations_per_request:
        raise invalid(f"No more than {limits.annotations_per_request} annotations are allowed in one request.")
    for annotation in annotations:
        if missing := {"path", "start_line", "end_line", "annotation_level", "message"} - set(annotation):
            raise invalid(f"An annotation lacks {', '.join(sorted(missing))}")
