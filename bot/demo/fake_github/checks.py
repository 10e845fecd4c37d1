"""Check runs and commit statuses."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bot.demo.fake_github.access import FakeApp
from bot.demo.fake_github.errors import invalid
from bot.demo.fake_github.limits import Limits
from bot.demo.fake_github.payloads import checks as payloads
from bot.demo.fake_github.payloads.accounts import stable_id, timestamp

if TYPE_CHECKING:
    from bot.demo.fake_github.repository import FakeRepository

_STATUSES = ("queued", "in_progress", "completed")
_CONCLUSIONS = ("action_required", "cancelled", "failure", "neutral", "success", "skipped", "timed_out")
_BUTTON_LENGTHS = {"label": 20, "description": 40, "identifier": 20}


@dataclass(frozen=True)
class FakeStatus:
    id: int
    sha: str
    context: str
    state: str
    created_at: float


@dataclass(eq=False)
class FakeCheck:
    repo: FakeRepository = field(repr=False)
    app: FakeApp = field(repr=False)
    id: int
    head_sha: str
    name: str
    run_id: int | None = None
    """Of the workflow run whose job it is. Each run has a suite of its own."""
    status: str = "queued"
    conclusion: str | None = None
    title: str | None = None
    summary: str | None = field(default=None, repr=False)
    text: str | None = field(default=None, repr=False)
    external_id: str = ""
    details_url: str | None = None
    started_at: str | None = None
    completed_at: str | None = None
    annotations: list[dict[str, Any]] = field(default_factory=list, repr=False)
    actions: list[dict[str, str]] = field(default_factory=list, repr=False)

    @property
    def suite_id(self) -> int:
        return self.run_id or stable_id(f"{self.repo.full_name} {self.app.id} {self.head_sha}")

    def update(self, fields: Mapping[str, Any]) -> bool:
        """Apply a request's body, and tell whether that completed the run."""
        _validate(fields, self.repo.github.limits)
        now = timestamp(self.repo.github.clock())
        for name in ("name", "external_id", "details_url", "started_at", "actions"):
            setattr(self, name, fields.get(name, getattr(self, name)))
        self.started_at = self.started_at or now
        if output := fields.get("output"):
            self.title, self.summary, self.text = output["title"], output["summary"], output.get("text", self.text)
            self.annotations += output.get("annotations", [])
        if "conclusion" in fields:
            self.status, self.conclusion = "completed", fields["conclusion"]
            self.completed_at = fields.get("completed_at", now)
            return True
        # GitHub accepts a request to reopen a completed run, and leaves the run completed.
        if self.status != "completed":
            self.status = fields.get("status", self.status)
        return False

    def announce(self, action: str, sender: str, **details: Any) -> None:
        is_request = action in ("rerequested", "requested_action")
        if self.app is self.repo.github.app or not is_request:
            self.repo.emit("check_run", sender, action=action, check_run=payloads.check_run(self), **details)

    def rerequest(self, user: str) -> None:
        if self.status != "completed":
            raise invalid("This check run is not rerequestable")
        self.announce("rerequested", user)

    def rerequest_suite(self, user: str) -> None:
        if self.app is self.repo.github.app:
            self.repo.emit("check_suite", user, action="rerequested", check_suite=payloads.check_suite(self))


def _validate(fields: Mapping[str, Any], limits: Limits) -> None:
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


def _validate_output(output: Any, limits: Limits) -> None:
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
