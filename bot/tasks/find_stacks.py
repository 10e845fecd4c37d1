"""Finds the stacks that some PRs belong to, and stores how they are linked."""

from collections.abc import Callable, Iterable

from drperf.bot.model.ghstack_marks import orig_branch
from drperf.bot.model.github import Pull
from drperf.bot.model.stack import StackEntry
from drperf.bot.tasks.context import TaskContext
from drperf.perf.value import digest


def fingerprint(pull: Pull, tip: Callable[[str], str | None], trunk: str) -> str:
    """Hash the PR state that a verdict depends on. ghstack can move `orig` or `base` without updating the PR."""
    branches = (None if pull.base.ref == trunk else pull.base.ref, orig_branch(pull))
    tips = [tip(branch) for branch in branches if branch]
    labels = sorted(label.name for label in pull.labels)
    return digest([pull.head.sha, pull.base.ref, pull.draft, pull.title, labels, tips])


def find_stacks(context: TaskContext, trunk: str, numbers: Iterable[int]) -> tuple[list[list[StackEntry]], set[int]]:
    """Return the stacks that these PRs are or were in, each bottom first, and the numbers that are not open."""
    entries: dict[int, StackEntry] = {}
    seen: set[int] = set()
    frontier = set(numbers)
    while frontier:
        frontier |= context.store.pulls.linked(frontier) - seen
        seen |= frontier
        context.resolver.fetch(frontier)
        found = context.store.pulls.linked(frontier)
        for pull in filter(None, map(context.resolver.open_pull, sorted(frontier))):
            entry = entries[pull.number] = context.resolver.entry(pull)
            _save_entry(context, entry)
            found.update(entry.below)
            if not pull.from_fork and pull.head.ref != trunk:
                found.update(context.store.pulls.with_base(pull.head.ref))
        frontier = found - seen
    return _group_into_stacks(entries), seen - entries.keys()


def _save_entry(context: TaskContext, entry: StackEntry) -> None:
    pull, base, store = entry.pull, entry.base, context.store
    git = context.mirror.git
    own = git.run("rev-list", "--first-parent", f"{base.commit}..{pull.head.sha}").split() if base else []
    store.heads.record(pull)
    store.pulls.place(pull, entry.below, own[-1] if own else "")
    trees = f"{entry.head.tree} {base and base.tree} {entry.landed}".strip()
    if store.pulls.memory(pull.number).trees != trees:
        store.pulls.remember(
            pull.number, trees=trees, changed_at=context.clock.now(), histories={}, tip=None, onto=None
        )


def _group_into_stacks(entries: dict[int, StackEntry]) -> list[list[StackEntry]]:
    groups: list[set[int]] = []
    for entry in entries.values():
        own = {entry.number, *entry.below} & entries.keys()
        merged = own.union(*(group for group in groups if group & own))
        groups = [*(group for group in groups if not group & own), merged]
    return [sorted((entries[n] for n in group), key=lambda p: (len(p.below), p.number)) for group in groups]
