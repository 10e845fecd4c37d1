"""The commits behind a comparison's trees."""

import re
from collections.abc import Mapping
from functools import cached_property

from drperf.perf.git import Git
from drperf.perf.model.comparison import Comparison, Tree

_RECENT = 5000
_MOST_COMMITS_OF_A_TREE = 8


def split_range(text: str) -> list[str]:
    """Split `GOOD..BAD` into its two refs, either of which may be empty. Any other text is one ref."""
    return re.split(r"\.\.\.?", text, maxsplit=1)


def commits_between(git: Git, first: str, last: str) -> list[Tree]:
    """The commits from an ancestor to `last`, each a parent of the next. A first parent is taken where one will do."""
    options = ("--no-commit-header", "--format=%H %T %P%x00%s")
    lines = [
        *git.run("rev-list", *options, "--ancestry-path", f"{first}..{last}").split("\n"),
        git.run("rev-list", *options, "--max-count=1", first),
    ]
    rows = ((about.split(), title) for about, _, title in (line.partition("\0") for line in lines if line))
    known = {
        commit: (Tree(tree=tree, commit=commit, title=title[:200]), parents) for (commit, tree, *parents), title in rows
    }
    chain = [last]
    while chain[-1] != first:
        chain.append(next(parent for parent in known[chain[-1]][1] if parent in known))
    return [known[commit][0] for commit in reversed(chain)]


class CommitHistory:
    def __init__(self, git: Git, comparison: Comparison, parts: Mapping[str, str] | None = None) -> None:
        self.git = git
        self.parts = {} if parts is None else parts
        """The parent's tree of each tree that has only some of a commit's hunks."""
        self._comparison = comparison

    def baseline(self, tree: str) -> str:
        """The comparison's merge base, or the tree itself if it is measured alone."""
        return self._comparison.pairs[0].merge_base if self._comparison.pairs else tree

    def commits(self, tree: str) -> list[str]:
        """The commits with this tree, the comparison's own first. ghstack makes several, and CI builds only one."""
        named = [each.commit for each in self._comparison.trees if each.tree == tree and each.commit]
        return list(dict.fromkeys((*named, *self._recent.get(tree, ()))))[:_MOST_COMMITS_OF_A_TREE]

    def distance(self, built: str, tree: str) -> str:
        """How far the tree is from that commit, as in `2 commits ahead`."""
        commits = self.commits(tree)
        counts = []
        for commit in commits or ["HEAD"]:
            if self.git.merge_base(built, commit):
                counted = self.git.run("rev-list", "--left-right", "--count", f"{built}...{commit}")
                counts.append([int(count) for count in counted.split()])
        if not counts:
            return "an unknown number of commits away"
        behind, ahead = min(counts, key=sum)
        words = f"{ahead} commit{'s' * (ahead != 1)} ahead" + (f" and {behind} behind" if behind else "")
        return words if commits else f"{words}, with uncommitted changes"

    @cached_property
    def _recent(self) -> dict[str, list[str]]:
        named = (each.commit for each in self._comparison.trees if each.commit)
        options = ("--no-commit-header", "--format=%H %T", f"--max-count={_RECENT}", "--ignore-missing", "--all")
        found: dict[str, list[str]] = {}
        for line in (self.git.ask("rev-list", *options, *named) or "").splitlines():
            commit, tree = line.split()
            found.setdefault(tree, []).append(commit)
        return found
