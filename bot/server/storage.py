"""Checks that the server can store what it is sent."""

import logging
import secrets
import tempfile
from pathlib import Path

from drperf.bot.store import Database, DatabaseError
from drperf.bot.store.notes import SERVER_WIDE, Notes

log = logging.getLogger(__name__)

_PROBE_BYTES = 256 * 1024


def storage_problem(database: Database, data: Path) -> str | None:
    """Write to the database and to the disks, and return what failed, if anything did."""
    try:
        # A new value each time, since SQLite does not write a page that has not changed.
        Notes(database, SERVER_WIDE).set("health", secrets.token_hex(8))
        # On a full disk, SQLite can still fit a small write into a log that it has used before.
        for folder in {data, database.folder or data}:
            with tempfile.TemporaryFile(dir=folder) as probe:
                probe.write(secrets.token_bytes(_PROBE_BYTES))
    except (DatabaseError, OSError) as error:
        problem = f"the {'disk' if isinstance(error, OSError) else 'database'} cannot be written"
        log.error(problem, extra={"error": str(error)})
        return problem
    return None
