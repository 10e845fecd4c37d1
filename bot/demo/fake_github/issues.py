"""Issues and their comments. As on GitHub, a pull request is an issue too."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bot.demo.fake_github.errors import invalid
from bot.demo.fake_github.payloads import conversations

if TYPE_CHECKING:
    from bot.demo.fake_github.repository import FakeRepository


@dataclass(frozen=True)
class FakeReaction:
    id: int
    user: str
    content: str
    created_at: float


@dataclass(eq=False)
class FakeComment:
    issue: FakeIssue = field(repr=False)
    id: int
    author: str
    body: str
    created_at: float
    updated_at: float
    reacted: list[FakeReaction] = field(default_factory=list)

    @property
    def reactions(self) -> list[str]:
        """Such as ["eyes", "rocket"], oldest first."""
        return [reaction.content for reaction in self.reacted]

    def react(self, user: str, content: str) -> tuple[FakeReaction, bool]:
        """The reaction, and whether it is new."""
        if content not in conversations.REACTIONS:
            raise invalid(f"content must be one of {', '.join(conversations.REACTIONS)}")
        for reaction in self.reacted:
            if (reaction.user, reaction.content) == (user, content):
                return reaction, False
        github = self.issue.repo.github
        self.reacted.append(FakeReaction(github.next_id(), user, content, github.clock()))
        return self.reacted[-1], True

    def edit(self, user: str, body: str) -> None:
        self.issue.check_body(body)
        before, self.body = self.body, body
        self.updated_at = self.issue.repo.github.clock()
        self.announce("edited", user, changes={"body": {"from": before}})

    def delete(self, user: str) -> None:
        self.issue.comments.remove(self)
        del self.issue.repo.comments[self.id]
        self.announce("deleted", user)

    def announce(self, action: str, sender: str, **details: Any) -> None:
        self.issue.touch()
        payload = {"issue": conversations.issue(self.issue), "comment": conversations.comment(self), **details}
        self.issue.repo.emit("issue_comment", sender, action=action, **payload)


@dataclass(eq=False, kw_only=True)
class FakeIssue:
    repo: FakeRepository = field(repr=False)
    number: int
    author: str
    title: str
    body: str | None = field(repr=False)
    state: str = "open"
    labels: list[str] = field(default_factory=list)
    comments: list[FakeComment] = field(default_factory=list, repr=False)
    closed_at: float | None = None

    # The permission that governs it, and its part of a web address.
    scope = "issues"
    kind = "issues"

    def __post_init__(self) -> None:
        self.id = self.repo.github.next_id()
        self.created_at = self.updated_at = self.repo.github.clock()
        self.revision = self.id

    def touch(self) -> None:
        self.updated_at = self.repo.github.clock()
        self.revision = self.repo.github.next_id()

    def announce(self, action: str, sender: str, **details: Any) -> None:
        self.touch()
        self.repo.emit("issues", sender, action=action, issue=conversations.issue(self), **details)

    def check_body(self, body: str) -> None:
        limit = self.repo.github.limits.comment_characters
        if len(body) > limit:
            raise invalid(f"Body is too long (maximum is {limit} characters)")
        if not body.strip():
            raise invalid("Body cannot be blank")

    def add_comment(self, user: str, body: str) -> FakeComment:
        self.check_body(body)
        now = self.repo.github.clock()
        comment = FakeComment(self, self.repo.github.next_id(), user, body, now, now)
        self.comments.append(comment)
        self.repo.comments[comment.id] = comment
        comment.announce("created", user)
        return comment

    def edit(self, user: str, *, title: str | None = None, body: str | None = None) -> None:
        if body:
            self.check_body(body)
        changes = {}
        if title is not None and title != self.title:
            changes["title"], self.title = {"from": self.title}, title
        if body is not None and body != self.body:
            changes["body"], self.body = {"from": self.body or ""}, body
        if changes:
            self.announce("edited", user, changes=changes)

    def set_label(self, user: str, name: str, present: bool) -> None:
        if present != (name in self.labels):
            self.labels = [*self.labels, name] if present else [label for label in self.labels if label != name]
            self.announce("labeled" if present else "unlabeled", user, label=conversations.label(self.repo, name))

    def close(self, user: str) -> None:
        if self.state == "open":
            self.state, self.closed_at = "closed", self.repo.github.clock()
            self.announce("closed", user)

    def reopen(self, user: str) -> None:
        if self.state == "closed":
            self.state, self.closed_at = "open", None
            self.announce("reopened", user)
