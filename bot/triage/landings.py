"""Finds landings and reverts on trunk, so that a PR's own earlier landing cannot excuse its failures."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from drperf.bot.model.ghstack_marks import pull_in_trailer

# The messages of `git revert` and of GitHub's Revert button.
_REVERTS = re.compile(
    r"This reverts commit ([0-9a-f]{7,40})|(?:^Reverts [\w./-]*#|^Merge pull request \S+ from \S+/revert-)(\d{1,9})\b",
    re.MULTILINE,
)
_NAMES_PULL = re.compile(r"\(#(\d{1,9})\)$|^Merge pull request #(\d{1,9})\b")


@dataclass(frozen=True)
class Commit:
    sha: str
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0].strip()

    @property
    def title(self) -> str:
        """The title of the PR that this commit landed. A merge commit has it in its body."""
        merged = self.subject.startswith("Merge pull request #")
        line = self.message.partition("\n")[2].strip().partition("\n")[0] if merged else self.subject
        return _NAMES_PULL.sub("", line).strip()

    @cached_property
    def pull(self) -> int | None:
        named = _NAMES_PULL.search(self.subject)
        return pull_in_trailer(self.message) or (int(named[1] or named[2]) if named else None)


@dataclass(frozen=True)
class TrunkHistory:
    """Trunk's commits, oldest first. `own` ones contain this PR's change; `reverted` ones, a later-reverted change."""

    commits: tuple[str, ...]
    own: frozenset[str]
    reverted: frozenset[str]


def trunk_history(commits: Sequence[Commit], numbers: Collection[int], title: str) -> TrunkHistory:
    """Mark trunk's commits for a PR. `numbers` are it and the PRs under it; a reland is recognised by its title."""
    shas = [commit.sha for commit in commits]
    ends: dict[int, int] = {}
    for index, commit in enumerate(commits):
        for sha, number in _REVERTS.findall(commit.message):
            targets = [i for i in range(index) if (shas[i].startswith(sha) if sha else commits[i].pull == int(number))]
            if targets:
                ends.setdefault(targets[-1], index)
    own: set[str] = set()
    for index, commit in enumerate(commits):
        relanded = index in ends and bool(commit.title) and commit.title.lower() in title.lower()
        if relanded or (index not in ends.values() and commit.pull in numbers):
            own.update(shas[index : ends.get(index)])
    reverted = {sha for start, end in ends.items() for sha in shas[start:end]}
    return TrunkHistory(tuple(shas), frozenset(own), frozenset(reverted))
