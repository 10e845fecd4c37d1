"""Plans the runs that `@bot benchmark` commands ask for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from drperf.bot.model.commands import Benchmark, RunRequest
from drperf.bot.model.config import Config, RunnerClass
from drperf.bot.model.jobs import COMMAND_JOB, EXPLAIN_JOB, JobRequest, given_up
from drperf.bot.model.report import ExplainRun, Section
from drperf.bot.model.stack import PullState
from drperf.bot.plan.jobs import job_for
from drperf.bot.plan.sections import Judged, judge_sections
from drperf.bot.plan.snapshot import StackSnapshot
from drperf.bot.plan.stack import Stack
from drperf.perf.config import select_cases
from drperf.perf.errors import InputError
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.value import digest

ROUNDS_ON_REQUEST = 2


class RunOrder(NamedTuple):
    """One command, on one runner class, for some PRs."""

    request: RunRequest
    benchmark: Benchmark
    runner: RunnerClass
    members: Sequence[PullState]

    @property
    def explains(self) -> bool:
        return self.benchmark.verb == "explain"

    @property
    def key(self) -> str:
        kind = EXPLAIN_JOB if self.explains else COMMAND_JOB
        return kind.key(digest([self.request.command, self.runner.name]))


@dataclass(frozen=True)
class RequestedRun:
    order: RunOrder
    job: JobRequest
    sections: tuple[Section, ...]
    """They are advisory. Rounds that count towards the check show in the automatic run's sections."""
    counts: bool
    """Whether it measures only trunk's cells on a required class, so that its rounds count towards the check."""
    ended: str | None
    """Why it was given up on."""
    explained: ExplainRun | None = None

    @property
    def is_rerun(self) -> bool:
        """Whether the check waits for it."""
        return self.counts and self.job.wanted


def runners_for(benchmark: Benchmark, config: Config) -> list[RunnerClass]:
    """Return the classes that a command runs on. There are none if it names an unknown one."""
    if benchmark.runner:
        return [runner] if (runner := config.runner(benchmark.runner)) else []
    return config.required_runners


def run_orders(stack: Stack, config: Config) -> Iterator[RunOrder]:
    """Yield what the stack's commands ask for. Of a PR's equal commands, the last stands for all."""
    by_command: dict[str, tuple[RunRequest, list[PullState]]] = {}
    for member in stack.comparable:
        for request in {request.benchmark: request for request in member.requests}.values():
            by_command.setdefault(request.command, (request, []))[1].append(member)
    for request, members in by_command.values():
        assert request.benchmark
        for runner in runners_for(request.benchmark, config):
            yield RunOrder(request, request.benchmark, runner, members)


def plan_requested(snapshot: StackSnapshot, order: RunOrder) -> RequestedRun | None:
    """Return None if trunk's config has changed since the command was accepted, so that it selects nothing."""
    benchmark, on = order.benchmark, snapshot.runners[order.runner.name]
    usual = snapshot.comparison(order.members, on).model_copy(update={"versus": ()})
    try:
        cases = usual.cases if benchmark.plain else select_cases(snapshot.config, benchmark.selection, on.device)
    except InputError:
        return None
    comparison = usual if benchmark.plain else _as_asked(snapshot, usual, cases, benchmark)
    attempts = snapshot.attempts.get(order.key, ())
    ended, is_first = given_up(attempts, snapshot.now), not any(attempt.state == "done" for attempt in attempts)
    counts = order.runner.required and not benchmark.against and _among(cases, usual.cases)
    # No automatic run would show a filtered PR's rounds, or settle what they leave open.
    shown = {member.number for member in order.members if member.filtered or not counts}
    judged = judge_sections(comparison, on, shown, ended, benchmark.options) if shown else Judged()
    timing_all = job_for(comparison, snapshot.config, order.runner, on.device, ROUNDS_ON_REQUEST if is_first else 0)
    job = JobRequest(
        key=order.key,
        runner=order.runner,
        job=timing_all.model_copy(update={"proves": False}),
        priority=COMMAND_JOB.priority,
        numbers=frozenset(member.number for member in order.members),
        wanted=judged.wants_rounds or (is_first and not ended and bool(cases)),
    )
    return RequestedRun(order, job, judged.sections, counts, ended)


def _as_asked(snapshot: StackSnapshot, usual: Comparison, cases: tuple[Case, ...], benchmark: Benchmark) -> Comparison:
    # The error rate is held over at least the usual cells, so that a narrow run is judged as the full one is.
    cells = max(sum(len(case.running_modes) for case in some) for some in (cases, usual.cases))
    trees = usual.trees
    pairs = tuple(pair.model_copy(update={"added": (), "removed": (), "filtered": False}) for pair in usual.pairs)
    if commit := benchmark.against_commit:
        other = Tree(tree=snapshot.trees[commit], commit=commit, title=benchmark.against or "")
        pairs = tuple(Pair(base=other.tree, head=p.head, merge_base=other.tree, pr=p.pr) for p in pairs)
        trees = (other, *(tree for tree in trees if tree.tree in {p.head for p in pairs} - {other.tree}))
    return usual.model_copy(update={"cases": cases, "cells": cells, "trees": trees, "pairs": pairs})


def _among(cases: Sequence[Case], usual: Sequence[Case]) -> bool:
    cells = {(case.key, mode) for case in usual for mode in case.modes}
    return all((case.key, mode) in cells for case in cases for mode in case.modes)
