"""Plays one seed: people act while faults strike, then the faults end, all settles, and the invariants are checked."""

import contextlib
import gc
import logging
import random
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from drperf.bot.model.check import read_record
from tests.chaos import quick_ghstack
from tests.chaos.cluster import Cluster
from tests.chaos.databases import Sqlite, new_postgres
from tests.chaos.faults import Faults
from tests.chaos.invariants import violations
from tests.chaos.machines import Machines
from tests.chaos.people import People
from tests.chaos.post import Post
from tests.chaos.seams import Seams
from tests.chaos.story import Story
from tests.e2e.simulation import FastClock
from tests.fake_github import Clone, FakeGitHub

_STEPS = 8
_MOST_TICKS = 100


@dataclass(frozen=True)
class Result:
    number: int
    wrong: list
    lines: list
    totals: dict

    def __str__(self):
        return "\n".join([f"Seed {self.number}", *self.lines, *(f"WRONG {wrong}" for wrong in self.wrong)])


def needs_postgres(number):
    """Odd seeds have two servers on one PostgreSQL, and even ones a single server on SQLite."""
    return number % 2 == 1


def prepare():
    """For a process that only plays seeds."""
    logging.disable()
    gc.freeze()
    gc.set_threshold(50_000)


def play(number):
    clock = FastClock()
    clock.moment = 1_800_000_000.0
    story = Story(clock)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="drperf-chaos-")))
        github = stack.enter_context(FakeGitHub(folder / "github", clock=clock.now))
        seams = Seams(stack.enter_context(new_postgres()) if needs_postgres(number) else Sqlite())
        stack.enter_context(seams.installed())
        stack.enter_context(mock.patch.object(Clone, "ghstack", quick_ghstack.ghstack))
        seed = Seed(number, github, seams, story, folder, stack)
        stack.callback(seed.cluster.stop)
        try:
            seed.rough()
            wrong = [] if seed.settle() else ["it does not settle"]
            wrong += violations(seed.people, seed.machines)
            seed.count_endings()
        except Exception:
            wrong = [traceback.format_exc()]
    return Result(number, wrong, story.lines, story.totals)


class Seed:
    def __init__(self, number, github, seams, story, folder, patches):
        def dice(purpose):
            return random.Random(f"{number} {purpose}")

        self.github, self.seams, self.story, self.clock, self.dice = github, seams, story, story.clock, dice("pace")
        github.faults.dice = dice("github")
        # Only the sorting of other CI jobs, which is off here, reads these, and they are half of all events.
        github.app.events = [name for name in github.app.events if name not in ("check_run", "workflow_job")]
        self.people = People(github, story, dice("people"))
        self.repo = self.people.repo
        self.cluster = Cluster(github, self.clock, seams, folder, 1 + needs_postgres(number), dice("cluster"))
        self.post = Post(github, self.cluster, story, dice("post"))
        self.machines = Machines(self.repo, story, dice("machines"))
        self.faults = Faults(self, dice("faults"), patches)

    def rough(self):
        self.tick(1)
        self.faults.begin()
        for _ in range(_STEPS):
            self.faults.arm()
            self.people.act()
            for _ in range(self.dice.choice((0, 1, 2, 3))):
                self.tick(self.dice.choice((2, 12, 20, 20, 65)))
        self.faults.end()
        self.story.lines.append(f"{'':10}the faults end")

    def settle(self):
        """Until a sweep has come round by itself and found nothing to do. Says whether that came about."""
        interval, pause, quiet = self.cluster.nodes[0].settings.sweep_seconds, 20, 0
        for _ in range(_MOST_TICKS):
            before = self._changes()
            idle = self.tick(0) and not (self.post.late or self.machines.busy)
            eventful = self._changes() > before
            quiet = quiet + 1 if idle and not eventful else 0
            if quiet == 2:
                return True
            pause = interval + 1 if quiet else 20 if eventful else min(3 * pause, 1200)
            self.clock.sleep(pause)
        return False

    def count_endings(self):
        """So that the totals show how much the invariants had to bite on."""
        self.story.totals.update(f"@bot {said.verb} obeyed" for said in self.people.said if said.obeyed)
        records = (read_record(pull.checks[-1].text) for pull in self.repo.open_pulls if pull.checks)
        self.story.totals.update(f"PR ends as {record.outcome}" for record in records if record)

    def tick(self, seconds):
        """Says whether the servers are idle."""
        self.faults.tick()
        self.machines.work()
        self.post.deliver()
        idle = self.cluster.work()
        self.clock.sleep(seconds)
        return idle

    def _changes(self):
        writes = (request for request in self.github.requests if request.method != "GET" and "/repos/" in request.path)
        return len(self.github.events) + len(list(writes))
