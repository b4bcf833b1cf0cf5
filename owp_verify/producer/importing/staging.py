"""Reads and checks a whole log before anything is signed (SPEC.md 13).

The calls wait in a scratch database. They come out in the order of their times, once each, and
joined with their outcomes.
"""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from hashlib import blake2b
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from bundle_format.archive.members import Member, printable
from bundle_format.errors import UsageError
from owp_verify.producer.clients.tool_paths import PathRule
from owp_verify.producer.importing.places import Places
from owp_verify.producer.ledgers.logs.call_ids import is_random_id
from owp_verify.producer.ledgers.logs.times import EPOCH
from owp_verify.producer.ledgers.protocol import (
    Call,
    EndOfLog,
    File,
    Outcome,
    Record,
    Result,
    Skipped,
    Source,
)
from owp_verify.producer.ledgers.registry import find_ledger
from owp_verify.producer.ledgers.scratch import scratch_database
from owp_verify.producer.ledgers.urls import shown

KEY_BYTES = 16
_LONGEST_SUBAGENT_ID = 100
_ROWS_AT_A_TIME = 500
_BYTES_AT_A_TIME = 4 << 20
_MICROSECOND = timedelta(microseconds=1)
_canonical = msgspec.json.Encoder(order="sorted", enc_hook=str).encode
_pack = msgspec.msgpack.Encoder().encode

# Of the calls with one identity, keep the earliest that has an outcome.
_FIND_COPIES = """
INSERT INTO copies SELECT call FROM (
    SELECT rowid AS call, row_number() OVER (
        PARTITION BY identity
        ORDER BY has_outcome OR coalesce(pair IN (SELECT pair FROM results), 0) DESC, moment, rowid
    ) AS place
    FROM calls WHERE identity IN (SELECT identity FROM calls GROUP BY 1 HAVING count(*) > 1)
) WHERE place > 1
"""
_CALLS_IN_TIME = """
SELECT moment, key, identity, key IN known, identity IN known, calls.rowid IN copies,
    call, outcome
FROM calls LEFT JOIN results USING (pair) ORDER BY moment, calls.rowid
"""

Progress = Callable[[int, int | None], None]  # how many are done, and of how many


class LogReading(NamedTuple):
    """A log, with the user's options for reading it."""

    source: Source
    log_format: str | None = None
    root: str | None = None
    rules: Sequence[PathRule] = ()


class Log(Struct):
    """What was read from one file or table."""

    end: EndOfLog
    records: int
    skipped: Counter[str]  # by reason
    files: list[Member]


class StagedOutcome(Struct, array_like=True, gc=False):
    """An outcome, with its output as canonical JSON."""

    status: Literal["succeeded", "failed", "blocked"] | None
    output: bytes | None
    reason: str | None
    records: int  # 1 if the log has it apart from its call


class StagedCall(Struct, array_like=True, gc=False):
    """A call as it will be recorded, with its arguments as canonical JSON."""

    log: int
    line: int
    seconds: int | None
    tool: str
    arguments: bytes
    agent: str | None
    reads: list[str]
    writes: list[str]
    paths_known: bool
    is_whole: bool  # a client logged all its arguments
    programs: list[str]
    subagent: str | None
    outcome: StagedOutcome | None

    @property
    def was_blocked(self) -> bool:
        """Whether the log says that the call never ran."""
        return self.outcome is not None and self.outcome.status == "blocked"

    @property
    def may_hide_paths(self) -> bool:
        """Whether the call may have touched a file that is not among its paths.

        If a client's own file tool was given no path, it fails and touches nothing.
        """
        has_failed = self.outcome is not None and self.outcome.status == "failed"
        return not (self.paths_known or self.was_blocked or (self.is_whole and has_failed))


@contextmanager
def staged(reading: LogReading, workspace: str | None, show: Progress) -> Iterator[Stage]:
    """Read a whole log. Raise UsageError if it is damaged or holds nothing to import."""
    log_format, ledger = find_ledger(reading.source, reading.log_format, signed=False)
    where = shown(reading.source.location)
    places = Places(workspace, reading.root, reading.rules, reading.source.location)
    with scratch_database() as sql:
        stage = Stage(sql, log_format, places)
        try:
            stage.fill(ledger.records(reading.source), os.path.basename(where), show)
        except RecursionError:
            raise UsageError(f"{where} has arguments or output nested too deeply") from None
        if not stage.size and not any(log.files for log in stage.logs):
            count = sum(log.records for log in stage.logs)
            raise UsageError(f"{where} holds no tool call in its {count} {log_format} record(s)")
        yield stage


class Stage:
    """The calls of one import, from all its files."""

    def __init__(self, sql: sqlite3.Connection, log_format: str, places: Places) -> None:
        self.log_format = log_format
        self.logs: list[Log] = []
        self.size = 0  # the number of calls, repeated ones included
        self.known_copies = 0  # calls that the job has from another log, such as a fork
        self._sql, self.places = sql, places
        sql.execute("CREATE TABLE calls (moment, pair, key, identity, has_outcome, call)")
        sql.execute("CREATE TABLE results (pair INTEGER PRIMARY KEY, outcome BLOB)")
        sql.execute("CREATE TABLE known (key BLOB PRIMARY KEY) WITHOUT ROWID")
        self._calls: list[tuple[int, int | None, bytes | None, bytes | None, bool, bytes]] = []
        self._results: list[tuple[int, bytes]] = []
        self._unsaved_bytes = self._pairs = self._moment = 0
        self._nameless = 0  # the line of a call without a tool, until its log's name is known
        # For the log that is being read, by call id: the number that joins a call and its result.
        self._unanswered: dict[str, tuple[int, bytes | None]] = {}
        self._early: dict[str, int] = {}

    def fill(self, records: Iterable[Record], where: str, show: Progress) -> None:
        """Store a reader's records. `where` names the source in messages."""
        count, skipped, files = 0, Counter[str](), list[Member]()
        for total, record in enumerate(records):
            count += 1
            if isinstance(record, Call):
                self._add_call(record, where)
            elif isinstance(record, Result):
                self._add_result(record, skipped)
            elif isinstance(record, Skipped):
                skipped[record.reason] += 1
            elif isinstance(record, File):
                files.append(record.content)
            elif isinstance(record, EndOfLog):
                if line := self._nameless:
                    raise UsageError(f"{record.name} line {line}: has a call that names no tool")
                skipped["a result without a call"] += len(self._early)
                self.logs.append(Log(record, count - 1, +skipped, files))
                count, skipped, files = 0, Counter[str](), []
                self._unanswered, self._early = {}, {}
            else:
                raise UsageError(f"the reader of {where} gave a {type(record).__name__}")
            if not total % _ROWS_AT_A_TIME or self._unsaved_bytes > _BYTES_AT_A_TIME:
                self._save()
                show(total, None)
        if count or not self.logs:
            raise UsageError(f"the reader of {where} did not finish with an EndOfLog")
        self.places.refuse_foreign_log()
        self._save()
        self._sql.execute("CREATE INDEX in_time ON calls (moment)")
        self._sql.execute("CREATE TABLE copies (call INTEGER PRIMARY KEY)")
        self._sql.execute(_FIND_COPIES)

    def add_known(self, keys: bytes) -> None:
        """Mark the calls with these keys as being in the job already."""
        rows = ((keys[at : at + KEY_BYTES],) for at in range(0, len(keys), KEY_BYTES))
        self._sql.executemany("INSERT OR IGNORE INTO known VALUES (?)", rows)

    def calls(self) -> Iterator[tuple[StagedCall, bytes]]:
        """Yield each new call once, with the keys by which a later import recognises it.

        The other calls are counted as skipped, so call this only once.
        """
        unpack_call = msgspec.msgpack.Decoder(StagedCall).decode
        unpack_outcome = msgspec.msgpack.Decoder(StagedOutcome).decode
        rows = self._sql.execute(_CALLS_IN_TIME)
        now, keys_now = None, set[bytes]()  # a call and its repeat have the same moment
        for moment, key, identity, is_known, is_known_copy, is_copy, packed, outcome in rows:
            call = unpack_call(packed)
            if outcome:
                call.outcome = unpack_outcome(outcome)
            if moment != now:
                now, keys_now = moment, set()
            if is_known or is_copy or key in keys_now:
                self.skip(call, "imported before" if is_known else "a call that the log repeats")
                continue
            if is_known_copy:
                self.known_copies += 1
                self.skip(call, "imported before, from another log")
                continue
            if key:
                keys_now.add(key)
            yield call, (key or b"") + (identity or b"")

    def skip(self, call: StagedCall, reason: str) -> None:
        """Count a call and its result as skipped."""
        self.logs[call.log].skipped[reason] += 1 + (call.outcome.records if call.outcome else 0)

    def _add_call(self, call: Call, where: str) -> None:
        if not call.tool:
            self._nameless = self._nameless or call.line
        tool, arguments, key, pair = (
            printable(call.tool),
            _canonical_json(call.arguments),
            None,
            None,
        )
        if call.time:
            self._moment = (call.time - EPOCH) // _MICROSECOND
            # Without an id, equal calls are one only if they stand in the same place.
            place = (call.id or (where, call.line), self._moment, tool, call.agent)
            key = blake2b(_canonical_json(place) + arguments, digest_size=KEY_BYTES).digest()
        (reads, writes), paths_known, programs = self.places.of(call)
        if key and (call.reads or call.writes):
            key = blake2b(key + _pack((reads, writes)), digest_size=KEY_BYTES).digest()
        if call.id and call.outcome is None:
            pair = self._pair_for(call.id, key)
        entry = StagedCall(
            len(self.logs),
            call.line,
            self._moment // 1_000_000 if call.time else None,
            tool,
            arguments,
            call.agent and printable(call.agent),
            reads,
            writes,
            paths_known,
            bool(call.client) and call.arguments is not None and not call.arguments_missing,
            programs,
            call.subagent and printable(call.subagent)[:_LONGEST_SUBAGENT_ID],
            _outcome(call.outcome, 0) if call.outcome else None,
        )
        packed = _pack(entry)
        identity = _identity_key(call, entry)
        self._calls.append((self._moment, pair, key, identity, bool(call.outcome), packed))
        self._unsaved_bytes += len(packed)
        self.size += 1

    def _add_result(self, result: Result, skipped: Counter[str]) -> None:
        if waiting := self._unanswered.pop(result.call_id, None):
            pair = waiting[0]
        elif result.call_id in self._early:
            skipped["a result without a call"] += 1
            return
        else:
            pair = self._early[result.call_id] = self._new_pair()
        packed = _pack(_outcome(result.outcome, 1))
        self._results.append((pair, packed))
        self._unsaved_bytes += len(packed)

    def _pair_for(self, call_id: str, key: bytes | None) -> int | None:
        if call_id in self._early:
            return self._early.pop(call_id)
        if key and self._unanswered.get(call_id, (0, None))[1] == key:
            return None  # a repeat, whose first is still waiting for the result
        self._unanswered[call_id] = self._new_pair(), key
        return self._pairs

    def _new_pair(self) -> int:
        self._pairs += 1
        return self._pairs

    def _save(self) -> None:
        self._sql.executemany("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?)", self._calls)
        self._sql.executemany("INSERT INTO results VALUES (?, ?)", self._results)
        self._calls, self._results, self._unsaved_bytes = [], [], 0


def _identity_key(call: Call, entry: StagedCall) -> bytes | None:
    """Digest a call's identity. The paths are part of it, so a reused id cannot hide a write."""
    if call.identity is None:
        return None
    # Two logs of one call can have its arguments in different forms.
    arguments = b"" if is_random_id(call.identity) else entry.arguments
    fields = (call.identity, entry.tool, entry.reads, entry.writes)
    return blake2b(_canonical_json(fields) + arguments, digest_size=KEY_BYTES).digest()


def _outcome(outcome: Outcome, records: int) -> StagedOutcome:
    """Prepare an outcome for storing. `records` is 1 if the log has it apart from its call."""
    output = None if outcome.output is None else _canonical_json(outcome.output)
    reason = outcome.reason and printable(outcome.reason)
    return StagedOutcome(outcome.status, output, reason, records)


def _canonical_json(value: object) -> bytes:
    try:
        return _canonical(value)
    except UnicodeEncodeError:  # half of a surrogate pair can be written only as an escape
        return json.dumps(value, sort_keys=True, separators=(",", ":"), default=str).encode()
