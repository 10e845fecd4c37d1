"""The words that the bot's scenarios are told in."""

import itertools
import json
from dataclasses import dataclass

import pytest
import yaml

from drperf.bot.github.repository import Repository
from drperf.bot.merging.gate import gate
from drperf.bot.model.check import read_record
from drperf.bot.report.markdown import COMMENT_MARKER
from drperf.bot.server import Server
from drperf.bot.settings import ServerSettings
from drperf.bot.stacks.mirror import Mirror
from drperf.bot.store import Store
from drperf.perf.config import CONFIG_PATH
from tests.bubblewrap import can_isolate

_serial = itertools.count()
BOT = "drperf[bot]"
_SOURCES = {"cases.py": "# simulated\n", "src/model.py": "# simulated\n"}


def config(cases=("encoder", "decoder"), auto=(), **keys):
    """Trunk is measured only where a scenario asks for it."""
    entries = [
        {"name": n, "model": "cases.py:model", "inputs": "cases.py:inputs", "sizes": {"batch": 8}} for n in cases
    ]
    return {CONFIG_PATH: yaml.safe_dump({"cases": entries, "auto": {"trunk": False, **dict(auto)}, **keys})}


def effect(case, name=None, **what):
    return {f"effects/{name or next(_serial)}.json": json.dumps({"case": case, **what})}


def slow_down(case, by, **what):
    return effect(case, by=by, **what)


def harmless():
    return {f"src/{next(_serial)}.py": "# harmless\n"}


def edit_docs():
    return {f"docs/{next(_serial)}.md": "Words.\n"}


class Bot:
    """The server, stepped by the test."""

    def __init__(self, github, fleet, clock, folder):
        self.github, self.fleet, self.clock, self.folder = github, fleet, clock, folder
        self.server = None

    def start(self, runners=None, **changes):
        github = self.github
        settings = {
            "app_id": github.app_id,
            "private_key": github.private_key,
            "api_url": github.api_url,
            "data": self.folder / "server",
            "webhook_secret": github.webhook_secret,
            "threads": 0,
            "sweep_interval": 10**6,
            "no_isolation": not can_isolate(),
        }
        runners = runners or {"local": self.fleet, "actions": self.fleet}
        self.server = Server(ServerSettings(**settings | changes), runners, self.clock)
        self.server.start()
        github.deliver_to(None if self.server.settings.polls else self.server.webhook_url)

    def stop(self):
        self.github.flush()
        self.github.deliver_to(None)
        self.server.stop()

    def restart(self, **changes):
        self.stop()
        self.start(**changes)

    def settle(self):
        self.server.settle(900, flush=self.github.flush)

    def sweep(self):
        self.server.sweep()
        self.settle()

    def run_for(self, seconds):
        """For scenarios in which the work does not end."""
        end = self.clock.now() + seconds
        while True:
            self.github.flush()
            if not self.server.step():
                if self.clock.now() >= end:
                    return
                self.clock.sleep(min(5, end - self.clock.now()))

    def gate(self, pull):
        token = self.github.token_for("maintainer")
        repository = Repository.connect(self.github.api_url, token, pull.repo.full_name)
        mirror = Mirror(self.folder / f"gate-{pull.repo.id}", pull.repo.clone_url, repository.api.credential)
        return gate(repository, mirror, pull.number)

    def desk(self, repo):
        return self.server._workers[repo.id].context()

    @property
    def writes(self):
        return [r for r in self.github.requests if r.actor == BOT and r.method != "GET" and "/repos/" in r.path]


class Project:
    """One repository, with an author and a maintainer."""

    def __init__(self, bot, files, name="acme/models"):
        self.bot = bot
        self.repo = bot.github.create_repository(name, {**_SOURCES, **files}, private=True)
        self.repo.set_permission("maintainer", "admin")
        self.repo.set_permission("author", "write")
        self.clone = None

    def pull(self, number):
        return Pull(self.bot, self.repo, number)

    def open_pull(self, files, base="main", user="author", **options):
        branch = f"topic-{next(_serial)}"
        self.repo.push(branch, "A change", files, start=base)
        return self.pull(self.repo.open_pull(branch, "A change", base, user=user, **options))

    def open_fork(self, files):
        self.repo.set_permission("stranger", "read")
        self.clone = self.repo.fork("stranger")
        self.clone.commit("A change", files)
        return self.pull(self.clone.open_pull("topic", "From a fork"))

    def submit_stack(self, *changes, direct=False):
        self.clone = self.repo.clone("author")
        for index, files in enumerate(changes):
            self.clone.commit(f"Change {index + 1}", files)
        return [self.pull(number) for number in self.clone.submit(direct=direct)]

    def rebase(self, *how):
        self.clone.git("fetch", "-q", "origin")
        self.clone.git("rebase", *(how or ["origin/main"]))
        self.clone.submit()

    def tree(self, revision):
        return self.repo.bare.commit(self.repo.resolve(revision)).tree


@dataclass
class Pull:
    bot: Bot
    repo: object
    number: int

    @property
    def live(self):
        return self.repo.pull(self.number)

    @property
    def tree(self):
        return self.repo.bare.commit(self.live.head_sha).tree

    @property
    def comments(self):
        return [c for c in self.live.comments if c.author == BOT and c.body.startswith(COMMENT_MARKER)]

    @property
    def comment(self):
        (only,) = self.comments
        return only.body

    @property
    def replies(self):
        ours = (c for c in self.live.comments if c.author == BOT and c not in self.comments)
        return [comment.body.partition("\n")[2] for comment in ours]

    @property
    def checks(self):
        return [check for check in self.live.checks if check.name == "Dr. Perf"]

    @property
    def check(self):
        """The newest one's conclusion, or `pending`."""
        return self.checks[-1].conclusion or "pending"

    @property
    def record(self):
        return read_record(self.checks[-1].text)

    @property
    def report(self):
        """The report that the server stored for its dashboard. Fails unless the check on GitHub agrees with it."""
        _, report = Store(self.bot.server.database, self.repo.id).reports.get(self.number)
        if (report.head.commit, report.outcome) != (self.live.head_sha, self.record.outcome):
            pytest.fail(f"The stored report on #{self.number} is not the one that its check shows.")
        return report

    @property
    def findings(self):
        """The published findings other than `unchanged`, as (case, metric, verdict)."""
        return {(f.case, f.metric, f.verdict) for f in self.report.findings if f.verdict != "unchanged"}

    def push(self, files):
        self.repo.push(self.live.head, "Another change", files)

    def reconcile(self):
        """Makes the bot judge the PR again, by adding a label that means nothing to it."""
        self.repo.label(self.number, f"label-{next(_serial)}")
        self.bot.settle()

    def say(self, text, user="maintainer"):
        return self.repo.comment(self.number, user, text)

    def command(self, text, user="maintainer"):
        comment = self.say(text, user)
        self.bot.settle()
        return comment
