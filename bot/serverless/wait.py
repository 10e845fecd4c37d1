"""Waits until CI has built a stack's wheels."""

from collections.abc import Callable

from drperf.bot.clock import Clock
from drperf.bot.github.api import GitHubError
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.github.repository import Repository
from drperf.bot.github.wheels import POLL_SECONDS, survey_wheels
from drperf.perf.environments.wanted_wheels import wanted_wheels
from drperf.perf.git import Git
from drperf.perf.model.comparison import Comparison


def wait_for_wheels(
    repository: Repository, git: Git, comparison: Comparison, clock: Clock, on_progress: Callable[[str], None]
) -> None:
    """Return once no wheel is missing, or after `environment.timeout`. Measuring then names what is missing."""
    wanted = wanted_wheels(git, comparison, comparison.cases)
    deadline = clock.now() + max((wheel.environment.timeout for wheel in wanted), default=0)
    while clock.now() < deadline:
        try:
            missing = survey_wheels(repository, wanted, git.path).missing
        except (GitHubError, RateLimited) as error:
            if isinstance(error, GitHubError) and error.refused:
                raise
            on_progress(f"GitHub cannot be asked just now: {error}")
        else:
            if missing is None:
                return
            on_progress(f"Waiting for CI to build {missing.description}.")
        clock.sleep(POLL_SECONDS)
