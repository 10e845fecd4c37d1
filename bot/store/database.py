"""The connection, its migrations, and the base of every group of queries."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import ColumnElement, Connection, Executable, Row, Select, Table, create_engine, event, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from drperf.perf.errors import InputError

Condition = ColumnElement[bool]
Insert = sqlite.Insert | postgresql.Insert
DatabaseError = SQLAlchemyError
# Without these, a query to a host that has vanished waits for a quarter of an hour or more.
_TIMEOUTS = {"connect_timeout": 10, "keepalives_idle": 20, "keepalives_interval": 5, "tcp_user_timeout": 30_000}


class Window(NamedTuple):
    """An offset and a limit, for pagination."""

    start: int
    size: int


class Database:
    def __init__(self, url: str) -> None:
        try:
            parsed = make_url(url)
        except (ArgumentError, ValueError):
            raise InputError("The database URL is malformed. Write it like postgresql://user@host/drperf.") from None
        self.is_sqlite = parsed.get_backend_name() == "sqlite"
        if parsed.drivername in ("postgres", "postgresql"):
            parsed = parsed.set(drivername="postgresql+psycopg")
        if not self.is_sqlite and parsed.get_backend_name() != "postgresql":
            raise InputError(f"The database must be sqlite or postgresql, not {parsed.get_backend_name()}.")
        if self.is_sqlite and parsed.database in (None, "", ":memory:"):
            raise InputError("The database must be a file. Write its URL like sqlite:////var/lib/drperf/drperf.db.")
        timeouts = {} if self.is_sqlite else {key: value for key, value in _TIMEOUTS.items() if key not in parsed.query}
        try:
            self.engine = create_engine(
                parsed, pool_pre_ping=not self.is_sqlite, pool_size=10, hide_parameters=True, connect_args=timeouts
            )
        except ImportError:
            raise InputError("PostgreSQL needs its driver: pip install 'drperf[postgres]'.") from None
        event.listen(self.engine, "connect", _configure_sqlite if self.is_sqlite else _configure_postgresql)
        # SQLite makes a blocked writer sleep and try again, so this process's writers queue here instead.
        self._writing = threading.RLock() if self.is_sqlite else contextlib.nullcontext()
        self._current = threading.local()
        self._prepared: dict[object, Executable] = {}

    @property
    def files(self) -> list[Path]:
        """The files that SQLite may keep the data in."""
        file = Path(str(self.engine.url.database)).resolve()
        return [Path(f"{file}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")] if self.is_sqlite else []

    def migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "drperf.bot.store:migrations")
        try:
            if self.folder:
                self.folder.mkdir(parents=True, exist_ok=True)
            with self.transaction() as connection:
                # Two servers may start at once, and a killed one must leave no half-made schema.
                connection.execute(text("BEGIN IMMEDIATE" if self.is_sqlite else "SELECT pg_advisory_xact_lock(1)"))
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except (DBAPIError, OSError) as error:
            raise InputError(
                f"The database {self.engine.url} cannot be used: {getattr(error, 'orig', error)}"
            ) from None
        except CommandError as error:
            raise InputError(f"The database was written by a newer drperf ({error}). Upgrade this one.") from None

    @property
    def folder(self) -> Path | None:
        """The folder of SQLite's file, or None for PostgreSQL."""
        return Path(str(self.engine.url.database)).parent if self.is_sqlite else None

    def may_create_tables(self) -> bool:
        """Return whether the user has the CREATE privilege. On SQLite, only check that the file is a database."""
        query = (
            "count(*) >= 0 FROM sqlite_master" if self.is_sqlite else "has_schema_privilege(current_schema(), 'CREATE')"
        )
        try:
            return bool(self.read(text(f"SELECT {query}"))[0][0])
        except DBAPIError as error:
            raise InputError(f"{self.engine.url}: {str(error.orig).splitlines()[0]}") from None

    def close(self) -> None:
        self.engine.dispose()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Open a transaction that all of this thread's queries join. A nested call joins the outer one."""
        if connection := getattr(self._current, "connection", None):
            yield connection
            return
        with self._writing, self.engine.begin() as connection:
            self._current.connection = connection
            try:
                yield connection
                if check := getattr(self._current, "check", None):
                    check()
            finally:
                self._current.connection = None

    @contextlib.contextmanager
    def fenced(self, check: Callable[[], None]) -> Iterator[None]:
        """Run `check` before each commit of this thread. If it raises, the transaction is rolled back."""
        self._current.check = check
        try:
            yield
        finally:
            self._current.check = None

    def read(self, query: Executable, values: Mapping[str, object] | None = None) -> Sequence[Row[Any]]:
        if connection := getattr(self._current, "connection", None):
            return list(connection.execute(query, values))
        with self.engine.connect() as connection:
            return list(connection.execute(query, values))

    def write(self, statement: Executable, values: Mapping[str, object] | None = None) -> int:
        """Execute a statement and return the number of rows that it changed."""
        with self.transaction() as connection:
            return connection.execute(statement, values, execution_options={"preserve_rowcount": True}).rowcount

    def insert(self, table: Table) -> Insert:
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def prepared(self, build: Callable[["Database"], Executable]) -> Executable:
        """Return a cached statement. Building one costs several times as much as running it."""
        if build not in self._prepared:
            self._prepared[build] = build(self)
        return self._prepared[build]


class RepositoryQueries:
    """The base of query classes, which see only one repository's rows."""

    def __init__(self, database: Database, repository: int) -> None:
        self._database = database
        self._repository = repository

    def _select(self, table: Table, *where: Condition) -> Select[Any]:
        return select(table).where(table.c.repository == self._repository, *where)

    def _select_without(self, blob: str, table: Table, *where: Condition) -> Select[Any]:
        return self._select(table, *where).with_only_columns(*(column for column in table.c if column.name != blob))

    def _rows(self, table: Table, *where: Condition) -> Sequence[Row[Any]]:
        return self._database.read(self._select(table, *where).order_by(table.c.id))

    def _window(self, query: Select[Any], window: Window) -> Sequence[Row[Any]]:
        return self._database.read(query.offset(window.start).limit(window.size))

    def _values(self, column: Any, *where: Condition) -> list[Any]:
        return [row[0] for row in self._database.read(self._select(column.table, *where).with_only_columns(column))]

    def _add(self, table: Table, **values: object) -> bool:
        """Insert a row unless it exists, and return whether it was inserted."""
        insert = self._database.insert(table).values(repository=self._repository, **values)
        return self._database.write(insert.on_conflict_do_nothing()) > 0

    def _add_all(self, table: Table, rows: Sequence[Mapping[str, object]]) -> None:
        if rows:
            with self._database.transaction() as connection:
                connection.execute(table.insert(), [{"repository": self._repository, **row} for row in rows])

    def _put(self, table: Table, key: dict[str, object], **values: object) -> None:
        """Insert a row, or update the one with this key."""
        insert = self._database.insert(table).values(repository=self._repository, **key, **values)
        self._database.write(insert.on_conflict_do_update(index_elements=["repository", *key], set_=values))

    def _update(self, table: Table, *where: Condition, **values: object) -> int:
        return self._database.write(table.update().where(table.c.repository == self._repository, *where).values(values))

    def _delete(self, table: Table, *where: Condition) -> int:
        return self._database.write(table.delete().where(table.c.repository == self._repository, *where))


def _configure_sqlite(connection: Any, _: object) -> None:
    for pragma in ("busy_timeout = 30000", "journal_mode = WAL", "synchronous = NORMAL"):
        connection.execute(f"PRAGMA {pragma}")


def _configure_postgresql(connection: Any, _: object) -> None:
    # A frozen server must not hold row locks against the one that takes over.
    connection.execute("SET idle_in_transaction_session_timeout = '60s'")
    connection.commit()
