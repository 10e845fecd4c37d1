"""Runs one repository's tasks under its lease, and holds its mirror, runners and caches between them."""

import contextlib
from collections.abc import Callable, Iterator, Mapping

from drperf.bot.clock import Clock
from drperf.bot.github.app import App
from drperf.bot.github.repository import Repository
from drperf.bot.runners.interface import Runner, RunnerContext, RunnerError, RunnerFactory
from drperf.bot.runners.isolation import Exposure
from drperf.bot.settings import ServerSettings
from drperf.bot.stacks.mirror import Mirror
from drperf.bot.store import Database, Repositories, Store
from drperf.bot.store.repositories import InstalledRepository, LeaseLost
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.dispatch import run_next_task

_TRUST_SECONDS = 300


class RepositoryWorker:
    def __init__(
        self,
        installed: InstalledRepository,
        server: str,
        app: App,
        database: Database,
        settings: ServerSettings,
        factories: Mapping[str, RunnerFactory],
        clock: Clock,
    ) -> None:
        info, api = installed.info, app.installation(installed.installation)
        self.installed = installed
        self._server, self._app, self._settings, self._factories, self._clock = server, app, settings, factories, clock
        self._folder = settings.repository_folders / str(info.id)
        self._store = Store(database, info.id)
        self._leases = Repositories(database)
        self._repository = Repository(api, info, self._renew_lease)
        self._mirror = Mirror(self._folder / "mirror.git", info.clone_url, api.credential)
        self._runners: dict[str, Runner] = {}
        self._trusted: dict[str, tuple[bool, float]] = {}
        self._serving_since = clock.now()
        self._busy_since: float | None = None

    def work(self, on_error: Callable[[Exception], None]) -> bool:
        """Run the next task, and return whether there was one. The lease must be held."""
        now = self._clock.now()
        since, self._busy_since = self._busy_since or now, None
        if run_next_task(self.context(), now - since, on_error):
            self._busy_since = since
        return self._busy_since is not None

    def context(self) -> TaskContext:
        return TaskContext(
            repository=self._repository,
            mirror=self._mirror,
            store=self._store,
            app=self._app.slug,
            settings=self._settings,
            clock=self._clock,
            added_at=self.installed.added_at,
            serving_since=self._serving_since,
            runner=self._runner,
            trusts=self._trusts,
        )

    @contextlib.contextmanager
    def leased(self) -> Iterator[None]:
        """Take the lease and fence writes: once another server has held it, any write raises `LeaseLost`."""
        if not self._leases.lease(self.installed.info.id, self._server, self._clock.now()):
            raise LeaseLost(self.installed.info.full_name)
        with self._store.database.fenced(self._check_lease):
            yield

    def _check_lease(self) -> None:
        if self._leases.holder(self.installed.info.id) != self._server:
            raise LeaseLost(self.installed.info.full_name)

    def _renew_lease(self) -> None:
        if not self._leases.renew(self._server, self._clock.now(), self.installed.info.id):
            raise LeaseLost(self.installed.info.full_name)

    def _runner(self, kind: str) -> Runner:
        if kind not in self._factories:
            raise RunnerError(f"this server has no runner of kind {kind}")
        if kind not in self._runners:
            settings = self._settings
            secrets = filter(None, (settings.data, settings.private_key_file, *self._store.database.files))
            exposure = None if settings.no_isolation else Exposure(tuple(secrets), settings.expose)
            context = RunnerContext(self._repository, self._mirror, self._folder / kind, self._clock, exposure)
            self._runners[kind] = self._factories[kind](context)
        return self._runners[kind]

    def _trusts(self, login: str) -> bool:
        now = self._clock.now()
        self._trusted = {name: known for name, known in self._trusted.items() if now - known[1] < _TRUST_SECONDS}
        if login not in self._trusted:
            self._trusted[login] = self._repository.may_write(login), now
        return self._trusted[login][0]
