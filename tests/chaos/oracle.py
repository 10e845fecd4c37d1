"""What each PR's verdict should be, from git and from what people said. It reads nothing of the bot's."""

import functools
from collections import Counter

import yaml

from drperf.perf.config import CONFIG_PATH


class Oracle:
    def __init__(self, people):
        self.people, self.repo = people, people.repo
        self.git = functools.cache(lambda *args: self.repo.bare.git(*args).decode().strip())

    def tree(self, revision):
        return self.git("rev-parse", f"{revision}^{{tree}}")

    def policy(self, commit):
        return self.git("show", f"{commit}:{CONFIG_PATH}")

    def cases(self, commit):
        return {entry["name"] for entry in yaml.safe_load(self.policy(commit))["cases"]}

    def slowdowns(self, base, head):
        """How many more of them the head has, for each case that it slows."""
        before, after = (
            Counter(path.split("/")[1].split("-")[0] for path in self.git("ls-tree", tree, "effects/").splitlines())
            for tree in (base, head)
        )
        return after - before

    def relatives(self, number):
        """The PRs that were ever in one stack with it, and itself."""
        stack = self.people.stack_of(number)
        return stack.ever if stack else {number}

    def up_to(self, pull):
        """It and the open PRs under it, bottom first."""
        stack = self.people.stack_of(pull.number)
        numbers = stack.numbers[: stack.numbers.index(pull.number) + 1] if stack else [pull.number]
        return [one for one in map(self.repo.pull, numbers) if one.state == "open"]

    def trees(self, pull):
        """Its head, its base and its stack's base."""
        bases = map(self.people.base_of, (pull, self.up_to(pull)[0]))
        return tuple(map(self.tree, (pull.head_sha, *bases)))

    def outcome(self, pull):
        """Once everything is measured."""
        if self._waivers(pull)[0]:
            return "pass"
        return "blocked" if any(map(self._offends, self.up_to(pull))) else "pass"

    def _offends(self, pull):
        everything, sizes = self._waivers(pull)
        own = self.slowdowns(self.people.base_of(pull), pull.head_sha)
        return not everything and any(own[case] > sizes[case] for case in self.cases(self.repo.trunk_sha))

    def _waivers(self, pull):
        """Whether all on its head tree is waived, and how many slowdowns of each case are, in the order of writing."""
        trees, sizes = set(), Counter()
        for said in self.people.said:
            if said.number == pull.number and said.obeyed:
                match said.text.split()[:2]:
                    case ["waive", "--all"]:
                        trees.add(self.tree(said.head))
                    case ["waive", case]:
                        sizes[case] = max(sizes[case], self.slowdowns(said.base, said.head)[case])
                    case ["unwaive", "--all"]:
                        trees, sizes = set(), Counter()
                    case ["unwaive", case]:
                        sizes[case] = 0
        return self.tree(pull.head_sha) in trees, sizes
