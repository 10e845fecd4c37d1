"""Follows trunk: enqueues the PRs that a push or a quarantine affects, and measures the tip for the history."""

from drperf.bot.model.config import RunnerClass
from drperf.bot.model.jobs import TRUNK_JOB, JobRequest
from drperf.bot.model.stack import Trunk
from drperf.bot.plan.jobs import content_of, job_for
from drperf.bot.plan.policy import cases_of
from drperf.bot.projections.save import Standing, save_standing
from drperf.bot.store.task_queue import BULK_THRESHOLD
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.quarantine import quarantine_of, read_unstable_issues
from drperf.bot.tasks.queue_job import device_of, ensure_queued
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.value import digest

ROUNDS_ON_TRUNK = 4


def sync_trunk(context: TaskContext) -> None:
    store, trunk, now = context.store, context.trunk, context.clock.now()
    policy_digest, affected, requests = "", [], []
    if trunk:
        read_unstable_issues(context)
        in_force = quarantine_of(context, trunk.config)
        runners = tuple(trunk.config.class_key(runner) for runner in trunk.config.required_runners)
        save_standing(store, Standing(runners=runners, quarantine=in_force))
        quarantine = [entry.model_dump() for entry in in_force]
        policy_digest = digest([trunk.config.model_dump(mode="json"), trunk.policy, trunk.error, quarantine])
        affected = _with_new_merge_base(context, trunk)
        requests = [request for runner in trunk.config.runners if (request := _trunk_job(context, trunk, runner))]
    with store.database.transaction():
        before = store.notes.get("context")
        if policy_digest != before:
            affected = list(store.pulls.fingerprints())
            store.notes.set("context", policy_digest)
        if trunk:
            store.notes.set("tip", trunk.commit)
            store.notes.set("trunk", trunk.branch)
        if trunk and before == "":
            store.tasks.add("sweep", now)
        store.tasks.add_pulls(affected, now, bulk=len(affected) > BULK_THRESHOLD)
        # Pushes that come while trunk is being measured are coalesced: only the latest tip is measured next.
        running = store.jobs.running_for(TRUNK_JOB.owner) if trunk else set()
        busy = {attempt.runner.name for attempt in store.jobs.open() if attempt.work in running}
        queued = {
            request.key for request in requests if request.runner.name not in busy and ensure_queued(context, request)
        }
        if store.jobs.need(TRUNK_JOB.owner, running | queued):
            store.tasks.add("jobs", now)


def _with_new_merge_base(context: TaskContext, trunk: Trunk) -> list[int]:
    """Return the PRs whose merge base may have moved: trunk gained their first commit, or was rewritten."""
    pulls, git, old = context.store.pulls, context.mirror.git, context.store.notes.get("tip")
    if old is None or old == trunk.commit:
        return []
    if git.merge_base(old, trunk.commit) != old:
        return list(pulls.fingerprints())
    return pulls.starting_with(git.run("rev-list", f"{old}..{trunk.commit}").split())


def _trunk_job(context: TaskContext, trunk: Trunk, runner: RunnerClass) -> JobRequest | None:
    """Return the job that compares trunk's tip with the commit last measured, or None if none is needed."""
    config, git = trunk.config, context.mirror.git
    if not (config.auto.trunk and runner.required and config.cases):
        return None
    title = git.run("log", "-1", "--format=%s", trunk.commit).strip()[:200]
    tip = Tree(tree=git.tree(trunk.commit), commit=trunk.commit, title=title)
    note = context.store.notes.get(f"measured {config.class_key(runner)}")
    before = Tree.model_validate_json(note) if note else None
    if before and git.commit(before.commit or ""):
        if not config.is_measured(context.mirror.changed_paths(before.tree, tip.tree)):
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
    job = job_for(comparison, config, runner, device_of(runner), ROUNDS_ON_TRUNK, ROUNDS_ON_TRUNK)
    key = TRUNK_JOB.key(digest([content_of(comparison), tip.tree]))
    return JobRequest(key, runner, job, TRUNK_JOB.priority)
