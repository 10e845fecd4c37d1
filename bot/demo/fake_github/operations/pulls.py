"""Opens pull requests, and keeps them in step with their branches."""

from drperf.bot.demo.fake_github.errors import invalid
from drperf.bot.demo.fake_github.operations.events import locked
from drperf.bot.demo.fake_github.operations.issues import announce, close
from drperf.bot.demo.fake_github.state import FakeIssue, FakePull, FakeRepository


@locked
def open_pull(
    repo: FakeRepository,
    head: str,
    title: str,
    base: str = "main",
    draft: bool = False,
    body: str = "",
    user: str = "author",
) -> int:
    """Open a pull request and return its number. `head` is a pushed branch, or "owner:branch" on a fork."""
    owner, _, branch = head.rpartition(":")
    source = repo.github.repositories.get(f"{owner or repo.owner}/{repo.name}".lower())
    if source is None or repo not in (source, source.parent) or not (sha := source.branch(branch)):
        raise invalid(f"head: there is no branch {head}")
    if any((pull.head_repo, pull.head, pull.base) == (source, branch, base) for pull in repo.open_pulls):
        raise invalid(f"A pull request already exists for {source.owner}:{branch}.")
    pull = FakePull(
        repo=repo,
        number=len(repo.issues) + 1,
        author=user,
        title=title,
        body=body or None,
        head_repo=source,
        head=branch,
        head_sha=sha,
        base=base,
        base_sha=_base_tip(repo, base, branch, sha),
        draft=draft,
    )
    repo.issues[pull.number] = pull
    repo.bare.set_pull_ref(pull.number, "head", sha)
    announce(pull, "opened", user)
    return pull.number


def follow_branches(pull: FakePull, pusher: str) -> None:
    """Update, merge or close a pull request after a push to its head or base."""
    bare, head, base = pull.repo.bare, pull.head_repo.branch(pull.head), pull.repo.branch(pull.base)
    if head is None or base is None:
        close(pull, pusher)
    elif not bare.between(base, head):
        pull.merged_by, pull.merge_sha = pusher, base
        close(pull, pusher)
    elif bare.merge_base(base, head) is None:
        close(pull, pusher)
    elif head != pull.head_sha:
        before, pull.head_sha, pull.base_sha = pull.head_sha, head, base
        bare.set_pull_ref(pull.number, "head", head)
        announce(pull, "synchronize", pusher, before=before, after=head)


def retarget(pull: FakePull, user: str, base: str) -> None:
    if base == pull.base:
        return
    if pull.state == "closed":
        raise invalid("Cannot change the base branch of a closed pull request.")
    tip = _base_tip(pull.repo, base, pull.head, pull.head_sha)
    changes = {"base": {"ref": {"from": pull.base}, "sha": {"from": pull.base_sha}}}
    pull.base, pull.base_sha = base, tip
    announce(pull, "edited", user, changes=changes)


def reopen(issue: FakeIssue, user: str) -> None:
    """Reopen an issue, or a pull request that is unmerged and still has both branches."""
    pull = issue if isinstance(issue, FakePull) else None
    if pull and (pull.merged or not (pull.head_repo.branch(pull.head) and pull.repo.branch(pull.base))):
        raise invalid("state cannot be changed. The pull request was merged, or one of its branches was deleted.")
    if issue.state == "closed":
        issue.state, issue.closed_at = "open", None
        announce(issue, "reopened", user)
    if pull:
        follow_branches(pull, user)


def _base_tip(repo: FakeRepository, base: str, head: str, head_sha: str) -> str:
    """Return the tip of `base`. Refuse if `head_sha` adds no commits to it, or shares no history with it."""
    tip = repo.branch(base)
    if tip is None:
        raise invalid(f"base: there is no branch {base}")
    if not repo.bare.between(tip, head_sha):
        raise invalid(f"No commits between {base} and {head}")
    if repo.bare.merge_base(tip, head_sha) is None:
        raise invalid(f"The {head} branch has no history in common with {base}")
    return tip
