"""Reads a PR's stack and policy from GitHub and trunk, with no store. Both workflows start here."""

from dataclasses import dataclass, replace

from drperf.bot.github.repository import Repository
from drperf.bot.model.config import Auto, Config, RunnerClass
from drperf.bot.model.github import Pull
from drperf.bot.model.stack import PullState, TargetBranch, Trunk
from drperf.bot.plan.policy import judging_config
from drperf.bot.plan.stack import Stack
from drperf.bot.serverless.own_workflow import edited_workflow
from drperf.bot.stacks.changes import differs_in_measured_paths, is_judged, read_pull_state
from drperf.bot.stacks.merges import landed_part, merged_onto
from drperf.bot.stacks.mirror import Mirror
from drperf.bot.stacks.resolver import StackResolver
from drperf.bot.stacks.trunk import read_trunk
from drperf.perf.config import CONFIG_PATH
from drperf.perf.errors import InputError
from drperf.perf.model.case import Device
from drperf.perf.model.comparison import Comparison, Tree

LABEL = "drperf"


@dataclass(frozen=True)
class ServerlessStack:
    """A PR (`top`) and the PRs under it, with trunk's config."""

    trunk: Trunk
    stack: Stack
    mirror: Mirror
    edited_workflow: str | None = None
    """A file of the measuring workflow that the stack edits along with measured code."""

    @property
    def top(self) -> PullState:
        return self.stack.members[-1]

    @property
    def needs_rounds(self) -> bool:
        return not self.top.entry.problem and not all(member.filtered for member in self.stack.comparable)

    @property
    def policy(self) -> Config:
        return judging_config(self.trunk.config, (member.new_config for member in self.stack.comparable))

    @property
    def runner(self) -> RunnerClass:
        """The first required runner class, which is the only one used without a server."""
        return self.trunk.config.required_runners[0]

    def target(self, onto: Tree | None = None) -> TargetBranch:
        """Return the stack's target. If it merges cleanly onto the commit `onto`, every case is measured there.

        With no store, nothing is known before the run of what the merge base fails, and no round could be reused.
        """
        entries = [member.entry for member in self.stack.comparable]
        root, tip = entries[0].merge_base, entries[0].target
        assert root and tip
        has_landed = any(member.entry.landed and not member.filtered for member in self.stack.comparable)
        if onto and onto.tree != root.tree and not self.policy.environment.needs_commit:
            merges = merged_onto(self.mirror.git, entries, onto)
            if len(merges) == len(entries):
                # No later tip can be tried. The gate notices if an excuse rests on this one.
                return TargetBranch(onto, onto=onto, merges_all=True, merges=merges)
        if has_landed:
            return TargetBranch(tip, onto=tip, merges_all=True, merges=merged_onto(self.mirror.git, entries, tip))
        return TargetBranch(tip if differs_in_measured_paths(self.mirror, self.trunk, root, tip) else root)

    def commit_on_target(self, tree: str) -> Tree | None:
        """Return the target's commit that has this tree, unless more of the stack's change has landed after it."""
        git, entries = self.mirror.git, [member.entry for member in self.stack.comparable]
        root, tip = entries[0].merge_base, entries[0].target
        assert root and tip
        log = git.run("log", "--first-parent", "-1000", "--format=%T %H", f"{root.commit}..{tip.commit}")
        onto = next(
            (Tree(tree=tree, commit=line.split()[1]) for line in log.splitlines() if line.split()[0] == tree), None
        )
        if onto and all(landed_part(git, e.merge_base or root, e.head, onto) == e.landed for e in entries):
            return onto
        return None

    def comparison(self, runner: str, device: Device, target: TargetBranch) -> Comparison:
        """Return the whole stack's comparison. `compare --config` does not run the cases that a PR adds."""
        stack = self.stack.merged(target) if len(target.merges) == len(self.stack.comparable) else self.stack
        return stack.comparison(stack.comparable, self.trunk.config, runner, device, with_added_cases=False)


def read_stack(
    repository: Repository, mirror: Mirror, number: int, started_by: str | None = None, workflow: str | None = None
) -> ServerlessStack:
    """Read the stack up to a PR. `started_by` and `workflow` describe the run that is reported on, if there is one."""
    info = repository.info
    trunk = read_trunk(mirror, info.default_branch)
    if trunk is None:
        raise InputError(f"{info.full_name} has no {CONFIG_PATH} on {info.default_branch}. Run `drperf init`.")
    # The workflow's triggers decide when to run, so only the path filter is kept from `auto`.
    auto = Auto(paths=trunk.config.auto.paths, drafts=True)
    trunk = replace(trunk, config=trunk.config.model_copy(update={"auto": auto}))
    resolver = StackResolver(repository, mirror, trunk.branch)
    pull = resolver.pull(number)
    if pull is None or not pull.open:
        raise InputError(f"#{number} is closed." if pull else f"{info.full_name} has no PR #{number}.")
    approved, entries = started_by is None or _is_approved(repository, pull, started_by), resolver.up_to(pull)
    if not is_judged(mirror, trunk, entries):
        raise InputError(f"{info.full_name} has no {CONFIG_PATH} on {info.default_branch}. Run `drperf init`.")
    members = (
        read_pull_state(mirror, trunk, entry, approved or not (entry.pull.from_fork or entry.number == number))
        for entry in entries
    )
    edited = edited_workflow(mirror, trunk, entries[-1], workflow) if workflow else None
    return ServerlessStack(trunk, Stack(tuple(members)), mirror, edited)


def _is_approved(repository: Repository, pull: Pull, started_by: str) -> bool:
    """Return whether a run has started and, on a fork, has both the label and a maintainer behind it."""
    if not (started_by and pull.from_fork):
        return bool(started_by)
    return any(label.name.lower() == LABEL for label in pull.labels) and repository.may_write(started_by)
