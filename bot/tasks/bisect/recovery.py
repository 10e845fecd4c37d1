"""Checks whether trunk has recovered from its culprits, and says so."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from drperf.bot.model.bisections import BisectOrder, Blame, TrunkMove
from drperf.bot.model.config import Config, RunnerClass
from drperf.bot.store.outbox import Reply
from drperf.bot.tasks.bisect.notices import render_notice, send
from drperf.bot.tasks.bisect.orders import is_ancestor, job_between
from drperf.bot.tasks.context import TaskContext
from drperf.perf.judge import judge
from drperf.perf.model.case import Case, CellKey
from drperf.perf.model.comparison import Tree
from drperf.perf.value import digest

# Mending a slowdown that is smaller by more than this cannot pass for mending another.
_CLEARLY_SMALLER = 0.05
# A failure may come and go, so it is gone only after this many runs.
_RUNS_WITHOUT_FAILURE = 8


def recovery_orders(
    context: TaskContext, config: Config, runner: RunnerClass, better: Sequence[TrunkMove], cases: Mapping[str, Case]
) -> Iterator[BisectOrder]:
    """Yield the orders that compare each case that got better with trunk as it was before its culprits."""
    key, waiting = config.class_key(runner), _waiting(context, config.class_key(runner))
    ranges: dict[tuple[str, Tree], list[Blame]] = defaultdict(list)
    for move in better:
        for blame in (each for each in waiting if CellKey.parse(each.cell).case == move.case):
            if reference := _reference(context, blame, waiting, move.new):
                ranges[reference, move.new].append(blame)
    for (reference, new), blames in ranges.items():
        keys = sorted({CellKey.parse(blame.cell).case for blame in blames})
        if not context.store.bisections.has(name := digest([key, "recovery", reference, new.commit, keys])):
            trees = Tree(tree=context.mirror.tree(reference), commit=reference), new
            job = job_between(context, config, runner, trees, [cases[each] for each in keys])
            runs = _RUNS_WITHOUT_FAILURE * any(blame.change is None for blame in blames)
            job = job.model_copy(update={"explains_failures": False, "at_least": runs})
            yield BisectOrder(name=name, purpose="recovery", runner=runner, job=job, made_at=context.clock.now())


def conclude_recovery(context: TaskContext, config: Config, order: BisectOrder) -> None:
    """Mark the culprits whose regressions are gone. A commit's PR is told once none is left, on any runner class."""
    store, job = context.store, order.job
    old, new = job.comparison.trees
    rounds = [*job.rounds, *store.rounds.of_work(order.key)]
    findings = () if order.is_exact_revert else judge(job.comparison, rounds).findings
    cleared = {(each.cell, each.metric) for each in findings if each.verdict in ("unchanged", "improved")}
    waiting = _waiting(context, job.comparison.runner)
    gone = [
        blame
        for blame in waiting
        if (order.is_exact_revert or (blame.cell, blame.metric) in cleared)
        and _reference(context, blame, waiting, new) == old.commit
    ]
    everywhere = (blame for each in config.required_runners for blame in _waiting(context, config.class_key(each)))
    remaining = {blame.commit for blame in everywhere if blame not in gone}
    replies = [
        Reply(
            name=f"recovered-{commit}-{new.commit}",
            number=pull or 0,
            commit=commit,
            body=render_notice(context, order, "recovered", blames=[each for each in gone if each.commit == commit]),
        )
        for commit, pull in {blame.commit: blame.pull for blame in gone}.items()
        if commit not in remaining
    ]
    with store.database.transaction():
        for blame in gone:
            store.bisections.blame(blame.model_copy(update={"recovered": new.commit}))
        send(context, replies)
        store.bisections.finish(order)


def _waiting(context: TaskContext, runner: str) -> list[Blame]:
    return [blame for blame in context.store.bisections.culprits(runner) if blame.is_told and not blame.recovered]


def _reference(context: TaskContext, blame: Blame, waiting: Sequence[Blame], new: Tree) -> str | None:
    """Return the commit that `new` must be no worse than, or None unless `new` comes after the culprit.

    That is the culprit's parent, unless mending an older slowdown as large could pass for mending this one.
    """
    if blame.commit == new.commit or not is_ancestor(context, blame.commit, new.commit):
        return None
    search = ("--fixed-strings", f"--grep=This reverts commit {blame.commit}", f"{blame.commit}..{new.commit}")
    if context.mirror.tree(blame.parent) == new.tree or context.mirror.git.run("rev-list", "-1", *search):
        return blame.parent
    oldest = blame
    for other in waiting:
        is_as_large = blame.change and other.change and other.change > blame.change - _CLEARLY_SMALLER
        is_alike = (other.cell, other.metric) == (blame.cell, blame.metric) and is_as_large
        if is_alike and is_ancestor(context, other.commit, oldest.commit):
            oldest = other
    return oldest.parent
