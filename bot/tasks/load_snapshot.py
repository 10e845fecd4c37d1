"""Reads from the store, git and GitHub all that `plan_stack` needs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from drperf.bot.model.config import Config, RunnerClass
from drperf.bot.model.stack import PullState, StackEntry, TargetBranch, Trunk
from drperf.bot.plan.baselines import baselines_of, needs_newer_baseline
from drperf.bot.plan.planner import job_keys
from drperf.bot.plan.policy import cases_of
from drperf.bot.plan.requested import run_orders
from drperf.bot.plan.snapshot import ExplainOutput, RunnerSnapshot, StackSnapshot
from drperf.bot.plan.stack import Stack
from drperf.bot.projections.misses import read_misses
from drperf.bot.runners.results import on_device
from drperf.bot.stacks.changes import differs_in_measured_paths, read_pull_state
from drperf.bot.stacks.merges import landed_part, merged_onto
from drperf.bot.stacks.trunk import config_at
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.quarantine import quarantine_of
from drperf.bot.tasks.queue_job import device_of
from drperf.bot.tasks.same_program import proofs_without_a_run
from drperf.perf.model.case import CellKey
from drperf.perf.model.comparison import Tree

_ROUNDS_OF_A_TARGET = 8


def load_snapshot(context: TaskContext, trunk: Trunk, entries: Sequence[StackEntry]) -> StackSnapshot:
    """Return the present state of a stack, whose `entries` are given bottom first."""
    snapshot = _snapshot(context, trunk, Stack(tuple(_pull_state(context, trunk, entry) for entry in entries)))
    snapshot = _with_target(context, snapshot)
    store = context.store
    attempts = {key: store.jobs.attempts(key) for key in job_keys(snapshot)}
    explained = {
        order.key: ExplainOutput(
            store.rounds.of_attempt(last), store.diagnoses.of_attempt(last, order.members[0].entry.head.tree)
        )
        for order in run_orders(snapshot.stack, trunk.config)
        for last in attempts[order.key][-1:]
        if order.explains
    }
    return replace(snapshot, attempts=attempts, explained=explained)


def load_queue(context: TaskContext, trunk: Trunk, root: str, pulls: Sequence[tuple[int, str]]) -> StackSnapshot:
    """Return a merge group as a stack on `root`. `pulls` has each PR's number, and the commit that merges it."""
    bottom = base = Tree(tree=context.mirror.tree(root), commit=root)
    members: list[PullState] = []
    for number, commit in pulls:
        if pull := context.resolver.pull(number):
            head = Tree(tree=context.mirror.tree(commit), commit=commit, pr=number, title=pull.title)
            entry = StackEntry(pull, head, base, bottom, tuple(member.number for member in members))
            if members and pull.open:
                entry = replace(entry, landed=_brought_by_queue(context, context.resolver.entry(pull), base))
            waivers = context.store.waivers.of(number).values()
            own = context.mirror.git.ask("rev-parse", f"{pull.head.sha}^{{tree}}") or ""
            members.append(PullState(entry, True, True, waivers=tuple(w.moved(own, head.tree) for w in waivers)))
            base = head
    return _snapshot(context, trunk, Stack(tuple(members)))


def _brought_by_queue(context: TaskContext, own: StackEntry, ahead: Tree) -> str:
    """Return a hash of the part of a PR's change that the PRs ahead of it bring too, or "" if there is none."""
    landed = landed_part(context.mirror.git, own.base, own.head, ahead) if own.base else ""
    return landed if landed != own.landed else ""


def _snapshot(context: TaskContext, trunk: Trunk, stack: Stack) -> StackSnapshot:
    config = trunk.config
    orders = list(run_orders(stack, config))
    runners = dict.fromkeys([*config.required_runners, *(order.runner for order in orders)] if stack.comparable else [])
    against = {order.benchmark.against_commit for order in orders}
    return StackSnapshot(
        repository=context.repository.info,
        app=context.app,
        trunk=trunk,
        stack=stack,
        runners={runner.name: _runner_snapshot(context, config, stack, runner) for runner in runners},
        quarantine=quarantine_of(context, config),
        trees={commit: context.mirror.git.tree(commit) for commit in against if commit},
        now=context.clock.now(),
    )


def _with_target(context: TaskContext, snapshot: StackSnapshot) -> StackSnapshot:
    """Add what is known of the branch that the stack would land on, if the merge base alone cannot answer."""
    members = snapshot.stack.comparable
    merges_all = any(member.entry.landed and not member.filtered for member in members)
    if not (merges_all or any(baselines_of(snapshot, on).failing for on in snapshot.required)):
        return snapshot
    mirror, bottom = context.mirror, members[0].entry
    assert bottom.target and bottom.merge_base
    memories = [context.store.pulls.memory(member.number) for member in members]
    # A push to any PR of the stack clears that PR's memory, and so starts afresh from the present tip.
    probed, onto = (_still_there(context, bottom, {getattr(m, name) for m in memories}) for name in ("tip", "onto"))
    same = (t for t in (bottom.merge_base, onto, probed) if t and not merges_all)
    tip = next((t for t in same if not differs_in_measured_paths(mirror, snapshot.trunk, t, bottom.target)), None)
    tip = tip or bottom.target
    known = _with_rounds_of(
        context, snapshot, TargetBranch(tip, probed, onto or (tip if merges_all else None), merges_all)
    )
    if needs_newer_baseline(known):
        return _with_rounds_of(context, snapshot, TargetBranch(tip, probed, tip, merges_all))
    return known


def _still_there(context: TaskContext, entry: StackEntry, remembered: set[Tree | None]) -> Tree | None:
    """Return the commit that all of a stack's PRs remember, unless a force-push has taken it off their target."""
    tree = next(iter(remembered)) if len(remembered) == 1 else None
    if tree and tree.commit and entry.target and entry.target.commit:
        return tree if context.mirror.git.merge_base(tree.commit, entry.target.commit) == tree.commit else None
    return None


def _with_rounds_of(context: TaskContext, snapshot: StackSnapshot, target: TargetBranch) -> StackSnapshot:
    """Merge the stack onto the target, and add the rounds of those trees and of the target's failing cases."""
    if target.onto:
        entries = (member.entry for member in snapshot.stack.comparable)
        target = replace(target, merges=merged_onto(context.mirror.git, entries, target.onto))
    rounds, runners, targeted = context.store.rounds, {}, replace(snapshot, target=target)
    trees = {tree.tree for tree in (target.tip, target.probed, target.onto) if tree}
    for name, on in snapshot.runners.items():
        heads = {merge.head.tree for merge in target.merges.values()}
        stored = rounds.holding(on.key, heads)
        on = replace(on, diagnoses=[*on.diagnoses, *context.store.diagnoses.of_trees(on.key, heads)])
        new = on_device((taken for taken, _ in stored if taken.id not in on.urls), on.device)
        on = replace(on, rounds=[*on.rounds, *new], urls={**on.urls, **{taken.id: url for taken, url in stored}})
        cases = baselines_of(snapshot, on).failing | baselines_of(targeted, on).failing
        latest = (rounds.latest(on.key, case, tree, _ROUNDS_OF_A_TARGET) for case in sorted(cases) for tree in trees)
        runners[name] = replace(on, target_rounds=on_device((taken for some in latest for taken in some), on.device))
    return replace(targeted, runners=runners)


def _pull_state(context: TaskContext, trunk: Trunk, entry: StackEntry) -> PullState:
    store, pull = context.store, entry.pull
    requests = store.requests.on(pull.number, pull.head.sha)
    since_cancel = list(takewhile(lambda request: request.benchmark, reversed(requests)))[::-1]
    is_resumed = any(request.benchmark and request.benchmark.plain for request in since_cancel)
    is_empty = entry.base is None or entry.base.tree == entry.head.tree
    at_merge_base = config_at(context.mirror, entry.merge_base.tree) if entry.merge_base else None
    base = entry.base and entry.base.tree
    return replace(
        read_pull_state(context.mirror, trunk, entry, not pull.from_fork and context.trusts(pull.user.login)),
        requests=tuple(since_cancel),
        cancelled=len(since_cancel) < len(requests) and not is_resumed,
        changed_at=store.pulls.memory(pull.number).changed_at,
        path_filter_overridden=not is_empty and store.pulls.is_path_filter_overridden(pull.number),
        waivers=tuple(waiver for waiver in store.waivers.of(pull.number).values() if waiver.base_tree in (None, base)),
        merge_base_config=at_merge_base if isinstance(at_merge_base, Config) else None,
    )


def _runner_snapshot(context: TaskContext, config: Config, stack: Stack, runner: RunnerClass) -> RunnerSnapshot:
    store, key, device = context.store, config.class_key(runner), device_of(runner)
    heads = {member.entry.head.tree for member in stack.comparable}
    stored = store.rounds.holding(key, heads)
    # A stack keeps the history that it was first judged with, so that trunk's later rounds move no verdict.
    pins = (store.pulls.memory(member.number).histories for member in stack.members)
    pinned = [own[key] for own in pins if key in own]
    history_id = pinned[0] if pinned else store.histories.latest(key)
    entries = [member.entry for member in stack.comparable if not member.filtered]
    pairs = [(root.tree, e.head.tree) for e in entries for root in (e.base, e.merge_base) if root]
    return RunnerSnapshot(
        runner=runner,
        key=key,
        device=device,
        rounds=on_device((taken for taken, _ in stored), device),
        urls={taken.id: url for taken, url in stored},
        history=store.histories.get(history_id),
        history_id=history_id,
        diagnoses=store.diagnoses.of_trees(key, heads),
        proofs=proofs_without_a_run(context, key, cases_of(config, device), pairs),
        misses={cell: miss for cell, miss in read_misses(store).items() if CellKey.parse(cell).runner == key},
    )
