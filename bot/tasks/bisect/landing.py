"""Finds the PR that landed a commit of trunk."""

from drperf.bot.model.ghstack_marks import pull_in_trailer
from drperf.bot.model.github import Pull
from drperf.bot.tasks.context import TaskContext


def landing_of(context: TaskContext, commit: str) -> Pull | None:
    """Return the PR in the commit's ghstack trailer, or else the one that GitHub merged it by."""
    repository, trunk = context.repository, context.trunk
    # ghstack pushes its commits and closes their PRs, so GitHub knows of no merge.
    number = pull_in_trailer(context.mirror.git.run("log", "-1", "--format=%B", commit), repository.info.full_name)
    if number and (pull := repository.pull(number)):
        return pull
    merged = [pull for pull in repository.pulls_of_commit(commit) if pull.merged_at]
    return min(merged, key=lambda pull: (not (trunk and pull.base.ref == trunk.branch), pull.merged_at), default=None)
