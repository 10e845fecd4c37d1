"""A large repository on the stand-in. Its stacks are written in ghstack's classic layout, as its CLI is too slow."""

import random
import time
from collections.abc import Mapping
from dataclasses import dataclass

import yaml

from drperf.bot.install.files import WORKFLOWS, workflow
from drperf.perf.config import CONFIG_PATH
from tests.fake_github import FakeGitHub, FakePull

CASES = 100
RUNNER = {"name": "h100", "kind": "actions", "device": "cuda", "shards": 2, "jobs": 500}
# PRs in a stack, drawn evenly.
DEPTHS = (1, 1, 1, 1, 1, 1, 2, 4)


@dataclass(frozen=True)
class Size:
    name: str
    tenths: int

    @property
    def pulls(self) -> int:
        return 200 * self.tenths

    @property
    def commits(self) -> int:
        return 10_000 * self.tenths

    @property
    def branches(self) -> int:
        return 1000 * self.tenths

    @property
    def days(self) -> float:
        return 36.5 * self.tenths


TENTH, FULL = Size("A tenth", 1), Size("Full size", 10)


class _Script:
    """Commits for `git fast-import`."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.marks = 0

    def commit(self, branch: str, parents: list[str], message: str, files: Mapping[str, str], age: int = 0) -> str:
        self.marks += 1
        committer = f"committer a <a@example.com> {int(time.time()) - age} +0000"
        head = f"commit refs/heads/{branch}\nmark :{self.marks}\n{committer}"
        links = [f"{'merge' if index else 'from'} {parent}" for index, parent in enumerate(parents)]
        changes = [f"M 100644 inline {path}\ndata {len(text.encode())}\n{text}" for path, text in files.items()]
        self.parts += [head, f"data {len(message)}\n{message}", *links, *changes]
        return f":{self.marks}"


class LargeRepository:
    def __init__(self, github: FakeGitHub, size: Size, dice: random.Random) -> None:
        self._size, self._dice = size, dice
        cases = [{"name": f"model{n}", "model": "m.py:model", "inputs": "m.py:inputs"} for n in range(CASES)]
        name = "drperf-benchmark.yml"
        files = {
            CONFIG_PATH: yaml.safe_dump({"cases": [c | {"sizes": {"batch": 8}} for c in cases], "runners": [RUNNER]}),
            f"{WORKFLOWS}/{name}": workflow(name, "git+https://example.com/drperf", ()),
        }
        self.repo = github.create_repository("acme/large", files)
        self.repo.set_permission("author", "write")
        self.repo.set_permission("maintainer", "admin")
        script, tip = _Script(), self.repo.trunk_sha
        for left in range(size.commits, 0, -1):
            tip = script.commit("main", [tip], f"Change {left}", self._change(), age=300 * left)
        self._import(script)
        self.repo.refs = self.repo.bare.refs()
        self.stacks: list[list[FakePull]] = []

    def add_pulls(self) -> None:
        """With no webhooks: they have been open for a while, on commits of trunk's last tenth."""
        repo, size, script = self.repo, self._size, _Script()
        recent = repo.bare.git("rev-list", f"-{size.commits // 10}", "main").decode().split()
        stacks, number = [], 1
        while number <= size.pulls:
            stacks.append(range(number, min(number + self._dice.choice(DEPTHS), size.pulls + 1)))
            self._submit(script, stacks[-1], self._dice.choice(recent))
            number = stacks[-1].stop
        for index in range(size.branches - 3 * size.pulls - 1):
            script.commit(f"topic/{index}", [self._dice.choice(recent)], "A change", self._change())
        self._import(script)
        repo.bare.git("pack-refs", "--all")
        repo.bare.git("commit-graph", "write", "--reachable")
        repo.refs = repo.bare.refs()
        self.stacks = [list(map(self._pull, numbers)) for numbers in stacks]

    def push(self, stack: list[FakePull]) -> None:
        """A new version of each of its PRs, rebased onto trunk."""
        script, numbers = _Script(), range(stack[0].number, stack[-1].number + 1)
        self._submit(script, numbers, self.repo.trunk_sha)
        self._import(script)
        self.repo.notice_push("author")

    def push_to_trunk(self) -> None:
        self.repo.push_to_trunk("A landed change", self._change())

    def _submit(self, script: _Script, numbers: range, trunk: str) -> None:
        files: dict[str, str] = {}
        orig = trunk
        for number in numbers:
            folder = f"gh/author/{number}"
            old_base, old_head = (self.repo.branch(f"{folder}/{part}") for part in ("base", "head"))
            base = script.commit(f"{folder}/base", [trunk, *filter(None, [old_base])], "Update", files)
            change = self._change()
            files = files | change
            script.commit(f"{folder}/head", [base, *filter(None, [old_head])], "Update", change)
            message = f"Change\n\nPull-Request: {self.repo.html_url}/pull/{number}\n"
            orig = script.commit(f"{folder}/orig", [orig], message, change)

    def _pull(self, number: int) -> FakePull:
        repo, head, base = self.repo, f"gh/author/{number}/head", f"gh/author/{number}/base"
        pull = repo.issues[number] = FakePull(
            repo=repo,
            number=number,
            author="author",
            title=f"Change {number}",
            body="Words about the change. " * 80,
            head_repo=repo,
            head=head,
            head_sha=repo.refs[f"refs/heads/{head}"],
            base=base,
            base_sha=repo.refs[f"refs/heads/{base}"],
            draft=False,
        )
        return pull

    def _change(self) -> dict[str, str]:
        """To one of 8,000 files."""
        return {"src/{}/{}/{}.py".format(*self._dice.choices(range(20), k=3)): f"# {self._dice.getrandbits(64)}\n"}

    def _import(self, script: _Script) -> None:
        self.repo.bare.git("fast-import", "--quiet", "--force", stdin="\n".join([*script.parts, ""]).encode())
