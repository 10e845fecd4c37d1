"""A real git history whose one case is simulated, from the lines of model.txt.

A line is `slow FRACTION`, `memory FRACTION`, `broken`, `crash CHANCE`, `wrong`, `breaks`, `define NAME`, or
`call NAME FRACTION`, which fails to load unless the name is defined. Any other line does nothing.
"""

import math
import random

from drperf.perf.bisect.job import Bisector
from drperf.perf.environments.checkouts import writable_view
from drperf.perf.environments.history import commits_between
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, Pair
from drperf.perf.model.evidence import Fault, Round, Sample
from drperf.perf.model.job import Job
from tests.perf.environments.project import Project

CASE = Case(name="net", model="net.py:model", inputs="net.py:inputs", sizes={"batch": 8}, modes=("backed",))
SLOTS = 40


class History:
    def __init__(self, folder):
        self.project, self.lines, self.commits = Project(folder), {}, []
        self.rounds, self.misread = [], lambda tree, count: 0
        self.add({})

    def add(self, *changes):
        """Commit each change: new lines by their slots, which lie far enough apart to be hunks of their own."""
        for change in changes:
            self.lines |= change
            text = "".join(f"# {slot}\n{self.lines.get(slot) or 'nothing'}\n" for slot in range(SLOTS))
            self.commits.append(self.project.commit({"model.txt": text}))

    def pad(self, count):
        self.add(*({SLOTS - 1: f"version {len(self.commits) + at}"} for at in range(count)))

    def bisect(self, **settings):
        """One second passes with each round."""
        trees = commits_between(self.project.git, self.commits[0], self.commits[-1])
        pair = Pair(base=trees[0].tree, head=trees[-1].tree, merge_base=trees[0].tree)
        comparison = Comparison(trees=trees, pairs=(pair,), cases=(CASE,), runner="test")
        job = Job(comparison=comparison, bisects=True, proves=False, rounds=self.rounds, **settings)
        with writable_view(self.project.git) as git:
            texts = {}

            def take(spec):
                texts.update({w.tree: git.read(w.tree, "model.txt") for w in spec.workers if w.tree not in texts})
                samples = [self._sample(worker, texts[worker.tree].decode()) for worker in spec.workers]
                return Round(id=str(len(self.rounds)), case=CASE.key, runner="test", cold=True, samples=samples)

            bisector = Bisector(job, take, self.rounds.append, git, clock=lambda: len(self.rounds))
            bisector.run()
            return bisector.result()

    def blamed(self, found):
        """Each culprit as its place in the history, its metric and the slots of its hunks."""
        return {
            (self.commits.index(each.commit), each.metric, *(hunk.line // 2 - 1 for hunk in each.hunks))
            for each in found.culprits
        }

    def ends(self, ranges):
        return [(self.commits.index(each.good), self.commits.index(each.bad)) for each in ranges]

    def _sample(self, worker, text):
        lines, place = [line.split() for line in text.splitlines()], {"tree": worker.tree, "mode": worker.mode}
        count = sum(sample.tree == worker.tree for taken in self.rounds for sample in taken.samples)
        dice = random.Random(f"{text} {count}")

        def factor(*verbs):
            return math.prod(1 + float(line[-1]) for line in lines if line[0] in verbs)

        if ["broken"] in lines or any(["define", line[1]] not in lines for line in lines if line[0] == "call"):
            return Sample(**place, status="error", fault=Fault(cause="load", message="invalid syntax"))
        if dice.random() < factor("crash") - 1:
            return Sample(**place, status="error", fault=Fault(cause="compile", message="no kernel"))
        ms = 10 * factor("slow", "call") * (1 + dice.gauss(0, 0.002) + self.misread(text, count))
        wrong = Fault(cause="accuracy", message="outputs differ") if ["wrong"] in lines else None
        return Sample(
            **place,
            shapes="verified",
            accurate=not wrong,
            accuracy_fault=wrong,
            turns_ms=((ms,),) * 5,
            compile_s=20,
            memory_mb=500 * factor("memory"),
            graph_breaks=lines.count(["breaks"]),
        )
