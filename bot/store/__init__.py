"""What the server remembers: SQLite by default, PostgreSQL by URL."""

from dataclasses import dataclass

from drperf.bot.store.commands import Commands, Merges, Replies, Requests, Waivers
from drperf.bot.store.database import Database, DatabaseError
from drperf.bot.store.inbox import Inbox
from drperf.bot.store.jobs import Jobs
from drperf.bot.store.measured import Cases, Commits
from drperf.bot.store.notes import Notes
from drperf.bot.store.outbox import Outbox
from drperf.bot.store.points import Points
from drperf.bot.store.pulls import Heads, Pulls
from drperf.bot.store.reports import Reports, Verdicts
from drperf.bot.store.repositories import Repositories
from drperf.bot.store.retention import Retention
from drperf.bot.store.rounds import Histories, Rounds

__all__ = ["Database", "DatabaseError", "Records", "Repositories"]


@dataclass
class Records:
    """One repository's rows."""

    database: Database
    repository: int

    def __post_init__(self) -> None:
        scope = self.database, self.repository
        self.inbox = Inbox(*scope)
        self.outbox = Outbox(*scope)
        self.notes = Notes(*scope)
        self.pulls = Pulls(*scope)
        self.heads = Heads(*scope)
        self.jobs = Jobs(*scope)
        self.rounds = Rounds(*scope)
        self.histories = Histories(*scope)
        self.commands = Commands(*scope)
        self.requests = Requests(*scope)
        self.waivers = Waivers(*scope)
        self.merges = Merges(*scope)
        self.replies = Replies(*scope)
        self.reports = Reports(*scope)
        self.verdicts = Verdicts(*scope)
        self.commits = Commits(*scope)
        self.cases = Cases(*scope)
        self.points = Points(*scope)
        self.retention = Retention(*scope)
