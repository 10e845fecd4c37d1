"""A repository: its refs, its conversations and checks, and what people can do to it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from bot.demo.fake_github.access import EVENT_PERMISSIONS, OTHER_APP, ROLES, FakeApp, FakeInstallation
from bot.demo.fake_github.actions import triggers
from bot.demo.fake_github.actions.runners import FakeRunner
from bot.demo.fake_github.actions.runs import FakeRun
from bot.demo.fake_github.checks import FakeCheck, FakeStatus
from bot.demo.fake_github.clone import Clone
from bot.demo.fake_github.errors import invalid, not_found
from bot.demo.fake_github.git import NO_COMMIT, BareRepository, Files
from bot.demo.fake_github.issues import FakeComment, FakeIssue
from bot.demo.fake_github.payloads import accounts, commits
from bot.demo.fake_github.pulls import FakePull, FakeReview, base_tip
from bot.demo.fake_github.webhooks import FakeEvent

if TYPE_CHECKING:
    from bot.demo.fake_github.github import FakeGitHub

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _locked(method: Callable[Concatenate[FakeRepository, _P], _T]) -> Callable[Concatenate[FakeRepository, _P], _T]:
    @wraps(method)
    def locked(self: FakeRepository, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        with self.github.lock:
            return method(self, *args, **kwargs)

    return locked


@dataclass(frozen=True)
class FakeActivity:
    """One move of a ref."""

    id: int
    ref: str
    before: str
    after: str
    user: str
    at: float


class FakeRepository:
    default_branch = "main"

    def __init__(self, github: FakeGitHub, full_name: str, private: bool, parent: FakeRepository | None = None) -> None:
        self.github = github
        self.full_name = full_name
        self.owner, self.name = full_name.split("/")
        self.private = private
        self.parent = parent
        self.id = github.next_id()
        self.created_at = github.clock()
        self.clone_url = f"http://{github.host}/{full_name}.git"
        self.html_url = f"{github.web_url}/{full_name}"
        self.url = f"{github.api_url}/repos/{full_name}"
        path = github.directory / "repositories" / f"{full_name}.git"
        self.bare: BareRepository = BareRepository(path, self.default_branch, parent.bare if parent else None)
        self.refs: dict[str, str] = {}
        self.activity: list[FakeActivity] = []
        self.roles: dict[str, str] = {}
        self.issues: dict[int, FakeIssue] = {}
        self.comments: dict[int, FakeComment] = {}
        self.checks: dict[int, FakeCheck] = {}
        self.statuses: list[FakeStatus] = []
        self.runs: list[FakeRun] = []
        self.runners: list[FakeRunner] = []
        self.variables: dict[str, str] = {}
        self.secrets: dict[str, str] = {}
        self._checks_by_sha: defaultdict[str, list[FakeCheck]] = defaultdict(list)

    @property
    def installation(self) -> FakeInstallation | None:
        found = self.github.installations.get(self.owner)
        return found if found and self.full_name in found.repositories else None

    def set_permission(self, user: str, role: str) -> None:
        if role not in ROLES:
            raise invalid(f"The role must be one of {', '.join(ROLES)}")
        self.roles[user.lower()] = role

    def role_of(self, user: str) -> str:
        role = self.roles.get(user.lower(), "none")
        return "read" if role == "none" and not self.private else role

    def emit(self, name: str, sender: str, **fields: Any) -> None:
        payload = {**fields, "repository": accounts.repository(self), "sender": accounts.user(self.github, sender)}
        installation = self.installation
        subscribed = name in self.github.app.events
        if installation and subscribed and EVENT_PERMISSIONS[name] in installation.permissions:
            reference = {"id": installation.id, "node_id": f"I_{installation.id}"}
            if not installation.suspended:
                self.github.webhooks.emit(FakeEvent(name, {**payload, "installation": reference}))
        triggers.react(self, name, payload)

    # Refs

    def branch(self, name: str) -> str | None:
        return self.refs.get(f"refs/heads/{name}")

    @property
    def trunk_sha(self) -> str:
        return self.refs[f"refs/heads/{self.default_branch}"]

    def resolve(self, revision: str) -> str | None:
        """The commit that a branch, tag, ref or SHA names."""
        if revision in self._checks_by_sha:
            return revision
        if sha := self.branch(revision):
            return sha
        return self.bare.find(revision) if re.fullmatch(r"[^\s\0~^:]+", revision) else None

    @_locked
    def clone(self, user: str) -> Clone:
        """A new working copy. Its user gets write access, unless their role was set before."""
        self.roles.setdefault(user.lower(), "write")
        return Clone(self, user)

    @_locked
    def fork(self, user: str) -> Clone:
        """A new working copy of the user's fork."""
        name = f"{user}/{self.name}"
        if name.lower() not in self.github.repositories:
            fork = self.github.repositories[name.lower()] = FakeRepository(self.github, name, self.private, parent=self)
            fork.set_permission(user, "admin")
            fork.set_ref(f"refs/heads/{self.default_branch}", self.trunk_sha, user)
        return Clone(self.github.repository(name), user)

    def push_to_trunk(self, message: str, files: Files, user: str = "maintainer") -> str:
        return self.push(self.default_branch, message, files, user)

    @_locked
    def push(self, branch: str, message: str, files: Files, user: str = "author", start: str | None = None) -> str:
        """Commit without a working copy, on top of `start`, else of the branch, else of trunk."""
        ref = f"refs/heads/{branch}"
        parent = self.resolve(start) if start else self.branch(branch) or self.branch(self.default_branch)
        if start and not parent:
            raise invalid(f"There is no commit {start}")
        sha = self.bare.write_commit(ref, parent, user, message, files)
        self.notice_push(user, self.refs | {ref: sha})
        return sha

    @_locked
    def set_ref(self, ref: str, sha: str | None, user: str = "maintainer") -> None:
        """Move or create a ref such as "refs/heads/topic", or with None delete it."""
        self.bare.git("update-ref", *([ref, sha] if sha else ["-d", ref]))
        self.notice_push(user)

    @_locked
    def notice_push(self, pusher: str, refs: Mapping[str, str] | None = None) -> None:
        """Announce each ref that moved on disk, and let the pull requests follow."""
        before, self.refs = self.refs, self.bare.refs() if refs is None else dict(refs)
        moved = {ref for ref, _ in before.items() ^ self.refs.items()}
        for ref in sorted(moved):
            old, new = before.get(ref, NO_COMMIT), self.refs.get(ref, NO_COMMIT)
            self.activity.append(FakeActivity(self.github.next_id(), ref, old, new, pusher, self.github.clock()))
            self.emit("push", pusher, **commits.push(self, ref, old, new, pusher))
        for pull in self.open_pulls + (self.parent.open_pulls if self.parent else []):
            ends = ((pull.head_repo, pull.head), (pull.repo, pull.base))
            if any(repo is self and f"refs/heads/{branch}" in moved for repo, branch in ends):
                pull.follow(pusher)

    # Issues and pull requests

    @property
    def pulls(self) -> list[FakePull]:
        return [issue for issue in list(self.issues.values()) if isinstance(issue, FakePull)]

    @property
    def open_pulls(self) -> list[FakePull]:
        return [pull for pull in self.pulls if pull.state == "open"]

    def issue(self, number: int) -> FakeIssue:
        if number not in self.issues:
            raise not_found()
        return self.issues[number]

    def pull(self, number: int) -> FakePull:
        """The live pull request: it shows later changes too."""
        pull = self.issue(number)
        if not isinstance(pull, FakePull):
            raise not_found()
        return pull

    @_locked
    def open_issue(self, title: str, labels: Iterable[str] = (), body: str = "", user: str = "maintainer") -> int:
        number = len(self.issues) + 1
        issue = FakeIssue(repo=self, number=number, author=user, title=title, body=body or None, labels=list(labels))
        if body:
            issue.check_body(body)
        self.issues[number] = issue
        issue.announce("opened", user)
        return number

    @_locked
    def open_pull(
        self, head: str, title: str, base: str = "main", draft: bool = False, body: str = "", user: str = "author"
    ) -> int:
        """`head` is a branch that was pushed already, or "owner:branch" on a fork."""
        owner, _, branch = head.rpartition(":")
        source = self.github.repositories.get(f"{owner or self.owner}/{self.name}".lower())
        if source is None or self not in (source, source.parent) or not (sha := source.branch(branch)):
            raise invalid(f"head: there is no branch {head}")
        if any((pull.head_repo, pull.head, pull.base) == (source, branch, base) for pull in self.open_pulls):
            raise invalid(f"A pull request already exists for {source.owner}:{branch}.")
        pull = FakePull(
            repo=self,
            number=len(self.issues) + 1,
            author=user,
            title=title,
            body=body or None,
            head_repo=source,
            head=branch,
            head_sha=sha,
            base=base,
            base_sha=base_tip(self, base, branch, sha),
            draft=draft,
        )
        self.issues[pull.number] = pull
        self.bare.set_pull_ref(pull.number, "head", sha)
        pull.announce("opened", user)
        return pull.number

    @_locked
    def comment(self, number: int, user: str, body: str) -> FakeComment:
        return self.issue(number).add_comment(user, body)

    @_locked
    def edit_comment(self, comment_id: int, body: str, user: str | None = None) -> None:
        self.comments[comment_id].edit(user or self.comments[comment_id].author, body)

    @_locked
    def delete_comment(self, comment_id: int, user: str = "maintainer") -> None:
        self.comments[comment_id].delete(user)

    def approve(self, number: int, user: str) -> FakeReview:
        return self.review(number, user, "APPROVED")

    @_locked
    def review(self, number: int, user: str, state: str, body: str = "") -> FakeReview:
        """`state` is APPROVED, CHANGES_REQUESTED or COMMENTED."""
        return self.pull(number).review(user, state, body)

    @_locked
    def label(self, number: int, name: str, user: str = "maintainer") -> None:
        self.issue(number).set_label(user, name, True)

    @_locked
    def unlabel(self, number: int, name: str, user: str = "maintainer") -> None:
        self.issue(number).set_label(user, name, False)

    @_locked
    def set_draft(self, number: int, draft: bool) -> None:
        self.pull(number).set_draft(self.pull(number).author, draft)

    @_locked
    def retarget(self, number: int, base: str) -> None:
        self.pull(number).retarget(self.pull(number).author, base)

    @_locked
    def close(self, number: int, user: str = "maintainer") -> None:
        self.issue(number).close(user)

    @_locked
    def reopen(self, number: int, user: str = "maintainer") -> None:
        self.issue(number).reopen(user)

    @_locked
    def merge(self, number: int, user: str = "maintainer") -> str:
        """Press the merge button, which makes a merge commit on the pull request's base."""
        pull = self.pull(number)
        sha = self._merge_onto(self.refs[f"refs/heads/{pull.base}"], pull)
        self.set_ref(f"refs/heads/{pull.base}", sha, user)
        return sha

    @_locked
    def enqueue(self, numbers: Sequence[int], user: str = "maintainer") -> str:
        """Queue pull requests for merging. Each gets a group on top of the one before; the last SHA is returned."""
        base = self.pull(numbers[0]).base
        tip = self.refs[f"refs/heads/{base}"]
        for number in numbers:
            below, tip = tip, self._merge_onto(tip, self.pull(number))
            ref = f"refs/heads/gh-readonly-queue/{base}/pr-{number}-{below}"
            self.set_ref(ref, tip, "github-merge-queue[bot]")
            group = {"head_sha": tip, "head_ref": ref, "base_sha": below, "base_ref": f"refs/heads/{base}"}
            head_commit = commits.simple_commit(self.bare.commit(tip))
            self.emit("merge_group", user, action="checks_requested", merge_group={**group, "head_commit": head_commit})
        return tip

    def _merge_onto(self, tip: str, pull: FakePull) -> str:
        message = f"Merge pull request #{pull.number} from {pull.head_repo.owner}/{pull.head}\n\n{pull.title}"
        sha = self.bare.merge(tip, pull.head_sha, message) if pull.state == "open" else None
        if sha is None:
            raise invalid(f"Pull request #{pull.number} is not mergeable")
        return sha

    # Checks

    def checks_on(self, sha: str) -> list[FakeCheck]:
        """Every App's check runs on a commit, oldest first."""
        return list(self._checks_by_sha.get(sha, ()))

    @_locked
    def create_check(self, app: FakeApp, sha: str, fields: Mapping[str, Any], run_id: int | None = None) -> FakeCheck:
        if self.resolve(sha) != sha:
            raise invalid(f"No commit found for SHA: {sha}")
        check = FakeCheck(self, app, self.github.next_id(), sha, fields["name"], run_id)
        completed = check.update(fields)
        self.checks[check.id] = check
        self._checks_by_sha[sha].append(check)
        check.announce("created", app.login)
        if completed:
            check.announce("completed", app.login)
        return check

    def add_check(self, sha: str, name: str, conclusion: str | None, app: FakeApp = OTHER_APP) -> FakeCheck:
        """Another App's check; with no conclusion it is in progress."""
        outcome = {"conclusion": conclusion} if conclusion else {"status": "in_progress"}
        return self.create_check(app, sha, {"name": name, **outcome})

    @_locked
    def add_status(self, sha: str, context: str, state: str) -> None:
        self.statuses.append(FakeStatus(self.github.next_id(), sha, context, state, self.github.clock()))

    @_locked
    def rerequest(self, check_id: int, user: str, *, suite: bool = False) -> None:
        """Press "Re-run" on a check, or with `suite` "Re-run all checks"."""
        check = self.checks[check_id]
        check.rerequest_suite(user) if suite else check.rerequest(user)

    @_locked
    def press(self, check_id: int, identifier: str, user: str) -> None:
        """Press one of a check's own buttons."""
        check = self.checks[check_id]
        if all(button["identifier"] != identifier for button in check.actions):
            raise not_found()
        check.announce("requested_action", user, requested_action={"identifier": identifier})

    # Actions

    @property
    def listed_runs(self) -> list[FakeRun]:
        return [run for run in self.runs if run.listed_at <= self.github.clock()]

    def run(self, run_id: int) -> FakeRun:
        for run in self.runs:
            if run.id == run_id:
                return run
        raise not_found()

    @_locked
    def dispatch(
        self, workflow: str, inputs: Mapping[str, Any], ref: str = "main", user: str = "maintainer"
    ) -> FakeRun:
        """Press "Run workflow"; `workflow` is a file name such as "benchmark.yml"."""
        return triggers.dispatch(self, workflow, ref, inputs, user)

    @_locked
    def add_runner(self, labels: Iterable[str], online: bool = True) -> FakeRunner:
        self.runners.append(FakeRunner(self.github.next_id(), f"runner-{len(self.runners) + 1}", list(labels), online))
        return self.runners[-1]
