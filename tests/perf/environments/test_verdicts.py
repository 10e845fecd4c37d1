"""What the judge makes of a tree that cannot be prepared."""

import pytest

from drperf.perf.environments.site import Unusable
from drperf.perf.judge import judge
from drperf.perf.measure.loop import run_job
from drperf.perf.model.case import Case
from drperf.perf.model.evidence import Round, Sample
from drperf.perf.model.job import Job

CASE = Case(name="case", model="case.py:model", inputs="case.py:inputs", modes=("backed",), metrics=("latency",))


@pytest.mark.parametrize(
    ("base", "head", "outcome"),
    [
        ("true", "false", "blocked"),
        ("false", "false # still", "no_result"),
        ("false", "true", "no_result"),
        ("true", "no-such-compiler", "no_result"),
    ],
)
def test_only_a_build_that_the_pr_broke_blocks_and_none_passes(project, base, head, outcome):
    commits = [project.commit({"build.sh": script}) for script in (base, head)]
    comparison = project.stack(commits).model_copy(update={"cases": (CASE,)})
    rounds = []

    with project.sites(*commits, strategy="build", build="sh build.sh") as site:

        def sample(spec):
            try:
                site(spec.tree)
            except Unusable as unusable:
                return Sample(tree=spec.tree, mode=spec.mode, status="error", fault=unusable.fault)
            return Sample(tree=spec.tree, mode=spec.mode, turns_ms=((1.0,),) * 10)

        def take(order):
            return Round(id=str(len(rounds)), case=CASE.key, runner="test", samples=tuple(map(sample, order.workers)))

        run_job(Job(comparison=comparison), take, rounds.append)

    assert judge(comparison, rounds).outcome == outcome
