"""Trunk, and the PRs of a stack."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from drperf.bot.model.commands import RunRequest
from drperf.bot.model.config import Config
from drperf.bot.model.ghstack_marks import orig_branch
from drperf.bot.model.github import Pull
from drperf.bot.model.path_filter import matcher
from drperf.perf.model.comparison import Tree, Waiver
from drperf.perf.model.reasons import Reason
from drperf.perf.value import digest

MAX_DEPTH = 64
Watch = Literal["now", "soon"]


@dataclass(frozen=True)
class StackEntry:
    """`base` is what the PR alone is judged against, and `merge_base` what the stack up to it is."""

    pull: Pull
    head: Tree
    base: Tree | None
    merge_base: Tree | None
    below: tuple[int, ...]
    """The open PRs under it, bottom first."""
    orig: str | None = None
    """The commit that ghstack would land. None unless it has the head's tree."""
    target: Tree | None = None
    """The tip of the branch that its stack would land on."""
    landed: str = ""
    """A hash of the part of the stack's change that the target has already, as after a squash merge. Mostly empty."""

    @property
    def number(self) -> int:
        return self.pull.number

    @property
    def is_ghstack(self) -> bool:
        return orig_branch(self.pull) is not None

    @property
    def approximate(self) -> bool:
        return self.is_ghstack and self.orig is None

    @property
    def problem(self) -> Reason | None:
        """Why it cannot be measured."""
        if len(self.below) >= MAX_DEPTH:
            return Reason("too_deep", depth=MAX_DEPTH)
        if self.base is None or self.merge_base is None:
            return Reason("no_merge_base")
        return None

    def sits_on(self, lower: "StackEntry") -> bool:
        """False after a partial submit, when this PR still holds an older version of the one under it."""
        return self.base is not None and self.base.tree == lower.head.tree


@dataclass(frozen=True)
class Trunk:
    """`error` says what is wrong with its config; `config` is then the last valid version, or has no cases."""

    branch: str
    commit: str
    config: Config
    error: str | None = None
    unsound_paths: tuple[str, ...] = ()
    """The patterns of `auto.paths` that miss trunk's files. While there are any, every path is measured."""
    has_config: bool = True
    """False once it was deleted. Its last version then judges only the PRs that bring one back."""

    @cached_property
    def policy(self) -> str:
        return digest([self.config.policy_hash, "unfiltered"]) if self.unsound_paths else self.config.policy_hash

    def is_measured(self, paths: Iterable[str]) -> bool:
        """Return whether a change to these paths is measured. Whatever the config names always counts."""
        is_named, matches = self.config.names_path(), matcher(() if self.unsound_paths else self.config.auto.paths)
        return any(matches(path) or is_named(path) for path in paths)


class MergedTrees(NamedTuple):
    """A PR's base and head, each merged onto a commit of its target."""

    base: Tree
    head: Tree


@dataclass(frozen=True)
class TargetBranch:
    """The branch that a stack would land on. It is read only where the merge base alone cannot answer."""

    tip: Tree
    """Its tip, or an earlier commit that is the same in all measured paths."""
    probed: Tree | None = None
    """What `tip` was when the stack was last planned."""
    onto: Tree | None = None
    """The commit that the stack is merged onto for measuring."""
    merges_all: bool = False
    """Every case is measured so, and not only those that the merge base fails."""
    merges: Mapping[int, MergedTrees] = field(default_factory=dict)
    """By PR number. A PR with a conflict has none."""


@dataclass(frozen=True)
class PullState:
    """An open PR of a stack. The two configs are read only where it changes that file, and are None unless valid."""

    entry: StackEntry
    trusted: bool
    touches_measured_paths: bool
    requests: tuple[RunRequest, ...] = ()
    """The `benchmark` commands on its present head since the last `cancel`."""
    cancelled: bool = False
    changed_at: float = 0
    """When its head or base last changed. The quiet period counts from then."""
    path_filter_overridden: bool = False
    """A run has failed it, on this push or an earlier one, so the path filter no longer vouches for it."""
    environment_changes: tuple[str, ...] = ()
    uninstalled_compiler: str | None = None
    changed_paths: tuple[str, ...] = ()
    waivers: tuple[Waiver, ...] = ()
    old_config: Config | None = None
    new_config: Config | None = None
    config_error: str | None = None
    merge_base_config: Config | None = None
    """Its merge base's, which may list cases that trunk has dropped since."""

    @property
    def number(self) -> int:
        return self.entry.number

    @property
    def asked(self) -> bool:
        """A maintainer has asked for the full run."""
        return any(request.benchmark and request.benchmark.plain for request in self.requests)

    @property
    def filtered(self) -> bool:
        return not (self.touches_measured_paths or self.asked or self.path_filter_overridden)

    @property
    def edits_policy(self) -> bool:
        old, new = (config and config.policy_hash for config in (self.old_config, self.new_config))
        return old != new and not self.config_error
