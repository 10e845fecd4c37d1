"""Follows trunk: enqueues the PRs that a push or a quarantine affects, and measures the tip for the history."""

from drperf.bot.model.config import RunnerClass
from drperf.bot.model.jobs import TRUNK_JOB, JobRequest
from drperf.bot.model.stack import Trunk
from drperf.bot.plan.audit import audited_cases
from drperf.bot.plan.jobs import content_of, job_for
from drperf.bot.plan.policy import cases_of
from drperf.bot.projections.misses import read_misses
from drperf.bot.projections.save import Standing, save_standing
from drperf.bot.store.pulls import WATCHED_PATHS
from drperf.bot.store.task_queue import BULK_THRESHOLD
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.quarantine import quarantine_of, read_unstable_issues
from drperf.bot.tasks.queue_job import device_of, ensure_queued
from drperf.bot.tasks.same_program import proofs_without_a_run
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.value import digest

ROUNDS_ON_TRUNK = 4
# A lasting failure, such as a model that is never unbacked, has every PR watching trunk.
_WATCH_INTERVAL = 3600


def sync_trunk(context: TaskContext) -> None:
    store, trunk, now = context.store, context.trunk, context.clock.now()
    policy_digest, affected, watching, requests = "", set[int](), set[int](), []
    if trunk:
        read_unstable_issues(context)
        in_force = quarantine_of(context, trunk.config)
        runners = tuple(trunk.config.class_key(runner) for runner in trunk.config.required_runners)
        save_standing(store, Standing(runners=runners, quarantine=in_force))
        quarantine = [entry.model_dump() for entry in in_force]
        policy = trunk.config.model_dump(mode="json"), trunk.policy, trunk.error, trunk.has_config
        policy_digest = digest([*policy, quarantine, *read_misses(store)])
        affected, watching = _affected_by_push(context, trunk)
        requests = [request for runner in trunk.config.runners if (request := _trunk_job(context, trunk, runner))]
    with store.database.transaction():
        before = store.notes.get("context")
        if policy_digest != before:
            affected = set(store.pulls.fingerprints())
            store.notes.set("context", policy_digest)
            if store.bisections.open():
                store.tasks.add("bisect", now)
        if trunk:
            store.notes.set("tip", trunk.commit)
            store.notes.set("trunk", trunk.branch)
        if trunk and before == "":
            store.tasks.add("sweep", now)
        is_bulk = len(affected) > BULK_THRESHOLD
        store.tasks.add_pulls(sorted(affected), now, bulk=is_bulk)
        store.tasks.recheck(sorted(affected & store.outbox.passing()) if is_bulk else (), now)
        delay = _WATCH_INTERVAL if len(watching) > BULK_THRESHOLD else 0
        for number in sorted(watching - affected):
            store.tasks.add("later", now + delay, number)
        # Pushes that come while trunk is being measured are coalesced: only the latest tip is measured next.
        running = store.jobs.running_for(TRUNK_JOB.owner) if trunk else set()
        busy = {attempt.runner.name for attempt in store.jobs.open() if attempt.work in running}
        queued = {
            request.key for request in requests if request.runner.name not in busy and ensure_queued(context, request)
        }
        if store.jobs.need(TRUNK_JOB.owner, running | queued):
            store.tasks.add("jobs", now)


def _affected_by_push(context: TaskContext, trunk: Trunk) -> tuple[set[int], set[int]]:
    """Return the PRs whose verdict may no longer hold, and those that only need another look at trunk's failures.

    Trunk may have gained a PR's first commit or part of its change, or mended a case that the PR was excused from.
    """
    pulls, git, old = context.store.pulls, context.mirror.git, context.store.notes.get("tip")
    if old is None or old == trunk.commit:
        return set(), set()
    if git.merge_base(old, trunk.commit) != old:
        return set(pulls.fingerprints()), set()
    affected, watching = set(pulls.starting_with(git.run("rev-list", f"{old}..{trunk.commit}").split())), set()
    paths = set(context.mirror.changed_paths(old, trunk.commit))
    is_measured = trunk.is_measured(paths)
    for number, memory in pulls.memories().items():
        overlaps = len(memory.paths) > WATCHED_PATHS or not paths.isdisjoint(memory.paths)
        if overlaps or (is_measured and memory.watches_tip == "now"):
            affected.add(number)
        elif is_measured and memory.watches_tip:
            watching.add(number)
    return affected, watching


def _trunk_job(context: TaskContext, trunk: Trunk, runner: RunnerClass) -> JobRequest | None:
    """Return the job that compares trunk's tip with the commit last measured, or None if none is needed."""
    config, git = trunk.config, context.mirror.git
    if not (config.auto.trunk and runner.required and config.cases and trunk.has_config):
        return None
    title = git.run("log", "-1", "--format=%s", trunk.commit).strip()[:200]
    tip = Tree(tree=git.tree(trunk.commit), commit=trunk.commit, title=title)
    note = context.store.notes.get(f"measured {config.class_key(runner)}")
    before = Tree.model_validate_json(note) if note else None
    if before and git.commit(before.commit or ""):
        if not trunk.is_measured(context.mirror.changed_paths(before.tree, tip.tree)):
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
    key, store = TRUNK_JOB.key(digest([content_of(comparison), tip.tree])), context.store
    pairs = [(pair.base, pair.head) for pair in comparison.pairs]
    proofs = proofs_without_a_run(context, comparison.runner, comparison.cases, pairs)
    comparison = comparison.model_copy(update={"proofs": proofs, "distrusted": tuple(read_misses(store))})
    audited = audited_cases(comparison, store.histories.get(store.histories.latest(comparison.runner)))
    job = job_for(comparison, config, runner, device_of(runner), ROUNDS_ON_TRUNK, ROUNDS_ON_TRUNK)
    job = job.model_copy(update={"audited": audited, "returns_records": True})
    return JobRequest(key, runner, job, TRUNK_JOB.priority)
