"""Trees that behave as a test says, measured by the real loop and judged by the real judge."""

import itertools
import math
import random
from collections import Counter

from drperf.perf.judge import judge
from drperf.perf.measure.loop import run_job
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.evidence import Fault, Round, Sample
from drperf.perf.model.job import Job

_ids = itertools.count()


def case(name="encoder", **fields):
    return Case(name=name, model="m.py:model", inputs="m.py:inputs", sizes={"batch": 8}, **fields)


def fails(message="RuntimeError: no kernel", status="error", cause="compile"):
    return {"status": status, "fault": Fault(cause=cause, message=message)}


CRASH = fails("killed by SIGSEGV", "crash", "process")
WRONG = {"accurate": False, "accuracy_fault": Fault(cause="accuracy", message="logits is off by 0.31")}


def healthy(run):
    return {}


def only(fields, case=None, mode=None):
    """A tree where these fields hold for one case or mode, and all else is healthy."""
    return lambda run: fields if case in (None, run.case) and mode in (None, run.mode) else {}


class Run:
    """What a tree is asked: the case, the mode and how many times it has run them before."""

    def __init__(self, case, mode, number, rng):
        self.case, self.dtype, self.mode, self.number, self.rng = case.name, case.dtype, mode, number, rng


class Lab:
    """Each tree is a dict of a sample's fields, with `ms` for its latency, or a function from a Run to one.

    The first tree is the merge base, and the others are PRs 1, 2, ... stacked on it.
    """

    def __init__(self, *trees, cases=None, noise=0.003, seed=0, pairs=None, **comparison):
        self.trees = {f"t{index}": tree for index, tree in enumerate(trees)}
        names = list(self.trees)
        chain = [
            {"base": names[i], "head": names[i + 1], "merge_base": "t0", "pr": i + 1, "below": range(i)}
            for i in range(len(names) - 1)
        ]
        self.comparison = Comparison(
            trees=[Tree(tree=name) for name in names],
            pairs=[Pair(**fields | (pairs or {}).get(fields["pr"], {})) for fields in chain],
            cases=[case()] if cases is None else cases,
            runner="lab",
            **comparison,
        )
        self.noise, self.rng, self.runs = noise, random.Random(seed), Counter()
        self.rounds, self.orders = [], []

    def measure(self, rounds=math.inf, **job):
        """`rounds` is the budget, on a clock where each round takes a second."""
        job = Job(comparison=self.comparison, rounds=self.rounds, budget=min(rounds, 10_000), **job)
        self.ending = run_job(job, self._take, self.rounds.append, clock=lambda: len(self.rounds))
        self.judgement = judge(self.comparison, self.rounds, self.ending.reason or None)
        return self

    def _take(self, order):
        cold = order.cold or not any(earlier.case == order.case for earlier in self.orders)
        self.orders.append(order)
        drift = self.rng.uniform(0.9, 1.15)
        samples = [self._sample(order.case_of(seat), seat, drift) for seat in order.workers]
        return Round(id=str(next(_ids)), case=order.case.key, runner="lab", cold=cold, samples=samples)

    def _sample(self, case, seat, drift):
        tree, key = self.trees[seat.tree], (seat.tree, case.name, seat.mode)
        fields = dict(tree(Run(case, seat.mode, self.runs[key], self.rng)) if callable(tree) else tree)
        self.runs[key] += 1
        ms = fields.pop("ms", 10) * drift * math.exp(self.rng.gauss(0, self.noise))
        ran = {"shapes": "verified", "accurate": True, "graph_breaks": 0, "compile_s": 20, "memory_mb": 500}
        ran |= {"turns_ms": [[ms]] * 3 * seat.timed, "inputs": "float32[8]"}
        fields = fields if "status" in fields else ran | fields
        return Sample(tree=seat.tree, mode=seat.mode, is_timed=seat.timed, **fields)

    @property
    def outcome(self):
        return self.judgement.outcome

    def notable(self, pr=1):
        """Every verdict on that PR but `unchanged` and what a blocked case left open, as "case mode metric"."""
        findings = self.judgement.of_pair(pr - 1) if self.comparison.pairs else self.judgement.findings
        news = (f for f in findings if f.verdict != "unchanged" and not f.has_code("blocked_already"))
        return {f"{f.case} {f.mode} {f.metric}": f.verdict for f in news}

    def finding(self, metric, mode="backed", pr=1, scope="own", case="encoder"):
        wanted = (case, mode, metric, scope)
        (found,) = (f for f in self.judgement.of_pair(pr - 1) if (f.case, f.mode, f.metric, f.scope) == wanted)
        return found


def one_cell(*trees, **settings):
    return Lab(*trees, cases=[case(modes=["backed"], **settings.pop("case", {}))], **settings)
