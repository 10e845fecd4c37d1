"""The server: receives webhooks, and runs queued tasks on a few threads, with one writer for each repository."""

import contextlib
import logging
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Self

from drperf.bot.clock import DAY, Clock
from drperf.bot.github.api import GitHubError
from drperf.bot.github.app import App
from drperf.bot.github.rate_limiter import RateLimited, RateLimiter
from drperf.bot.runners.interface import RunnerFactory
from drperf.bot.runners.kinds import RUNNERS
from drperf.bot.server.installations import delete_removed, sync_repositories
from drperf.bot.server.repository_worker import RepositoryWorker
from drperf.bot.server.storage import storage_problem
from drperf.bot.settings import ServerSettings
from drperf.bot.store import Database, DatabaseError, Repositories, Store
from drperf.bot.store.repositories import LEASE_SECONDS, InstalledRepository, LeaseLost
from drperf.bot.store.write_log import SharedWriteLog
from drperf.bot.tasks.schedule_jobs import stop_embedded_jobs
from drperf.bot.web.app import Backend, create_app
from drperf.bot.web.dashboard import add_dashboard
from drperf.bot.web.listener import Listener
from drperf.perf.errors import InputError
from drperf.perf.git import GitError

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.5
# Without this, every idle thread would query the database after each webhook of a burst.
_DEBOUNCE_SECONDS = 0.2
# A thread then moves on to the other repositories, so that a busy one cannot starve them.
_TASKS_PER_TURN = 20
_TRANSIENT_ERRORS = (GitHubError, GitError, RateLimited, DatabaseError)


class Server:
    """The HTTP listener and the task threads. With `threads=0`, tasks run only inside `step` and `settle`."""

    def __init__(
        self, settings: ServerSettings, runners: Mapping[str, RunnerFactory] = RUNNERS, clock: Clock | None = None
    ) -> None:
        self.settings = settings
        self.clock = clock or Clock()
        self.database = Database(settings.database)
        self._factories = runners
        self._id = secrets.token_hex(8)
        self._repositories = Repositories(self.database)
        self._app = App(settings.api_url, str(settings.app_id), settings.private_key, self.clock, self._rate_limiter)
        self._workers: dict[int, RepositoryWorker] = {}
        self._locks: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)
        self._discovery_lock = threading.Lock()
        self._discover_at = 0.0
        self._threads: list[threading.Thread] = []
        self._has_work = threading.Event()
        self._stopping = threading.Event()
        self._last_error: Exception | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        host = self.settings.host
        return f"http://{f'[{host}]' if ':' in host else host}:{self._listener.port}"

    @property
    def webhook_url(self) -> str:
        return f"{self.url}/webhook"

    def start(self) -> None:
        settings = self.settings
        try:
            settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            slug = self._app.slug
        except OSError as error:
            raise InputError(f"{settings.data}: cannot be made: {error.strerror}. Give another --data.") from None
        except (GitHubError, RateLimited) as error:
            raise InputError(
                f"{error}\nCheck --api-url, --app-id and --private-key, and this machine's clock."
            ) from None
        self.database.migrate()
        callbacks = self._has_work.set, self._discover_soon, self._problem
        app = create_app(Backend(self.database, self.clock, slug, settings.webhook_secret, *callbacks))
        if settings.dashboard != "off":
            add_dashboard(app, self.database, self.clock, settings)
        self._listener = Listener(app, settings.host, settings.port)
        self.sweep()
        for target in (self._renew_leases, *[self._work] * settings.threads):
            self._threads.append(threading.Thread(target=target, name="drperf-tasks", daemon=True))
            self._threads[-1].start()
        log.info("serving", extra={"url": self.url, "app": slug, "polls": settings.polls})

    def stop(self) -> None:
        self._listener.close()
        self._stopping.set()
        self._has_work.set()
        for thread in self._threads:
            thread.join()
        for worker in self._workers.values():
            with contextlib.suppress(LeaseLost, *_TRANSIENT_ERRORS), worker.leased():
                stop_embedded_jobs(worker.context())
        with contextlib.suppress(DatabaseError):
            self._repositories.release(self._id)
        self.database.close()

    def sweep(self) -> None:
        """Enqueue a sweep of every repository now, ahead of its interval."""
        for installed in self._repositories.active():
            Store(self.database, installed.info.id).tasks.add("sweep", self.clock.now())
        self._discover_soon()

    def step(self) -> bool:
        """Run the tasks that are due, and return whether there were any."""
        worked = self._discover()
        for installed in self._repositories.due(self._id, self.clock.now()):
            lock = self._locks[installed.info.id]
            if lock.acquire(blocking=False):
                try:
                    worked |= self._run_tasks(installed)
                finally:
                    lock.release()
        return worked

    def settle(self, timeout: float = 3600, flush: Callable[[], None] = lambda: None) -> None:
        """Run tasks until only the next sweep, the polling of merges and later retries are left.

        `flush` waits for webhooks that are in flight. An unexpected exception in a task is raised here.
        """
        deadline = self.clock.now() + timeout
        if self.settings.polls:
            self.sweep()
        while True:
            flush()
            worked = self.step()
            if self._last_error and not isinstance(self._last_error, _TRANSIENT_ERRORS):
                error, self._last_error = self._last_error, None
                raise error
            now = self.clock.now()
            due = self._repositories.next_due(now, periodic=("sweep", "merges", "later"))
            busy = self._discovery_lock.locked() or any(lock.locked() for lock in list(self._locks.values()))
            if not worked and not busy and due is None:
                return
            if now > deadline:
                raise TimeoutError(f"Work is left after {timeout:.0f} s.") from self._last_error
            if busy:
                time.sleep(0.05)
            elif not worked and due is not None:
                self.clock.sleep(min(max(due - now, 0.05), 10))

    def _run_tasks(self, installed: InstalledRepository) -> bool:
        worker = self._workers.get(installed.info.id)
        if worker is None or worker.installed != installed:
            worker = RepositoryWorker(
                installed, self._id, self._app, self.database, self.settings, self._factories, self.clock
            )
            self._workers[installed.info.id] = worker
        done = 0
        with contextlib.suppress(LeaseLost), worker.leased():
            while done < _TASKS_PER_TURN and not self._stopping.is_set() and worker.work(self._record_error):
                done += 1
        return done > 0

    def _discover(self) -> bool:
        if self.clock.now() < self._discover_at or not self._discovery_lock.acquire(blocking=False):
            return False
        try:
            self._discover_at = self.clock.now() + self.settings.sweep_seconds
            sync_repositories(self._app, self._repositories, self.clock.now())
            before = self.clock.now() - self.settings.keep_days * DAY
            for repository in delete_removed(self._repositories, self.settings.repository_folders, before):
                self._workers.pop(repository, None)
        except _TRANSIENT_ERRORS as error:
            log.warning("cannot list the App's installations", extra={"error": str(error)})
            self._discover_at = min(self._discover_at, self.clock.now() + 30)
        finally:
            self._discovery_lock.release()
        return True

    def _work(self) -> None:
        while not self._stopping.is_set():
            try:
                worked = self.step()
            except Exception as error:
                log.error(str(error), exc_info=not isinstance(error, _TRANSIENT_ERRORS))
                self._record_error(error)
                self._stopping.wait(2)
                continue
            if not worked and self._has_work.wait(_IDLE_SECONDS):
                self._stopping.wait(_DEBOUNCE_SECONDS)
                self._has_work.clear()

    def _renew_leases(self) -> None:
        while not self._stopping.wait(LEASE_SECONDS / 4):
            with contextlib.suppress(DatabaseError):
                self._repositories.renew(self._id, self.clock.now())

    def _discover_soon(self) -> None:
        self._discover_at = 0
        self._has_work.set()

    def _record_error(self, error: Exception) -> None:
        if self._last_error is None or isinstance(self._last_error, _TRANSIENT_ERRORS):
            self._last_error = error

    def _problem(self) -> str | None:
        if not all(thread.is_alive() for thread in self._threads):
            return "a thread has stopped"
        return storage_problem(self.database, self.settings.data)

    def _rate_limiter(self, installation: int) -> RateLimiter:
        write_log = SharedWriteLog(self.database, installation)
        return RateLimiter(self.clock, self.settings.writes_per_hour, self.settings.writes_per_minute, write_log)
