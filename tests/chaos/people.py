"""What authors and maintainers do, picked by dice among all that the repository allows at the moment."""

import itertools
from dataclasses import dataclass

from tests.chaos.machines import BENCHMARK, LAND
from tests.e2e.deployment import workflows
from tests.e2e.world import config, effect
from tests.fake_github import Clone, FakeComment

CASES = ("encoder", "decoder")
# These keep a seed cheap.
_MOST_OPEN = 3
_MOST_SUBMITS = 2


@dataclass
class Stack:
    """`numbers` follow the commits in its clone, bottom first."""

    clone: Clone
    numbers: list
    direct: bool

    def __post_init__(self):
        self.ever = set(self.numbers)


@dataclass
class Said:
    """A command, and the head and base that it was written on."""

    comment: FakeComment
    text: str
    head: str
    base: str

    @property
    def number(self):
        return self.comment.issue.number

    @property
    def verb(self):
        return self.text.split()[0]

    @property
    def obeyed(self):
        return bool({"+1", "rocket"} & set(self.comment.reactions))


class People:
    def __init__(self, github, story, dice):
        self.story, self.dice = story, dice
        runner = {"name": "gpu", "kind": "actions", "shards": dice.choice((1, 2)), "jobs": dice.choice((1, 3))}
        self._keys = {
            "auto": {"trunk": dice.random() < 0.25, "cancel_stale": dice.random() < 0.8},
            "runners": [runner],
            "modes": ["backed"],
            "budget": "10m",
            "timeout": "1s",
            "merge": {"enabled": True, "approvals": 0},
            "commands": {"runs_per_hour": 100},
        }
        files = {"cases.py": "# simulated\n"} | config(CASES, **self._keys) | workflows(BENCHMARK, LAND)
        self.repo = github.create_repository("acme/models", files, private=True)
        self.repo.set_permission("maintainer", "admin")
        self.repo.set_permission("author", "write")
        self.repo.set_permission("stranger", "read")
        self.stacks, self.said = [], []
        self._submits = 0
        self._serial = itertools.count(1)

    def act(self):
        pulls = self.repo.open_pulls
        plain = [pull for pull in pulls if not self.stack_of(pull.number)]
        stacks = [stack for stack in self.stacks if self._open_in(stack)]
        room = [None] * (len(pulls) < _MOST_OPEN)
        to_submit = stacks * (self._submits < _MOST_SUBMITS)
        choices = [
            (3, self.open_pull, room),
            (4, self.submit_stack, room * (not self.stacks)),
            (2, self.push, plain),
            (1, self.merge_button, [pull for pull in plain if pull.checks and pull.checks[-1].conclusion == "success"]),
            (2, self.amend, to_submit),
            (1, self.reorder, [stack for stack in to_submit if len(self._open_in(stack)) > 1]),
            (1, self.rebase, to_submit),
            (1, self.land, stacks),
            (1, self.close, plain + [self.repo.pull(self._open_in(stack)[-1]) for stack in stacks]),
            (3, self.reopen, [pull for pull in self.repo.pulls if self._may_reopen(pull)]),
            (1, self.push_to_trunk, pulls[:1]),
            (1, self.edit_policy, pulls[:1]),
            (12, self.command, pulls),
        ]
        choices = [choice for choice in choices if choice[2]]
        ((_, action, subjects),) = self.dice.choices(choices, [choice[0] for choice in choices])
        # GitHub's times are whole seconds, so only this gives a push and a command an order.
        self.story.clock.sleep(1)
        action(self.dice.choice(subjects))
        self.story.clock.sleep(1)

    def stack_of(self, number):
        return next((stack for stack in self.stacks if number in stack.ever), None)

    def base_of(self, pull):
        """The commit that its own change was made on."""
        if self.stack_of(pull.number):
            return self.repo.bare.commit(self.repo.branch(pull.head.replace("/head", "/orig"))).parents[0]
        return self.repo.bare.merge_base(self.repo.trunk_sha, pull.head_sha)

    def open_pull(self, _=None):
        branch, (what, files) = f"topic-{next(self._serial)}", self._change()
        self.repo.push(branch, "A change", files)
        self.story.tell("open a PR", f"#{self.repo.open_pull(branch, 'A change')} {what}")

    def push(self, pull):
        what, files = self._change(self._slowdowns(pull))
        self.repo.push(pull.head, "Another change", files)
        self.story.tell("push", f"#{pull.number} {what}")

    def merge_button(self, pull):
        self.repo.merge(pull.number)
        self.story.tell("landed by the button", f"#{pull.number}")

    def submit_stack(self, _=None):
        clone, direct = self.repo.clone("author"), self.dice.random() < 0.4
        changes = [self._change() for _ in range(self.dice.choice((2, 2, 3)))]
        for _, files in changes:
            clone.commit(f"Change {next(self._serial)}", files)
        self.stacks.append(Stack(clone, clone.submit(direct=direct), direct))
        detail = ", ".join(f"#{n} {what}" for n, (what, _) in zip(self.stacks[-1].numbers, changes, strict=True))
        self.story.tell(f"submit a {'direct' if direct else 'classic'} stack", detail)

    def amend(self, stack):
        self._catch_up(stack)
        below = self.dice.randrange(len(stack.numbers))
        pull = self.repo.pull(stack.numbers[-1 - below])
        what, files = self._change(self._slowdowns(pull))
        stack.clone.amend(files, below=below)
        self._submit(stack, "amend", f"#{pull.number} {what}")

    def reorder(self, stack):
        self._catch_up(stack)
        top, under = stack.clone.git("rev-parse", "HEAD", "HEAD~").split()
        stack.clone.git("reset", "-q", "--hard", "HEAD~2")
        stack.clone.git("cherry-pick", top, under)
        self._submit(stack, "reorder")

    def rebase(self, stack):
        self.push_to_trunk()
        self._catch_up(stack, rebase=True)
        self._submit(stack, "rebase")

    def land(self, stack):
        number = self._landable(stack, self.dice.choice(self._open_in(stack)))
        self.repo.clone("maintainer").land(number)
        self.story.tell("landed by ghstack", f"#{number}")

    def close(self, pull):
        self.repo.close(pull.number)
        self.story.tell("close", f"#{pull.number}")

    def reopen(self, pull):
        self.repo.reopen(pull.number)
        self.story.tell("reopen", f"#{pull.number}")

    def push_to_trunk(self, _=None):
        self.repo.push_to_trunk("Other work", {f"src/{next(self._serial)}.py": "# other work\n"})
        self.story.tell("push to trunk")

    def edit_policy(self, _=None):
        cases, latency = self.dice.choice((CASES, CASES[:1], CASES[1:])), f"{self.dice.randint(3, 9)}%"
        self.repo.push_to_trunk("Edit the policy", config(cases, thresholds={"latency": latency}, **self._keys))
        self.story.tell("edit the policy", f"{' '.join(cases)} {latency}")

    def command(self, pull):
        blocked = pull.checks and pull.checks[-1].conclusion == "failure"
        waived = any(said.number == pull.number and said.verb == "waive" for said in self.said)
        stack, case = self.stack_of(pull.number), self.dice.choice(CASES)
        mergeable = stack and pull.number == self._landable(stack, pull.number)
        weights = {
            "benchmark": 3,
            "benchmark --stack": 1,
            "cancel": 2,
            f"waive {case} --reason it is worth it": 8 if blocked else 0.5,
            "waive --all --reason it is urgent": 2 if blocked else 0.5,
            f"unwaive {case}": 2 if waived else 0.2,
            "unwaive --all": 3 if waived else 0.2,
            "merge": 2 if mergeable else 0 if stack else 0.3,
            "help": 1,
            "benchmrak": 1,
        }
        (text,) = self.dice.choices(list(weights), list(weights.values()))
        # A stranger gets five answers an hour.
        strangers = sum(said.comment.author == "stranger" for said in self.said)
        self.say(pull, text, "stranger" if self.dice.random() < 0.08 and strangers < 4 else "maintainer")

    def say(self, pull, text, user="maintainer"):
        comment = self.repo.comment(pull.number, user, f"@bot {text}")
        self.said.append(Said(comment, text, pull.head_sha, self.base_of(pull)))
        self.story.tell(f"@bot {text.split()[0]}", f"#{pull.number} by {user}: {text}")

    def _change(self, slowdowns=()):
        name = next(self._serial)
        files = {f"src/{name}.py": "# a change\n"}
        if slowdowns and self.dice.random() < 0.5:
            return "is fixed", files | dict.fromkeys(slowdowns)
        if self.dice.random() < 0.35:
            case = self.dice.choice(CASES)
            return f"slows {case}", files | effect(case, f"{case}-{name}", by=0.3)
        return "is harmless", files

    def _slowdowns(self, pull):
        span = self.base_of(pull), pull.head_sha
        return self.repo.bare.git("diff", "--name-only", *span, "--", "effects").decode().split()

    def _open_in(self, stack):
        return [number for number in stack.numbers if self.repo.pull(number).state == "open"]

    def _landable(self, stack, number):
        """Landing part of a direct stack deletes the base branch of the rest, which closes it."""
        return self._open_in(stack)[-1] if stack.direct else number

    def _may_reopen(self, pull):
        """A stack's PRs are closed from the top and reopened from the bottom."""
        branches = self.repo.branch(pull.head) and self.repo.branch(pull.base)
        if pull.state == "open" or pull.merged or not branches:
            return False
        stack = self.stack_of(pull.number)
        under = stack.numbers[: stack.numbers.index(pull.number)] if stack else []
        return not any(map(self._may_reopen, map(self.repo.pull, under))) and not (
            stack and stack.direct and any(self.repo.pull(number).state == "closed" for number in under)
        )

    def _catch_up(self, stack, rebase=False):
        """ghstack submits no stack that holds a closed PR, so those are reopened, or dropped if they have landed."""
        for pull in map(self.repo.pull, stack.numbers):
            if self._may_reopen(pull):
                self.reopen(pull)
        left = self._open_in(stack)
        if rebase or left != stack.numbers:
            stack.clone.git("fetch", "-q", "--prune", "origin")
            stack.clone.git("rebase", "--onto", "origin/main", f"HEAD~{len(left)}")
            stack.numbers = left

    def _submit(self, stack, kind, detail=""):
        stack.numbers = stack.clone.submit(direct=stack.direct)
        self._submits += 1
        self.story.tell(kind, f"{detail} -> {' '.join(f'#{number}' for number in stack.numbers)}".strip())
