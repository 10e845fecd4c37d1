"""What maintainers do to trunk: edit its policy, move and add cases, break and fix it, and merge PRs."""

import yaml

from drperf.bot.demo.fake_github.errors import Refusal
from drperf.perf.config import CONFIG_PATH
from tests.chaos.landings import is_green
from tests.chaos.machines import BENCHMARK, LAND
from tests.e2e.deployment import workflows
from tests.e2e.world import effect

CASES = ("encoder", "decoder")
ADDED = "pooler"
DEVELOP = "develop"
SHARED_FILE = "src/shared.py"
METHODS = ("merge", "squash", "rebase")
_FIRST_HOME = "cases.py:model"


def _later_home(case):
    return f"bench/{case}.py:model"


def _absence(case):
    """The effect by which a tree lacks a case's own file."""
    return effect(case, f"absent-{case}", model=_later_home(case), cause="missing", error=f"no bench/{case}.py")


class Maintainers:
    """`models` has the function of each case in the policy."""

    def __init__(self, github, people, serial):
        self.people, self.story, self.dice, self._serial = people, people.story, people.dice, serial
        dice = self.dice
        self.models, self.threshold = dict.fromkeys(CASES, _FIRST_HOME), dice.choice((0.03, 0.08))
        self._homes = dict(self.models)
        self._auto = {"trunk": dice.random() < 0.15, "cancel_stale": dice.random() < 0.8}
        self._runner = {"name": "gpu", "kind": "actions", "shards": dice.choice((1, 1, 2)), "jobs": dice.choice((1, 3))}
        files = {"cases.py": "# simulated\n", SHARED_FILE: "version = 0\n"} | workflows(BENCHMARK, LAND)
        for case in (*CASES, ADDED):
            files |= _absence(case)
        self.repo = github.create_repository("acme/models", files | self._config(), private=True)
        for user, role in (("maintainer", "admin"), ("author", "write"), ("stranger", "read")):
            self.repo.set_permission(user, role)

    def choices(self):
        """Returns what they might do now, as (weight, action, possible subjects)."""
        plain, any_open = self.people.plain, [None] * bool(self.repo.open_pulls)
        return [
            (5, self.merge, [pull for pull in plain if self._may_merge(pull)]),
            (3, self.enqueue, [None] * bool(self._queueable() and not self.repo.queue)),
            (8, self.work_the_queue, [None] * bool(self.repo.queue)),
            (1, self.push_to_trunk, any_open),
            (1, self.cherry_pick, [pull for pull in plain if self.people.own_effects(pull)]),
            (2, self.edit_policy, any_open),
            (1, self.edit_filter, any_open),
            (1.5, self.give_a_file, [case for case in (*CASES, ADDED) if self._homes.get(case) != _later_home(case)]),
            (1, self.break_trunk, sorted(self.models)),
            (4, self.fix_trunk, [None] * bool(self.breakages())),
        ]

    def push_to_trunk(self, _=None):
        name = next(self._serial)
        path = SHARED_FILE if self.dice.random() < 0.3 else f"src/{name}.py"
        self._push("push to trunk", path, {path: f"version = {name}\n"})

    def cherry_pick(self, pull):
        """Copies one of a PR's effects to trunk."""
        if own := self.people.own_effects(pull):
            path = min(own, key=lambda path: ('"by": -' not in own[path], path))
            self._push("cherry-pick to trunk", f"{path} of #{pull.number}", {path: own[path]})

    def edit_policy(self, threshold=None):
        if threshold is None:
            names = self.dice.choice((sorted(self._homes), sorted(self._homes), CASES[:1], CASES[1:]))
            self.models = {name: self._homes[name] for name in names}
        self.threshold = threshold or self.dice.choice((0.03, 0.05, 0.08))
        self._push("edit the policy", f"{' '.join(self.models)} {self.threshold:.0%}", self._config())

    def edit_filter(self, paths=None):
        """One filter is sound, and one is misspelt and matches nothing."""
        self._auto["paths"] = paths or self.dice.choice((["effects/"], ["efects/"], []))
        self._push("edit the path filter", " ".join(self._auto["paths"]), self._config())

    def give_a_file(self, case):
        """Moves a case to a file that older trees lack, or adds it there."""
        kind = "move a case" if case in self._homes else "add a case"
        self.models[case] = self._homes[case] = _later_home(case)
        files = {f"bench/{case}.py": "# simulated\n"} | dict.fromkeys(_absence(case))
        self._push(kind, case, files | self._config())

    def break_trunk(self, case):
        self._push("break trunk", case, self.people.change("breaks", case)[1])

    def breakages(self):
        files = self.people.truth.files(self.repo.trunk_sha)
        return [path for path, text in files.items() if '"error"' in text and "absent" not in path]

    def fix_trunk(self, _=None):
        if paths := self.breakages():
            self._push("fix trunk", " ".join(paths), dict.fromkeys(paths))

    def merge(self, pull, method=None):
        """Presses the button, if branch protection lets them."""
        method = method or self.dice.choice(METHODS)
        if not self._may_merge(pull):
            return
        try:
            with self.people.landings.allowed_by("the check"):
                self.repo.merge(pull.number, method=method, delete_branch=pull.head != DEVELOP)
        except Refusal:
            self.story.tell("merge refused for a conflict", f"#{pull.number}")
        else:
            self.story.tell(f"landed by the button ({method})", f"#{pull.number} on {pull.base}")

    def enqueue(self, _=None):
        numbers, method = [pull.number for pull in self._queueable()], self.dice.choice(METHODS)
        if numbers and not self.repo.queue:
            try:
                self.repo.enqueue(numbers, method=method)
            except Refusal:
                self.story.tell("merge refused for a conflict", "in the queue")
            self.story.tell("enqueue", f"{' '.join(f'#{group.pull.number}' for group in self.repo.queue)} ({method})")

    def work_the_queue(self, _=None):
        """Lands the longest group that is green, or else drops the first that is red or out of date."""
        repo, green = self.repo, None
        for group in list(repo.queue):
            checks = repo.checks_on(group.sha)
            if repo.queue[0].base_sha != repo.trunk_sha or not group.is_current:
                repo.drop_group(group.sha)
                self.story.tell("group dropped as out of date", f"#{group.pull.number}")
                break
            green = group if is_green(checks) else green
        if green:
            with self.people.landings.allowed_by("the group's check"):
                repo.land_group(green.sha, delete_branch=all(group.pull.head != DEVELOP for group in repo.queue))
            self.story.tell("landed by the queue", f"up to #{green.pull.number}")
        elif repo.queue and (checks := repo.checks_on(repo.queue[0].sha)) and checks[-1].conclusion:
            self.story.tell("group dropped as red", f"#{repo.queue[0].pull.number}")
            repo.drop_group(repo.queue[0].sha)

    def _may_merge(self, pull):
        return pull.state == "open" and not pull.draft and is_green(pull.checks)

    def _queueable(self):
        return [pull for pull in self.people.plain if pull.base == "main" and self._may_merge(pull)]

    def _push(self, kind, detail, files):
        self.repo.push_to_trunk(kind.capitalize(), files)
        self.story.tell(kind, detail)

    def _config(self):
        rest = {"inputs": "cases.py:inputs", "sizes": {"batch": 8}}
        keys = {
            "cases": [{"name": name, "model": model, **rest} for name, model in self.models.items()],
            "thresholds": {"latency": f"{self.threshold:.0%}"},
            "auto": self._auto,
            "runners": [self._runner],
            "modes": ["backed"],
            "budget": "10m",
            "timeout": "1s",
            "merge": {"enabled": True, "approvals": 0},
            "commands": {"runs_per_hour": 100},
        }
        return {CONFIG_PATH: yaml.safe_dump(keys)}
