"""The server's persistent state: SQLite by default, PostgreSQL by URL."""

from dataclasses import dataclass

from drperf.bot.store.bisections import Bisections
from drperf.bot.store.ci import CiNotes
from drperf.bot.store.commands import Merges, Messages, Requests, Waivers
from drperf.bot.store.database import Database, DatabaseError
from drperf.bot.store.diagnoses import Diagnoses, JobFiles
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
from drperf.bot.store.sameness import Proofs, Records
from drperf.bot.store.task_queue import TaskQueue

__all__ = ["Database", "DatabaseError", "Repositories", "Store"]


@dataclass
class Store:
    """The queries over one repository's rows, grouped by table."""

    database: Database
    repository: int

    def __post_init__(self) -> None:
        scope = self.database, self.repository
        self.tasks = TaskQueue(*scope)
        self.outbox = Outbox(*scope)
        self.notes = Notes(*scope)
        self.ci_notes = CiNotes(*scope)
        self.pulls = Pulls(*scope)
        self.heads = Heads(*scope)
        self.jobs = Jobs(*scope)
        self.rounds = Rounds(*scope)
        self.diagnoses = Diagnoses(*scope)
        self.job_files = JobFiles(*scope)
        self.records = Records(*scope)
        self.proofs = Proofs(*scope)
        self.histories = Histories(*scope)
        self.commands = Messages(*scope)
        self.requests = Requests(*scope)
        self.waivers = Waivers(*scope)
        self.merges = Merges(*scope)
        self.reports = Reports(*scope)
        self.verdicts = Verdicts(*scope)
        self.commits = Commits(*scope)
        self.cases = Cases(*scope)
        self.points = Points(*scope)
        self.bisections = Bisections(*scope)
        self.retention = Retention(*scope)
