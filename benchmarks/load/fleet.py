"""Stands for the runners: the product's own measuring loop, with timings drawn at random."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from drperf.perf.measure.loop import run_job
from drperf.perf.model.evidence import Round, RoundSpec, Sample
from drperf.perf.model.job import Job
from tests.fake_github import FakeRun

TURNS, CALLS = 30, 3


def finish_shard(run: FakeRun, name: str, job: Job) -> None:
    """One tree in sixteen has a model that is 10% slower."""
    dice, rounds, names = np.random.default_rng([job.seed, int(name.rpartition("-")[2])]), list[Round](), count()

    def samples(order: RoundSpec) -> Iterator[Sample]:
        for seat in order.workers:
            slower = order.case.name == "model7" and seat.tree.startswith("0")
            turns = 10 * (1.1 if slower else 1) * np.exp(dice.normal(0, 0.004) + dice.normal(0, 0.01, (TURNS, CALLS)))
            yield Sample(
                tree=seat.tree,
                mode=seat.mode,
                shapes="verified",
                accurate=True,
                turns_ms=turns.round(6).tolist(),
                compile_s=20,
                memory_mb=100,
                graphs=1,
                graph_breaks=0,
            )

    def take(order: RoundSpec) -> Round:
        about = {"id": f"{name}-{next(names)}", "case": order.case.key, "runner": job.comparison.runner}
        return Round.model_validate({**about, "cold": True, "seconds": 10, "samples": samples(order)})

    ending = run_job(job, take, rounds.append)
    files = {f"round-{n:05}.json": taken.model_dump_json(exclude_defaults=True) for n, taken in enumerate(rounds)}
    run.upload(name, files | {"ending.json": ending.model_dump_json()})
    next(one for one in run.jobs if one.name == name).finish("success")
