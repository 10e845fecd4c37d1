"""Plays one seed: people act while faults strike, then the faults end, all settles, and the invariants are checked."""

import contextlib
import gc
import logging
import os
import random
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from drperf.bot.clock import DAY
from tests.chaos import quick_ghstack
from tests.chaos.cluster import Cluster
from tests.chaos.databases import Sqlite, new_postgres
from tests.chaos.faults import Faults
from tests.chaos.invariants import violations
from tests.chaos.landings import shown
from tests.chaos.machines import Machines
from tests.chaos.people import People
from tests.chaos.plots import WAIT, plot_of
from tests.chaos.post import Post
from tests.chaos.seams import Seams
from tests.chaos.story import Story
from tests.e2e.simulation import FastClock
from tests.fake_github import Clone, FakeGitHub

_RANDOM_STEPS = 4
_MOST_WAITS = 6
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
    # `requests` reads the whole environment twice for each call, which is a tenth of a seed's time.
    for name in os.environ.keys() - {"PATH", "HOME", "TMPDIR"}:
        del os.environ[name]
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
        self.machines = Machines(self.people, story, dice("machines"))
        self.faults = Faults(self, dice("faults"), patches)
        self.plot = plot_of(number)

    def rough(self):
        """Plays the seed's plot, with random actions before, among and after its steps."""
        self.tick(1)
        self.faults.begin()
        self.story.tell(f"plot: {self.plot.__name__}")
        roughness, left = self.dice.choice((0.3, 0.7, 1)), _RANDOM_STEPS

        def step(action):
            if self.dice.random() < roughness:
                self.faults.arm()
            result = action()
            for _ in range(self.dice.choice((0, 0, 1, 2))):
                self.tick(self.dice.choice((2, 12, 20, 20, 65)))
            return result

        def advance():
            with self.story.moment():
                return next(steps, StopIteration)

        steps, wish = self.plot(self), None
        while wish is not StopIteration or left:
            if left and (wish is StopIteration or self.dice.random() < 0.25):
                left -= 1
                step(self.people.act)
            elif (wish := step(advance)) is WAIT and self.dice.random() < 0.9:
                self._wait_for_checks()
        self.faults.end()
        self.story.lines.append(f"{'':10}the faults end")

    def settle(self):
        """Says whether all came to rest. A PR with no result is given days, since retries back off."""
        for _ in range(3):
            if not self._run_until_quiet():
                return False
            if not any(record.outcome == "no_result" for record in self._records()):
                return True
            self.story.tell("a day passes")
            self.clock.sleep(DAY)
        return self._run_until_quiet()

    def _wait_for_checks(self):
        """As people do, for a while."""
        for count in range(_MOST_WAITS):
            heads = [pull.head_sha for pull in self.repo.open_pulls] + [group.sha for group in self.repo.queue]
            checks = map(self.repo.checks_on, heads)
            if count and not self.people.landings.news and all(runs and runs[-1].conclusion for runs in checks):
                return
            self.tick(15 * (1 + count))

    def _records(self):
        return filter(None, map(shown, self.repo.open_pulls))

    def _run_until_quiet(self):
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
        self.story.totals.update(f"PR ends as {record.outcome}" for record in self._records())
        for landing in self.people.landings.all:
            kind = "merge" if landing.happened else "possible merge"
            self.story.totals[f"{kind} {'excused as a race' if landing.raced else 'judged'}"] += 1

    def tick(self, seconds):
        """Says whether the servers are idle."""
        self.faults.is_hindering()  # notes the faults that are about to end
        self.faults.tick()
        self.machines.work()
        self.post.deliver()
        began = self.clock.now()
        idle = self.cluster.work()
        if not self.faults.is_hindering():
            self.people.landings.bot_has_worked(began, self.cluster.nodes[0].settings.sweep_seconds)
        self.people.landings.note_what_could_merge(self.people.plain)
        self.clock.sleep(seconds)
        return idle

    def _changes(self):
        writes = (request for request in self.github.requests if request.method != "GET" and "/repos/" in request.path)
        return len(self.github.events) + len(list(writes))
