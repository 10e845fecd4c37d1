"""The API calls on one repository. They work with an App's token or a user's."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from pydantic import AliasPath, Field

from drperf.bot.github.api import PAGE_SIZE, Api, Credential, GitHubError, Query
from drperf.bot.model.github import (
    CheckRun,
    Comment,
    CommitComment,
    CommitStatus,
    Issue,
    Payload,
    Pull,
    Push,
    RepositoryInfo,
    Review,
    timestamp,
)
from drperf.bot.model.writes import WritePriority


class _Ref(Payload):
    commit: str = Field(validation_alias=AliasPath("object", "sha"))


class _Protection(Payload):
    protected: bool = False


class _Permission(Payload):
    permission: str


@dataclass(frozen=True)
class Repository:
    """A client for one repository. `before_write` may raise to veto a write, as after a lost lease."""

    api: Api
    info: RepositoryInfo
    before_write: Callable[[], None] = lambda: None

    @staticmethod
    def connect(api_url: str, token: str, name: str) -> "Repository":
        """Connect to the repository `name` (owner/name) with a fixed token."""
        api = Api(api_url, Credential(token))
        return Repository(api, api.get(f"/repos/{name}", RepositoryInfo))

    @property
    def path(self) -> str:
        return f"/repos/{self.info.full_name}"

    def send(self, method: str, path: str, body: object, priority: WritePriority) -> Any:
        """Make one write. `path` is relative to the repository's URL."""
        self.before_write()
        return self.api.send(method, self.path + path, body, priority)

    def tip(self, branch: str) -> str | None:
        """Return a branch's commit, or None if the branch is missing or the repository is empty."""
        try:
            return self.api.get(f"{self.path}/git/ref/heads/{quote(branch)}", _Ref).commit
        except GitHubError as error:
            if error.status in (404, 409):
                return None
            raise

    def pull(self, number: int) -> Pull | None:
        return self.api.find(f"{self.path}/pulls/{number}", Pull)

    def open_pulls(self) -> Iterator[Pull]:
        return self.api.pages(f"{self.path}/pulls", Pull, {"state": "open", "sort": "created", "direction": "asc"})

    def pull_of_branch(self, branch: str) -> Pull | None:
        """Return the oldest open PR, forks aside, whose head is this branch."""
        query = {"state": "open", "head": f"{self.info.full_name.partition('/')[0]}:{branch}"}
        pulls = self.api.pages(f"{self.path}/pulls", Pull, query)
        own = (pull for pull in pulls if pull.head.ref == branch and not pull.from_fork)
        return min(own, key=lambda pull: pull.number, default=None)

    def last_push(self, number: int) -> Push | None:
        """Return the push that made a PR's head, or None if GitHub hides it, as for a private fork."""
        pull = self.pull(number)
        if pull is None or pull.head.repository_name is None:
            return None
        query: Query = {"ref": f"refs/heads/{pull.head.ref}", "direction": "desc", "per_page": 1}
        try:
            pushes = self.api.get(f"/repos/{pull.head.repository_name}/activity", list[Push], query)
        except GitHubError as error:
            if not error.refused:
                raise
            return None
        return pushes[0] if pushes and pushes[0].after == pull.head.sha else None

    def pulls_onto(self, branch: str) -> list[Pull]:
        """Return the open PRs whose base is this branch."""
        return list(self.api.pages(f"{self.path}/pulls", Pull, {"state": "open", "base": branch}))

    def pulls_of_commit(self, commit: str) -> Iterator[Pull]:
        """Yield the merged PR that brought a commit to the default branch, or for another commit its open PRs."""
        return self.api.pages(f"{self.path}/commits/{commit}/pulls", Pull)

    def is_protected(self, branch: str) -> bool:
        found = self.api.find(f"{self.path}/branches/{quote(branch)}", _Protection)
        return found is not None and found.protected

    def has_merged_others(self, pull: Pull) -> bool:
        """Return whether someone else's PR was lately merged into a PR's branch."""
        closed = self.api.get(f"{self.path}/pulls", list[Pull], {"state": "closed", "base": pull.head.ref})
        return any(other.merged_at and other.user.login != pull.user.login for other in closed)

    def reviews(self, number: int) -> Iterator[Review]:
        return self.api.pages(f"{self.path}/pulls/{number}/reviews", Review)

    def review_comments(self, number: int) -> Iterator[Comment]:
        return self.api.pages(f"{self.path}/pulls/{number}/comments", Comment)

    def may_write(self, login: str) -> bool:
        found = self.api.find(f"{self.path}/collaborators/{quote(login, safe='')}/permission", _Permission)
        return found is not None and found.permission in ("admin", "write")

    def open_issues(self, label: str) -> list[Issue]:
        try:
            issues = list(self.api.pages(f"{self.path}/issues", Issue, {"state": "open", "labels": label}))
        except GitHubError as error:
            if error.status != 410:  # the repository has turned issues off
                raise
            return []
        return [issue for issue in issues if not issue.is_pull]

    def issues_by(self, login: str) -> Iterator[Issue]:
        return self.api.pages(f"{self.path}/issues", Issue, {"state": "all", "creator": login})

    def open_issue(self, title: str, body: str) -> None:
        self.send("POST", "/issues", {"title": title, "body": body}, WritePriority.COMMENT)

    def commit_comments(self, commit: str) -> Iterator[CommitComment]:
        return self.api.pages(f"{self.path}/commits/{commit}/comments", CommitComment)

    def add_commit_comment(self, commit: str, body: str) -> None:
        self.send("POST", f"/commits/{commit}/comments", {"body": body}, WritePriority.COMMENT)

    def comments(self, number: int) -> Iterator[Comment]:
        return self.api.pages(f"{self.path}/issues/{number}/comments", Comment)

    def comments_since(self, moment: float) -> Iterator[Comment]:
        """Yield the comments on all issues and PRs that changed since `moment`, oldest change first."""
        seen: set[tuple[int, datetime]] = set()
        for comment in self._changed_comments(moment):
            if (comment.id, comment.updated_at) not in seen:
                seen.add((comment.id, comment.updated_at))
                yield comment

    def _changed_comments(self, moment: float) -> Iterator[Comment]:
        """Paginate by time, with duplicates. Page numbers would skip a comment if another changed meanwhile."""
        while True:
            query = {"since": timestamp(moment), "sort": "updated", "direction": "asc"}
            for count, comment in enumerate(self.api.pages(f"{self.path}/issues/comments", Comment, query), 1):
                yield comment
                if count >= PAGE_SIZE and (later := comment.updated_at.timestamp() - 1) > moment:
                    moment = later
                    break
            else:
                return

    def add_comment(self, number: int, body: str, priority: WritePriority) -> None:
        self.send("POST", f"/issues/{number}/comments", {"body": body}, priority)

    def edit_comment(self, comment: int, body: str, priority: WritePriority) -> None:
        self.send("PATCH", f"/issues/comments/{comment}", {"body": body}, priority)

    def delete_comment(self, comment: int) -> None:
        self.send("DELETE", f"/issues/comments/{comment}", None, WritePriority.COMMENT)

    def react(self, comment: int, reaction: str) -> None:
        self.send("POST", f"/issues/comments/{comment}/reactions", {"content": reaction}, WritePriority.COMMAND)

    def check_runs(self, commit: str, name: str | None = None) -> list[CheckRun]:
        """Return a commit's check runs, including superseded ones, newest first."""
        query = {"filter": "all", **({"check_name": name} if name else {})}
        runs = self.api.pages(f"{self.path}/commits/{commit}/check-runs", CheckRun, query, "check_runs")
        return sorted(runs, key=lambda run: -run.id)

    def statuses(self, commit: str) -> list[CommitStatus]:
        """Return a commit's latest status for each context."""
        return list(self.api.pages(f"{self.path}/commits/{commit}/status", CommitStatus, under="statuses"))

    def create_check(self, fields: Mapping[str, object], priority: WritePriority) -> None:
        self.send("POST", "/check-runs", fields, priority)

    def update_check(self, check: int, fields: Mapping[str, object], priority: WritePriority) -> None:
        self.send("PATCH", f"/check-runs/{check}", fields, priority)

    def set_status(self, commit: str, context: str, state: str, description: str, url: str) -> None:
        # GitHub refuses a longer description, and one with a character of four bytes.
        fitting = "".join(character for character in description if character <= "\uffff")[:140]
        status = {"context": context, "state": state, "description": fitting, "target_url": url}
        self.send("POST", f"/statuses/{commit}", status, WritePriority.VERDICT)
