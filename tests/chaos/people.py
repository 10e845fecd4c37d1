"""What authors and maintainers do, picked by dice among all that the repository allows at the moment."""

import itertools
from dataclasses import dataclass

from drperf.bot.model.check import CheckRecord
from tests.chaos.landings import Landings, shown
from tests.chaos.maintainers import ADDED, CASES, DEVELOP, SHARED_FILE, Maintainers
from tests.chaos.truth import Truth
from tests.e2e.world import effect
from tests.fake_github import Clone, FakeComment

# These keep a seed cheap.
_MOST_OPEN = 3
_MOST_SUBMITS = 2
_CHANGES = {"is harmless": 8, "slows": 4, "slightly slows": 3, "speeds up": 2, "breaks": 1.5, "edits a shared file": 1}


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
    """A command, and the head, trunk's tip and check's record that it was written on."""

    comment: FakeComment
    text: str
    head: str
    tip: str
    shown: CheckRecord | None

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
        self._serial = itertools.count(1)
        self.maintainers = Maintainers(github, self, self._serial)
        self.repo = self.maintainers.repo
        self.truth = Truth(self.repo)
        self.landings = Landings(self.repo, self.truth)
        self.stacks, self.said = [], []
        self._submits = 0

    @property
    def plain(self):
        """The open PRs that ghstack did not make."""
        return [pull for pull in self.repo.open_pulls if not self.stack_of(pull.number)]

    def act(self):
        pulls, plain = self.repo.open_pulls, self.plain
        topics = [pull for pull in plain if pull.head_repo is self.repo and pull.head != DEVELOP]
        stacks = [stack for stack in self.stacks if self.open_in(stack)]
        room = len(pulls) < _MOST_OPEN
        to_submit = stacks * (self._submits < _MOST_SUBMITS)
        choices = [
            (3, self.open_pull, [None] * room),
            (2, self.open_on, topics * room),
            (1, self.open_fork, [None] * room),
            (1, self.submit_stack, [None] * (room and not self.stacks)),
            (3, self.push, plain),
            (1, self.update_branch, topics),
            (2, self.retarget, [pull for pull in topics if self._other_bases(pull)]),
            (1, self.toggle_draft, pulls),
            (3, self.toggle_draft, [pull for pull in pulls if pull.draft]),
            (3, self.amend, to_submit),
            (3, self.reorder, [stack for stack in to_submit if len(self.open_in(stack)) > 1]),
            (1, self.rebase, to_submit),
            (1, self.land, stacks),
            (3, self.gate_and_land, stacks),
            (1, self.close, plain + [self.repo.pull(self.open_in(stack)[-1]) for stack in stacks]),
            (3, self.reopen, [pull for pull in self.repo.pulls if self._may_reopen(pull)]),
            (12, self.command, pulls),
            *self.maintainers.choices(),
        ]
        choices = [choice for choice in choices if choice[2]]
        ((_, action, subjects),) = self.dice.choices(choices, [choice[0] for choice in choices])
        with self.story.moment():
            action(self.dice.choice(subjects))

    def stack_of(self, number):
        return next((stack for stack in self.stacks if number in stack.ever), None)

    def base_of(self, pull):
        """The commit that its own change was made on."""
        if self.stack_of(pull.number):
            return self.repo.bare.commit(self.repo.branch(pull.head.replace("/head", "/orig"))).parents[0]
        return self.repo.bare.merge_base(self.repo.branch(pull.base), pull.head_sha)

    def open_pull(self, change=None, base="main", draft=None):
        branch, (what, files) = f"topic-{next(self._serial)}", change or self.change()
        draft = self.dice.random() < 0.1 if draft is None else draft
        self.repo.push(branch, "A change", files, start=base)
        number = self.repo.open_pull(branch, "A change", base, draft)
        kind = "open a draft" if draft else "open a PR" if base == "main" else "open a PR on a branch"
        self.story.tell(kind, f"#{number} ({branch} into {base}) {what}")
        return self.repo.pull(number)

    def open_on(self, lower, change=None):
        return self.open_pull(change, lower.head)

    def open_fork(self, change=None):
        branch, (what, files) = f"topic-{next(self._serial)}", change or self.change()
        self.repo.fork("stranger").repo.push(branch, "A change", files, "stranger", start=self.repo.trunk_sha)
        number = self.repo.open_pull(f"stranger:{branch}", "From a fork", user="stranger")
        self.story.tell("open a fork's PR", f"#{number} {what}")
        return self.repo.pull(number)

    def push(self, pull, change=None):
        what, files = change or self._next_change(pull)
        pull.head_repo.push(pull.head, "Another change", files, pull.author)
        self.story.tell("push", f"#{pull.number} {what}")

    def update_branch(self, pull):
        tip = self.repo.branch(pull.base)
        if tip != self.base_of(pull) and (sha := self.repo.bare.merge(pull.head_sha, tip, "Update the branch")):
            self.repo.set_ref(f"refs/heads/{pull.head}", sha, "author")
            self.story.tell("update the branch", f"#{pull.number}")

    def retarget(self, pull):
        if bases := self._other_bases(pull):
            self.repo.retarget(pull.number, self.dice.choice(bases))
            self.story.tell("retarget", f"#{pull.number} to {pull.base}")

    def toggle_draft(self, pull):
        self.repo.set_draft(pull.number, not pull.draft)
        self.story.tell("make a draft" if pull.draft else "mark as ready", f"#{pull.number}")

    def submit_stack(self, changes=None):
        clone, direct = self.repo.clone("author"), self.dice.random() < 0.4
        changes = changes or [self.change() for _ in range(self.dice.choice((2, 2, 3)))]
        for _, files in changes:
            clone.commit(f"Change {next(self._serial)}", {path: files[path] for path in files.keys() - {SHARED_FILE}})
        self.stacks.append(Stack(clone, clone.submit(direct=direct), direct))
        detail = ", ".join(f"#{n} {what}" for n, (what, _) in zip(self.stacks[-1].numbers, changes, strict=True))
        self.story.tell(f"submit a {'direct' if direct else 'classic'} stack", detail)

    def amend(self, stack):
        self._catch_up(stack)
        below = self.dice.randrange(len(stack.numbers))
        pull = self.repo.pull(stack.numbers[-1 - below])
        what, files = self._next_change(pull)
        stack.clone.amend({path: files[path] for path in files.keys() - {SHARED_FILE}}, below=below)
        self._submit(stack, "amend", f"#{pull.number} {what}")

    def reorder(self, stack):
        self._catch_up(stack)
        top, under = stack.clone.git("rev-parse", "HEAD", "HEAD~").split()
        stack.clone.git("reset", "-q", "--hard", "HEAD~2")
        stack.clone.git("cherry-pick", top, under)
        self._submit(stack, "reorder")

    def rebase(self, stack):
        self.maintainers.push_to_trunk()
        self._catch_up(stack, rebase=True)
        self._submit(stack, "rebase")

    def gate_and_land(self, stack):
        """Asks the gate first, as a team's own landing script would."""
        if numbers := self.open_in(stack):
            number = self._landable(stack, self.dice.choice(numbers))
            if not self.landings.gate(number).may_land:
                self.story.tell("the gate refuses", f"#{number}")
                return
            with self.landings.allowed_by("the gate"):
                self.repo.clone("maintainer").land(number)
            self.story.tell("landed through the gate", f"#{number}")

    def land(self, stack):
        """Asks nobody, so the bot is not to blame for what it brings."""
        number = self._landable(stack, self.dice.choice(self.open_in(stack)))
        self.repo.clone("maintainer").land(number)
        self.story.tell("landed by ghstack", f"#{number}")

    def close(self, pull):
        self.repo.close(pull.number)
        self.story.tell("close", f"#{pull.number}")

    def reopen(self, pull):
        self.repo.reopen(pull.number)
        self.story.tell("reopen", f"#{pull.number}")

    def command(self, pull):
        blocked = pull.checks and pull.checks[-1].conclusion == "failure"
        waived = any(said.number == pull.number and said.verb == "waive" for said in self.said)
        stack, case = self.stack_of(pull.number), self.dice.choice(sorted(self.maintainers.models))
        mergeable = stack and pull.number == self._landable(stack, pull.number)
        weights = {
            "benchmark": 3 if pull.head_repo is self.repo else 12,
            "benchmark --stack": 1,
            "cancel": 2,
            f"waive {case} --reason it is worth it": 8 if blocked else 0.5,
            "waive --all --reason it is urgent": 4 if blocked else 1.5,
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
        self.said.append(Said(comment, text, pull.head_sha, self.repo.trunk_sha, shown(pull)))
        self.story.tell(f"@bot {text.split()[0]}", f"#{pull.number} by {user}: {text}")

    def change(self, kind=None, case=None):
        """Returns a change's description and its files."""
        kind = kind or self.dice.choices(list(_CHANGES), list(_CHANGES.values()))[0]
        case = case or self.dice.choices((*CASES, ADDED), (4, 2, 1))[0]
        name = next(self._serial)
        files = {f"src/{name}.py": "# a change\n"}
        effects = {
            "slows": {"by": self.dice.choice((0.2, 0.3, 0.6))},
            # One passes, and three add up to over twice the threshold.
            "slightly slows": {"by": 0.75 * self.maintainers.threshold},
            "speeds up": {"by": -0.4},
            "breaks": {"error": f"change_{'abcdefghij'[name % 10] * (1 + name // 10)} is not supported"},
        }
        if kind in effects:
            what = f"{kind} {case} {effects[kind].get('by', 0):+.1%}".removesuffix(" +0.0%")
            return what, files | effect(case, f"{case}-{name}", **effects[kind])
        return kind, files | ({SHARED_FILE: f"version = {name}\n"} if kind == "edits a shared file" else {})

    def own_effects(self, pull):
        """The files under effects/ that it adds, with their contents."""
        base, head = map(self.truth.files, (self.base_of(pull), pull.head_sha))
        return {path: text for path, text in head.items() if path not in base}

    def _next_change(self, pull):
        if (own := self.own_effects(pull)) and self.dice.random() < 0.4:
            return "drops its effects", self.change("is harmless")[1] | dict.fromkeys(own)
        return self.change()

    def _other_bases(self, pull):
        """Trunk, and the branches of older PRs, so that no PRs form a circle."""
        older = (one.head for one in self.plain if one.number < pull.number and one.head_repo is self.repo)
        bases = (base for base in ("main", *older) if base not in (pull.base, DEVELOP))
        return [base for base in bases if self.repo.bare.between(self.repo.branch(base), pull.head_sha)]

    def open_in(self, stack):
        return [number for number in stack.numbers if self.repo.pull(number).state == "open"]

    def _landable(self, stack, number):
        """Landing part of a direct stack deletes the base branch of the rest, which closes it."""
        return self.open_in(stack)[-1] if stack.direct else number

    def _may_reopen(self, pull):
        """A stack's PRs are closed from the top and reopened from the bottom."""
        branches = pull.head_repo.branch(pull.head) and self.repo.branch(pull.base)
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
        left = self.open_in(stack)
        if rebase or left != stack.numbers:
            stack.clone.git("fetch", "-q", "--prune", "origin")
            stack.clone.git("rebase", "--onto", "origin/main", f"HEAD~{len(left)}")
            stack.numbers = left

    def _submit(self, stack, kind, detail=""):
        stack.numbers = stack.clone.submit(direct=stack.direct)
        self._submits += 1
        self.story.tell(kind, f"{detail} -> {' '.join(f'#{number}' for number in stack.numbers)}".strip())
