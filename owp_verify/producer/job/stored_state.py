"""The parts of the replay state that grow with a job, stored as one ledger row for each entry.

A call then reads and writes only the entries that it uses, however many grants, approvals and
documents the job has.
"""

import sqlite3
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

import msgspec

from owp_verify.profiles.open.state import State
from owp_verify.replay.grants import Grant

# Adding a member here needs a new ledger format, since stored ledgers have it in their tip.
_GROWING_MEMBERS = ("grants", "approvals", "replaced_approvals", "runs", "slot_items", "last_used")
_SCHEMA = (
    "CREATE TABLE state (member TEXT NOT NULL, key BLOB NOT NULL, parent TEXT, "
    "entry BLOB NOT NULL, UNIQUE (member, key))",
    "CREATE INDEX children ON state (parent) WHERE parent IS NOT NULL",
)


class StoredState:
    """The ledger's rows for the mappings of a `State`."""

    def __init__(self, sql: sqlite3.Connection, is_in_transaction: Callable[[], bool]) -> None:
        self._sql = sql
        self._mappings = {name: _Rows(sql, name, is_in_transaction) for name in _GROWING_MEMBERS}

    def create(self, state: State) -> None:
        """Make the table, and move the entries of `state` into it."""
        for statement in _SCHEMA:
            self._sql.execute(statement)
        for name, rows in self._mappings.items():
            rows.update(getattr(state, name))

    def attach(self, state: State) -> State:
        """Return a copy of `state` whose mappings read and write the ledger."""
        return msgspec.structs.replace(state, **self._mappings)

    def detach(self, state: State) -> State:
        """Return a copy of `state` with empty mappings: the rest, which is stored as one value."""
        return msgspec.structs.replace(state, **{name: {} for name in self._mappings})

    def save(self) -> None:
        """Write the entries that this transaction changed in place."""
        for rows in self._mappings.values():
            rows.save()

    def forget(self) -> None:
        """Drop what was read. Call it when a transaction ends, as others may then write."""
        for rows in self._mappings.values():
            rows.in_use.clear()


class _Rows(MutableMapping[Any, Any]):
    """One mapping of the state. A row holds the JSON of a mapping with just that one entry."""

    def __init__(
        self, sql: sqlite3.Connection, member: str, is_in_transaction: Callable[[], bool]
    ) -> None:
        self._sql = sql
        self._member = member
        self._is_in_transaction = is_in_transaction
        # The rules change values in place, so a transaction always gets the same object for a key.
        self.in_use: dict[Any, Any] = {}

    def __getitem__(self, key: Any) -> Any:
        if key in self.in_use:
            return self.in_use[key]
        query = "SELECT entry FROM state WHERE member = ? AND key = ?"
        for (entry,) in self._sql.execute(query, self._row_id(key)).fetchall():
            value = self._decode(entry)[key]
            if isinstance(value, Grant):
                value.children = _Children(self._sql, key)  # type: ignore[assignment]
            if self._is_in_transaction():
                self.in_use[key] = value
            return value
        raise KeyError(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.in_use[key] = value
        self._write(key, value)

    def __delitem__(self, key: Any) -> None:
        self.in_use.pop(key, None)
        query = "DELETE FROM state WHERE member = ? AND key = ?"
        if not self._sql.execute(query, self._row_id(key)).rowcount:
            raise KeyError(key)

    def __iter__(self) -> Iterator[Any]:
        query = "SELECT entry FROM state WHERE member = ? ORDER BY rowid"
        for (entry,) in self._sql.execute(query, (self._member,)).fetchall():
            yield from self._decode(entry)

    def __len__(self) -> int:
        query = "SELECT count(*) FROM state WHERE member = ?"
        return int(self._sql.execute(query, (self._member,)).fetchone()[0])

    def save(self) -> None:
        for key, value in self.in_use.items():
            self._write(key, value)

    def _write(self, key: Any, value: Any) -> None:
        parent = None
        if isinstance(value, Grant):
            parent, value = value.parent, msgspec.structs.replace(value, children=[])
        self._sql.execute(
            "INSERT INTO state VALUES (?, ?, ?, ?) ON CONFLICT (member, key) "
            "DO UPDATE SET entry = excluded.entry WHERE entry != excluded.entry",
            (*self._row_id(key), parent, msgspec.json.encode({key: value})),
        )

    def _decode(self, entry: bytes) -> Any:
        """Decode a row as a member of `State`, which alone defines its types."""
        state = msgspec.json.decode(b'{"%b":%b}' % (self._member.encode(), entry), type=State)
        return getattr(state, self._member)

    def _row_id(self, key: object) -> tuple[str, bytes]:
        return self._member, str(key).encode(errors="surrogatepass")


class _Children:
    """The ids of the grants below one grant. They are looked up only when they are needed."""

    def __init__(self, sql: sqlite3.Connection, parent: str) -> None:
        self._sql = sql
        self._parent = parent

    def __iter__(self) -> Iterator[str]:
        query = "SELECT key FROM state WHERE parent = ? ORDER BY rowid"
        return (key.decode() for (key,) in self._sql.execute(query, (self._parent,)).fetchall())

    def append(self, child: str) -> None:
        """Store nothing, because the child's own row names its parent."""
