"""A job's SQLite ledger. It stores what it is given, and applies no rules."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, MutableMapping
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from bundle_format.archive.members import Member
from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.limits import CHUNK_BYTES

LEDGER_NAME = "job.sqlite3"
# Format 1 keeps the whole replay state in one setting. The first receipt that is appended to such a
# ledger makes it format 2, which has the table of stored_state.py.
FORMAT_VERSION = 2
_APPLICATION_ID = 0x4F57504A  # "OWPJ"
_WAIT_SECONDS = 30
_ROWS_AT_ONCE = 256
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
PRAGMA journal_mode = WAL;
CREATE TABLE receipts (sequence INTEGER PRIMARY KEY, line BLOB NOT NULL);
CREATE TABLE parts (role TEXT NOT NULL, name TEXT NOT NULL, sha256 TEXT NOT NULL,
                    UNIQUE (role, name));
CREATE TABLE blobs (sha256 TEXT PRIMARY KEY, size INTEGER NOT NULL,
                    first_chunk INTEGER NOT NULL, last_chunk INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE chunks (id INTEGER PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE open_calls (sequence INTEGER PRIMARY KEY, grant_id TEXT NOT NULL);
CREATE TABLE seen_claims (claim BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE labels (label TEXT PRIMARY KEY, sequence INTEGER NOT NULL) WITHOUT ROWID;
"""


def ledger_in(folder: PathName) -> Path:
    """The path of a job folder's ledger."""
    return Path(folder, LEDGER_NAME)


def is_job(folder: PathName) -> bool:
    """Whether a folder holds a job."""
    return ledger_in(folder).is_file()


def _open_mode(path: Path) -> str:
    """SQLite makes two files beside a ledger even to read it, unless it is told not to."""
    if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK):
        return "mode=rw"
    # `immutable` would skip the write-ahead log, which holds the latest receipts after a crash.
    return "mode=ro" if os.path.exists(f"{path}-wal") else "mode=ro&immutable=1"


class Store:
    """An open ledger. The caller begins and ends transactions on `sql`."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        if create:
            # It holds the secret that salts arguments, and whatever evidence was recorded.
            path.touch(mode=0o600, exist_ok=False)
        uri = f"file:{quote(os.fsencode(path.absolute()))}?{_open_mode(path)}"
        self.sql = sqlite3.connect(
            uri, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            if create:
                self.sql.executescript(_SCHEMA)
            is_ours = self._value("PRAGMA application_id") == _APPLICATION_ID
            if not is_ours or self._value("PRAGMA user_version") not in (1, FORMAT_VERSION):
                raise UsageError(f"{path} is not a job ledger that this release can read")
            # A receipt is acknowledged only once it is on the disk.
            self.sql.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        except BaseException:
            self.sql.close()
            raise
        self._unsaved: list[tuple[int, bytes]] = []
        self.open_calls = OpenCalls(self.sql)
        self.seen_claims = SeenClaims(self.sql)

    def _value(self, query: str, *parameters: object) -> object:
        row = self.sql.execute(query, parameters).fetchone()
        return row[0] if row else None

    def setting(self, name: str) -> bytes | None:
        """Return a named value, such as the work order, or None if it is not set."""
        found = self._value("SELECT value FROM settings WHERE name = ?", name)
        return found if isinstance(found, bytes) else None

    def set(self, name: str, value: bytes) -> None:
        """Store a named value, in place of any earlier one."""
        self.sql.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))

    def append(self, sequence: int, line: bytes) -> None:
        """Add a signed receipt. Rows are written in groups, so call `save` before committing."""
        self._unsaved.append((sequence, line))
        if len(self._unsaved) >= _ROWS_AT_ONCE:
            self._save_receipts()

    def save(self) -> None:
        """Write what is still buffered. Call it before each commit."""
        self._save_receipts()
        self.open_calls.save()

    def forget_unsaved(self) -> None:
        """Drop what is still buffered. Call it with each rollback."""
        self._unsaved.clear()
        self.open_calls.forget_unsaved()

    def _save_receipts(self) -> None:
        self.sql.executemany("INSERT INTO receipts VALUES (?, ?)", self._unsaved)
        self._unsaved.clear()

    def lines(self, first: int = 1, last: int = 2**62) -> Iterator[bytes]:
        """Yield the signed receipts with the numbers `first` to `last`, in order."""
        if self._unsaved:
            self._save_receipts()
        query = "SELECT line FROM receipts WHERE sequence BETWEEN ? AND ? ORDER BY sequence"
        return (line for (line,) in self.sql.execute(query, (first, last)))

    def set_checkpoint(self, segment: int, line: bytes) -> None:
        """Store the signed checkpoint of a segment, in place of any earlier one."""
        self.set(f"checkpoint/{segment:012}", line)

    def checkpoints(self) -> list[bytes]:
        """The latest checkpoint of each segment, in order."""
        query = "SELECT value FROM settings WHERE name GLOB 'checkpoint/*' ORDER BY name"
        return [line for (line,) in self.sql.execute(query)]

    def last_sequence(self) -> int:
        """The number of the latest saved receipt."""
        return int(self.sql.execute("SELECT max(sequence) FROM receipts").fetchone()[0])

    def label(self, label: str, sequence: int) -> None:
        """Remember a call under a client's own id for it."""
        self.sql.execute("INSERT OR REPLACE INTO labels VALUES (?, ?)", (label, sequence))

    def labelled(self, label: str) -> int | None:
        """The number of the latest call with this label, if there is one."""
        found = self._value("SELECT sequence FROM labels WHERE label = ?", label)
        return found if isinstance(found, int) else None

    def has_blob(self, digest: str, size: int) -> bool:
        """Whether the ledger holds content with this SHA-256 and size."""
        return self._value("SELECT size FROM blobs WHERE sha256 = ?", digest) == size

    def add_blob(self, chunks: Iterable[bytes]) -> tuple[str, int]:
        """Store content of any size once, and return its digest and size."""
        hasher, size, ids = sha256(), 0, []
        for chunk in chunks:
            hasher.update(chunk)
            size += len(chunk)
            for start in range(0, len(chunk), CHUNK_BYTES):
                row = (chunk[start : start + CHUNK_BYTES],)
                ids.append(self.sql.execute("INSERT INTO chunks VALUES (NULL, ?)", row).lastrowid)
        span = (ids[0], ids[-1]) if ids else (0, 0)
        blob = (hasher.hexdigest(), size, *span)
        if not self.sql.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?, ?)", blob).rowcount:
            self.sql.execute("DELETE FROM chunks WHERE id BETWEEN ? AND ?", span)
        return hasher.hexdigest(), size

    def list_part(self, role: str, name: str, digest: str) -> None:
        """Make stored content a part of the bundle. A name is listed only once."""
        self.sql.execute("INSERT OR IGNORE INTO parts VALUES (?, ?, ?)", (role, name, digest))

    def part_count(self) -> int:
        """How many parts are listed. None is ever removed, so the last row's id says it."""
        return int(self.sql.execute("SELECT coalesce(max(rowid), 0) FROM parts").fetchone()[0])

    def parts(self, role: str) -> list[Member]:
        """The parts with one role, in the order in which they were listed."""
        rows = self.sql.execute(
            "SELECT name, sha256, size, first_chunk, last_chunk "
            "FROM parts JOIN blobs USING (sha256) WHERE role = ? ORDER BY parts.rowid",
            (role,),
        )
        return [self._member(*row) for row in rows]

    def _member(self, name: str, digest: str, size: int, first: int, last: int) -> Member:
        def chunks() -> Iterator[bytes]:
            query = "SELECT content FROM chunks WHERE id BETWEEN ? AND ? ORDER BY id"
            return (content for (content,) in self.sql.execute(query, (first, last)))

        return Member(name, size, chunks, sha256=digest)


class OpenCalls(MutableMapping[int, str]):
    """The grant of each allowed call that has no outcome yet."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        self._unsaved: dict[int, str] = {}  # most are answered within the same transaction

    def save(self) -> None:
        """Write the calls that are still buffered."""
        self._sql.executemany("INSERT INTO open_calls VALUES (?, ?)", self._unsaved.items())
        self.forget_unsaved()

    def forget_unsaved(self) -> None:
        """Drop the calls that are still buffered."""
        self._unsaved.clear()

    def __getitem__(self, sequence: int) -> str:
        if sequence in self._unsaved:
            return self._unsaved[sequence]
        query = "SELECT grant_id FROM open_calls WHERE sequence = ?"
        for (grant_id,) in self._sql.execute(query, (sequence,)).fetchall():
            return str(grant_id)
        raise KeyError(sequence)

    def __setitem__(self, sequence: int, grant_id: str) -> None:
        self._unsaved[sequence] = grant_id

    def __delitem__(self, sequence: int) -> None:
        if self._unsaved.pop(sequence, None) is None:
            self._sql.execute("DELETE FROM open_calls WHERE sequence = ?", (sequence,))

    def __iter__(self) -> Iterator[int]:
        saved = self._sql.execute("SELECT sequence FROM open_calls ORDER BY sequence").fetchall()
        return iter([*(sequence for (sequence,) in saved), *self._unsaved])

    def __len__(self) -> int:
        return sum(1 for _ in self)


class SeenClaims:
    """The shortened digests of the signed records in receipts, so that none is used twice."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql

    def __contains__(self, claim: int) -> bool:
        query = "SELECT 1 FROM seen_claims WHERE claim = ?"
        return bool(self._sql.execute(query, (claim.to_bytes(15),)).fetchall())

    def add(self, claim: int) -> None:
        """Remember that a record has been used."""
        self._sql.execute("INSERT OR IGNORE INTO seen_claims VALUES (?)", (claim.to_bytes(15),))
