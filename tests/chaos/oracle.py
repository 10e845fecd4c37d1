"""What may be merged and what each PR's verdict may be, from the trees' true speeds and from what people said and saw.

It never asks the bot's judge, planner or database. A waiver excuses:

- a slowdown up to the size, or a breakage, that had been measured for the PR when a check last showed it as blocked
  before the comment was written;
- with `--all`, anything in a case whose result the check showed as missing then, while the head stays the same.
"""

import functools
import io
import math
import re
import zipfile
from dataclasses import dataclass

from drperf.bot.model.check import read_record
from drperf.bot.model.config import Config
from drperf.bot.model.stack import Trunk
from drperf.perf.config import CONFIG_PATH, parse_config
from drperf.perf.model.evidence import Round
from tests.chaos.machines import BENCHMARK
from tests.chaos.maintainers import DEVELOP
from tests.e2e.deployment import shards_of
from tests.e2e.world import BOT


@dataclass(frozen=True)
class Measurement:
    """A round that the bot downloaded, in its request number `index`."""

    index: int
    case: dict
    trees: frozenset


class Oracle:
    def __init__(self, people):
        self.people, self.repo, self.truth = people, people.repo, people.truth
        self.began = people.story.began
        self.requests = [request for request in self.repo.github.requests if request.actor == BOT]
        self.tips = [a.after for a in self.repo.activity if a.ref == "refs/heads/main"]
        self.group_commits = {a.after for a in self.repo.activity if "/gh-readonly-queue/" in a.ref}
        self.policies = {self.policy_hash(tip): self.truth.policy(tip) for tip in self.tips}
        self.comparisons = [
            job.comparison for run in self.repo.runs if run.workflow == BENCHMARK for job in shards_of(run).values()
        ]
        self.measurements = list(self._downloaded())
        texts = (
            (r.body or {}).get("output", {}).get("text") if "/check-runs" in r.path else None for r in self.requests
        )
        self.written = {index: record for index, text in enumerate(texts) if (record := read_record(text))}

    def policy_hash(self, commit):
        """What a check's record calls the policy of one of trunk's commits."""
        paths, files = self.truth.policy(commit)["auto"].get("paths", ()), self.truth.files(commit)
        unsound = tuple(folder for folder in paths if not any(path.startswith(folder) for path in files))
        return Trunk("main", commit, _parsed(self.truth.config(commit)), unsound_paths=unsound).policy

    def relatives(self, number):
        """The PRs that were ever in one stack with it, and itself."""
        if stack := self.people.stack_of(number):
            return stack.ever
        events = (e.payload["pull_request"] for e in self.repo.github.events if e.name == "pull_request")
        links = {(one["head"]["ref"], one["base"]["ref"]) for one in events if one["base"]["ref"] != "main"}
        branches = {self.repo.pull(number).head}
        for _ in links:
            branches = branches.union(*(link for link in links if branches & set(link)))
        return {pull.number for pull in self.repo.pulls if pull.head in branches}

    def up_to(self, pull):
        """It and the open PRs under it, bottom first. A long-lived branch is the bottom of no stack."""
        if stack := self.people.stack_of(pull.number):
            numbers = stack.numbers[: stack.numbers.index(pull.number) + 1]
            return [one for one in map(self.repo.pull, numbers) if one.state == "open"]
        lower = [one for one in self.people.plain if one.head == pull.base != DEVELOP]
        return [*(self.up_to(lower[0]) if lower else ()), pull]

    def trees(self, pull):
        """Its head, its base and its stack's base."""
        bottom = self.up_to(pull)[0]
        if self.people.stack_of(pull.number):
            root = self.people.base_of(bottom)
        else:
            root = self.repo.bare.merge_base(self.repo.branch(bottom.base), pull.head_sha)
        return tuple(map(self.truth.tree, (pull.head_sha, self.people.base_of(pull), root)))

    def outcomes(self, pull):
        """Those that it may have once all has settled, unless it waits for a person."""
        stack, now = self.up_to(pull), self.repo.github.clock()
        steps = list(self._steps(stack))
        if len(steps) < len(stack) or not self._merges_cleanly(stack):
            return ["pass", "blocked", "no_result"]
        # While trunk runs no case at all, nothing can be measured, which is never a pass.
        tip = self.repo.trunk_sha
        stuck = ["no_result"] * all(self.truth.errors(tip, case) for case in self.truth.policy(tip)["cases"])
        if all(self._is_harmless(one, *step) for one, step in zip(stack, steps, strict=True)):
            return ["pass", *stuck]
        changes = [((pull.number,), *steps[-1])]
        if self.people.stack_of(pull.number):
            changes = [
                (tuple(one.number for one in stack[: n + 1]), steps[0][0], steps[n][1]) for n in range(len(stack))
            ]
        harmful = any(any(self.unwaived_harm(*change, now, self.repo.trunk_sha)) for change in changes)
        if len(stack) > 1 and not self.people.stack_of(pull.number):
            # Trunk may have picked up its change already, and the branch under it not.
            before = self.truth.merged(tip, stack[-2].head_sha)
            on_trunk = [before, before and self.truth.picked(before, self.people.base_of(pull), pull.head_sha)]
            harmful &= None in on_trunk or any(self.unwaived_harm((pull.number,), *on_trunk, now, self.repo.trunk_sha))
        return ["blocked"] if harmful and self._bottom_base(stack) == "main" else ["pass", "blocked", *stuck]

    def unwaived_harm(self, numbers, before, after, at, policy=None):
        """Yields what landing these PRs does to the cases of the policy, which is that of `before` unless given."""
        truth, threshold = self.truth, self.truth.threshold(policy or before)
        for case in truth.policy(policy or before)["cases"]:
            if truth.errors(before, case):
                continue
            breaks, ratio = truth.errors(after, case), truth.ratio(before, after, case)
            if not breaks and ratio <= 1 + 2 * threshold:
                continue
            excuses = [self._excused(number, case, at) for number in numbers]
            if breaks and not any(may_break for _, may_break in excuses):
                yield f"break {case['name']}"
            elif not breaks and ratio > math.prod(size for size, _ in excuses) * (1 + 2 * threshold):
                yield f"slow {case['name']} by {ratio - 1:.0%}"

    def is_filtered(self, record):
        """Whether a sound path filter covers all that the PR changes."""
        is_sound = self.policies[record.policy]["auto"].get("paths") == ["effects/"]
        return is_sound and self.truth.files(record.base_tree) == self.truth.files(record.head_tree)

    def unproved(self, record, commit, index):
        """Yields the cases for which the bot had no evidence when it wrote a pass, in its request number `index`."""
        policy, truth, at = self.policies[record.policy], self.truth, self.requests[index].at
        if self.is_filtered(record):
            return
        for case in policy["cases"]:
            if not (
                self._measured(record.pr, case, commit, index)
                or any(self._showed_missing(said, case, commit) for said in self._waivers(record.pr, case, at, False))
                or any(truth.merged(tip, commit) == truth.tree(tip) for tip in self.tips)
            ):
                yield case["name"]

    def _steps(self, stack):
        """Yields the trees before and after each PR, as it would be merged, up to the first conflict."""
        truth = self.truth
        tree = truth.tree(self.repo.trunk_sha)
        for pull in stack:
            if self.people.stack_of(pull.number):
                orig = self.repo.branch(pull.head.replace("/head", "/orig"))
                before, tree = tree, truth.picked(tree, self.people.base_of(pull), orig)
            else:
                before = self.repo.branch(pull.base)
                tree = truth.merged(before, pull.head_sha)
            if tree is None:
                return
            yield before, tree

    def _bottom_base(self, stack):
        return "main" if self.people.stack_of(stack[0].number) else stack[0].base

    def _merges_cleanly(self, stack):
        target = self.repo.branch(self._bottom_base(stack))
        return all(self.people.stack_of(one.number) or self.truth.merged(target, one.head_sha) for one in stack)

    def _is_harmless(self, pull, before, after):
        """Whether it makes no case worse, but for what was waived on just this check and tip."""
        truth, now = self.truth, self.repo.github.clock()
        present = (*self.trees(pull), self.policy_hash(self.repo.trunk_sha), self.repo.trunk_sha)
        for case in truth.policy(self.repo.trunk_sha)["cases"]:
            if truth.ratio(before, after, case) > 1 or truth.errors(after, case) - truth.errors(before, case):
                seen = (
                    (shown.head_tree, shown.base_tree, shown.merge_base_tree, shown.policy, said.tip)
                    for said in self._waivers(pull.number, case, now)
                    if (shown := said.shown) and shown.outcome == "blocked"
                    if not self._showed_missing(said, case, pull.head_sha)
                )
                if present not in seen:
                    return False
        return True

    def _waivers(self, number, case, at, withdrawable=True):
        """The obeyed commands that waive the case at that time."""
        standing = []
        for said in self.people.said:
            if said.number == number and said.obeyed and said.comment.created_at <= at:
                verb, name, *_ = (*said.text.split(), None)
                if verb == "waive" and name in ("--all", case["name"]):
                    standing.append(said)
                elif verb == "unwaive" and withdrawable and name in ("--all", case["name"]):
                    standing = [one for one in standing if name != "--all" and "--all" in one.text]
        return standing

    def _excused(self, number, case, at):
        """Returns the ratio that a PR's waivers excuse in a case, and whether they excuse breaking it."""
        truth, pull, size, may_break = self.truth, self.repo.pull(number), 1, False
        pushes = (a for a in pull.head_repo.activity if a.ref == f"refs/heads/{pull.head}" and a.after.strip("0"))
        head = [push.after for push in pushes if push.at <= at][-1]
        for said in self._waivers(number, case, at):
            if self._showed_missing(said, case, head):
                return math.inf, True
            for measured, base, tree in self._compared(number, case["name"], self._last_blocked(said)):
                old, new = truth.errors(base, measured), truth.errors(tree, measured)
                may_break |= bool(new - old)
                size = size if old or new else max(size, truth.ratio(base, tree, measured))
        return size, may_break

    def _showed_missing(self, said, case, head):
        """Whether this is a `waive --all` of that head, on a check that lacked the case's result."""
        shown = said.shown
        if "--all" not in said.text or shown is None or shown.head_tree != self.truth.tree(head):
            return False
        if case["name"] not in [entry["name"] for entry in self.policies[shown.policy]["cases"]]:
            return False
        if shown.outcome == "blocked":  # by another case, perhaps
            return not self._measured(said.number, case, head, self._last_blocked(said), running=True)
        return shown.outcome != "pass"

    def _last_blocked(self, said):
        """The number of the last request before a comment that showed its PR as blocked."""
        blocked = (at for at, record in self.written.items() if (record.pr, record.outcome) == (said.number, "blocked"))
        return max((at for at in blocked if self.requests[at].at < said.comment.created_at), default=-1)

    def _measured(self, number, case, head, before, running=False):
        """Whether the head, or a merge of the PR, had been set against a base, on which the case is `running`."""
        others = self._head_trees - {self.truth.tree(head)}
        return any(
            measured["model"] == case["model"]
            and tree not in others
            and not (running and self.truth.errors(base, case))
            for measured, base, tree in self._compared(number, case["name"], before)
        )

    def _compared(self, number, name, before):
        """Yields a case, a base and a head, for each comparison of the PR that was downloaded before a request."""
        pairs = [(p.head, p.base, p.merge_base) for c in self.comparisons for p in c.pairs if p.pr == number]
        pairs += [(r.head_tree, r.base_tree, r.merge_base_tree) for r in self.written.values() if r.pr == number]
        for one in self.measurements:
            if one.index < before and one.case["name"] == name:
                for head, *bases in set(pairs):
                    yield from ((one.case, base, head) for base in set(bases) if {base, head} <= one.trees)

    @functools.cached_property
    def _head_trees(self):
        events = (event.payload for event in self.repo.github.events if event.name == "pull_request")
        return {self.truth.tree(payload["pull_request"]["head"]["sha"]) for payload in events}

    def _downloaded(self):
        artifacts = {str(artifact.id): artifact for run in self.repo.runs for artifact in run.artifacts}
        cases = {case.key: {"name": case.name, "model": case.model} for one in self.comparisons for case in one.cases}
        for index, request in enumerate(self.requests):
            if (found := re.search(r"/artifacts/(\d+)/zip", request.path)) and request.status == 302:
                for key, trees in {
                    (r.case, frozenset(s.tree for s in r.samples)) for r in _rounds(artifacts[found[1]])
                }:
                    yield Measurement(index, cases[key], trees)


@functools.cache
def _parsed(text):
    return parse_config(text.encode(), CONFIG_PATH, Config)


def _rounds(artifact):
    with zipfile.ZipFile(io.BytesIO(artifact.archive)) as archive:
        return [Round.model_validate_json(archive.read(name)) for name in archive.namelist() if "round" in name]
