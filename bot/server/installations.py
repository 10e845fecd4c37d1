"""Keeps the list of repositories in step with the App's installations."""

import logging

from drperf.bot.github.api import GitHubError
from drperf.bot.github.app import App
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.store import Repositories

log = logging.getLogger(__name__)


def sync_repositories(app: App, repositories: Repositories, now: float) -> None:
    """Register and retire repositories. An installation that cannot be read keeps the ones that it had."""
    gone = {installed.info.id: installed.installation for installed in repositories.active()}
    for installation in app.installations():
        try:
            found = list(app.repositories(installation))
        except (GitHubError, RateLimited) as error:
            log.warning("cannot list repositories", extra={"installation": installation, "error": str(error)})
            gone = {repository: owner for repository, owner in gone.items() if owner != installation}
            continue
        for info in found:
            repositories.register(info, installation, now)
            gone.pop(info.id, None)
    repositories.retire(list(gone))
