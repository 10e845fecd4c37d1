"""The commits that GitHub's three merge methods make. None of these functions moves a ref."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from drperf.bot.demo.fake_github.errors import CommandFailed, invalid
from drperf.bot.demo.fake_github.git import BareRepository
from drperf.bot.demo.fake_github.state import FakePull

MergeMethod = Literal["merge", "squash", "rebase"]


@dataclass(frozen=True)
class FakeMergeGroup:
    """A queued pull request, whose head was `head_sha`, merged onto `base_sha` as the commit `sha`."""

    pull: FakePull
    head_sha: str
    base: str
    base_sha: str
    sha: str

    @property
    def ref(self) -> str:
        return f"refs/heads/gh-readonly-queue/{self.base}/pr-{self.pull.number}-{self.base_sha}"

    @property
    def is_current(self) -> bool:
        pull = self.pull
        return (pull.state, pull.draft, pull.head_sha, pull.base) == ("open", False, self.head_sha, self.base)


def merge_onto(tip: str, pull: FakePull, method: MergeMethod) -> str:
    """Return the commit that `tip` becomes when the pull request is merged. Refuse a conflict or a draft."""
    bare, sha = pull.repo.bare, None
    if pull.state == "open" and not pull.draft and (tree := merged_tree(bare, tip, pull.head_sha)):
        if method == "merge":
            message = f"Merge pull request #{pull.number} from {pull.head_repo.owner}/{pull.head}\n\n{pull.title}"
            sha = _commit(bare, tree, message, tip, pull.head_sha)
        elif method == "squash":
            sha = _commit(bare, tree, f"{pull.title} (#{pull.number})", tip)
        else:
            sha = _rebase(bare, tip, pull.head_sha)
    if sha is None:
        raise invalid(f"Pull request #{pull.number} is not mergeable")
    return sha


def borrowing(path: Path, lender: Path) -> BareRepository:
    """Return a new repository that reads another's objects, and keeps its own to itself."""
    bare = BareRepository(path, "main")
    (path / "objects/info").mkdir()
    (path / "objects/info/alternates").write_text(f"{lender / 'objects'}\n")
    return bare


def merged_tree(bare: BareRepository, one: str, other: str) -> str | None:
    """Return the tree of two commits' merge, or None on a conflict."""
    try:
        return bare.git("merge-tree", "--write-tree", one, other).decode().strip()
    except CommandFailed:
        return None


def picked_tree(bare: BareRepository, onto: str, base: str, head: str) -> str | None:
    """Return the tree `onto` with the change from the commit `base` to its descendant `head`, or None on a conflict."""
    # git before 2.40 takes no --merge-base, so a commit is made that has the wanted one.
    return merged_tree(bare, _commit(bare, onto, "Stands for the target", base), head)


def _rebase(bare: BareRepository, tip: str, head: str) -> str | None:
    """Leaves out merge commits, and those whose change is there already."""
    for commit in bare.between(tip, head):
        if len(commit.parents) == 1:
            before = bare.commit(tip).tree
            if (tree := picked_tree(bare, before, commit.parents[0], commit.sha)) is None:
                return None
            if tree != before:
                tip = _commit(bare, tree, commit.message, tip)
    return tip


def _commit(bare: BareRepository, tree: str, message: str, *parents: str) -> str:
    identity = ("-c", "user.name=GitHub", "-c", "user.email=noreply@example.com")
    options = (word for parent in parents for word in ("-p", parent))
    return bare.git(*identity, "commit-tree", tree, *options, "-m", message).decode().strip()
