"""The stand-in, a large repository on it, and a server that has served it for a long time."""

import contextlib
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.load.fleet import finish_shard
from benchmarks.load.history import add_history, add_open_pulls
from benchmarks.load.repository import LargeRepository, Size
from benchmarks.load.stepped import SkippingClock
from drperf.bot.github.api import Credential
from drperf.bot.stacks.mirror import Mirror
from drperf.bot.store import Database, Store
from drperf.bot.store.database import Window
from drperf.perf.model.job import Job
from tests.fake_github import Exchange, FakeGitHub, FakeRun


class Site:
    def __init__(self, folder: Path, github: FakeGitHub, clock: SkippingClock, size: Size) -> None:
        self.github, self.clock, self.size, self.data = github, clock, size, folder / "server"
        self.dice = random.Random(size.tenths)
        self.large = LargeRepository(github, size, self.dice)
        self.repo = self.large.repo
        self.store = Store(Database(f"sqlite:///{self.data}/drperf.db"), self.repo.id)
        self._server = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.load.stepped"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.process = psutil.Process(self._server.pid)
        settings = ("app_id", "private_key", "api_url", "webhook_secret")
        self.url = self._ask(json.dumps({"data": str(self.data), **{name: getattr(github, name) for name in settings}}))
        github.deliver_to(f"{self.url}/webhook")

    def age(self) -> None:
        """Lets the server measure trunk once, and then gives it the open PRs and the years."""
        self.step()
        (job,) = self.store.jobs.listing(["running"], Window(0, 1))
        comparison = self.store.jobs.content(job).comparison
        self.runner, self.cases = comparison.runner, comparison.cases
        self.finish_runs()
        self.large.add_pulls()
        with self.store.database.transaction():
            add_open_pulls(self.store, self.large, self.clock.now())
            add_history(self.store, self.size, self.runner, self.cases, job, self.clock.now())
        folder = self.data / "repositories" / str(self.repo.id) / "mirror.git"
        mirror = Mirror(folder, self.repo.clone_url, Credential(self.github.token_for("author")))
        mirror.fetch(["refs/heads/gh/"])
        mirror.git.run("gc", "--quiet")

    def step(self) -> float:
        """The server does what is due. Gives the time at which more is."""
        self.github.flush()
        return float(self._ask(str(self.clock.lead)))

    def skip_to(self, moment: float) -> None:
        self.clock.lead += max(0, moment - self.clock.now())

    def run_for(self, seconds: float) -> None:
        end = self.clock.now() + seconds
        while (due := self.step()) < end:
            self.skip_to(due)
        self.skip_to(end)

    def finish_runs(self, *, collect: bool = True) -> None:
        for run in [run for run in self.repo.runs if run.status != "completed"]:
            for name, job in start_run(run).items():
                finish_shard(run, name, job)
            run.finish()
        if collect:
            self.run_for(30)

    def take_requests(self) -> list[Exchange]:
        """The App's, since this was last called. The stand-in's logs are emptied, as they hold every body."""
        self.github.flush()
        with self.github.lock:
            taken = [one for one in self.github.requests if one.actor != "author"]
            for log in (
                self.github.requests,
                self.github.transfers,
                self.github.events,
                self.github.webhooks.deliveries,
            ):
                log.clear()
        return taken

    def stop_server(self) -> None:
        self.github.deliver_to(None)
        if self._server.returncode is None:
            self._server.communicate()

    def _ask(self, line: str) -> str:
        assert self._server.stdin and self._server.stdout
        print(line, file=self._server.stdin, flush=True)
        return self._server.stdout.readline().strip()


def start_run(run: FakeRun) -> dict[str, Job]:
    """Gives its shards."""
    shards = {name: Job.unpack(packed) for name, packed in json.loads(run.inputs["jobs"]).items()}
    for name in shards:
        run.add_job(name)
    return shards


@contextlib.contextmanager
def large_site(size: Size) -> Iterator[Site]:
    clock = SkippingClock()
    with tempfile.TemporaryDirectory() as folder, FakeGitHub(Path(folder, "github"), clock=clock.now) as github:
        site = Site(Path(folder), github, clock, size)
        try:
            site.age()
            yield site
        finally:
            site.stop_server()
