"""`bisect [GOOD [BAD]]`. It stores an order for each runner class, and the answer follows when that has run."""

from collections.abc import Iterator, Sequence
from typing import Literal

from drperf.bot.model.bisections import MAX_COMMITS, Asker, BisectOrder
from drperf.bot.model.commands import Benchmark, Command, CommandError
from drperf.bot.model.config import RunnerClass
from drperf.bot.model.report import PullReport
from drperf.bot.plan.requested import runners_for
from drperf.bot.runners.results import on_device
from drperf.bot.tasks.bisect.orders import bisecting_job, is_ancestor, job_between
from drperf.bot.tasks.commands import benchmark, explain
from drperf.bot.tasks.commands.arguments import CommandArguments
from drperf.bot.tasks.commands.context import CommandContext
from drperf.bot.tasks.queue_job import device_of
from drperf.perf.config import select_cases
from drperf.perf.environments.history import commits_between, split_range
from drperf.perf.judge.compact import compact
from drperf.perf.model.case import Case, CellKey
from drperf.perf.model.comparison import Tree
from drperf.perf.model.job import Job
from drperf.perf.value import digest

OPTIONS = explain.OPTIONS
Wanted = tuple[Literal["trunk", "range", "pull"], RunnerClass, Job]


class Bisect(Command):
    """`run` has the options that choose cases and runners, as for `benchmark`."""

    verb: Literal["bisect"] = "bisect"
    refs: tuple[str, ...]
    run: Benchmark


def read_bisect(arguments: CommandArguments) -> Bisect:
    refs = split_range(arguments.names[0]) if len(arguments.names) == 1 else arguments.names
    return Bisect(refs=tuple(filter(None, refs)), run=benchmark.read_benchmark(arguments))


def bisect(call: CommandContext, command: Bisect) -> None:
    """With no commit named, find the hunks that block this PR, or else the culprit of trunk's latest regression."""
    store, now = call.context.store, call.context.clock.now()
    benchmark.require_runs_left(call)
    run = benchmark.validated(command.run, call.trunk.config)
    stored = store.reports.get(call.number) if call.pull.open else None
    report = stored[1] if stored and stored[1].head.tree == call.entry.head.tree else None
    if command.refs:
        wanted = list(_named_range(call, command.refs, run))
    elif report and report.outcome == "blocked":
        wanted = list(_hunks(call, report, run))
    elif call.pull.open and (report is None or report.outcome == "pending"):
        raise CommandError("bisect_too_early")
    else:
        wanted = list(_latest_regression(call, run))
    if not wanted:
        lower = report and next((each.from_pr for each in report.findings if each.blocks and each.from_pr), None)
        raise CommandError("nothing_to_bisect", lower=lower, is_blocked=bool(report and report.outcome == "blocked"))
    asked = {(each.asker.number, _content(each.job)) for each in store.bisections.open() if each.asker}
    with call.transaction():
        store.requests.count_run(call.number, call.name, call.login, now)
        for at, (purpose, runner, job) in enumerate(wanted):
            if (call.number, _content(job)) not in asked:
                asker, head = (
                    Asker(login=call.login, number=call.number, options=run.options),
                    report.head.tree if report else None,
                )
                about = {"purpose": purpose, "runner": runner, "job": job, "asker": asker, "pull_tree": head}
                store.bisections.add(BisectOrder.model_validate({"name": f"{call.name}-{at}", "made_at": now, **about}))
        store.tasks.add("bisect", now)


def _content(job: Job) -> str:
    return digest(job.comparison.model_dump(mode="json", include={"trees", "cases", "runner"}))


def _selected(call: CommandContext, run: Benchmark, runner: RunnerClass) -> Sequence[Case]:
    return select_cases(call.trunk.config, run.selection, device_of(runner))


def _commits(call: CommandContext, good: str, bad: str) -> list[Tree]:
    if good == bad or not is_ancestor(call.context, good, bad):
        raise CommandError("no_range", good=good, bad=bad)
    trees = commits_between(call.context.mirror.git, good, bad)
    if len(trees) - 1 > MAX_COMMITS:
        raise CommandError("long_range", good=good, bad=bad, count=len(trees) - 1, limit=MAX_COMMITS)
    return trees


def _named_range(call: CommandContext, refs: Sequence[str], run: Benchmark) -> Iterator[Wanted]:
    context, trunk = call.context, call.trunk
    commits = [context.mirror.resolve(ref) for ref in refs]
    if None in commits:
        raise CommandError("no_ref", ref=refs[commits.index(None)])
    good, bad, *_ = *filter(None, commits), trunk.commit
    trees = _commits(call, good, bad)
    # A case outside the policy is nobody's duty, and an old regression may have been mended since.
    is_policy = not (run.suites or run.backend or run.training)
    for runner in runners_for(run, trunk.config):
        job = bisecting_job(context, trunk.config, runner, trees, _selected(call, run, runner))
        yield "trunk" if bad == trunk.commit and is_policy and runner.required else "range", runner, job


def _latest_regression(call: CommandContext, run: Benchmark) -> Iterator[Wanted]:
    context, config = call.context, call.trunk.config
    for runner in runners_for(run, config):
        cases = {case.key: case for case in _selected(call, run, runner)}
        moves = [move for move in context.store.bisections.moves(config.class_key(runner)) if move.case in cases]
        mended = {move.case: move.run for move in moves if not move.is_worse}
        standing = [move for move in moves if move.is_worse and move.run >= mended.get(move.case, 0)]
        if latest := max(standing, key=lambda move: move.run, default=None):
            trees = _commits(call, latest.old.commit or "", latest.new.commit or "")
            own = [cases[move.case] for move in standing if (move.old, move.new) == (latest.old, latest.new)]
            yield "trunk", runner, bisecting_job(context, config, runner, trees, own)


def _hunks(call: CommandContext, report: PullReport, run: Benchmark) -> Iterator[Wanted]:
    """Yield a job for each change that has real findings of its own. It starts from the rounds that found them."""
    context, config = call.context, call.trunk.config
    for runner in runners_for(run, config):
        names = {case.name for case in _selected(call, run, runner)}
        for section in report.sections:
            comparison, pair = section.comparison, section.pair
            real = (each for each in section.findings if each.verdict == "real" and each.base_tree == pair.base)
            keys = {CellKey.parse(each.cell).case for each in real}
            cases = [case for case in comparison.cases if case.key in keys and case.name in names]
            if cases and not section.advisory and comparison.runner == config.class_key(runner):
                trees = {each.tree: each for each in (*comparison.trees, report.base or report.head, report.head)}
                job = job_between(context, config, runner, (trees[pair.base], trees[pair.head]), cases)
                ends, known = {pair.base, pair.head}, on_device(context.store.rounds.about(job.comparison), job.device)
                rounds = tuple(compact(taken).of_trees(ends) for taken in known if ends <= taken.trees)
                yield (
                    "pull",
                    runner,
                    job.model_copy(update={"bisects": True, "rounds": rounds, "explains_failures": False}),
                )
