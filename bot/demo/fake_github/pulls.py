"""Pull requests, which follow their branches."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bot.demo.fake_github.errors import invalid
from bot.demo.fake_github.git import GitChange, GitCommit
from bot.demo.fake_github.issues import FakeIssue
from bot.demo.fake_github.payloads import conversations

if TYPE_CHECKING:
    from bot.demo.fake_github.checks import FakeCheck
    from bot.demo.fake_github.repository import FakeRepository


@dataclass(frozen=True)
class FakeReview:
    id: int
    user: str
    state: str
    body: str
    sha: str
    submitted_at: float


@dataclass(eq=False, kw_only=True)
class FakePull(FakeIssue):
    """`base_sha` is the base's tip when the head last moved or was retargeted: as on GitHub, it can be stale."""

    head_repo: FakeRepository = field(repr=False)
    head: str
    head_sha: str
    base: str
    base_sha: str
    draft: bool
    merged_by: str | None = None
    merge_sha: str | None = None
    reviews: list[FakeReview] = field(default_factory=list, repr=False)

    scope = "pull_requests"
    kind = "pull"

    @property
    def merged(self) -> bool:
        return self.merged_by is not None

    @property
    def checks(self) -> list[FakeCheck]:
        return self.repo.checks_on(self.head_sha)

    @property
    def commits(self) -> list[GitCommit]:
        return self.repo.bare.between(self.base_sha, self.head_sha)

    @property
    def changes(self) -> list[GitChange]:
        return self.repo.bare.changes(self.base_sha, self.head_sha)

    def announce(self, action: str, sender: str, **details: Any) -> None:
        self.touch()
        payload = {"number": self.number, "pull_request": conversations.pull(self), **details}
        self.repo.emit("pull_request", sender, action=action, **payload)

    def follow(self, pusher: str) -> None:
        """Catch up with a push to either branch."""
        head, base = self.head_repo.branch(self.head), self.repo.branch(self.base)
        if head is None or base is None:
            self.close(pusher)
        elif not self.repo.bare.between(base, head):
            self.merged_by, self.merge_sha = pusher, base
            self.close(pusher)
        elif self.repo.bare.merge_base(base, head) is None:
            self.close(pusher)
        elif head != self.head_sha:
            before, self.head_sha, self.base_sha = self.head_sha, head, base
            self.repo.bare.set_pull_ref(self.number, "head", head)
            self.announce("synchronize", pusher, before=before, after=head)

    def retarget(self, user: str, base: str) -> None:
        if base == self.base:
            return
        if self.state == "closed":
            raise invalid("Cannot change the base branch of a closed pull request.")
        tip = base_tip(self.repo, base, self.head, self.head_sha)
        changes = {"base": {"ref": {"from": self.base}, "sha": {"from": self.base_sha}}}
        self.base, self.base_sha = base, tip
        self.announce("edited", user, changes=changes)

    def set_draft(self, user: str, draft: bool) -> None:
        if draft != self.draft:
            self.draft = draft
            self.announce("converted_to_draft" if draft else "ready_for_review", user)

    def reopen(self, user: str) -> None:
        if self.merged or not (self.head_repo.branch(self.head) and self.repo.branch(self.base)):
            raise invalid("state cannot be changed. The pull request was merged, or one of its branches was deleted.")
        super().reopen(user)
        self.follow(user)

    def review(self, user: str, state: str, body: str = "") -> FakeReview:
        if user == self.author and state != "COMMENTED":
            raise invalid("Can not approve or request changes on your own pull request")
        review = FakeReview(self.repo.github.next_id(), user, state, body, self.head_sha, self.repo.github.clock())
        self.reviews.append(review)
        self.touch()
        self.repo.emit(
            "pull_request_review",
            user,
            action="submitted",
            review=conversations.review(self, review) | {"state": state.lower()},
            pull_request=conversations.pull_summary(self),
        )
        return review


def base_tip(repo: FakeRepository, base: str, head: str, head_sha: str) -> str:
    """The tip of `base`, if a pull request from `head_sha` into it makes sense."""
    tip = repo.branch(base)
    if tip is None:
        raise invalid(f"base: there is no branch {base}")
    if not repo.bare.between(tip, head_sha):
        raise invalid(f"No commits between {base} and {head}")
    if repo.bare.merge_base(tip, head_sha) is None:
        raise invalid(f"The {head} branch has no history in common with {base}")
    return tip
