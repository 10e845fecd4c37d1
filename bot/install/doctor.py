"""Runs every check that the credentials allow, and says which it could not."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from drperf.bot.clock import Clock
from drperf.bot.github import setup
from drperf.bot.github.api import GitHubError
from drperf.bot.github.app import App
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.github.repository import Repository
from drperf.bot.install import check_github as on_github
from drperf.bot.install.check_machine import check_compiler, check_database, check_device
from drperf.bot.install.diagnosis import Checkup, Diagnosis, Topic, failed, ok, skipped
from drperf.bot.model.config import Config, RunnerClass
from drperf.bot.model.github import ACTIONS_APP, RepositoryInfo
from drperf.bot.settings import read_private_key
from drperf.bot.stacks.mirror import Mirror
from drperf.bot.stacks.trunk import read_trunk
from drperf.perf.errors import InputError
from drperf.perf.git import GitError
from drperf.perf.model.case import Device

_NEEDS_APP = "Give --app-id and --private-key."


@dataclass(frozen=True, kw_only=True)
class Given:
    repo: str | None
    api_url: str
    app_id: str | None
    private_key: Path | None
    token: str = field(repr=False)
    webhook_secret: str | None = field(repr=False)
    database_url: str | None = field(repr=False)
    data: Path
    python: str | None


class Doctor:
    def __init__(self, given: Given) -> None:
        self._given = given
        self._config: Config | None = None

    def everything(self) -> Checkup:
        found: list[Diagnosis] = []
        try:
            for diagnosis in self._github():
                found.append(diagnosis)
        except (GitHubError, RateLimited, GitError) as error:
            fix = "Check --api-url and --repo, the App's id and key or the token, and this machine's clock."
            found.append(failed("credentials", str(error), fix))
        except InputError as error:
            found.append(failed("credentials", str(error), "Generate a private key on the App's settings page."))
        found += self._here()
        seen = {diagnosis.topic for diagnosis in found}
        found += [skipped(topic, "a fault above is in the way") for topic in get_args(Topic) if topic not in seen]
        return _checkup(found)

    def machine(self, device: Device | None) -> Checkup:
        return _checkup([check_compiler(self._given.python), check_device(device, self._given.python)])

    def _github(self) -> Iterator[Diagnosis]:
        given, slug = self._given, None
        if not (given.app_id and given.private_key) and (given.app_id or given.private_key or not given.token):
            yield failed("credentials", "they are missing", f"{_NEEDS_APP} With no server, set GITHUB_TOKEN.")
            return
        if given.repo is None:
            yield failed("credentials", "no repository is named", "Give --repo OWNER/NAME.")
            return
        if given.app_id and given.private_key:
            clock = Clock()
            app = App(given.api_url, given.app_id, read_private_key(given.private_key), clock)
            slug, installation = app.slug, setup.installation_on(app.api, given.repo)
            if installation is None or installation.suspended_at:
                detail = f"`{slug}` is {'suspended' if installation else 'not installed'} on {given.repo}"
                yield failed("credentials", detail, "Install it from the App's settings page, under Install App.")
                return
            yield ok("credentials", f"`{slug}` is installed on {given.repo}")
            yield from on_github.check_permissions(installation.permissions)
            yield on_github.check_webhook(app.api, installation, bool(given.webhook_secret))
            api = app.installation(installation.id)
            repository = Repository(api, api.get(f"/repos/{given.repo}", RepositoryInfo))
        else:
            repository = Repository.connect(given.api_url, given.token, given.repo)
            yield ok("credentials", f"the token can read {given.repo}")
        yield from self._repository(repository, slug)

    def _repository(self, repository: Repository, slug: str | None) -> Iterator[Diagnosis]:
        given = self._given
        with tempfile.TemporaryDirectory(prefix="drperf-doctor-") as scratch:
            mirror = Mirror(Path(scratch), repository.info.clone_url, repository.api.credential)
            trunk = read_trunk(mirror, repository.info.default_branch)
            yield on_github.check_config(trunk, slug)
            if trunk is None:
                return
            self._config = trunk.config
            yield from on_github.check_paths(trunk, mirror)
            if slug is None:
                why = ("there is no server", None) if self._serverless else ("a token cannot see the App", _NEEDS_APP)
                yield from (skipped("permissions", *why), skipped("webhook", *why))
            yield from on_github.check_workflows(repository, mirror, trunk.config)
            if given.token:
                repository = Repository.connect(given.api_url, given.token, repository.info.full_name)
            yield from on_github.check_runners(repository, mirror, trunk.config)

    @property
    def _serverless(self) -> bool:
        return self._config is not None and self._config.app == ACTIONS_APP

    def _here(self) -> Iterator[Diagnosis]:
        given, config = self._given, self._config or Config()
        local: list[RunnerClass] = [] if self._serverless else [r for r in config.runners if r.kind == "local"]
        yield (
            skipped("database", "there is no server")
            if self._serverless
            else check_database(given.database_url, given.data)
        )
        if not local:
            elsewhere = "nothing is measured on this machine", "On a runner, run `drperf doctor --machine`."
            yield from (skipped("compiler", *elsewhere), skipped("device", *elsewhere))
        for runner in local:
            python = given.python or runner.python or config.environment.python
            yield from (check_compiler(python), check_device(runner.device, python))


def _checkup(found: list[Diagnosis]) -> Checkup:
    checks = sorted(dict.fromkeys(found), key=lambda diagnosis: get_args(Topic).index(diagnosis.topic))
    return Checkup(ok=all(diagnosis.status != "failed" for diagnosis in checks), checks=tuple(checks))
