"""Which PRs of a stack are measured, and the comparison that is put to the judge."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from drperf.bot.model.config import Auto, Config
from drperf.bot.model.stack import PullState, TargetBranch
from drperf.bot.plan.policy import cases_beyond, cases_of, judging_config
from drperf.perf.config.versus import edited_settings
from drperf.perf.model.case import Device
from drperf.perf.model.comparison import Comparison, Pair, Tree, Versus

Hold = Literal["cancelled", "awaiting_approval", "draft", "missing_label"]


@dataclass(frozen=True)
class Stack:
    """The open PRs of a stack, bottom first. It may branch: several PRs can sit on one."""

    members: tuple[PullState, ...]

    @property
    def comparable(self) -> list[PullState]:
        """The PRs that have baselines to be judged against."""
        return [member for member in self.members if not member.entry.problem]

    def with_filter_overridden(self, numbers: Collection[int]) -> "Stack":
        """Return the stack with these PRs measured, whatever paths they touch."""
        return Stack(tuple(replace(m, path_filter_overridden=True) if m.number in numbers else m for m in self.members))

    def merged(self, target: TargetBranch) -> "Stack":
        """Return the stack with each PR merged onto its target. A PR with a conflict has no baselines."""
        members = []
        for member in self.members:
            entry, waivers = replace(member.entry, base=None), member.waivers
            if trees := target.merges.get(member.number):
                entry = replace(entry, base=trees.base, head=trees.head, merge_base=target.onto)
                waivers = tuple(waiver.moved(member.entry.head.tree, trees.head.tree) for waiver in waivers)
            members.append(replace(member, entry=entry, waivers=waivers, merge_base_config=None))
        return Stack(tuple(members))

    def under(self, member: PullState) -> list[PullState]:
        """Return the PRs under one. Only earlier ones count, since during a reorder two can each name the other."""
        earlier = self.members[: [one.number for one in self.members].index(member.number)]
        return [one for one in earlier if one.number in member.entry.below]

    def in_sync(self, member: PullState) -> bool:
        """Return whether a PR holds the present version of each PR under it."""
        return all(upper.entry.sits_on(lower.entry) for lower, upper in pairwise([*self.under(member), member]))

    def may_run(self, member: PullState) -> bool:
        """Return whether a PR's code may run. A command on a PR approves the versions of lower PRs that it holds."""
        above = (one for one in self.members if member.number in one.entry.below and self.in_sync(one))
        return member.trusted or member.asked or any(one.asked for one in above)

    def hold(self, member: PullState, auto: Auto) -> Hold | None:
        """Return why a PR starts no run of its own, if it does not."""
        pull = member.entry.pull
        if member.asked:
            return None
        if member.cancelled:
            return "cancelled"
        if not all(map(self.may_run, [*self.under(member), member])):
            return "awaiting_approval"
        if pull.draft and not auto.drafts:
            return "draft"
        if auto.labels and not {label.name.lower() for label in pull.labels} & {name.lower() for name in auto.labels}:
            return "missing_label"
        return None

    def measured(self, auto: Auto) -> list[PullState]:
        """Return the PRs that start a run, and all under them, whose verdicts are part of the upper one's."""
        starting = [one for one in self.comparable if not one.filtered and self.hold(one, auto) is None]
        needed = {one.number for top in starting for one in (top, *self.under(top))}
        return [one for one in self.comparable if one.number in needed and self.may_run(one)]

    def comparison(
        self, members: Sequence[PullState], config: Config, runner: str, device: Device, with_added_cases: bool = True
    ) -> Comparison:
        """Return the comparison of these PRs with their baselines, under trunk's `config`."""
        cases = cases_of(judging_config(config, (one.new_config for one in members)), device)
        index = {member.number: place for place, member in enumerate(members)}
        trees: dict[str, Tree] = {}
        pairs, versus = [], list[Versus]()
        for member in members:
            head, base, root = member.entry.head, member.entry.base, member.entry.merge_base
            assert base and root
            # Lower PRs' changes can be divided out only if this PR's tree holds exactly those.
            root = root if self.in_sync(member) else base
            trees = {root.tree: root, base.tree: base, **trees, head.tree: head}
            added = cases_beyond(cases_of(member.new_config, device), (*cases, *cases_of(member.old_config, device)))
            old, new = (cases_of(each, device) for each in (member.old_config, member.new_config))
            versus += edited_settings(old, new, cases, head.tree)
            pairs.append(
                Pair(
                    base=base.tree,
                    head=head.tree,
                    merge_base=root.tree,
                    pr=member.number,
                    below=tuple(index[one.number] for one in self.under(member) if one.number in index),
                    added=added if with_added_cases else (),
                    removed=() if member.filtered else cases_beyond(cases_of(member.merge_base_config, device), cases),
                    waivers=member.waivers,
                    filtered=member.filtered,
                    uninstalled=member.uninstalled_compiler,
                )
            )
        order = dict.fromkeys(tree for pair in pairs for tree in (pair.merge_base, pair.base, pair.head))
        listed = tuple(trees[tree] for tree in order)
        return Comparison(trees=listed, pairs=tuple(pairs), cases=cases, runner=runner, versus=tuple(versus))
