"""What the server remembers: SQLite by default, PostgreSQL by URL."""

from dataclasses import dataclass

from bot.store.commands import Commands, Merges, Replies, Requests, Waivers
from bot.store.database import Database
from bot.store.inbox import Inbox
from bot.store.jobs import Jobs
from bot.store.pulls import Heads, Pulls
from bot.store.repositories import Notes, Repositories
from bot.store.rounds import Histories, Rounds

__all__ = ["Database", "Records", "Repositories"]


@dataclass
class Records:
    """One repository's rows."""

    database: Database
    repository: int

    def __post_init__(self) -> None:
        scope = self.database, self.repository
        self.inbox = Inbox(*scope)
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
