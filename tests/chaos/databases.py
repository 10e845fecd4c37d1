"""A database for one seed, which can go away and come back."""

import contextlib
import os
import secrets
import sqlite3

from sqlalchemy import create_engine, make_url, text
from sqlalchemy.exc import OperationalError

POSTGRES = os.environ.get("DRPERF_TEST_DATABASE_URL")


class Sqlite:
    """A file has no connection to cut, so its statements fail as they do on a disk that is gone."""

    url = None
    away = False

    def go_away(self):
        self.away = True

    def come_back(self):
        self.away = False

    def before_statement(self):
        if self.away:
            raise OperationalError("", None, sqlite3.OperationalError("disk I/O error"))


class Postgres:
    """While it is away, it has ended every connection and takes no new one."""

    def __init__(self, admin, name):
        self.admin, self.name, self.away = admin, name, False
        self.url = make_url(POSTGRES).set(database=name).render_as_string(hide_password=False)

    def go_away(self):
        self.away = True
        self.admin.execute(text(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS false"))
        theirs = f"FROM pg_stat_activity WHERE datname = '{self.name}'"
        while self.admin.execute(text(f"SELECT pg_terminate_backend(pid) {theirs}")).all():
            pass

    def come_back(self):
        self.away = False
        self.admin.execute(text(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS true"))

    def before_statement(self):
        pass


@contextlib.contextmanager
def new_postgres():
    engine = create_engine(make_url(POSTGRES).set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    name = f"chaos_{secrets.token_hex(4)}"
    with engine.connect() as admin:
        admin.execute(text(f"CREATE DATABASE {name}"))
        try:
            yield Postgres(admin, name)
        finally:
            admin.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))
    engine.dispose()
