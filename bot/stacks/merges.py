"""What merging a PR would bring: the merged trees, and the part of its change that its target has already."""

from collections.abc import Iterable, Sequence

from drperf.bot.model.stack import MergedTrees, StackEntry
from drperf.perf.git import Git
from drperf.perf.merges import merged_tree
from drperf.perf.model.comparison import Merge, Tree
from drperf.perf.value import digest

_MAX_PATHS = 1000


def merged_onto(git: Git, entries: Iterable[StackEntry], onto: Tree) -> dict[int, MergedTrees]:
    """Return each PR's base and head as they are when merged onto a commit. A PR with a conflict is left out."""
    found = {}
    for entry in entries:
        assert entry.base and entry.merge_base
        base, head = (_merged(git, entry.merge_base, onto, tree) for tree in (entry.base, entry.head))
        if base and head:
            found[entry.number] = MergedTrees(base, head)
    return found


def landed_part(git: Git, root: Tree, head: Tree, target: Tree) -> str:
    """Return a hash of what the target already has of the change from `root` to `head`, or "" if it has none of it.

    A squash merge, a rebase merge and a cherry-pick all bring a change there without moving the merge base.
    """
    if root.tree == target.tree:
        return ""
    own = {change.path: change.new for change in git.changes(root.tree, head.tree)}
    shared = {change.path: change.new for change in git.changes(root.tree, target.tree) if change.path in own}
    landed = [path for path, there in shared.items() if there == own[path]]
    if edited := [path for path, there in shared.items() if there != own[path]][:_MAX_PATHS]:
        if merged := _merged(git, root, target, head):
            landed += _sizes(git, root.tree, head.tree, edited) ^ _sizes(git, target.tree, merged.tree, edited)
        else:
            versions = git.run("log", "--format=", "--raw", "--no-abbrev", "--no-renames", _span(root, head))
            landed += [path for path in edited if (there := shared[path]) and there.id in versions]
    return digest(sorted(landed)) if landed else ""


def _span(root: Tree, head: Tree) -> str:
    return f"{root.commit}..{head.commit}"


def _merged(git: Git, root: Tree, onto: Tree, head: Tree) -> Tree | None:
    if head.tree == root.tree:
        return onto
    assert root.commit and onto.commit and head.commit
    merge = Merge(base=root.commit, onto=onto.commit, head=head.commit)
    tree = merged_tree(git, merge)
    return Tree(tree=tree, pr=head.pr, title=head.title, merge=merge) if tree else None


def _sizes(git: Git, old: str, new: str, paths: Sequence[str]) -> set[str]:
    """Return, for each of these files that differs, its name and the numbers of lines added and removed."""
    options = ("diff-tree", "-r", "-z", "--numstat", "--no-renames", old, new, "--", *paths)
    return set(git.run(*options, env={"GIT_LITERAL_PATHSPECS": "1"}).split("\0"))
