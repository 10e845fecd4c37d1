"""What people and other Apps do to a repository, as methods for tests to call."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import cast

from drperf.bot.demo.fake_github.access import ROLES, FakeApp
from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.errors import invalid, not_found
from drperf.bot.demo.fake_github.git import Files
from drperf.bot.demo.fake_github.operations import checks, issues, pulls, refs
from drperf.bot.demo.fake_github.operations.events import emit, locked
from drperf.bot.demo.fake_github.payloads import commits, conversations
from drperf.bot.demo.fake_github.state import FakeCheck, FakeComment, FakeIssue, FakePull
from drperf.bot.demo.fake_github.values import FakeReview, Json
from tests.fake_github import payloads
from tests.fake_github.actions.repository import ActionsRepository
from tests.fake_github.clone import Clone
from tests.fake_github.merges import FakeMergeGroup, MergeMethod, merge_onto
from tests.fake_github.payloads import FakeStatus

OTHER_APP = FakeApp(9001, "other-ci")
_QUEUE = "github-merge-queue[bot]"


class ScriptedRepository(ActionsRepository):
    push = refs.push
    notice_push = refs.notice_push
    open_pull = pulls.open_pull
    create_check = checks.create_check
    # GitHub's docs say "read", and its users report "write".
    access_to_comment_on_commits = "read"

    @cached_property
    def commit_comments(self) -> dict[str, list[Json]]:
        return defaultdict(list)

    def set_permission(self, user: str, role: str) -> None:
        if role not in ROLES:
            raise invalid(f"The role must be one of {', '.join(ROLES)}")
        self.roles[user.lower()] = role

    # Refs

    @locked
    def clone(self, user: str) -> Clone:
        """Return a new working copy. Its user gets write access, unless their role was set before."""
        self.roles.setdefault(user.lower(), "write")
        return Clone(self, user)

    @locked
    def fork(self, user: str) -> Clone:
        """Return a new working copy of the user's fork, which is created on first use."""
        name = f"{user}/{self.name}"
        if name.lower() not in self.github.repositories:
            fork = self.github.repositories[name.lower()] = ScriptedRepository(
                self.github, name, self.private, parent=self
            )
            fork.set_permission(user, "admin")
            fork.set_ref(f"refs/heads/{self.default_branch}", self.trunk_sha, user)
        return Clone(self.github.repository(name), user)

    def push_to_trunk(self, message: str, files: Files, user: str = "maintainer") -> str:
        return self.push(self.default_branch, message, files, user)

    @locked
    def set_ref(self, ref: str, sha: str | None, user: str = "maintainer") -> None:
        """Move or create a ref such as "refs/heads/topic", or with None delete it."""
        self.bare.git("update-ref", *([ref, sha] if sha else ["-d", ref]))
        self.notice_push(user)

    # Issues and pull requests

    @locked
    def open_issue(self, title: str, labels: Iterable[str] = (), body: str = "", user: str = "maintainer") -> int:
        number = len(self.issues) + 1
        issue = FakeIssue(repo=self, number=number, author=user, title=title, body=body or None, labels=list(labels))
        if body:
            issues.validate_body(issue, body)
        self.issues[number] = issue
        issues.announce(issue, "opened", user)
        return number

    @locked
    def comment(self, number: int, user: str, body: str) -> FakeComment:
        return issues.add_comment(self.issue(number), user, body)

    @locked
    def edit_comment(self, comment_id: int, body: str, user: str | None = None) -> None:
        issues.edit_comment(self.comments[comment_id], user or self.comments[comment_id].author, body)

    @locked
    def delete_comment(self, comment_id: int, user: str = "maintainer") -> None:
        issues.delete_comment(self.comments[comment_id], user)

    def approve(self, number: int, user: str) -> FakeReview:
        return self.review(number, user, "APPROVED")

    @locked
    def review(self, number: int, user: str, state: str, body: str = "", on_diff: str = "") -> FakeReview:
        """Submit a review. `state` is APPROVED, CHANGES_REQUESTED or COMMENTED."""
        pull = self.pull(number)
        if user == pull.author and state != "COMMENTED":
            raise invalid("Can not approve or request changes on your own pull request")
        review = FakeReview(self.github.next_id(), user, state, body, pull.head_sha, self.github.clock(), on_diff)
        pull.reviews.append(review)
        pull.touch()
        payload = conversations.review(pull, review) | {"state": state.lower()}
        summary = conversations.pull_summary(pull)
        emit(self, "pull_request_review", user, action="submitted", review=payload, pull_request=summary)
        if on_diff:
            comment = payloads.review_comment(pull, review)
            emit(self, "pull_request_review_comment", user, action="created", comment=comment, pull_request=summary)
        return review

    @locked
    def edit(self, number: int, user: str, *, title: str | None = None, body: str | None = None) -> None:
        issues.edit(self.issue(number), user, title=title, body=body)

    @locked
    def label(self, number: int, name: str, user: str = "maintainer") -> None:
        issue = self.issue(number)
        if name not in issue.labels:
            issue.labels = [*issue.labels, name]
            issues.announce(issue, "labeled", user, label=conversations.label(self, name))

    @locked
    def unlabel(self, number: int, name: str, user: str = "maintainer") -> None:
        issue = self.issue(number)
        if name in issue.labels:
            issue.labels = [label for label in issue.labels if label != name]
            issues.announce(issue, "unlabeled", user, label=conversations.label(self, name))

    @locked
    def set_draft(self, number: int, draft: bool) -> None:
        pull = self.pull(number)
        if draft != pull.draft:
            pull.draft = draft
            issues.announce(pull, "converted_to_draft" if draft else "ready_for_review", pull.author)

    @locked
    def retarget(self, number: int, base: str) -> None:
        pulls.retarget(self.pull(number), self.pull(number).author, base)

    @locked
    def close(self, number: int, user: str = "maintainer") -> None:
        issues.close(self.issue(number), user)

    @locked
    def reopen(self, number: int, user: str = "maintainer") -> None:
        pulls.reopen(self.issue(number), user)

    @locked
    def merge(
        self, number: int, user: str = "maintainer", *, method: MergeMethod = "merge", delete_branch: bool = False
    ) -> str:
        """Press the merge button. Deleting the branch retargets the pull requests on it, as on GitHub."""
        pull = self.pull(number)
        sha = merge_onto(self.refs[f"refs/heads/{pull.base}"], pull, method)
        self.set_ref(f"refs/heads/{pull.base}", sha, user)
        self._mark_merged(pull, sha, user, delete_branch)
        return sha

    def _mark_merged(self, pull: FakePull, sha: str, user: str, delete_branch: bool) -> None:
        if pull.state == "open":  # a merge commit has closed it already
            pull.merged_by, pull.merge_sha = user, sha
            issues.close(pull, user)
        if delete_branch and pull.head_repo is self:
            for above in self.open_pulls:
                if above.base == pull.head and self.bare.between(self.refs[f"refs/heads/{pull.base}"], above.head_sha):
                    pulls.retarget(above, user, pull.base)
            self.set_ref(f"refs/heads/{pull.head}", None, user)

    # The merge queue

    @cached_property
    def queue(self) -> list[FakeMergeGroup]:
        """The merge groups, each built on the one before."""
        return []

    @locked
    def enqueue(self, numbers: Sequence[int], user: str = "maintainer", *, method: MergeMethod = "merge") -> str:
        """Add pull requests to the merge queue, each on top of the one before. Return the last group's SHA."""
        tip = self.refs[f"refs/heads/{self.pull(numbers[0]).base}"]
        for pull in map(self.pull, numbers):
            below, tip = tip, merge_onto(tip, pull, method)
            group = FakeMergeGroup(pull, pull.head_sha, pull.base, below, tip)
            self.queue.append(group)
            self.set_ref(group.ref, tip, _QUEUE)
            self._announce_group(group, user, action="checks_requested")
        return tip

    @locked
    def land_group(self, sha: str, *, delete_branch: bool = False) -> None:
        """Move the base to a group's commit, which merges its pull request and those ahead of it."""
        groups = self.queue[: [group.sha for group in self.queue].index(sha) + 1]
        if self.branch(groups[0].base) != groups[0].base_sha or not all(group.is_current for group in groups):
            raise invalid("The merge group is out of date")
        self.set_ref(f"refs/heads/{groups[0].base}", sha, _QUEUE)
        for group in groups:
            self._mark_merged(group.pull, group.sha, _QUEUE, delete_branch)
            self._destroy_group(group, "merged")

    @locked
    def drop_group(self, sha: str) -> None:
        """Take a group out of the queue, and those that were built on it."""
        for group in self.queue[[group.sha for group in self.queue].index(sha) :]:
            self._destroy_group(group, "dequeued" if group.sha == sha else "invalidated")

    def _destroy_group(self, group: FakeMergeGroup, reason: str) -> None:
        self.queue.remove(group)
        self.set_ref(group.ref, None, _QUEUE)
        self._announce_group(group, _QUEUE, action="destroyed", reason=reason)

    def _announce_group(self, group: FakeMergeGroup, user: str, **fields: str) -> None:
        head = {"head_sha": group.sha, "head_ref": group.ref}
        base = {"base_sha": group.base_sha, "base_ref": f"refs/heads/{group.base}"}
        head_commit = commits.simple_commit(self.bare.commit(group.sha))
        emit(self, "merge_group", user, **fields, merge_group={**head, **base, "head_commit": head_commit})

    # Checks

    @cached_property
    def protected_branches(self) -> set[str]:
        return set()

    @cached_property
    def statuses(self) -> list[FakeStatus]:
        return []

    def add_check(self, sha: str, name: str, conclusion: str | None, app: FakeApp = OTHER_APP) -> FakeCheck:
        """Add another App's check run. With no conclusion it is in progress."""
        outcome = {"conclusion": conclusion} if conclusion else {"status": "in_progress"}
        return self.create_check(app, sha, {"name": name, **outcome})

    @locked
    def add_status(self, sha: str, context: str, state: str) -> None:
        self.statuses.append(FakeStatus(self.github.next_id(), sha, context, state, self.github.clock()))

    @locked
    def rerequest(self, check_id: int, user: str, *, suite: bool = False) -> None:
        """Press "Re-run" on a check, or with `suite` "Re-run all checks"."""
        check = self.checks[check_id]
        if not suite:
            if check.status != "completed":
                raise invalid("This check run is not rerequestable")
            checks.announce(check, "rerequested", user)
        elif check.app is self.github.app:
            emit(self, "check_suite", user, action="rerequested", check_suite=payloads.check_suite(check))

    @locked
    def press(self, check_id: int, identifier: str, user: str) -> None:
        """Press one of a check's own buttons."""
        check = self.checks[check_id]
        if all(button["identifier"] != identifier for button in check.actions):
            raise not_found()
        checks.announce(check, "requested_action", user, requested_action={"identifier": identifier})


def current_repository(scope: str = "metadata", level: str = "read", *, role: str | None = None) -> ScriptedRepository:
    """Return the request's repository if the caller may use it, as `call.repository` does."""
    return cast(ScriptedRepository, call.repository(scope, level, role=role))


def rename(repo: ScriptedRepository, name: str) -> None:
    """Rename a repository. As on GitHub, git still serves the old name, and the API redirects from it."""
    github, old, new = repo.github, repo.full_name, f"{repo.owner}/{name}"
    with github.lock:
        if installation := repo.installation:
            installation.repositories ^= {old, new}
        github.repositories[new.lower()] = repo
        repo.name, repo.full_name = name, new
        repo.clone_url, repo.html_url, repo.url = (
            url.replace(old, new) for url in (repo.clone_url, repo.html_url, repo.url)
        )
