"""Webhooks: their signature, and the parts of their payloads that the bot reads."""

import hashlib
import hmac

from pydantic import AliasPath, Field

from drperf.bot.model.github import CheckRun, Comment, Issue, Payload, Pull, RepositoryInfo, Review, User

MAX_BODY_BYTES = 25 * 2**20


class Event(Payload):
    """The payload of any webhook. Fields that an event does not have keep their defaults."""

    action: str = ""
    installation: int | None = Field(default=None, validation_alias=AliasPath("installation", "id"))
    repository: RepositoryInfo | None = None
    sender: User | None = None
    pull_request: Pull | None = None
    issue: Issue | None = None
    comment: Comment | None = None
    review: Review | None = None
    check_run: CheckRun | None = None
    suite_commit: str | None = Field(default=None, validation_alias=AliasPath("check_suite", "head_sha"))
    run_cause: str | None = Field(default=None, validation_alias=AliasPath("workflow_run", "event"))
    run_title: str | None = Field(default=None, validation_alias=AliasPath("workflow_run", "display_title"))
    run_commit: str | None = Field(default=None, validation_alias=AliasPath("workflow_run", "head_sha"))
    ref: str = ""


def is_signed(secret: str, body: bytes, signature: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(expected.encode(), signature.encode())
