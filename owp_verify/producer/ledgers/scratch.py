"""A temporary database, for what is too large to keep in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from bundle_format.errors import UsageError


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """Open a database that has no name, so no other program can open it and no crash leaves it."""
    try:
        with closing(sqlite3.connect("", isolation_level=None)) as sql:
            sql.executescript("PRAGMA journal_mode = OFF; PRAGMA page_size = 16384; BEGIN")
            yield sql
    except sqlite3.OperationalError as error:
        raise UsageError(f"cannot use the temporary folder (TMPDIR): {error}") from None
