"""Follows trunk: wakes the PRs that a push or a quarantine bears on, and measures the tip for the history."""

from drperf.bot.config import RunnerClass
from drperf.bot.dashboard.keep import Standing, keep_standing
from drperf.bot.desk import Desk
from drperf.bot.planning.members import touches_measured_code
from drperf.bot.planning.plan import cases_of, content_of
from drperf.bot.planning.quarantine import quarantine_of, read_unstable_issues
from drperf.bot.reconcile.work import Work, device_of, ensure, job_for
from drperf.bot.stacks.trunk import Trunk
from drperf.bot.store.inbox import FEW
from drperf.bot.store.jobs import TRUNK, Priority
from drperf.perf.comparison import Comparison, Pair, Tree
from drperf.perf.value import digest

ROUNDS_ON_TRUNK = 4


def follow_trunk(desk: Desk) -> None:
    records, trunk, now = desk.records, desk.trunk, desk.clock.now()
    context, woken = "", []
    if trunk:
        read_unstable_issues(desk)
        in_force = quarantine_of(desk, trunk.config)
        runners = tuple(trunk.config.class_key(runner) for runner in trunk.config.runners if runner.required)
        keep_standing(records, Standing(runners=runners, quarantine=in_force))
        quarantine = [entry.model_dump() for entry in in_force]
        context = digest([trunk.config.model_dump(mode="json"), trunk.policy, trunk.error, quarantine])
        woken = _with_new_merge_base(desk, trunk)
    works = [work for runner in trunk.config.runners if (work := _work(desk, trunk, runner))] if trunk else []
    with records.database.transaction():
        before = records.notes.get("context")
        if context != before:
            woken = list(records.pulls.fingerprints())
            records.notes.set("context", context)
        if trunk:
            records.notes.set("tip", trunk.commit)
            records.notes.set("trunk", trunk.branch)
        if trunk and before == "":
            records.inbox.add("sweep", now)
        records.inbox.add_pulls(woken, now, bulk=len(woken) > FEW)
        # Pushes that come while trunk is being measured are coalesced: the tip of that moment goes next.
        running = records.jobs.running_for(TRUNK) if trunk else set()
        busy = {attempt.runner.name for attempt in records.jobs.open() if attempt.work in running}
        queued = {work.key for work in works if work.runner.name not in busy and ensure(desk, work)}
        if records.jobs.need(TRUNK, running | queued):
            records.inbox.add("jobs", now)


def _with_new_merge_base(desk: Desk, trunk: Trunk) -> list[int]:
    """A push moves a PR's merge base only if it takes in that PR's first commit, or rewrites history."""
    pulls, git, old = desk.records.pulls, desk.mirror.git, desk.records.notes.get("tip")
    if old is None or old == trunk.commit:
        return []
    if git.merge_base(old, trunk.commit) != old:
        return list(pulls.fingerprints())
    return pulls.starting_with(git.run("rev-list", f"{old}..{trunk.commit}").split())


def _work(desk: Desk, trunk: Trunk, runner: RunnerClass) -> Work | None:
    config, git = trunk.config, desk.mirror.git
    if not (config.auto.trunk and runner.required and config.cases):
        return None
    title = git.run("log", "-1", "--format=%s", trunk.commit).strip()[:200]
    tip = Tree(tree=git.tree(trunk.commit), commit=trunk.commit, title=title)
    note = desk.records.notes.get(f"measured {config.class_key(runner)}")
    before = Tree.model_validate_json(note) if note else None
    if before and git.commit(before.commit or ""):
        if not touches_measured_code(config, desk.mirror.changed_paths(before.tree, tip.tree)):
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
    return Work(key, runner, job, Priority.TRUNK, frozenset({TRUNK}), wanted=True)
