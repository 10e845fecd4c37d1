"""Real `drperf serve` processes, with their own threads, share one PostgreSQL and get SIGKILL."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import time

import pytest
from sqlalchemy import select

from drperf.bot.clock import Clock
from drperf.bot.store import Database
from drperf.bot.store.repositories import LEASE_SECONDS
from drperf.bot.store.schema import inbox
from tests.chaos import shifted_serve
from tests.chaos.databases import POSTGRES, new_postgres
from tests.chaos.invariants import violations
from tests.chaos.machines import Machines
from tests.chaos.people import People
from tests.chaos.story import Story
from tests.fake_github import FakeGitHub

pytestmark = pytest.mark.skipif(not POSTGRES, reason="no PostgreSQL; run under .ci/postgres")


class SharedClock(Clock):
    """The machine's clock, and the jumps that the test makes for everyone."""

    def __init__(self, file):
        self.file, self.shift = file, 0
        self.sleep(0)

    def now(self):
        return time.time() + self.shift

    def sleep(self, seconds):
        self.shift += seconds
        self.file.with_suffix(".new").write_text(str(self.shift))
        self.file.with_suffix(".new").replace(self.file)


class Servers:
    """Oldest first."""

    def __init__(self, github, clock, database_url, folder):
        self.github, self.clock, self.folder = github, clock, folder
        self.processes, self.logs = [], []
        (folder / "key.pem").write_text(github.private_key)
        self.options = {
            "--app-id": github.app_id,
            "--private-key": folder / "key.pem",
            "--webhook-secret": github.webhook_secret,
            "--api-url": github.api_url,
            "--database-url": database_url,
            "--port": 0,
            "--sweep-interval": "1m",
        }

    def start(self):
        name = f"server-{len(self.logs)}"
        self.logs.append(log := self.folder / f"{name}.log")
        options = [str(word) for pair in (self.options | {"--data": self.folder / name}).items() for word in pair]
        command = [sys.executable, "-P", shifted_serve.__file__, self.clock.file, "serve", *options]
        with log.open("w") as stream:
            self.processes.append(subprocess.Popen(command, stderr=stream, start_new_session=True))
        while not (lines := [line for line in log.read_text().split("\n")[:-1] if '"serving"' in line]):
            assert self.processes[-1].poll() is None, log.read_text()
            time.sleep(0.05)
        self.github.deliver_to(f"{json.loads(lines[0])['url']}/webhook")

    def kill_oldest(self):
        process = self.processes.pop(0)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def kill_all(self):
        while self.processes:
            self.kill_oldest()


def test_servers_that_are_killed_as_they_write_leave_nothing_lost_or_doubled(tmp_path):
    clock = SharedClock(tmp_path / "shift")
    with contextlib.ExitStack() as stack:
        github = stack.enter_context(FakeGitHub(tmp_path / "github", clock=clock.now))
        url = stack.enter_context(new_postgres()).url
        database = stack.enter_context(contextlib.closing(Database(url)))
        servers, story = Servers(github, clock, url, tmp_path), Story(clock)
        stack.callback(servers.kill_all)
        people = People(github, story, random.Random(1))
        machines = Machines(people, story, random.Random(1))
        github.faults.double_webhooks()
        github.faults.list_runs_late(20)

        def wait_until(is_so):
            """Time jumps only between tasks, so that no living server loses its lease, however slow the machine."""
            deadline = time.monotonic() + 300
            while not is_so():
                assert time.monotonic() < deadline, [log.read_text() for log in servers.logs]
                if not database.read(select(inbox.c.id).where(inbox.c.due <= clock.now())):
                    machines.work()
                    clock.sleep(20)
                time.sleep(0.02)

        def kill_at(path, seen):
            wait_until(lambda: any(r.method == "POST" and path in r.path for r in github.requests[seen:]))
            servers.kill_oldest()
            clock.sleep(LEASE_SECONDS + 1)

        servers.start()
        servers.start()
        people.open_pull(draft=False)
        people.open_pull(draft=False)
        first, second = people.repo.pulls
        kill_at("/dispatches", 0)

        servers.start()
        seen = len(github.requests)
        people.say(first, "help")
        people.say(second, "benchmark")
        kill_at("/comments", seen)

        wait_until(lambda: all(said.comment.reactions for said in people.said))
        wait_until(lambda: not (machines.busy or database.read(select(inbox.c.id).where(inbox.c.kind != "sweep"))))
        assert violations(people, machines) == []
        assert all(pull.checks[-1].conclusion for pull in (first, second))
        assert not [log for log in servers.logs if "Traceback" in log.read_text()]
