"""Makes the job for a comparison, and names what it measures."""

from drperf.bot.model.config import Config, RunnerClass
from drperf.perf.model.case import Device
from drperf.perf.model.comparison import Comparison
from drperf.perf.model.job import Job
from drperf.perf.value import digest


def job_for(
    comparison: Comparison,
    config: Config,
    runner: RunnerClass,
    device: Device,
    at_least: int = 0,
    at_most: int | None = None,
) -> Job:
    """Return the job that settles a comparison. `at_least` and `at_most` bound its new rounds of each case."""
    python = runner.python or config.environment.python
    return Job(
        comparison=comparison,
        at_least=at_least,
        at_most=at_most,
        explains_failures=config.auto.explain,
        budget=config.budget,
        device=device,
        python=python,
    )


def content_of(comparison: Comparison) -> str:
    """Return a hash of what is to be measured. It does not depend on which PRs or commits ask for it."""
    pairs = sorted((p.base, p.head, p.merge_base, [c.key for c in p.added]) for p in comparison.pairs if not p.filtered)
    cases = [case.model_dump(mode="json", exclude={"origin"}, exclude_defaults=True) for case in comparison.cases]
    return digest([comparison.runner, pairs, cases])
