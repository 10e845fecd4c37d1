"""Pure decisions about a stack: which PRs are measured, and the question that is put to the judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from drperf.bot.model.config import Auto, Config
from drperf.bot.model.stack import PullState
from drperf.perf.config import Selection, select_cases
from drperf.perf.model.case import Case, Device
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.value import digest

Hold = Literal["cancelled", "awaiting_approval", "draft", "missing_label"]


@dataclass(frozen=True)
class Stack:
    """Bottom first. It may branch: several PRs can sit on one."""

    members: tuple[PullState, ...]

    def under(self, member: PullState) -> list[PullState]:
        """Only earlier members count, since in the middle of a reorder two PRs can each name the other."""
        earlier = self.members[: [one.number for one in self.members].index(member.number)]
        return [one for one in earlier if one.number in member.position.below]

    def in_sync(self, member: PullState) -> bool:
        return all(upper.position.sits_on(lower.position) for lower, upper in pairwise([*self.under(member), member]))

    def may_run(self, member: PullState) -> bool:
        """A command on a PR approves those under it too, in the versions that its own commit holds."""
        above = (one for one in self.members if member.number in one.position.below and self.in_sync(one))
        return member.trusted or member.asked or any(one.asked for one in above)

    def hold(self, member: PullState, auto: Auto) -> Hold | None:
        """Why it starts no run of its own."""
        pull = member.position.pull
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
        """Those that start a run, and all under them: their verdicts are part of the upper one's."""
        starting = [one for one in self.comparable if not one.filtered and self.hold(one, auto) is None]
        needed = {one.number for top in starting for one in (top, *self.under(top))}
        return [one for one in self.comparable if one.number in needed and self.may_run(one)]

    @property
    def comparable(self) -> list[PullState]:
        return [member for member in self.members if not member.position.problem]

    def comparison(self, members: Sequence[PullState], config: Config, runner: str, device: Device) -> Comparison:
        """By trunk's cases. Where trunk has none, a PR that brings them is judged by its own."""
        policy = next((c for c in (config, *(one.new_config for one in members)) if c and c.cases), None)
        cases = cases_of(policy, device)
        index = {member.number: place for place, member in enumerate(members)}
        trees: dict[str, Tree] = {}
        pairs = []
        for member in members:
            head, base, root = member.position.head, member.position.base, member.position.merge_base
            assert base and root
            # Lower PRs' changes can be divided out only if this PR's tree holds exactly those.
            root = root if self.in_sync(member) else base
            trees = {root.tree: root, base.tree: base, **trees, head.tree: head}
            judged = {case.name for case in cases}
            removed = tuple(case for case in cases_of(member.merge_base_config, device) if case.name not in judged)
            known = {case.name for case in (*cases, *cases_of(member.old_config, device))}
            pairs.append(
                Pair(
                    base=base.tree,
                    head=head.tree,
                    merge_base=root.tree,
                    pr=member.number,
                    below=tuple(index[one.number] for one in self.under(member) if one.number in index),
                    added=tuple(case for case in cases_of(member.new_config, device) if case.name not in known),
                    removed=() if member.filtered else removed,
                    waivers=member.waivers,
                    filtered=member.filtered,
                )
            )
        order = dict.fromkeys(tree for pair in pairs for tree in (pair.merge_base, pair.base, pair.head))
        return Comparison(trees=tuple(trees[tree] for tree in order), pairs=tuple(pairs), cases=cases, runner=runner)


@lru_cache(8)
def cases_of(config: Config | None, device: Device) -> tuple[Case, ...]:
    return select_cases(config, Selection(), device) if config and config.cases else ()


def content_of(comparison: Comparison) -> str:
    """Names what is to be measured, and nothing of which PRs or commits ask for it."""
    pairs = sorted((p.base, p.head, p.merge_base, [c.key for c in p.added]) for p in comparison.pairs if not p.filtered)
    cases = [case.model_dump(mode="json", exclude={"origin"}, exclude_defaults=True) for case in comparison.cases]
    return digest([comparison.runner, pairs, cases])
