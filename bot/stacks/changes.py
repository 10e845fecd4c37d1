"""Reads from git what a PR changes: measured paths, the config and the environment."""

from collections.abc import Sequence

from drperf.bot.model.config import Config
from drperf.bot.model.stack import PullState, StackEntry, Trunk
from drperf.bot.stacks.mirror import Mirror
from drperf.bot.stacks.trunk import config_at
from drperf.perf.config import CONFIG_PATH
from drperf.perf.environments.changes import environment_changes, uninstalled_compiler
from drperf.perf.errors import InputError
from drperf.perf.model.comparison import Tree


def read_pull_state(mirror: Mirror, trunk: Trunk, entry: StackEntry, trusted: bool) -> PullState:
    """Return all that is known of a PR without a database."""
    base, head, environment = entry.base, entry.head, trunk.config.environment
    paths = mirror.changed_paths(base.tree, head.tree) if base else []
    old = new = None
    if base and CONFIG_PATH in paths:
        old, new = config_at(mirror, base.tree), config_at(mirror, head.tree)
    return PullState(
        entry=entry,
        trusted=trusted,
        touches_measured_paths=trunk.is_measured(paths) or _touches_moved_file(mirror, entry, paths),
        changed_paths=tuple(paths),
        environment_changes=environment_changes(mirror.git, base.tree, head.tree, environment) if base else (),
        uninstalled_compiler=uninstalled_compiler(mirror.git, base.tree, head.tree, environment) if base else None,
        old_config=old if isinstance(old, Config) else None,
        new_config=new if isinstance(new, Config) else None,
        config_error=str(new) if isinstance(new, InputError) else None,
    )


def _touches_moved_file(mirror: Mirror, entry: StackEntry, paths: Sequence[str]) -> bool:
    """Return whether the target has dropped a file that the PR edits. A merge may take the edit to a measured path."""
    root, target = entry.merge_base, entry.target
    if not (root and target) or root.tree == target.tree:
        return False
    return not {change.path for change in mirror.git.changes(root.tree, target.tree) if not change.new}.isdisjoint(
        paths
    )


def differs_in_measured_paths(mirror: Mirror, trunk: Trunk, old: Tree, new: Tree) -> bool:
    """Return whether two trees may be different programs. One that a force-push has taken away may be."""
    if old.tree == new.tree:
        return False
    return mirror.git.ask("cat-file", "-e", old.tree) is None or trunk.is_measured(
        mirror.changed_paths(old.tree, new.tree)
    )


def is_judged(mirror: Mirror, trunk: Trunk, stack: Sequence[StackEntry]) -> bool:
    """Return whether a stack gets checks. After the config was deleted, only one that brings it back does."""
    trees = ((entry.merge_base.tree, entry.head.tree) for entry in stack if entry.merge_base)
    return trunk.has_config or any(not config_at(mirror, old) and config_at(mirror, new) for old, new in trees)
