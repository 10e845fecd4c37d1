"""Keeps the list of repositories in step with the App's installations, and deletes the data of those it has left."""

import logging
import shutil
from collections.abc import Collection
from pathlib import Path

from drperf.bot.github.api import GitHubError
from drperf.bot.github.app import App
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.store import Repositories

log = logging.getLogger(__name__)


def sync_repositories(app: App, repositories: Repositories, now: float) -> None:
    """Register and retire repositories. An installation that cannot be read keeps the ones that it had.

    An archived repository, or one of a suspended installation, is retired but does not count as removed.
    """
    gone = {installed.info.id: installed.installation for installed in repositories.active()}
    listed, unread = set(), set()
    for installation in app.installations():
        try:
            found = list(app.repositories(installation, with_archived=True))
        except (GitHubError, RateLimited) as error:
            log.warning("cannot list repositories", extra={"installation": installation, "error": str(error)})
            unread.add(installation)
            continue
        for info in found:
            listed.add(info.id)
            if not info.archived:
                repositories.register(info, installation, now)
                gone.pop(info.id, None)
    repositories.retire([repository for repository, owner in gone.items() if owner not in unread])
    retired = {repository: owner for repository, owner in repositories.retired().items() if owner not in unread}
    suspended = app.suspended_installations() if retired else []
    for repository, owner in retired.items():
        repositories.mark_removed(repository, None if repository in listed or owner in suspended else now)


def delete_removed(repositories: Repositories, folders: Path, before: float) -> Collection[int]:
    """Delete the rows and folders of repositories that the App was removed from before then. Return the folders' ids.

    A folder goes once its rows have, since each server has its own folders and only one deletes the rows.
    """
    for repository in repositories.removed_before(before):
        if repositories.delete(repository):
            log.info("deleted the data of a removed repository", extra={"repository": repository})
    stored = {int(folder.name): folder for folder in folders.glob("*") if folder.name.isdecimal()}
    orphans = stored.keys() - repositories.ids()
    for repository in orphans:
        try:
            shutil.rmtree(stored[repository])
        except OSError as error:
            log.warning("cannot delete a removed repository's folder", extra={"error": str(error)})
    return orphans
