"""Everything that a stack's plan depends on, read once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from drperf.bot.model.config import Config, RunnerClass
from drperf.bot.model.github import RepositoryInfo
from drperf.bot.model.jobs import Attempt
from drperf.bot.model.stack import PullState, TargetBranch, Trunk
from drperf.bot.plan.stack import Stack
from drperf.perf.model.case import Device
from drperf.perf.model.comparison import Comparison, History, Quarantine
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.evidence import Round
from drperf.perf.model.sameness import Sameness


@dataclass(frozen=True)
class RunnerSnapshot:
    """What is known of a stack on one runner class. `key` is the name that its rounds carry."""

    runner: RunnerClass
    key: str
    device: Device
    rounds: Sequence[Round] = ()
    """Those that hold a head of the stack, oldest first."""
    urls: Mapping[str, str | None] = field(default_factory=dict)
    """Where each round ran, by its id."""
    history: Mapping[str, History] = field(default_factory=dict)
    history_id: int | None = None
    ended: str | None = None
    """Why no more rounds will come, where there is no server to retry."""
    target_rounds: Sequence[Round] = ()
    """The latest rounds of the failing cases on the target's commits, whoever asked for them."""
    diagnoses: Sequence[Diagnosis] = ()
    """Of the stack's heads, oldest first."""
    proofs: tuple[Sameness, ...] = ()
    """The cells that trunk's records show a PR to leave alone."""
    misses: Mapping[str, str] = field(default_factory=dict)
    """By cell, how a proof was wrong on trunk."""

    def rounds_of(self, comparison: Comparison) -> list[Round]:
        """Return the rounds of the comparison's cases that hold one of its heads."""
        cases, heads = comparison.every_case, {pair.head for pair in comparison.pairs}
        return [r for r in self.rounds if r.case in cases and not heads.isdisjoint(r.trees)]


@dataclass(frozen=True)
class ExplainOutput:
    """What the last attempt at an `explain` has returned."""

    rounds: Sequence[Round] = ()
    diagnoses: Sequence[Diagnosis] = ()


@dataclass(frozen=True)
class StackSnapshot:
    """A stack, with trunk's policy and the evidence so far. `app` is empty where no server takes commands."""

    repository: RepositoryInfo
    app: str
    trunk: Trunk
    stack: Stack
    runners: Mapping[str, RunnerSnapshot]
    """By class name. A required class that is left out is not planned for."""
    quarantine: tuple[Quarantine, ...] = ()
    attempts: Mapping[str, Sequence[Attempt]] = field(default_factory=dict)
    """By the key of their job."""
    explained: Mapping[str, ExplainOutput] = field(default_factory=dict)
    """By the key of their job."""
    trees: Mapping[str, str] = field(default_factory=dict)
    """The tree of each commit that a command's `--against` names."""
    runs_added_cases: bool = True
    """Whether the cases that a PR adds to the config are run too."""
    now: float = 0
    target: TargetBranch | None = None
    only: frozenset[str] | None = None
    """Limits its comparisons to the cases with these keys."""
    is_merged: bool = False
    """Its stack's trees are those merged onto the target."""

    @property
    def merges_all(self) -> bool:
        return self.target is not None and self.target.merges_all

    def merged(self) -> "StackSnapshot":
        """Return it with each PR merged onto the target."""
        assert self.target
        return replace(self, stack=self.stack.merged(self.target), is_merged=True, runs_added_cases=False)

    @property
    def config(self) -> Config:
        return self.trunk.config

    @property
    def required(self) -> list[RunnerSnapshot]:
        """The classes whose verdicts decide the check, in the config's order."""
        return [self.runners[each.name] for each in self.config.required_runners if each.name in self.runners]

    def comparison(self, members: Sequence[PullState], on: RunnerSnapshot) -> Comparison:
        """Return the comparison of these PRs on one runner class, with its quarantine and history."""
        comparison = self.stack.comparison(members, self.config, on.key, on.device, self.runs_added_cases)
        if self.only is not None:
            # The error rate is still held over all cells.
            cells = sum(len(case.running_modes) for case in comparison.cases)
            cases = tuple(case for case in comparison.cases if case.key in self.only)
            comparison = comparison.model_copy(update={"cases": cases, "cells": cells})
        trees, keys = {tree.tree for tree in comparison.trees}, {case.key for case in comparison.cases}
        proofs = tuple(proof for proof in on.proofs if proof.case in keys and {proof.base, proof.head} <= trees)
        known = {"history": on.history, "proofs": proofs, "distrusted": tuple(on.misses)}
        return comparison.model_copy(update={"quarantine": self.quarantine, **known})
