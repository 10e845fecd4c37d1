"""Makes the tree that merging a change would give. It writes objects, and moves no ref. Needs git 2.38."""

import logging

from drperf.perf.errors import InputError
from drperf.perf.git import Git, GitError
from drperf.perf.model.comparison import Comparison, Merge

_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "drperf"), ("EMAIL", "drperf"), ("DATE", "946684800 +0000"))
}
_CONFLICT, _UNKNOWN_OPTION = 1, 129


def merged_tree(git: Git, merge: Merge) -> str | None:
    """Return the merged tree, or None if git cannot make it without a person's help."""

    def commit_of(commit: str, *parent: str) -> str:
        return git.run("commit-tree", "--no-gpg-sign", *parent, "-m", "merge", f"{commit}^{{tree}}", env=_IDENTITY)

    # New commits give the merge exactly this base, with no need for the history in between.
    base = commit_of(merge.base)
    try:
        return git.run("merge-tree", "--write-tree", *(commit_of(c, "-p", base) for c in (merge.onto, merge.head)))
    except GitError as error:
        if error.status == _UNKNOWN_OPTION:
            logging.getLogger(__name__).warning("This git is older than 2.38, so every merge counts as a conflict.")
        if error.status in (_CONFLICT, _UNKNOWN_OPTION):
            return None
        raise


def make_merged_trees(git: Git, comparison: Comparison) -> None:
    """Make those of a comparison's trees that no commit has, and that the repository still lacks."""
    for tree in comparison.trees:
        if tree.merge and git.ask("cat-file", "-e", tree.tree) is None and merged_tree(git, tree.merge) != tree.tree:
            raise InputError("This git does not merge the PR as the server's did. Install git 2.38 or newer.")
