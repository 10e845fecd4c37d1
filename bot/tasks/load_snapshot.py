"""Reads from the store, git and GitHub all that `plan_stack` needs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from drperf.bot.model.config import Config, RunnerClass
from drperf.bot.model.stack import PullState, StackEntry, Trunk
from drperf.bot.plan.planner import job_keys
from drperf.bot.plan.requested import run_orders
from drperf.bot.plan.snapshot import RunnerSnapshot, StackSnapshot
from drperf.bot.plan.stack import Stack
from drperf.bot.runners.results import on_device
from drperf.bot.stacks.changes import read_pull_state
from drperf.bot.stacks.trunk import config_at
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.quarantine import quarantine_of
from drperf.bot.tasks.queue_job import device_of


def load_snapshot(context: TaskContext, trunk: Trunk, entries: Sequence[StackEntry]) -> StackSnapshot:
    """Return the present state of a stack, whose `entries` are given bottom first."""
    config = trunk.config
    quarantine = quarantine_of(context, config)
    stack = Stack(tuple(_pull_state(context, config, entry) for entry in entries))
    orders = list(run_orders(stack, config))
    runners = dict.fromkeys([*config.required_runners, *(order.runner for order in orders)] if stack.comparable else [])
    against = {order.benchmark.against_commit for order in orders}
    snapshot = StackSnapshot(
        repository=context.repository.info,
        app=context.app,
        trunk=trunk,
        stack=stack,
        runners={runner.name: _runner_snapshot(context, config, stack, runner) for runner in runners},
        quarantine=quarantine,
        trees={commit: context.mirror.git.tree(commit) for commit in against if commit},
    )
    return replace(snapshot, attempts={key: context.store.jobs.attempts(key) for key in job_keys(snapshot)})


def _pull_state(context: TaskContext, config: Config, entry: StackEntry) -> PullState:
    store, pull = context.store, entry.pull
    requests = store.requests.on(pull.number, pull.head.sha)
    since_cancel = list(takewhile(lambda request: request.benchmark, reversed(requests)))[::-1]
    is_resumed = any(request.benchmark and request.benchmark.plain for request in since_cancel)
    is_empty = entry.base is None or entry.base.tree == entry.head.tree
    at_merge_base = config_at(context.mirror, entry.merge_base.tree) if entry.merge_base else None
    return replace(
        read_pull_state(context.mirror, config, entry, not pull.from_fork and context.trusts(pull.user.login)),
        requests=tuple(since_cancel),
        cancelled=len(since_cancel) < len(requests) and not is_resumed,
        changed_at=store.pulls.memory(pull.number).changed_at,
        path_filter_overridden=not is_empty and store.pulls.is_path_filter_overridden(pull.number),
        waivers=tuple(store.waivers.of(pull.number).values()),
        merge_base_config=at_merge_base if isinstance(at_merge_base, Config) else None,
    )


def _runner_snapshot(context: TaskContext, config: Config, stack: Stack, runner: RunnerClass) -> RunnerSnapshot:
    store, key, device = context.store, config.class_key(runner), device_of(runner)
    stored = store.rounds.holding(key, {member.entry.head.tree for member in stack.comparable})
    # A stack keeps the history that it was first judged with, so that trunk's later rounds move no verdict.
    pins = (store.pulls.memory(member.number).histories for member in stack.members)
    pinned = [own[key] for own in pins if key in own]
    history_id = pinned[0] if pinned else store.histories.latest(key)
    return RunnerSnapshot(
        runner=runner,
        key=key,
        device=device,
        rounds=on_device((taken for taken, _ in stored), device),
        urls={taken.id: url for taken, url in stored},
        history=store.histories.get(history_id),
        history_id=history_id,
    )
