"""Keeps a history's objects and files in a scratch database, and returns them in order."""

import sqlite3
from collections.abc import Iterator
from hashlib import sha256

from bundle_format.archive.members import Member
from bundle_format.errors import UsageError


class Spool:
    """The objects and files of one history. Add them all, call `sort`, then read them."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        sql.execute("CREATE TABLE objects (role TEXT, rank INTEGER, line BLOB, round TEXT)")
        sql.execute("CREATE TABLE chunks (content BLOB)")
        sql.execute("CREATE TABLE files (name BLOB PRIMARY KEY, size, sha256, first, last)")
        sql.execute("CREATE TABLE positions (object INTEGER)")
        self._chunks = self._assigned = 0

    def add_object(self, role: str, rank: int, line: bytes) -> None:
        """Store an object. `rank` orders the objects of one role."""
        self._sql.execute("INSERT INTO objects VALUES (?, ?, ?, NULL)", (role, rank, line))

    def end_segment(self, order: str) -> None:
        """Assign the objects since the last call to the round with this work order."""
        query = "UPDATE objects SET round = ? WHERE rowid > ?"
        self._assigned += self._sql.execute(query, (order, self._assigned)).rowcount

    def add_file(self, file: Member) -> None:
        """Store a file. Two different files with one name are an error."""
        first, hasher = self._chunks + 1, sha256()
        for chunk in file.chunks():
            hasher.update(chunk)
            self._sql.execute("INSERT INTO chunks VALUES (?)", (chunk,))
            self._chunks += 1
        if (known := self.file(file.name)) and known.sha256 != hasher.hexdigest():
            raise UsageError(f"the ledger has two different files named {file.name}")
        row = (_key(file.name), file.size, hasher.hexdigest(), first, self._chunks)
        self._sql.execute("INSERT OR IGNORE INTO files VALUES (?, ?, ?, ?, ?)", row)

    def sort(self) -> None:
        """Number the receipts. Ties go by their bytes, so the order of arrival has no effect."""
        self._sql.execute(
            "INSERT INTO positions SELECT rowid FROM objects WHERE role = 'receipts' "
            "ORDER BY rank, line"
        )
        self._sql.execute("CREATE INDEX by_rank ON objects (role, rank)")

    def objects(self, role: str) -> list[bytes]:
        """Return the objects of a role, in order."""
        query = "SELECT line FROM objects WHERE role = ? ORDER BY rank, line"
        return [line for (line,) in self._sql.execute(query, (role,))]

    def lines(self, first: int = 1, last: int = 2**62) -> Iterator[bytes]:
        """Yield the receipts at these positions, counted from 1."""
        query = (
            "SELECT line FROM positions JOIN objects ON objects.rowid = object "
            "WHERE positions.rowid BETWEEN ? AND ? ORDER BY positions.rowid"
        )
        return (line for (line,) in self._sql.execute(query, (first, last)))

    def numbered(self, order: str | None, first: int, last: int) -> Iterator[bytes]:
        """Yield the receipts with these sequence numbers, of one round or, with None, of all."""
        query = (
            "SELECT line FROM objects WHERE role = 'receipts' AND rank BETWEEN ?2 AND ?3 "
            "AND (?1 IS NULL OR round = ?1) ORDER BY rank, line"
        )
        return (line for (line,) in self._sql.execute(query, (order, first, last)))

    def file(self, name: str) -> Member | None:
        """Return the stored file with this name, if there is one."""
        query = "SELECT size, sha256, first, last FROM files WHERE name = ?"
        row = self._sql.execute(query, (_key(name),)).fetchone()

        def chunks() -> Iterator[bytes]:
            query = "SELECT content FROM chunks WHERE rowid BETWEEN ? AND ? ORDER BY rowid"
            return (content for (content,) in self._sql.execute(query, row[2:]))

        return Member(name, row[0], chunks, sha256=row[1]) if row else None


def _key(name: str) -> bytes:
    return name.encode(errors="backslashreplace")
