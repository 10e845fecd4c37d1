"""Reads what decides whether and how each PR of a stack is measured."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from drperf.bot.model.config import Config
from drperf.bot.model.stack import PullState, StackEntry
from drperf.bot.stacks.mirror import Mirror
from drperf.bot.stacks.trunk import config_at
from drperf.bot.tasks.context import TaskContext
from drperf.perf.config import CONFIG_PATH
from drperf.perf.environments.changes import environment_changes
from drperf.perf.errors import InputError


def read_member(context: TaskContext, config: Config, position: StackEntry) -> PullState:
    pull, base = position.pull, position.base
    member = member_from_trees(context.mirror, config, position, not pull.from_fork and context.trusts(pull.user.login))
    at_root = config_at(context.mirror, position.merge_base.tree) if position.merge_base else None
    asked = context.store.requests.on(pull.number, pull.head.sha)
    since_cancel = list(takewhile(lambda request: request.benchmark, reversed(asked)))[::-1]
    is_empty = base is None or base.tree == position.head.tree
    return replace(
        member,
        requests=tuple(since_cancel),
        cancelled=len(since_cancel) < len(asked) and not any(r.benchmark and r.benchmark.plain for r in since_cancel),
        caught=not is_empty and context.store.notes.get(_caught_note(pull.number)) is not None,
        waivers=tuple(context.store.waivers.of(pull.number).values()),
        merge_base_config=at_root if isinstance(at_root, Config) else None,
    )


def member_from_trees(mirror: Mirror, config: Config, position: StackEntry, trusted: bool) -> PullState:
    """All that is known of it without a database."""
    base, head = position.base, position.head
    paths = mirror.changed_paths(base.tree, head.tree) if base else []
    old = new = None
    if base and CONFIG_PATH in paths:
        old, new = config_at(mirror, base.tree), config_at(mirror, head.tree)
    return PullState(
        position=position,
        trusted=trusted,
        touches=touches_measured_code(config, paths),
        environment_changes=environment_changes(mirror.git, base.tree, head.tree, config.environment) if base else (),
        old_config=old if isinstance(old, Config) else None,
        new_config=new if isinstance(new, Config) else None,
        config_error=str(new) if isinstance(new, InputError) else None,
    )


def note_caught(context: TaskContext, member: PullState) -> None:
    """It outlasts the command and the head, since neither a cancel nor a push shows that the fault is gone."""
    context.store.notes.set(_caught_note(member.number), member.position.head.tree)


def _caught_note(number: int) -> str:
    return f"caught {number}"


def touches_measured_code(config: Config, paths: Sequence[str]) -> bool:
    """The config and the cases' own files always count, whatever `auto.paths` says."""
    functions = [function for entry in config.cases for function in (entry.model, entry.inputs)]
    for settings in (config, *config.cases):
        functions += [settings.reset, settings.accuracy.reference, settings.backend]
    files = {CONFIG_PATH, *(function.rpartition(":")[0] for function in functions if function)}
    is_measured = config.auto.matcher()
    return any(path in files or is_measured(path) for path in paths)
