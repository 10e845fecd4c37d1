"""The stored state of open PRs: how they are stacked, and which head commits they have had."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from pydantic import Field
from sqlalchemy import bindparam, or_, select

from drperf.bot.model.github import Pull
from drperf.bot.model.stack import Watch
from drperf.bot.store.database import RepositoryQueries
from drperf.bot.store.notes import Notes
from drperf.bot.store.schema import heads, links, pulls
from drperf.perf.model.comparison import Tree
from drperf.perf.value import Value

# A PR that changes more paths than this is looked at after every push to trunk.
WATCHED_PATHS = 200
# Built once, as most webhooks need them.
_HEADS = select(heads).where(heads.c.repository == bindparam("repository"), heads.c.number == bindparam("number"))
_ADD_HEAD = heads.insert()


class PullSyncState(Value):
    """What one sync of a PR passes on to the next."""

    trees: str = Field(default="", description="Its head and base trees, to detect when they change")
    changed_at: float = 0
    histories: dict[str, int | None] = Field(default_factory=dict, description="Pinned to those trees, by runner class")
    checked: str | None = Field(default=None, description="The commit that may have an unfinished check")
    tip: Tree | None = Field(default=None, description="Its target's, when it was last needed; see `TargetBranch`")
    onto: Tree | None = Field(default=None, description="The commit that it is merged onto for measuring")
    watches_tip: Watch | None = None
    paths: tuple[str, ...] = Field(default=(), description="Some that it changes, to notice when trunk does too")
    shown_since: dict[str, float] = Field(default_factory=dict, description="When its check first showed each finding")

    @property
    def head_tree(self) -> str:
        return self.trees.partition(" ")[0]


@dataclass(frozen=True)
class Head:
    """`commit` was the head at `since`, by GitHub's clock. If `announced`, a webhook said that it became so then."""

    id: int
    commit: str
    since: float
    announced: bool


class Pulls(RepositoryQueries):
    def place(self, pull: Pull, below: Collection[int], first_commit: str) -> None:
        """Store a PR's branches, its first commit and the PRs under it."""
        values = {"base_branch": pull.base.ref, "head_branch": pull.head.ref, "first_commit": first_commit}
        with self._database.transaction():
            if not self._add(pulls, number=pull.number, memory="{}", fingerprint="", **values):
                self._update(pulls, pulls.c.number == pull.number, **values)
            self._delete(links, links.c.number == pull.number, links.c.lower.not_in(below))
            for lower in below:
                self._add(links, number=pull.number, lower=lower)

    def reconciled(self, number: int, fingerprint: str) -> None:
        """Record the fingerprint at which a PR was synced. The sweep skips the PR until that changes."""
        self._update(pulls, pulls.c.number == number, fingerprint=fingerprint)

    def forget(self, number: int) -> None:
        with self._database.transaction():
            self._delete(pulls, pulls.c.number == number)
            self._delete(links, links.c.number == number)

    def memory(self, number: int) -> PullSyncState:
        found = self._values(pulls.c.memory, pulls.c.number == number)
        return PullSyncState.model_validate_json(found[0]) if found else PullSyncState()

    def memories(self) -> dict[int, PullSyncState]:
        rows = self._database.read(self._select(pulls).with_only_columns(pulls.c.number, pulls.c.memory))
        return {row.number: PullSyncState.model_validate_json(row.memory) for row in rows}

    def remember(self, number: int, **changes: object) -> None:
        memory = self.memory(number).model_copy(update=changes)
        self._update(pulls, pulls.c.number == number, memory=memory.model_dump_json())

    def override_path_filter(self, number: int, head_tree: str) -> None:
        """Have a PR measured from now on, whatever its paths. A cancel or a push does not undo this."""
        Notes(self._database, self._repository).set(f"caught {number}", head_tree)

    def is_path_filter_overridden(self, number: int) -> bool:
        return Notes(self._database, self._repository).get(f"caught {number}") is not None

    def linked(self, numbers: Collection[int]) -> set[int]:
        """Return the PRs on either end of a stack link that involves any of these."""
        rows = self._rows(links, or_(links.c.number.in_(numbers), links.c.lower.in_(numbers)))
        return {number for row in rows for number in (row.number, row.lower)}

    def fingerprints(self, among: Collection[int] | None = None) -> dict[int, str]:
        where = [] if among is None else [pulls.c.number.in_(list(among))]
        query = self._select(pulls, *where).with_only_columns(pulls.c.number, pulls.c.fingerprint)
        return {row.number: row.fingerprint for row in self._database.read(query)}

    def with_head(self, branch: str) -> list[int]:
        return self._values(pulls.c.number, pulls.c.head_branch == branch)

    def with_base(self, branch: str) -> list[int]:
        return self._values(pulls.c.number, pulls.c.base_branch == branch)

    def starting_with(self, commits: Collection[str]) -> list[int]:
        """Return the PRs whose first own commit is one of these."""
        found: list[int] = []
        rest = iter(commits)
        while batch := list(islice(rest, 500)):
            found += self._values(pulls.c.number, pulls.c.first_commit.in_(batch))
        return found


class Heads(RepositoryQueries):
    def record(self, pull: Pull, *, announced: bool = False) -> None:
        """Record a PR's head as of `updated_at`. That is an upper bound, since comments and labels move it too."""
        number, commit, since = pull.number, pull.head.sha, pull.updated_at.timestamp()
        known = self.of(number)
        before = max((head for head in known if head.since <= since), key=lambda h: (h.since, h.id), default=None)
        if before is None or before.commit != commit:
            head = {"number": number, "commit": commit, "since": since, "announced": announced}
            self._database.write(_ADD_HEAD, {"repository": self._repository, **head})
        elif announced and before.since == since:
            self._update(heads, heads.c.id == before.id, announced=True)

    def of(self, number: int) -> list[Head]:
        rows = self._database.read(_HEADS, {"repository": self._repository, "number": number})
        return [Head(row.id, row.commit, row.since, row.announced) for row in sorted(rows, key=lambda row: row.id)]

    def pulls_at(self, commit: str) -> set[int]:
        return set(self._values(heads.c.number, heads.c.commit == commit))

    def twins_of(self, number: int) -> set[int]:
        """Return the other PRs that have ever had one of this PR's head commits."""
        commits = self._select(heads, heads.c.number == number).with_only_columns(heads.c.commit).correlate(None)
        return set(self._values(heads.c.number, heads.c.commit.in_(commits))) - {number}

    def is_new(self, commit: str) -> bool:
        """Return whether a commit has become a head only once, so that it can have no earlier check."""
        return len(self._values(heads.c.id, heads.c.commit == commit)) <= 1
