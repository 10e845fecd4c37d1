"""Runs every check that the credentials allow, and reports the rest as skipped."""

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
from drperf.bot.install.check_machine import check_compiler, check_database, check_device, check_git, check_isolation
from drperf.bot.install.checkup import CheckResult, Checkup, Topic, failed, ok, skipped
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
class DoctorOptions:
    repo: str | None
    api_url: str
    app_id: str | None
    private_key: Path | None
    token: str = field(repr=False)
    webhook_secret: str | None = field(repr=False)
    database_url: str | None = field(repr=False)
    data: Path
    python: str | None
    no_isolation: bool


class Doctor:
    def __init__(self, options: DoctorOptions) -> None:
        self._options = options
        self._config: Config | None = None

    def check_all(self) -> Checkup:
        found: list[CheckResult] = []
        try:
            for result in self._check_github():
                found.append(result)
        except (GitHubError, RateLimited, GitError) as error:
            fix = "Check --api-url and --repo, the App's id and key or the token, and this machine's clock."
            found.append(failed("credentials", str(error), fix))
        except InputError as error:
            found.append(failed("credentials", str(error), "Generate a private key on the App's settings page."))
        found += self._check_this_machine()
        seen = {result.topic for result in found}
        found += [skipped(topic, "a fault above is in the way") for topic in get_args(Topic) if topic not in seen]
        return _checkup(found)

    def check_machine(self, device: Device | None) -> Checkup:
        python = self._options.python
        return _checkup([check_git(), check_compiler(python), check_device(device, python)])

    def _check_github(self) -> Iterator[CheckResult]:
        options, slug = self._options, None
        if bool(options.app_id) != bool(options.private_key) or not (options.app_id or options.token):
            yield failed("credentials", "they are missing", f"{_NEEDS_APP} With no server, set GITHUB_TOKEN.")
            return
        if options.repo is None:
            yield failed("credentials", "no repository is named", "Give --repo OWNER/NAME.")
            return
        if options.app_id and options.private_key:
            clock = Clock()
            app = App(options.api_url, options.app_id, read_private_key(options.private_key), clock)
            slug, installation = app.slug, setup.installation_on(app.api, options.repo)
            if installation is None or installation.suspended_at:
                detail = f"`{slug}` is {'suspended' if installation else 'not installed'} on {options.repo}"
                yield failed("credentials", detail, "Install it from the App's settings page, under Install App.")
                return
            yield ok("credentials", f"`{slug}` is installed on {options.repo}")
            yield from on_github.check_permissions(installation.permissions)
            yield on_github.check_webhook(app.api, installation, bool(options.webhook_secret))
            api = app.installation(installation.id)
            repository = Repository(api, api.get(f"/repos/{options.repo}", RepositoryInfo))
        else:
            repository = Repository.connect(options.api_url, options.token, options.repo)
            yield ok("credentials", f"the token can read {options.repo}")
        yield from self._check_repository(repository, slug)

    def _check_repository(self, repository: Repository, slug: str | None) -> Iterator[CheckResult]:
        options = self._options
        with tempfile.TemporaryDirectory(prefix="drperf-doctor-") as scratch:
            mirror = Mirror(Path(scratch), repository.info.clone_url, repository.api.credential)
            trunk = read_trunk(mirror, repository.info.default_branch)
            yield on_github.check_config(trunk if trunk and trunk.has_config else None, slug)
            if trunk is None or not trunk.has_config:
                return
            self._config = trunk.config
            yield from on_github.check_paths(trunk)
            if slug is None:
                why = ("there is no server", None) if self._serverless else ("a token cannot see the App", _NEEDS_APP)
                yield from (skipped("permissions", *why), skipped("webhook", *why))
            yield from on_github.check_workflows(repository, mirror, trunk.config)
            if options.token:
                repository = Repository.connect(options.api_url, options.token, repository.info.full_name)
            yield from on_github.check_runners(repository, mirror, trunk.config)

    @property
    def _serverless(self) -> bool:
        return self._config is not None and self._config.app == ACTIONS_APP

    def _check_this_machine(self) -> Iterator[CheckResult]:
        options, config = self._options, self._config or Config()
        local: list[RunnerClass] = [] if self._serverless else [r for r in config.runners if r.kind == "local"]
        if self._serverless:
            yield skipped("database", "there is no server")
        else:
            yield check_database(options.database_url, options.data)
        yield check_git()
        if not local:
            elsewhere = "nothing is measured on this machine", "On a runner, run `drperf doctor --machine`."
            yield from (skipped("compiler", *elsewhere), skipped("device", *elsewhere))
        yield check_isolation(options.no_isolation) if local else skipped("isolation", "no class is of `kind: local`")
        for runner in local:
            python = options.python or runner.python or config.environment.python
            yield from (check_compiler(python), check_device(runner.device, python))


def _checkup(found: list[CheckResult]) -> Checkup:
    checks = sorted(dict.fromkeys(found), key=lambda result: get_args(Topic).index(result.topic))
    return Checkup(ok=all(result.status != "failed" for result in checks), checks=tuple(checks))
