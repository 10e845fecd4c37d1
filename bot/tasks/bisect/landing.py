"""Finds the PR that landed a commit of trunk, and the waivers that it landed with."""

from drperf.bot.model.ghstack_marks import pull_in_trailer
from drperf.bot.model.github import Pull
from drperf.bot.store import Store
from drperf.bot.tasks.context import TaskContext
from drperf.perf.model.comparison import Waiver


def landing_of(context: TaskContext, commit: str) -> Pull | None:
    """Return the PR that GitHub merged the commit by, or else the closed one in its ghstack trailer.

    A cherry-pick keeps the trailer of its original, so GitHub's own record comes first.
    """
    repository, trunk = context.repository, context.trunk
    if merged := [pull for pull in repository.pulls_of_commit(commit) if pull.merged_at]:
        return min(merged, key=lambda pull: (not (trunk and pull.base.ref == trunk.branch), pull.merged_at))
    # ghstack pushes its commits and closes their PRs, so GitHub knows of no merge.
    number = pull_in_trailer(context.mirror.git.run("log", "-1", "--format=%B", commit), repository.info.full_name)
    pull = repository.pull(number) if number else None
    return pull if pull and not pull.open else None


def landed_waivers(store: Store, number: int) -> tuple[Waiver, ...]:
    """Return a PR's waivers, without any `waive --all` that a later push ended."""
    waivers = store.waivers.of(number).values()
    stored = store.reports.get(number) if waivers else None
    return tuple(each for each in waivers if each.head_tree in (None, stored and stored[1].head.tree))
