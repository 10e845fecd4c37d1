"""Judges a stack by the stored rounds, and says what is still to be measured."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from drperf.bot.model.commands import Benchmark, RunRequest
from drperf.bot.model.config import Config, RunnerClass, class_name
from drperf.bot.model.jobs import JobPriority, JobRequest, given_up
from drperf.bot.model.report import PullReport, Ran, Section
from drperf.bot.model.stack import PullState, StackEntry, Trunk
from drperf.bot.plan.jobs import content_of, job_for
from drperf.bot.plan.planner import StackPlan
from drperf.bot.plan.sections import holding, section_of
from drperf.bot.plan.stack import Stack
from drperf.bot.report.check import render_check
from drperf.bot.report.markdown import render_comment
from drperf.bot.runners.results import on_device
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.load_snapshot import _pull_state as read_member
from drperf.bot.tasks.old_reports import reports_of
from drperf.bot.tasks.quarantine import quarantine_of
from drperf.bot.tasks.queue_job import device_of
from drperf.perf.config import select_cases
from drperf.perf.errors import InputError
from drperf.perf.judge import judge
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.evidence import Round
from drperf.perf.model.findings import Judgement
from drperf.perf.value import digest

ROUNDS_ON_REQUEST = 2


@dataclass(frozen=True)
class Abandoned:
    """A command's work that was given up on, with the PR on which to say so."""

    key: str
    number: int
    request: RunRequest
    runner: RunnerClass
    reason: str


class Assessment:
    """`works` has the commands' work first. `reports` is by PR number, bottom first."""

    def __init__(self, context: TaskContext, trunk: Trunk, entries: Sequence[StackEntry]) -> None:
        self._desk = context
        self._config = trunk.config
        self._quarantine = quarantine_of(context, trunk.config)
        self.stack = Stack(tuple(read_member(context, trunk.config, entry) for entry in entries))
        self._catch(member for member in self.stack.comparable if member.filtered and self._is_worse(member))
        self._assess()
        if self._catch(filter(self._has_failed, self.stack.comparable)):
            self._assess()
        self.reports: dict[int, PullReport] = reports_of(
            self.stack, trunk, self._sections, self._rerunning, context.repository.info, context.app
        )

    def _assess(self) -> None:
        self.works: list[JobRequest] = []
        self.abandoned: list[Abandoned] = []
        self._failed: set[int] = set()
        self._sections: dict[int, list[Section]] = defaultdict(list)
        self._rerunning: dict[int, str] = {}
        self._commanded: set[str] = set()
        for request, members in self._requests():
            self._on_request(request, members)
        for runner in reversed(self._config.runners):
            if runner.required and self.stack.comparable:
                self._automatic(runner)

    def _is_worse(self, member: PullState) -> bool:
        """Whether the stored rounds, whoever asked for them, show a fault in a filtered PR's own change."""
        alone = replace(member, touches_measured_paths=True, waivers=())
        for runner in (runner for runner in self._config.runners if runner.required):
            comparison = self._comparison([alone], runner)
            pair = comparison.pairs[0].model_copy(update={"merge_base": comparison.pairs[0].base})
            comparison = comparison.model_copy(update={"pairs": (pair,)})
            rounds = on_device(self._desk.store.rounds.about(comparison), device_of(runner))
            if holding(pair, rounds) and judge(comparison, rounds).outcome == "blocked":
                return True
        return False

    def _has_failed(self, member: PullState) -> bool:
        """Whether a command's run has failed a PR that the path filter would pass."""
        deciding = (f for section in self._sections[member.number] if not section.advisory for f in section.findings)
        failed = member.number in self._failed or (member.asked and any(f.blocks and not f.from_pr for f in deciding))
        return failed and not (member.touches_measured_paths or member.path_filter_overridden)

    def _catch(self, members: Iterable[PullState]) -> bool:
        """Takes them out of the path filter, and says whether there were any."""
        path_filter_overridden = {member.number: replace(member, path_filter_overridden=True) for member in members}
        for member in path_filter_overridden.values():
            self._desk.store.pulls.override_path_filter(member.number, member.entry.head.tree)
        self.stack = Stack(tuple(path_filter_overridden.get(member.number, member) for member in self.stack.members))
        return bool(path_filter_overridden)

    def _automatic(self, runner: RunnerClass) -> None:
        store, stack = self._desk.store, self.stack
        measured = stack.measured(self._config.auto)
        numbers = frozenset(member.number for member in measured)
        ended = None
        if measured:
            comparison = self._comparison(measured, runner)
            key = f"auto-{content_of(comparison)}"
            ended = given_up(store.jobs.attempts(key))
            judgement = self._judge(comparison, runner, ended, numbers)
            asked = any(member.asked for member in measured)
            changed_at = max(store.pulls.memory(number).changed_at for number in numbers)
            self.works.append(
                JobRequest(
                    key=key,
                    runner=runner,
                    job=job_for(comparison, self._config, runner, device_of(runner)),
                    priority=JobPriority.COMMAND if asked else JobPriority.AUTOMATIC,
                    numbers=numbers,
                    # A command's job may take the very rounds that are wanted.
                    wanted=bool(judgement.wanted) and runner.name not in self._commanded,
                    not_before=0 if asked else changed_at + self._config.auto.quiet_period,
                )
            )
        # A filtered PR on top of measured ones shares their fate. Those that are held have not been given up on.
        rest = [member for member in stack.comparable if member.number not in numbers]
        waiting = {member.number for member in rest if not member.filtered}
        riding = {m.number for m in rest if ended and m.filtered and not waiting & set(m.entry.below)}
        for shown, why in ((riding, ended), ({member.number for member in rest} - riding, None)):
            if shown:
                self._judge(self._comparison(stack.comparable, runner), runner, why, frozenset(shown))

    def _requests(self) -> list[tuple[RunRequest, list[PullState]]]:
        """Each with the PRs that it is for. Of a PR's equal commands, the last stands for all."""
        found: dict[str, tuple[RunRequest, list[PullState]]] = {}
        for member in self.stack.comparable:
            for request in {request.benchmark: request for request in member.requests}.values():
                found.setdefault(request.command, (request, []))[1].append(member)
        return list(found.values())

    def _on_request(self, request: RunRequest, members: list[PullState]) -> None:
        benchmark = request.benchmark
        assert benchmark
        numbers = frozenset(member.number for member in members)
        for runner in runners_for(benchmark, self._config):
            usual = self._comparison(members, runner)
            try:
                cases = (
                    usual.cases
                    if benchmark.plain
                    else select_cases(self._config, benchmark.selection, device_of(runner))
                )
            except InputError:
                continue  # trunk's config has changed since the command was accepted
            comparison = self._as_asked(usual, cases, benchmark)
            key = f"asked-{digest([request.command, runner.name])}"
            attempts = self._desk.store.jobs.attempts(key)
            ended = given_up(attempts)
            first = not any(attempt.state == "done" for attempt in attempts)
            wanted = first and not ended and bool(cases)
            if benchmark.against or not runner.required or not _among(cases, usual.cases):
                wanted |= bool(self._judge(comparison, runner, ended, numbers, benchmark.options).wanted)
            else:
                if filtered := frozenset(member.number for member in members if member.filtered):
                    # No automatic run would show these rounds, or settle what they leave open.
                    judgement = self._judge(comparison, runner, ended, filtered, benchmark.options)
                    wanted |= bool(judgement.wanted)
                    for index, member in enumerate(members):
                        if any(found.verdict == "real" for found in judgement.of_pair(index)):
                            self._failed.add(member.number)
                if wanted:
                    self._commanded.add(runner.name)
                    self._rerunning |= dict.fromkeys(numbers, request.login)
            if ended:
                self.abandoned.append(Abandoned(key, members[-1].number, request, runner, ended))
            job = job_for(
                comparison, self._config, runner, device_of(runner), at_least=ROUNDS_ON_REQUEST if first else 0
            )
            self.works.append(JobRequest(key, runner, job, JobPriority.COMMAND, numbers, wanted))

    def _as_asked(self, usual: Comparison, cases: tuple[Case, ...], benchmark: Benchmark) -> Comparison:
        if benchmark.plain:
            return usual
        # The error rate is held over at least the usual cells, so that a narrow run is judged as the full one is.
        cells = max(sum(len(case.running_modes) for case in some) for some in (cases, usual.cases))
        trees = usual.trees
        pairs = tuple(pair.model_copy(update={"added": (), "removed": (), "filtered": False}) for pair in usual.pairs)
        if commit := benchmark.against_commit:
            other = Tree(tree=self._desk.mirror.git.tree(commit), commit=commit, title=benchmark.against or "")
            pairs = tuple(Pair(base=other.tree, head=p.head, merge_base=other.tree, pr=p.pr) for p in pairs)
            trees = (other, *(tree for tree in trees if tree.tree in {p.head for p in pairs} - {other.tree}))
        return usual.model_copy(update={"cases": cases, "cells": cells, "trees": trees, "pairs": pairs})

    def _comparison(self, members: Sequence[PullState], runner: RunnerClass) -> Comparison:
        comparison = self.stack.comparison(members, self._config, self._config.class_key(runner), device_of(runner))
        history = self._desk.store.histories.get(self._pinned_history(comparison.runner))
        return comparison.model_copy(update={"quarantine": self._quarantine, "history": history})

    def _pinned_history(self, runner: str) -> int | None:
        """A stack keeps the history that it was first judged with, so that trunk's later rounds move no verdict."""
        store = self._desk.store
        pins = {member.number: store.pulls.memory(member.number).histories for member in self.stack.members}
        pinned = [own[runner] for own in pins.values() if runner in own]
        history = pinned[0] if pinned else store.histories.latest(runner)
        for number, own in pins.items():
            if runner not in own or own[runner] != history:
                store.pulls.remember(number, histories={**own, runner: history})
        return history

    def _judge(
        self,
        comparison: Comparison,
        runner: RunnerClass,
        ended: str | None,
        shown: frozenset[int],
        advisory: str | None = None,
    ) -> Judgement:
        """Judges, and gives each of the `shown` PRs its section. Those that can block go first."""
        rounds = on_device(self._desk.store.rounds.about(comparison), device_of(runner))
        judgement = judge(comparison, rounds, ended)
        for index, pair in enumerate(comparison.pairs):
            if pair.pr in shown:
                assert pair.pr
                ran = ran_of(pair, rounds, self._desk.store.rounds.url_of, class_name(comparison.runner))
                section = section_of(comparison, judgement, index, ran, advisory)
                sections = self._sections[pair.pr]
                sections.insert(len(sections) if advisory else 0, section)
        return judgement


def runners_for(benchmark: Benchmark, config: Config) -> list[RunnerClass]:
    if benchmark.runner:
        return [runner] if (runner := config.runner(benchmark.runner)) else []
    return [runner for runner in config.runners if runner.required]


def _among(cases: Sequence[Case], usual: Sequence[Case]) -> bool:
    """Whether every cell is one of trunk's, so that its rounds count towards the check."""
    cells = {(case.key, mode) for case in usual for mode in case.modes}
    return all((case.key, mode) in cells for case in cases for mode in case.modes)


def ran_of(
    pair: Pair, rounds: Sequence[Round], url_of: Callable[[Round], str | None], runner: str | None = None
) -> Ran | None:
    """Without `runner`, it is named as the last round names it."""
    own = holding(pair, rounds)
    if not own:
        return None
    return Ran(
        runner=runner or own[-1].runner,
        environment=own[-1].environment,
        rounds=len(own),
        seconds=sum(taken.seconds for taken in own),
        url=url_of(own[-1]),
    )


def require_agreement(context: TaskContext, trunk: Trunk, entries: Sequence[StackEntry], plan: StackPlan) -> None:
    """Raise unless the old planner comes to the same jobs, reports, comments and checks."""
    old = Assessment(context, trunk, entries)

    def told(reports: Iterable[PullReport]) -> list[object]:
        ignored = {"general": {"__all__": {"scope"}}}
        return [(r.model_dump(exclude=ignored), render_comment(r), render_check(r)) for r in reports]

    agree = {
        "stack": old.stack == plan.stack,
        "jobs": tuple(old.works) == plan.jobs,
        "reports": told(old.reports.values()) == told(plan.reports.values()),
        "abandoned": [(a.key, a.number, a.reason) for a in old.abandoned]
        == [(run.job.key, run.order.members[-1].number, run.ended) for run in plan.abandoned],
    }
    differences = [name for name, same in agree.items() if not same]
    if tally := os.environ.get("DRPERF_PLAN_TALLY"):
        with open(tally, "a") as file:  # noqa: PTH123
            print(*differences or ["same"], file=file)
    assert not differences, differences
