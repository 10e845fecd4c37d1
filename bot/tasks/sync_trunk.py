"""Follows trunk: wakes the PRs that a push or a quarantine bears on, and measures the tip for the history."""

from drperf.bot.model.config import RunnerClass
from drperf.bot.model.jobs import TRUNK, JobPriority, JobRequest
from drperf.bot.model.stack import Trunk
from drperf.bot.plan.stack import cases_of, content_of
from drperf.bot.projections.save import Standing, save_standing
from drperf.bot.stacks.changes import touches_measured_code
from drperf.bot.store.task_queue import FEW
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.quarantine import quarantine_of, read_unstable_issues
from drperf.bot.tasks.queue_job import device_of, ensure_queued, job_for
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.value import digest

ROUNDS_ON_TRUNK = 4


def sync_trunk(context: TaskContext) -> None:
    store, trunk, now = context.store, context.trunk, context.clock.now()
    context, woken = "", []
    if trunk:
        read_unstable_issues(context)
        in_force = quarantine_of(context, trunk.config)
        runners = tuple(trunk.config.class_key(runner) for runner in trunk.config.runners if runner.required)
        save_standing(store, Standing(runners=runners, quarantine=in_force))
        quarantine = [entry.model_dump() for entry in in_force]
        context = digest([trunk.config.model_dump(mode="json"), trunk.policy, trunk.error, quarantine])
        woken = _with_new_merge_base(context, trunk)
    works = [work for runner in trunk.config.runners if (work := _work(context, trunk, runner))] if trunk else []
    with store.database.transaction():
        before = store.notes.get("context")
        if context != before:
            woken = list(store.pulls.fingerprints())
            store.notes.set("context", context)
        if trunk:
            store.notes.set("tip", trunk.commit)
            store.notes.set("trunk", trunk.branch)
        if trunk and before == "":
            store.tasks.add("sweep", now)
        store.tasks.add_pulls(woken, now, bulk=len(woken) > FEW)
        # Pushes that come while trunk is being measured are coalesced: the tip of that moment goes next.
        running = store.jobs.running_for(TRUNK) if trunk else set()
        busy = {attempt.runner.name for attempt in store.jobs.open() if attempt.work in running}
        queued = {work.key for work in works if work.runner.name not in busy and ensure_queued(context, work)}
        if store.jobs.need(TRUNK, running | queued):
            store.tasks.add("jobs", now)


def _with_new_merge_base(context: TaskContext, trunk: Trunk) -> list[int]:
    """A push moves a PR's merge base only if it takes in that PR's first commit, or rewrites history."""
    pulls, git, old = context.store.pulls, context.mirror.git, context.store.notes.get("tip")
    if old is None or old == trunk.commit:
        return []
    if git.merge_base(old, trunk.commit) != old:
        return list(pulls.fingerprints())
    return pulls.starting_with(git.run("rev-list", f"{old}..{trunk.commit}").split())


def _work(context: TaskContext, trunk: Trunk, runner: RunnerClass) -> JobRequest | None:
    config, git = trunk.config, context.mirror.git
    if not (config.auto.trunk and runner.required and config.cases):
        return None
    title = git.run("log", "-1", "--format=%s", trunk.commit).strip()[:200]
    tip = Tree(tree=git.tree(trunk.commit), commit=trunk.commit, title=title)
    note = context.store.notes.get(f"measured {config.class_key(runner)}")
    before = Tree.model_validate_json(note) if note else None
    if before and git.commit(before.commit or ""):
        if not touches_measured_code(config, context.mirror.changed_paths(before.tree, tip.tree)):
            return None
    else:
        parent = git.commit(f"{trunk.commit}^")
        before = Tree(tree=git.tree(parent), commit=parent) if parent else None
    paired = before is not None and before.tree != tip.tree
    comparison = Comparison(
        trees=(before, tip) if before and paired else (tip,),
        pairs=(Pair(base=before.tree, head=tip.tree, merge_base=before.tree),) if before and paired else (),
        cases=cases_of(config, device_of(runner)),
        runner=config.class_key(runner),
    )
    job = job_for(comparison, config, runner, ROUNDS_ON_TRUNK, ROUNDS_ON_TRUNK)
    key = f"trunk-{digest([content_of(comparison), tip.tree])}"
    return JobRequest(key, runner, job, JobPriority.TRUNK, frozenset({TRUNK}), wanted=True)
