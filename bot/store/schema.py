"""The tables. Times are seconds since the epoch. A change here needs a migration."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text
from sqlalchemy import UniqueConstraint as Unique
from sqlalchemy.engine import Dialect
from sqlalchemy.schema import SchemaItem
from sqlalchemy.types import TypeDecorator

metadata = MetaData(naming_convention={"ix": "%(table_name)s_%(column_0_N_name)s", "uq": "%(table_name)s_unique"})


class _Text(TypeDecorator[str]):
    """Text with NULs and lone surrogates replaced. PostgreSQL refuses the former, and every database the latter."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.encode(errors="replace").decode().replace("\0", " ")


def _column(name: str, kind: Any = _Text, *, null: bool = False) -> Column[Any]:
    return Column(name, kind, nullable=null)


def _table(name: str, *items: SchemaItem) -> Table:
    """Define a table with a serial `id`, and a `repository` that holds GitHub's id, which survives a rename."""
    serial: Column[int] = Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    return Table(name, metadata, serial, _column("repository", BigInteger), *items, sqlite_autoincrement=True)


repositories = _table(
    "repositories",
    _column("installation", BigInteger),
    _column("info"),
    _column("active", Boolean),
    _column("added_at", Double),
    _column("leased_by", null=True),
    _column("leased_until", Double, null=True),
    Unique("repository"),
)
notes = _table("notes", _column("name"), _column("value"), Unique("repository", "name"))
# The task queue.
inbox = _table(
    "inbox",
    _column("kind"),
    _column("subject"),
    _column("rank", Integer),
    _column("due", Double),
    _column("version", Integer),
    _column("failures", Integer),
    Unique("repository", "kind", "subject"),
    Index(None, "due"),
)
outbox = _table(
    "outbox",
    _column("number", Integer),
    _column("kind"),
    _column("subject"),
    _column("wanted"),
    _column("shown"),
    _column("content", LargeBinary),
    _column("urgency", Integer, null=True),
    _column("due", Double),
    _column("sent_at", Double),
    _column("version", Integer),
    _column("failures", Integer),
    Unique("repository", "number", "kind", "subject"),
    Index(None, "repository", "urgency", "due"),
)
# GitHub counts writes by installation, whichever repository and server they are for.
writes = Table(
    "writes", metadata, _column("installation", BigInteger), _column("at", Double), Index(None, "installation", "at")
)
pulls = _table(
    "pulls",
    _column("number", Integer),
    _column("base_branch"),
    _column("head_branch"),
    _column("first_commit"),
    _column("fingerprint"),
    _column("memory"),
    Unique("repository", "number"),
    Index(None, "repository", "base_branch"),
    Index(None, "repository", "head_branch"),
    Index(None, "repository", "first_commit"),
)
links = _table(
    "links",
    _column("number", Integer),
    _column("lower", Integer),
    Unique("repository", "number", "lower"),
    Index(None, "repository", "lower"),
)
heads = _table(
    "heads",
    _column("number", Integer),
    _column("commit"),
    _column("since", Double),
    _column("announced", Boolean),
    Index(None, "repository", "number"),
    Index(None, "repository", "commit"),
)
jobs = _table(
    "jobs",
    _column("runner"),
    _column("work"),
    _column("ticket"),
    _column("priority", Integer),
    _column("state"),
    _column("counts", Boolean),
    _column("runner_class"),
    _column("pulls"),
    _column("trees"),
    _column("job"),
    _column("handle"),
    _column("received", BigInteger),
    _column("url", null=True),
    _column("reason"),
    _column("due", Double),
    _column("started_at", Double, null=True),
    _column("held_until", Double),
    _column("errors", Integer),
    _column("heard_at", Double, null=True),
    _column("ended_at", Double, null=True),
    Unique("ticket"),
    Index(None, "repository", "work"),
    Index(None, "repository", "state", "id"),
    Index(None, "repository", "state", "priority", "id"),
    Index(None, "repository", "ended_at"),
)
needs = _table(
    "needs",
    _column("number", Integer),
    _column("work"),
    Unique("repository", "number", "work"),
    Index(None, "repository", "work"),
)
rounds = _table(
    "rounds",
    _column("runner"),
    _column("name"),
    _column("case"),
    _column("trunk", Boolean),
    _column("job", BigInteger),
    _column("seconds", Double),
    _column("taken_at", Double),
    _column("content", LargeBinary),
    Unique("repository", "name"),
    Index(None, "repository", "runner", "case", "trunk", "id"),
    Index(None, "job"),
)
round_trees = _table(
    "round_trees",
    _column("runner"),
    _column("tree"),
    _column("case"),
    _column("round", BigInteger),
    Index(None, "repository", "tree", "runner", "case", "round"),
    Index(None, "round"),
)
diagnoses = _table(
    "diagnoses",
    _column("job", BigInteger),
    _column("name"),
    _column("runner"),
    _column("tree"),
    _column("content", LargeBinary),
    Unique("job", "name"),
    Index(None, "repository", "tree"),
)
# The zip of a job's files, where its runner has no artifacts.
job_files = _table("job_files", _column("job", BigInteger), _column("content", LargeBinary), Unique("job"))
records = _table(
    "records",
    _column("runner"),
    _column("case"),
    _column("mode"),
    _column("tree"),
    _column("made_at", Double),
    _column("content", LargeBinary),
    Unique("repository", "runner", "case", "mode", "tree"),
)
proofs = _table(
    "proofs",
    _column("runner"),
    _column("base"),
    _column("head"),
    _column("made_at", Double),
    _column("content", LargeBinary),
    Unique("repository", "runner", "base", "head"),
)
bisections = _table(
    "bisections",
    _column("name"),
    _column("open", Boolean),
    _column("content"),
    Unique("repository", "name"),
    Index(None, "repository", "open"),
)
blames = _table("blames", _column("name"), _column("runner"), _column("content"), Unique("repository", "name"))
histories = _table("histories", _column("runner"), _column("cells"), Index(None, "repository", "runner", "id"))
commands = _table(
    "commands",
    _column("name"),
    _column("state"),
    _column("login"),
    _column("received_at", Double),
    _column("content"),
    Unique("repository", "name"),
    Index(None, "repository", "state"),
    Index(None, "repository", "login", "received_at"),
)
requests = _table(
    "requests",
    _column("number", Integer),
    _column("command"),
    _column("commit"),
    _column("login"),
    _column("made_at", Double),
    _column("benchmark", null=True),
    Unique("repository", "number", "command"),
    Index(None, "repository", "login", "made_at"),
)
waivers = _table(
    "waivers",
    _column("number", Integer),
    _column("name"),
    _column("waiver"),
    _column("made_at", Double),
    _column("withdrawal", null=True),
    Unique("repository", "number", "name"),
    Index(None, "repository", "id"),
)
merges = _table(
    "merges",
    _column("name"),
    _column("state"),
    _column("content"),
    _column("dispatched_at", Double, null=True),
    Unique("repository", "name"),
    Index(None, "repository", "state"),
)
replies = _table(
    "replies",
    _column("name"),
    _column("sent", Boolean),
    _column("content"),
    Unique("repository", "name"),
    Index(None, "repository", "sent"),
)
reports = _table(
    "reports",
    _column("number", Integer),
    _column("title"),
    _column("outcome"),
    _column("headline"),
    _column("open", Boolean),
    _column("updated_at", Double),
    _column("digest"),
    _column("content", LargeBinary),
    Unique("repository", "number"),
    Index(None, "repository", "open", "updated_at", "title"),
    Index(None, "repository", "open", "number"),
    Index(None, "repository", "open", "outcome", "updated_at"),
    Index(None, "repository", "open", "outcome", "number"),
)
verdicts = _table(
    "verdicts",
    _column("number", Integer),
    _column("kind"),
    _column("content"),
    Index(None, "repository", "number", "id"),
    Index(None, "repository", "kind", "id"),
)
tallies = _table(
    "tallies", _column("day", Integer), _column("kind"), _column("total", Integer), Unique("repository", "day", "kind")
)
commits = _table(
    "commits", _column("commit"), _column("content"), Unique("repository", "commit"), Index(None, "repository", "id")
)
cases = _table("cases", _column("key"), _column("content"), Unique("repository", "key"))
points = _table(
    "points",
    _column("runner"),
    _column("metric"),
    _column("run", Integer),
    _column("tree"),
    _column("at", Double),
    _column("content", LargeBinary),
    Unique("repository", "runner", "metric", "run"),
    Index(None, "repository", "runner", "metric", "at"),
)
