"""A runner that drives the real measuring loop, with timings read from the files under effects/ in each tree.

An effect names a `case`, and may be limited to one `mode` or to one value of the case's `model` key. It has either
`by`, a relative change of latency, or `error`, a message. An error may have a `cause`, a source line in `at`, and a
`chance` of happening in each sample. A data-dependent one in `net.py` is diagnosed, with a fix.

With `Fleet.records`, the real prover runs too. A cell uses the names in effects/, cases.py and src/model.py. Its
program is its effects, but for those that are `unseen`.
"""

import itertools
import json
import math
import random
import zlib
from collections import Counter
from dataclasses import dataclass, field, replace

from drperf.bot.clock import Clock
from drperf.bot.runners.interface import Progress
from drperf.perf.bisect.job import Bisector
from drperf.perf.environments.checkouts import writable_view
from drperf.perf.git import Git
from drperf.perf.measure.loop import run_job
from drperf.perf.model.diagnosis import Diagnosis, Fix, Obstacle, Remedy
from drperf.perf.model.evidence import Fault, Round, Sample
from drperf.perf.model.job import Ending
from drperf.perf.model.sameness import Dependencies, ProgramRecord
from drperf.perf.sameness.prover import Prover
from drperf.perf.value import digest


class FastClock(Clock):
    """Stands still, and jumps when it is slept on."""

    def __init__(self):
        self.moment = float(int(super().now()))

    def now(self):
        return self.moment

    def sleep(self, seconds):
        self.moment += seconds


@dataclass
class Started:
    ticket: object
    rounds: list = field(default_factory=list)
    ending: object = None
    shown: int = 0
    over: bool = False
    cancelled: bool = False

    @property
    def job(self):
        return self.ticket.job

    @property
    def trees(self):
        """Those that it really measured."""
        return {sample.tree for taken in self.rounds for sample in taken.samples}

    @property
    def on_trunk(self):
        return self.job.at_most is not None and not self.job.explains


class Fleet:
    """Stands for every repository's runner. `shows` limits how many of a job's rounds have arrived."""

    def __init__(self):
        self.started = []
        self.shows = None
        self.deaths = 0
        self.noise = {}
        self.tamper = lambda taken: taken
        self.dice = random.Random(0)
        self.records = False

    def __call__(self, site):
        return _Runner(self, site)

    @property
    def for_pulls(self):
        return [started for started in self.started if not (started.on_trunk or started.job.bisects)]

    @property
    def bisections(self):
        return [started for started in self.started if started.job.bisects]

    def seconds_for(self, order, name):
        """A round's duration. It is uneven, so that the split into shards changes as rounds come in."""
        return 1 + zlib.crc32(f"{order.case.key}{order.workers[-1].tree}{name}".encode()) % 19

    def dice_for(self, case, mode, effects):
        """The source of one sample's noise."""
        return self.dice

    def run(self, ticket, effects, git=None):
        """Measure a ticket's job. `effects` lists each tree's."""
        comparison, started = ticket.job.comparison, Started(ticket)

        def take(order):
            samples = tuple(self.sample(order.case, seat, effects[seat.tree]) for seat in order.workers)
            name = str(len(started.rounds))
            about = {"id": name, "case": order.case.key, "runner": comparison.runner}
            recording = (seat for seat in order.workers if seat.records)
            records = [self.record(order.case.name, seat.tree, seat.mode, effects[seat.tree]) for seat in recording]
            seconds = self.seconds_for(order, name)
            return Round(**about, cold=not records, samples=samples, records=records, seconds=seconds)

        if ticket.job.bisects:
            started.ending = self.bisect(ticket.job, take, started.rounds, effects, git)
            return started
        prove = Prover(ticket.job, git, take).prove if self.records else None
        started.ending = run_job(ticket.job, take, started.rounds.append, lambda: 10 * len(started.rounds), prove=prove)
        return started

    def bisect(self, job, take, rounds, effects, git):
        with writable_view(git) as view:

            def take_any(order):
                effects.update({w.tree: _effects_of(view, w.tree) for w in order.workers if w.tree not in effects})
                return take(order)

            job = job.model_copy(update={"proves": self.records})
            bisector = Bisector(job, take_any, rounds.append, view, clock=lambda: sum(r.seconds for r in rounds))
            bisector.run()
            return Ending(settled=True, bisection=bisector.result())

    def record(self, name, tree, mode, effects):
        functions = {"cases.py": (), "src/model.py": ()}
        used = Dependencies(functions=functions, listed=("effects",), probed=("effects",))
        program = {"graph": digest([e for e in effects if e["case"] == name and not e.get("unseen")])}
        return ProgramRecord(tree=tree, mode=mode, dependencies=used, program=program, compiler_path="", timing_s=30)

    def sample(self, case, seat, effects):
        dice = self.dice_for(case, seat.mode, effects)
        effects = [e for e in effects if e["case"] == case.name and e.get("mode", seat.mode) == seat.mode]
        effects = [e for e in effects if "model" not in e or e["model"] == case.model]
        for effect in effects:
            if "error" in effect and ("chance" not in effect or dice.random() < effect["chance"]):
                fault = Fault(cause=effect.get("cause", "compile"), message=effect["error"], **effect.get("at", {}))
                return Sample(tree=seat.tree, mode=seat.mode, status="error", fault=fault)
        offset = math.exp(dice.gauss(0, self.noise.get(case.name, 0.002)))
        ms = 10 * offset * math.prod(1 + effect.get("by", 0) for effect in effects)
        return Sample(
            tree=seat.tree,
            mode=seat.mode,
            shapes="verified",
            accurate=True,
            turns_ms=tuple((ms * (1 + dice.gauss(0, 0.001)),) for _ in range(5)),
            graphs=1,
            graph_breaks=0,
            inputs="float32[8]",
        )


class SteadyFleet(Fleet):
    """A fleet whose results depend on no hash, key or ticket, nor on the order in which cases and trees are run.

    Noise is seeded by the case's name, the mode, the tree's effects and the number of such samples so far. So trees
    that are compared should differ in their effects, if only by one of size 0.
    """

    def __init__(self):
        super().__init__()
        self._samples = Counter()

    def seconds_for(self, order, name):
        return 5

    def dice_for(self, case, mode, effects):
        series = f"{case.name} {mode} {sorted(json.dumps(effect, sort_keys=True) for effect in effects)}"
        self._samples[series] += 1
        return random.Random(f"{series} {self._samples[series]}")


class _Runner:
    poll_interval = 5
    embedded = False

    def __init__(self, fleet, site):
        self.fleet, self.site = fleet, site

    def start(self, ticket, again):
        if not self.find(ticket):
            self.fleet.started.append(self.execute(ticket))
        return {}

    def poll(self, ticket, handle):
        fleet, started = self.fleet, self.find(ticket)
        if fleet.deaths:
            fleet.deaths -= 1
            started.over = True
            return Progress({}, failure="the runner died")
        rounds = started.rounds[started.shown : fleet.shows]
        started.shown += len(rounds)
        started.over = fleet.shows is None
        progress = Progress({}, tuple(map(fleet.tamper, rounds)))
        if not started.over:
            return progress
        diagnoses = tuple(_diagnoses(started))
        return replace(progress, ending=started.ending, diagnoses=diagnoses, files=b"files" if diagnoses else None)

    def cancel(self, ticket, handle):
        if started := self.find(ticket):
            started.cancelled = not started.over

    def find(self, ticket):
        return next((started for started in self.fleet.started if started.ticket.key == ticket.key), None)

    def execute(self, ticket):
        comparison = ticket.job.comparison
        self.site.mirror.fetch_files(tree.tree for tree in comparison.trees)
        git = Git(self.site.mirror.path)  # with no token, as a real runner has none
        effects = {tree.tree: _effects_of(git, tree.tree) for tree in comparison.trees}
        return self.fleet.run(ticket, effects, git)


def _diagnoses(started):
    comparison = started.job.comparison
    patch = "--- a/net.py\n+++ b/net.py\n@@ -7 +7 @@\n-if batch > 4:\n+if guard_or_false(batch > 4):\n"
    fix, remedy = Fix(kind="edit", summary="wrap it", verified=True), Remedy(mode="unbacked", patches={"": patch})
    branch = Obstacle(kind="data_dependent", expression="batch > 4", file="net.py", line=7, fix=fix)
    faults = {(r.case, s.tree) for r in started.rounds for s in r.samples if s.obstacle and s.fault.file == "net.py"}
    pairs = [(None, comparison.trees[0].tree)] if started.job.explains else [(p.base, p.head) for p in comparison.pairs]
    for case, (base, head) in itertools.product(comparison.cases, pairs):
        found = {"obstacles": [branch], "remedy": remedy} if (case.key, head) in faults else {}
        if found or started.job.explains:
            about = {"case": case.key, "name": case.name, "tree": head, "base_tree": base}
            yield Diagnosis(**about, runner=comparison.runner, is_surveyed=True, **found)


def _effects_of(git, tree):
    return [json.loads(git.read(tree, path)) for path in git.run("ls-tree", "--name-only", tree, "effects/").split()]
