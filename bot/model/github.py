"""The parts of GitHub's objects that the bot reads."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, ConfigDict, Field

ACTIONS_APP = "github-actions"


def _storable(text: object) -> object:
    """JSON can hold half of a surrogate pair, which UTF-8 cannot, and a NUL, which PostgreSQL and git cannot."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd") if isinstance(text, str) else text or ""


Text = Annotated[str, BeforeValidator(_storable)]


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Payload(BaseModel):
    """Frozen, and blind to the keys that it does not name."""

    model_config = ConfigDict(frozen=True, extra="ignore", populate_by_name=True)


class User(Payload):
    login: str
    type: str = "User"


# GitHub gives null for a deleted account.
Author = Annotated[User, BeforeValidator(lambda user: user or {"login": "ghost"})]


class RepositoryInfo(Payload):
    id: int
    full_name: str
    html_url: str
    clone_url: str
    default_branch: str
    archived: bool = False
    private: bool = True


class Branch(Payload):
    ref: str
    sha: str
    repository_id: int | None = Field(default=None, validation_alias=AliasPath("repo", "id"))
    repository_name: str | None = Field(default=None, validation_alias=AliasPath("repo", "full_name"))


class Label(Payload):
    name: Text


class Pull(Payload):
    number: int
    state: str
    title: Text
    body: Text = ""
    draft: bool = False
    user: Author
    labels: tuple[Label, ...] = ()
    head: Branch
    base: Branch
    updated_at: datetime
    merged_at: datetime | None = None

    @property
    def open(self) -> bool:
        return self.state == "open"

    @property
    def from_fork(self) -> bool:
        return self.head.repository_id != self.base.repository_id


class Comment(Payload):
    """A comment in a conversation, or on a line of a diff."""

    id: int
    body: Text = ""
    user: Author
    html_url: str
    issue_url: str = Field(validation_alias=AliasChoices("issue_url", "pull_request_url"))
    created_at: datetime
    updated_at: datetime

    @property
    def number(self) -> int:
        """Of its issue or PR."""
        return int(self.issue_url.rpartition("/")[2])


class CommitComment(Payload):
    body: Text = ""
    user: Author


class Push(Payload):
    """A move of a branch, from a repository's activity."""

    after: str
    timestamp: datetime


class Issue(Payload):
    number: int
    title: Text
    body: Text = ""
    html_url: str
    is_pull: Annotated[bool, BeforeValidator(lambda links: links is not None)] = Field(
        default=False, validation_alias="pull_request"
    )


class Review(Payload):
    id: int
    user: Author
    state: str
    body: Text = ""
    submitted_at: datetime | None = None


class CheckRun(Payload):
    id: int
    name: Text
    head_sha: str
    status: str
    conclusion: str | None = None
    external_id: Text = ""
    app: Text = Field(default="", validation_alias=AliasPath("app", "slug"))
    suite: int | None = Field(default=None, validation_alias=AliasPath("check_suite", "id"))
    title: Text = Field(default="", validation_alias=AliasPath("output", "title"))
    summary: Text = Field(default="", validation_alias=AliasPath("output", "summary"))
    text: Text = Field(default="", validation_alias=AliasPath("output", "text"))

    @property
    def completed(self) -> bool:
        return self.status == "completed"


class CommitStatus(Payload):
    context: Text
    state: str


class WorkflowRun(Payload):
    id: int
    display_title: Text = ""
    status: Text = ""
    conclusion: str | None = None
    html_url: str
