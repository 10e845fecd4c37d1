"""Finds a PR's place in its stack: its base, its merge base with trunk, and the open PRs under it."""

import re
from collections.abc import Iterable
from dataclasses import replace

from drperf.bot.github.repository import Repository
from drperf.bot.model.ghstack_marks import folder_of, listed_under, orig_branch, pull_in_trailer
from drperf.bot.model.github import Pull
from drperf.bot.model.stack import MAX_DEPTH, StackEntry
from drperf.bot.stacks.merges import landed_part
from drperf.bot.stacks.mirror import Mirror
from drperf.perf.git import GitError
from drperf.perf.model.comparison import Tree

_LONG_LIVED = re.compile(r"main|master|trunk|dev|develop|development|staging|stable|next|nightly|releases?([/-].+)?")


class StackResolver:
    """Resolves PRs to stack entries, reading and fetching each PR only once. Trunk must be fetched already."""

    def __init__(self, repository: Repository, mirror: Mirror, trunk: str) -> None:
        self._repository = repository
        self._mirror = mirror
        self._trunk = trunk
        self._pulls: dict[int, Pull | None] = {}
        self._entries: dict[int, StackEntry] = {}
        self._fetched = {f"refs/heads/{trunk}"}

    def pull(self, number: int) -> Pull | None:
        if number not in self._pulls:
            self._pulls[number] = self._repository.pull(number)
        return self._pulls[number]

    def open_pull(self, number: int) -> Pull | None:
        pull = self.pull(number)
        return pull if pull and pull.open else None

    def fetch(self, numbers: Iterable[int]) -> None:
        """Fetch the branches of several PRs at once."""
        refs = set()
        for pull in filter(None, map(self.open_pull, numbers)):
            base, head = _refs(pull)
            if head not in self._fetched and not head.endswith("/") and self._mirror.has(head, pull.head.sha):
                self._fetched.add(head)
            refs |= {base, head}
        self._mirror.fetch(refs - self._fetched)
        self._fetched |= refs

    def entry(self, pull: Pull) -> StackEntry:
        if pull.number not in self._entries:
            self._pulls.setdefault(pull.number, pull)
            self.fetch([pull.number])
            self._entries[pull.number] = self._with_target(self._locate(pull))
        return self._entries[pull.number]

    def up_to(self, pull: Pull) -> list[StackEntry]:
        """Return the PR and every open PR that would land with it, bottom first."""
        top = self.entry(pull)
        self.fetch(top.below)
        return [*(self.entry(lower) for number in top.below if (lower := self.open_pull(number))), top]

    def _with_target(self, entry: StackEntry) -> StackEntry:
        bottom = (entry.below and self.pull(entry.below[0])) or entry.pull
        self.fetch([bottom.number])
        branch = self._trunk if folder_of(bottom.base.ref) else bottom.base.ref
        target, root = self._tree(self._mirror.branch(branch)) or entry.merge_base, entry.merge_base
        landed = landed_part(self._mirror.git, root, entry.head, target) if root and target else ""
        return replace(entry, target=target, landed=landed)

    def _locate(self, pull: Pull) -> StackEntry:
        git = self._mirror.git
        if git.commit(pull.head.sha) is None:
            raise GitError(f"The head of #{pull.number}, {pull.head.sha[:12]}, cannot be fetched yet. Try again.")
        head = Tree(tree=self._mirror.tree(pull.head.sha), commit=pull.head.sha, pr=pull.number, title=pull.title)
        base = self._tree(git.merge_base(f"refs/heads/{pull.base.ref}", pull.head.sha))
        if branch := orig_branch(pull):
            return self._locate_ghstack(pull, head, base, self._mirror.branch(branch))
        lower = self._below_by_branches(pull)
        self.fetch(one.number for one in lower)
        root = self._tree(git.merge_base(f"refs/heads/{lower[0].base.ref}", pull.head.sha)) if lower else base
        return StackEntry(pull, head, base, root, tuple(one.number for one in lower))

    def _locate_ghstack(self, pull: Pull, head: Tree, base: Tree | None, orig: str | None) -> StackEntry:
        git, trunk = self._mirror.git, f"refs/heads/{self._trunk}"
        classic = pull.base.ref.endswith("/base") and folder_of(pull.base.ref) is not None
        if orig is None:
            if classic:
                below = self._below_by_body(pull, base)
            else:
                below = tuple(one.number for one in self._below_by_branches(pull))
            return StackEntry(pull, head, base, self._tree(git.merge_base(trunk, pull.head.sha)), below)
        below, own, lowest = self._below_by_trailers(pull, orig, classic)
        if self._mirror.tree(orig) != head.tree:
            return StackEntry(pull, head, base, self._tree(git.merge_base(trunk, pull.head.sha)), below)
        if not classic:
            # A direct PR's head only ever gains parents, so after a rebase backward its merge base is too new.
            base = self._tree(git.commit(f"{own}^"))
        # This is the merge base with trunk, unless PRs under it have landed since: those are not the stack's any more.
        root = self._tree(git.commit(f"{lowest}^")) if git.merge_base(trunk, orig) else None
        return StackEntry(pull, head, base, root, below, orig)

    def _below_by_trailers(self, pull: Pull, orig: str, classic: bool) -> tuple[tuple[int, ...], str, str]:
        """Return the open PRs under `orig`, the PR's own lowest commit and the stack's, from commit trailers.

        A direct PR's head contains the commits of lower PRs that were closed unmerged, so they count as its own.
        A classic PR lands by cherry-pick, which leaves them out.
        """
        span = f"refs/heads/{self._trunk}..{orig}"
        log = self._mirror.git.run("log", "-z", "--first-parent", f"-{2 * MAX_DEPTH}", "--format=%H %B", span, "--")
        below: list[int] = []
        own = lowest = orig
        bottom = pull
        for record in log.split("\0")[1:-1]:
            commit, _, message = record.partition(" ")
            number = pull_in_trailer(message)
            if number is None:
                break
            lower = self.open_pull(number)
            if lower and orig_branch(lower) and number not in (*below, pull.number):
                below.insert(0, number)
                lowest, bottom = commit, lower
            elif not (lower or classic or self._has_landed(number, commit, bottom)):
                own, lowest = own if below else commit, commit
        return tuple(below), own, lowest

    def _has_landed(self, number: int, commit: str, above: Pull) -> bool:
        """Return whether a closed PR's commit reached trunk, or the release branch that the PR above it targets."""
        closed, git, trunk = self.pull(number), self._mirror.git, f"refs/heads/{self._trunk}"
        if closed and closed.merged_at and folder_of(closed.base.ref) is None:
            return True
        if folder_of(above.base.ref) is None:
            self.fetch([above.number])
            if git.merge_base(f"refs/heads/{above.base.ref}", commit) == commit:
                return True
        if has_landed(self._mirror, number, f"{commit}..{trunk}"):
            return True
        # It may have landed since trunk was fetched.
        self._mirror.fetch([trunk])
        return has_landed(self._mirror, number, f"{commit}..{trunk}")

    def _below_by_body(self, pull: Pull, base: Tree | None) -> tuple[int, ...]:
        """Return the lower PRs that the PR's description lists, keeping only those whose trees chain up."""
        git = self._mirror.git
        listed = listed_under(pull.body, pull.number)[:MAX_DEPTH]
        self.fetch(listed)
        below: list[int] = []
        for lower in filter(None, map(self.open_pull, listed)):
            if base and orig_branch(lower) and self._mirror.tree(lower.head.sha) == base.tree:
                below.insert(0, lower.number)
                base = self._tree(git.merge_base(f"refs/heads/{lower.base.ref}", lower.head.sha))
        return tuple(below)

    def _below_by_branches(self, pull: Pull) -> list[Pull]:
        """Return the lower PRs, bottom first, by following each base branch to the PR that has it as its head."""
        chain = [pull]
        while chain[0].base.ref != self._trunk and len(chain) <= MAX_DEPTH:
            folder = folder_of(chain[0].base.ref)
            lower = self._repository.pull_of_branch(f"{folder}head" if folder else chain[0].base.ref)
            if lower is None or any(lower.number == one.number for one in chain):
                break
            if not folder and self._is_long_lived(lower, chain[0]):
                break
            chain.insert(0, self._pulls.setdefault(lower.number, lower) or lower)
        return chain[:-1]

    def _is_long_lived(self, lower: Pull, upper: Pull) -> bool:
        """Return whether a PR's branch is one that others land on, such as `develop`, and so no part of a stack."""
        branch = lower.head.ref
        is_anothers = lower.number > upper.number and lower.user.login != upper.user.login
        if is_anothers or _LONG_LIVED.fullmatch(branch):
            return True
        return self._repository.is_protected(branch) or self._repository.has_merged_others(lower)

    def _tree(self, commit: str | None) -> Tree | None:
        return Tree(tree=self._mirror.tree(commit), commit=commit) if commit else None


def has_landed(mirror: Mirror, number: int, span: str) -> bool:
    """Return whether a commit in the revision range `span` has the PR's ghstack trailer."""
    messages = mirror.git.run("log", "-z", "-20", "--format=%B", f"--grep=/pull/{number}$", span, "--")
    return any(pull_in_trailer(message) == number for message in messages.split("\0"))


def _refs(pull: Pull) -> tuple[str, str]:
    """Return the ref prefixes to fetch for a PR's base and head. For ghstack, each is the whole `gh/USER/N/`."""
    base = f"refs/heads/{folder_of(pull.base.ref) or pull.base.ref}"
    if pull.from_fork:
        return base, f"refs/pull/{pull.number}/head"
    return base, f"refs/heads/{folder_of(pull.head.ref) or pull.head.ref}"
