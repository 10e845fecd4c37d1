"""Makes the job that bisects a range of commits."""

from collections.abc import Sequence

from drperf.bot.model.config import Config, RunnerClass
from drperf.bot.plan.jobs import job_for
from drperf.bot.projections.misses import read_misses
from drperf.bot.runners.results import on_device
from drperf.bot.tasks.bisect.landing import landed_waivers
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.quarantine import quarantine_of
from drperf.bot.tasks.queue_job import device_of
from drperf.bot.triage.landings import Commit
from drperf.perf.judge.compact import compact
from drperf.perf.judge.history import WINDOW
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, Pair, Tree, Waiver
from drperf.perf.model.job import Job


def is_ancestor(context: TaskContext, old: str | None, new: str | None) -> bool:
    """Return whether both commits are still there, and `new` contains `old`."""
    git = context.mirror.git
    return bool(old and new and git.commit(old) and git.commit(new) and git.merge_base(old, new) == old)


def job_between(
    context: TaskContext, config: Config, runner: RunnerClass, trees: Sequence[Tree], cases: Sequence[Case]
) -> Job:
    """Return the job that compares the last tree with the first. It starts from trunk's rounds of those two."""
    store, key, ends = context.store, config.class_key(runner), {trees[0].tree, trees[-1].tree}
    comparison = Comparison(
        trees=tuple(trees),
        pairs=(Pair(base=trees[0].tree, head=trees[-1].tree, merge_base=trees[0].tree),),
        cases=tuple(cases),
        runner=key,
        quarantine=quarantine_of(context, config),
        distrusted=tuple(read_misses(store)),
    )
    job = job_for(comparison, config, runner, device_of(runner))
    known = on_device((taken for case in cases for taken in store.rounds.of_trunk(key, case.key, WINDOW)), job.device)
    return job.model_copy(update={"rounds": tuple(compact(taken) for taken in known if taken.trees == ends)})


def bisecting_job(
    context: TaskContext, config: Config, runner: RunnerClass, trees: Sequence[Tree], cases: Sequence[Case]
) -> Job:
    """Return the job that bisects these consecutive commits."""
    job = job_between(context, config, runner, trees, cases)
    return job.model_copy(update={"bisects": True, "waivers": _waivers(context, trees[1:])})


def _waivers(context: TaskContext, trees: Sequence[Tree]) -> dict[str, tuple[Waiver, ...]]:
    """Return the waivers of the PR that each commit's message names, which spares a request for each commit."""
    commits = "\n".join(tree.commit or "" for tree in trees).encode()
    listed = context.mirror.git.raw("log", "--no-walk", "-z", "--format=%H %B", "--stdin", stdin=commits)
    landed = (Commit(*entry.split(" ", 1)) for entry in listed.decode(errors="replace").split("\0") if entry)
    found = {each.sha: landed_waivers(context.store, each.pull) for each in landed if each.pull}
    return {commit: waivers for commit, waivers in found.items() if waivers}
