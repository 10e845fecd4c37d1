"""Reads from git what a PR changes: measured paths, the config and the environment."""

from drperf.bot.model.config import Config
from drperf.bot.model.stack import PullState, StackEntry
from drperf.bot.stacks.mirror import Mirror
from drperf.bot.stacks.trunk import config_at
from drperf.perf.config import CONFIG_PATH
from drperf.perf.environments.changes import environment_changes
from drperf.perf.errors import InputError


def read_pull_state(mirror: Mirror, config: Config, entry: StackEntry, trusted: bool) -> PullState:
    """Return all that is known of a PR without a database."""
    base, head = entry.base, entry.head
    paths = mirror.changed_paths(base.tree, head.tree) if base else []
    old = new = None
    if base and CONFIG_PATH in paths:
        old, new = config_at(mirror, base.tree), config_at(mirror, head.tree)
    return PullState(
        entry=entry,
        trusted=trusted,
        touches_measured_paths=config.is_measured(paths),
        environment_changes=environment_changes(mirror.git, base.tree, head.tree, config.environment) if base else (),
        old_config=old if isinstance(old, Config) else None,
        new_config=new if isinstance(new, Config) else None,
        config_error=str(new) if isinstance(new, InputError) else None,
    )
