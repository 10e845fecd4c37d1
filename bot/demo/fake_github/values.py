"""Small values that need nothing else of the fake GitHub."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]


def timestamp(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def stable_id(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:5])


@dataclass
class SizeLimits:
    """GitHub's limits on sizes and lifetimes. They may be changed while the server runs."""

    token_seconds: float = 3600
    per_page: int = 100
    comment_characters: int = 65536
    check_text_bytes: int = 65535
    annotations_per_request: int = 50
    check_buttons: int = 3


@dataclass(frozen=True)
class FakeReaction:
    id: int
    user: str
    content: str
    created_at: float


@dataclass(frozen=True)
class FakeReview:
    id: int
    user: str
    state: str
    body: str
    sha: str
    submitted_at: float
    on_diff: str = ""
    """Its comment on a line of the diff, if it has one."""


@dataclass(frozen=True)
class FakeActivity:
    """One update of a ref, as the repository's activity log lists it."""

    id: int
    ref: str
    before: str
    after: str
    user: str
    at: float
