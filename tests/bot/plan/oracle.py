"""Plays random histories against the pure planner, and holds each verdict to the trees' true speeds.

`python -m tests.bot.plan.oracle --seeds 10000` plays many. The truth is read from effects/, and never from the bot.
"""

import functools
import math
import random
import sys
from collections import Counter
from dataclasses import replace

import click
import yaml

from drperf.bot.model.waivers import is_failure, is_missing, waiver_of
from drperf.perf.config import CONFIG_PATH
from drperf.perf.model.comparison import Waiver
from tests.bot.plan.stacks import PR, Repo, changed, effects_in, merged
from tests.e2e.world import effect

SIZES = (-0.3, 0.01, 0.2, 0.2, 0.5)


@functools.cache
def _policy(models, threshold):
    cases = [
        {"name": name, "model": model, "inputs": "cases.py:inputs", "sizes": {"batch": 8}} for name, model in models
    ]
    keys = {"modes": ["backed"], "metrics": ["latency"], "thresholds": {"latency": f"{threshold}%"}}
    return {CONFIG_PATH: yaml.safe_dump({"cases": cases, **keys})}


class History:
    """One stack, while trunk and its policy change under it."""

    def __init__(self, seed):
        self.dice, self.story, self.serial = random.Random(seed), [], 0
        self.models, self.threshold = {"encoder": "cases.py:model", "decoder": "cases.py:model"}, 3
        # Until trunk brings a case's file, no tree can run it.
        absent = {"cause": "missing", "error": "no such file"}
        files = effect("encoder", "unmoved", model="moved.py:model", **absent) | effect("added", "unadded", **absent)
        files |= effect("encoder", "broken", error="trunk is broken") if self.dice.random() < 0.4 else {}
        self.repo, self.first, self.waived = Repo(files | self.policy), 1, {}
        self.repo.fleet.dice = random.Random(seed)
        self.prs = [self.with_change(PR({})) for _ in range(self.dice.choice((1, 1, 2, 2, 3)))]
        self.squashed = {}
        self.planned, self.is_down = None, False

    @property
    def policy(self):
        return _policy(tuple(self.models.items()), self.threshold)

    def with_change(self, pr):
        self.serial += 1
        case, draw = self.dice.choice(("encoder", "encoder", "decoder", "added")), self.dice.random()
        if draw < 0.3:
            files = {f"src/{self.serial}.py": ""}
        elif draw < 0.9:
            files = effect(case, str(self.serial), by=self.dice.choice(SIZES))
        else:
            files = effect(case, str(self.serial), error=f"fault {chr(96 + self.serial)}")
        return replace(pr, files=pr.files | files)

    def settle(self):
        # After a squash merge, the PR above still holds the merged PR's commits.
        prs = [replace(self.prs[0], files=self.squashed | self.prs[0].files), *self.prs[1:]]
        self.planned = self.repo.settle(*prs, first=self.first, dying=self.is_down)

    def push(self):
        at = self.dice.randrange(len(self.prs))
        self.prs[at] = self.with_change(self.prs[at])

    def push_to_trunk(self):
        self.serial += 1
        self.repo.move_trunk({f"src/{self.serial}.py": ""})

    def break_trunk(self):
        self.repo.move_trunk(effect("encoder", "broken", error=self.dice.choice(("trunk is broken", "broken anew"))))

    def fix_trunk(self):
        self.repo.move_trunk({"effects/broken.json": None})

    def move_case(self):
        self.models["encoder"] = "moved.py:model"
        self.repo.move_trunk(self.policy | {"effects/unmoved.json": None})

    def add_case(self):
        self.models["added"] = "cases.py:model"
        self.repo.move_trunk(self.policy | {"effects/unadded.json": None})

    def edit_policy(self):
        self.threshold = self.dice.choice((3, 5, 30))
        self.repo.move_trunk(self.policy)

    def squash(self):
        if len(self.prs) > 1 and self.planned.outcomes[0] == "pass":
            lowest = self.prs.pop(0)
            self.squashed, self.first = self.squashed | lowest.files, self.first + 1
            self.repo.move_trunk(lowest.files)

    def rebase(self):
        self.repo.files, self.squashed = self.repo.tip, {}

    def outage(self):
        self.is_down = True
        self.push()

    def waive_all(self):
        at = self.dice.randrange(len(self.prs))
        report = self.planned[at].report
        seen = tuple(waiver_of(f, "maintainer", "why") for f in report.findings if is_failure(f))
        missing = tuple({f.case for f in report.findings if is_missing(f)})
        waiver = Waiver(by="maintainer", reason="why", head_tree=report.head.tree, seen=seen, missing=missing)
        self.prs[at] = replace(self.prs[at], waivers=(*self.prs[at].waivers, waiver))
        # A missing result is accepted only for as long as it is missing.
        self.waived[self.first + at] = self.waived.get(self.first + at, set()) | {each.case for each in seen}

    def wrong(self):
        """Yield each verdict that the truth contradicts."""
        tip, stack, waived, is_harmless = self.repo.tip, changed(self.repo.files, self.squashed), set(), True
        below = tip
        for at, (pr, outcome) in enumerate(zip(self.prs, self.planned.outcomes, strict=True)):
            stack, number = changed(stack, pr.files), self.first + at
            after = merged(self.repo.files, tip, stack)
            waived |= self.waived.get(number, set())
            is_unmeasured = any(w.missing for one in self.prs[: at + 1] for w in one.waivers) and self.is_down
            may_land = all(each == "pass" for each in self.planned.outcomes[: at + 1])
            for case in self.models.keys() - waived:
                old, new = self.cost(tip, case), self.cost(after, case)
                if may_land and not is_unmeasured and new > old * (1 + 2 * self.threshold / 100):
                    yield f"#{number} passes, and takes {case} from {old:.2f} to {new:.2f}"
            own = [each for each in effects_in(after) if each not in effects_in(below) or each in effects_in(pr.files)]
            is_harmless &= not any(each.get("by", 1) > 0 for each in own)
            can_run = any(self.cost(tip, case) < math.inf for case in self.models)
            if is_harmless and can_run and not self.is_down and outcome != "pass":
                yield f"#{number} is harmless, and {outcome}"
            below = after

    def cost(self, files, case):
        own = [e for e in effects_in(files) if e["case"] == case and e.get("model") in (None, self.models[case])]
        return math.inf if any("error" in each for each in own) else math.prod(1 + each["by"] for each in own)


ACTIONS = ("push", "push_to_trunk", "break_trunk", "fix_trunk", "fix_trunk", "move_case", "add_case", "edit_policy")
ACTIONS += ("squash", "squash", "rebase", "outage", "waive_all")


def play(seed):
    """Return what was wrong, and a count of what happened."""
    history, totals = History(seed), Counter()
    for action in (None, *history.dice.choices(ACTIONS, k=3)):
        if history.is_down and action != "waive_all":
            history.is_down, history.repo.now = False, history.repo.now + 86_400
        if action:
            getattr(history, action)()
            history.story.append(action)
        history.settle()
        totals.update(history.planned.outcomes)
        totals["measured as merged"] += any("merged" in shown.notices for shown in history.planned)
        if wrong := list(history.wrong()):
            return [f"after {history.story}: {each}" for each in wrong], totals
    return [], totals


@click.command()
@click.option("--seeds", default=1000)
@click.option("--first", default=0)
def main(seeds, first):
    totals, failed = Counter(), 0
    for seed in range(first, first + seeds):
        wrong, counts = play(seed)
        totals, failed = totals + counts, failed + bool(wrong)
        for each in wrong:
            print(f"Seed {seed}: {each}", flush=True)
    print(f"{seeds} seeds, {failed} failed; {dict(totals)}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
