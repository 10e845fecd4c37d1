"""Which of trunk's commits may speak for trunk. One that holds this PR's own earlier landing may not."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from drperf.bot.model.ghstack_marks import pull_in_trailer

# As git, and as GitHub's Revert button, word it.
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
        """Of the PR that it landed. A merge commit has it in its body."""
        merged = self.subject.startswith("Merge pull request #")
        line = self.message.partition("\n")[2].strip().partition("\n")[0] if merged else self.subject
        return _NAMES_PULL.sub("", line).strip()

    @cached_property
    def pull(self) -> int | None:
        named = _NAMES_PULL.search(self.subject)
        return pull_in_trailer(self.message) or (int(named[1] or named[2]) if named else None)


@dataclass(frozen=True)
class TrunkLine:
    """Trunk's commits, oldest first. `reverted` ones held a change that was taken back; `own` ones, this PR's."""

    commits: tuple[str, ...]
    own: frozenset[str]
    reverted: frozenset[str]


def line_of(commits: Sequence[Commit], numbers: Collection[int], title: str) -> TrunkLine:
    """`numbers` are the PR and those under it. A PR that lands a change again is known by quoting its title."""
    shas = [commit.sha for commit in commits]
    ends: dict[int, int] = {}
    for at, commit in enumerate(commits):
        for sha, number in _REVERTS.findall(commit.message):
            earlier = (
                i for i in reversed(range(at)) if (shas[i].startswith(sha) if sha else commits[i].pull == int(number))
            )
            if (start := next(earlier, None)) is not None:
                ends.setdefault(start, at)
    own: set[str] = set()
    for at, commit in enumerate(commits):
        relanded = at in ends and bool(commit.title) and commit.title.lower() in title.lower()
        if relanded or (at not in ends.values() and commit.pull in numbers):
            own.update(shas[at : ends.get(at)])
    reverted = {sha for start, end in ends.items() for sha in shas[start:end]}
    return TrunkLine(tuple(shas), frozenset(own), frozenset(reverted))
