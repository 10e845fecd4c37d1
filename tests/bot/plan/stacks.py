"""Builds snapshots for the planner, with no git, server or database.

A tree is a dict of files, written with the end-to-end tests' words (`config`, `slow_down`), and jobs run on their
simulated fleet.
"""

import functools
import json
from collections import defaultdict
from dataclasses import dataclass, replace
from types import SimpleNamespace

from drperf.bot.merging.gate import gate_stack
from drperf.bot.model.check import CHECK_NAME, record_of
from drperf.bot.model.commands import RunRequest
from drperf.bot.model.config import Config
from drperf.bot.model.github import Branch, CheckRun, Pull, RepositoryInfo
from drperf.bot.model.jobs import Attempt, given_up
from drperf.bot.model.stack import MergedTrees, PullState, StackEntry, TargetBranch, Trunk
from drperf.bot.plan.baselines import needs_newer_baseline
from drperf.bot.plan.planner import StackPlan, plan_stack
from drperf.bot.plan.snapshot import RunnerSnapshot, StackSnapshot
from drperf.bot.plan.stack import Stack
from drperf.bot.report.check import render_check
from drperf.bot.report.markdown import render_comment
from drperf.bot.tasks.commands.parse import parse_comment
from drperf.perf.config import CONFIG_PATH, parse_config
from drperf.perf.errors import InputError
from drperf.perf.model.comparison import Tree
from drperf.perf.value import digest
from tests.e2e.simulation import Fleet
from tests.e2e.world import config

REAL = {("encoder", "latency", "real")}
INHERITED = {("encoder", "latency", "inherited")}

APP = "drperf"
URL = "https://github.test/acme/models"
REPOSITORY = RepositoryInfo(id=1, full_name="acme/models", html_url=URL, clone_url=URL, default_branch="main")


@dataclass(frozen=True)
class PR:
    """One PR of a stack. `files` is all that it changes, where None deletes a file."""

    files: dict
    draft: bool = False
    labels: tuple = ()
    trusted: bool = True
    asked: tuple = ()
    """The options of each `benchmark` command on its head since the last `cancel`."""
    cancelled: bool = False
    waivers: tuple = ()
    changed_at: float = 0
    has_merge_base: bool = True
    base_files: dict | None = None
    """What its base has beyond the head of the PR under it, as after a partial submit."""


class Repo:
    """A repository's trunk, and what the server would store between plans: rounds, attempts and filter overrides."""

    def __init__(self, trunk=None):
        self.files = self.tip = config() if trunk is None else trunk
        self.fleet = Fleet()
        self.attempts = defaultdict(list)
        self.filter_overrides = set()
        self.now = 0
        self._effects, self._files, self._targets, self._rounds = {}, {}, {}, []

    @property
    def started(self):
        """The jobs that have been measured, as the fleet records them."""
        return self.fleet.started

    def move_trunk(self, files):
        """Push to trunk. The PRs stay on the old merge base."""
        self.tip = changed(self.tip, files)

    def plan(self, *prs, first=1):
        """Plan a stack once. Its PRs are given bottom first, and are numbered from `first`."""
        snapshot = self.snapshot(*prs, first=first)
        plan = plan_stack(snapshot)
        self.filter_overrides |= plan.filter_overrides
        self._targets[_identity(snapshot)] = snapshot.target
        return Planned(snapshot, plan)

    def settle(self, *prs, first=1, dying=False):
        """Plan and run jobs until none is wanted. With `dying`, every attempt fails."""
        while wanted := (planned := self.plan(*prs, first=first)).wanted:
            request = wanted[0]
            assert request.is_retry or not given_up(self.attempts[request.key], self.now), (
                "The plan wants a job that has no retries left."
            )
            if not dying:
                job = request.job.model_copy(update={"rounds": self._rounds_for(planned.snapshot, request)})
                self.started.append(self.fleet.run(SimpleNamespace(job=job), self._effects))
                prefix = len(self.started)
                self._rounds += [r.model_copy(update={"id": f"{prefix}-{r.id}"}) for r in self.started[-1].rounds]
            self.attempts[request.key].append(
                replace(attempt(request, "failed" if dying else "done"), ended_at=self.now)
            )
        return planned

    def snapshot(self, *prs, first=1):
        found = read_config(self.tip)
        policy, error = (found, None) if isinstance(found, Config) else (Config(), str(found))
        root = self.tree(self.files)
        members, lower = [], self.files
        for number, pr in enumerate(prs, first):
            base = lower | (pr.base_files or {})
            lower = changed(base, pr.files)
            head = self.tree(lower, number)
            baselines = (self.tree(base), root) if pr.has_merge_base else (None, None)
            entry = StackEntry(_pull(number, pr, head), head, *baselines, below=tuple(range(first, number)))
            landed = [
                path for path in lower | self.files if self.files.get(path) != lower.get(path) == self.tip.get(path)
            ]
            entry = replace(entry, target=self.tree(self.tip), landed=" ".join(sorted(landed)))
            members.append(self._state(pr, entry, policy, base, lower))
        snapshot = StackSnapshot(
            repository=REPOSITORY,
            app=APP,
            trunk=Trunk("main", self.tree(self.tip).commit, policy, error),
            stack=Stack(tuple(members)),
            runners={runner.name: self._on_runner(policy, runner) for runner in policy.runners},
            attempts={key: tuple(attempts) for key, attempts in self.attempts.items()},
            now=self.now,
        )
        return self._with_target(snapshot) if snapshot.stack.comparable else snapshot

    def _with_target(self, snapshot):
        """Do what the server's loader does with git."""
        last, tip = self._targets.get(_identity(snapshot)), self.tree(self.tip)
        merges_all = any(member.entry.landed and not member.filtered for member in snapshot.stack.members)

        def merged_onto(onto):
            merges = {}
            for entry in (member.entry for member in snapshot.stack.comparable) if onto else ():
                root, there = self._files[entry.merge_base.tree], self._files[onto.tree]
                base, head = (merged(root, there, self._files[tree.tree]) for tree in (entry.base, entry.head))
                if base and head:
                    merges[entry.number] = MergedTrees(self.tree(base), self.tree(head, entry.number))
            return replace(snapshot, target=TargetBranch(tip, last and last.tip, onto, merges_all, merges))

        known = merged_onto((last and last.onto) or (tip if merges_all else None))
        return merged_onto(tip) if needs_newer_baseline(known) else known

    def tree(self, files, number=None):
        name = digest(sorted(files.items()))
        self._files[name], self._effects[name] = files, effects_in(files)
        return Tree(tree=name, commit=digest([name, "commit"]), pr=number)

    def _state(self, pr, entry, policy, base, head):
        old, new = (read_config(files) if CONFIG_PATH in pr.files else None for files in (base, head))
        commands = (parse_comment(f"@bot benchmark {options}", APP)[0] for options in pr.asked)
        return PullState(
            entry=entry,
            trusted=pr.trusted,
            touches_measured_paths=Trunk("main", "", policy).is_measured(pr.files),
            requests=tuple(RunRequest(f"{entry.number}-{i}", "maintainer", c) for i, c in enumerate(commands)),
            cancelled=pr.cancelled,
            changed_at=pr.changed_at,
            path_filter_overridden=entry.number in self.filter_overrides,
            waivers=pr.waivers,
            old_config=old if isinstance(old, Config) else None,
            new_config=new if isinstance(new, Config) else None,
            config_error=str(new) if isinstance(new, InputError) else None,
        )

    def _on_runner(self, policy, runner):
        key = policy.class_key(runner)
        rounds = [taken for taken in self._rounds if taken.runner == key]
        return RunnerSnapshot(runner, key, runner.known_device or "cpu", rounds)

    def _rounds_for(self, snapshot, request):
        return tuple(snapshot.runners[request.runner.name].rounds_of(request.job.comparison))


@dataclass(frozen=True)
class Planned:
    """A plan, read as the PRs would show it. `planned[0]` is the bottom PR."""

    snapshot: StackSnapshot
    plan: StackPlan

    def __getitem__(self, index):
        return Shown(list(self.plan.reports.values())[index])

    @property
    def outcomes(self):
        return [report.outcome for report in self.plan.reports.values()]

    @property
    def wanted(self):
        """The jobs that should start."""
        return [job for job in self.plan.jobs if job.wanted]

    @property
    def gate(self):
        """The gate's answer for the top PR, once the plan's checks are published."""
        checks = {shown.report.head.commit: [shown.check] for shown in self}
        mirror = SimpleNamespace(git=SimpleNamespace(ask=lambda *_: None))
        github = SimpleNamespace(check_runs=lambda commit, name: checks[commit])
        return gate_stack(github, mirror, APP, self.snapshot.trunk, [m.entry for m in self.plan.stack.members])


class Shown:
    """What one PR is told."""

    def __init__(self, report):
        self.report, self.outcome, self.record = report, report.outcome, record_of(report)
        self.findings = {(f.case, f.metric, f.verdict) for f in report.findings if f.verdict != "unchanged"}
        self.notices = {notice.kind for notice in report.notices}

    @property
    def comment(self):
        return render_comment(self.report)

    @property
    def check(self):
        conclusion = {"pass": "success", "pending": None}.get(self.outcome, "failure")
        state = {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}
        output = render_check(self.report).model_dump()
        return CheckRun(id=1, name=CHECK_NAME, head_sha=self.report.head.commit, app=APP, **state, **output)


def changed(files, change):
    return {path: text for path, text in (files | change).items() if text is not None}


def effects_in(files):
    return [json.loads(text) for path, text in files.items() if path.startswith("effects/")]


def merged(root, ours, theirs):
    """Merge two trees file by file. Return None for a conflict."""
    change = {path: theirs.get(path) for path in root | theirs if root.get(path) != theirs.get(path)}
    is_clean = all(ours.get(path) in (root.get(path), text) for path, text in change.items())
    return changed(ours, change) if is_clean else None


def _identity(snapshot):
    return tuple((m.entry.head.tree, m.entry.base, m.entry.landed) for m in snapshot.stack.members)


def settle(*prs, trunk=None, **options):
    """Settle a stack in a new repository."""
    return Repo(trunk).settle(*prs, **options)


def asking(pr, *options):
    """Return the PR after more `benchmark` commands, each given by its options."""
    return replace(pr, asked=(*pr.asked, *options))


def pushing(pr, files):
    """Return the PR after another commit. Commands on the old head lapse, and waivers stay."""
    return replace(pr, files=pr.files | files, asked=(), cancelled=False)


def cancelling(pr):
    return replace(pr, asked=(), cancelled=True)


def attempt(request, state):
    return Attempt(
        id=0,
        work=request.key,
        ticket="",
        runner=request.runner,
        priority=request.priority,
        state=state,
        handle={},
        received=0,
        url=None,
        reason="the runner died" if state == "failed" else "",
        due=0,
        held_until=0,
        errors=0,
        started_at=None,
        heard_at=None,
    )


def read_config(files):
    """Return a tree's config, what is wrong with it, or None where it has none."""
    return _parsed(files[CONFIG_PATH]) if CONFIG_PATH in files else None


@functools.cache
def _parsed(text):
    try:
        return parse_config(text.encode(), CONFIG_PATH, Config)
    except InputError as error:
        return error


def _pull(number, pr, head):
    return Pull(
        number=number,
        state="open",
        title=f"Change {number}",
        draft=pr.draft,
        user={"login": "author"},
        labels=[{"name": name} for name in pr.labels],
        head=Branch(ref=f"topic-{number}", sha=head.commit),
        base=Branch(ref="main", sha=""),
        updated_at=0,
    )
