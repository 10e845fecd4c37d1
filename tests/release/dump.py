"""A database as text that loads into SQLite or PostgreSQL. Tables are reflected, so any revision will do."""

import json
import zlib

from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, UniqueConstraint, text


def tables_of(database):
    metadata = MetaData()
    metadata.reflect(database.engine)
    return {name: table for name, table in sorted(metadata.tables.items()) if name != "alembic_version"}


def schema_of(database):
    """In SQLite's words."""

    def described(table):
        unique = [each for each in table.constraints if isinstance(each, UniqueConstraint)]
        return sorted(
            [f"{column.name} {column.type}{'' if column.nullable else ' NOT NULL'}" for column in table.c]
            + [f"UNIQUE ({', '.join(each.columns.keys())})" for each in unique]
            + [f"INDEX {index.name} ({', '.join(index.columns.keys())})" for index in table.indexes]
        )

    return {name: described(table) for name, table in tables_of(database).items()}


def revision_of(database):
    return database.read(text("SELECT version_num FROM alembic_version"))[0][0]


def rows_of(database):
    """By table. A blob is given as the text that was compressed, and a job's files in hexadecimal."""
    return {
        name: [
            {column: _unpacked(name, value) for column, value in row._mapping.items()}
            for row in database.read(table.select().order_by(*table.primary_key))
        ]
        for name, table in tables_of(database).items()
    }


def write_rows(path, rows):
    path.write_text("".join(json.dumps([table, row]) + "\n" for table in rows for row in rows[table]))


def read_rows(path):
    rows = {}
    for table, row in map(json.loads, path.read_text().splitlines()):
        rows.setdefault(table, []).append(row)
    return rows


def migrate_to(database, revision):
    config = Config()
    config.set_main_option("script_location", "drperf.bot.store:migrations")
    with database.transaction() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, revision)


def load(database, revision, rows):
    """Makes an empty database what that release would have left."""
    migrate_to(database, revision)
    tables = tables_of(database)
    with database.transaction() as connection:
        for name, some in rows.items():
            connection.execute(tables[name].insert(), [_packed(row) for row in some])
            if connection.dialect.name == "postgresql" and "id" in tables[name].c:
                connection.execute(text(f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), max(id)) FROM {name}"))


def _unpacked(table, value):
    if not isinstance(value, bytes):
        return value
    return (
        {"hex": value.hex()} if table == "job_files" else {"zlib": zlib.decompress(value).decode() if value else None}
    )


def _blob(given):
    if "hex" in given:
        return bytes.fromhex(given["hex"])
    return b"" if given["zlib"] is None else zlib.compress(given["zlib"].encode())


def _packed(row):
    return {column: _blob(value) if isinstance(value, dict) else value for column, value in row.items()}
