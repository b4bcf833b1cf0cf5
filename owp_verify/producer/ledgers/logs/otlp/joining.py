"""Joins the spans and events that are about one call, so that the call counts once.

They can stand anywhere in a file, so they wait in a scratch database until it has been read.
"""

import pickle
import sqlite3
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from msgspec import Struct
from msgspec.structs import astuple

from owp_verify.producer.clients import CLIENTS
from owp_verify.producer.ledgers.logs.outcomes import combined
from owp_verify.producer.ledgers.protocol import Call, Outcome, Record, Skipped

_ROWS_AT_A_TIME = 500
_BYTES_AT_A_TIME = 4 << 20
_MOST_STEPS_UP = 8
_CALL_FIELDS = [name for name in Call.__struct_fields__ if name not in ("outcome", "client")]
_SAME_CALL = Skipped("another span or event of the same call")

_SCHEMA = """
CREATE TABLE spans (id BLOB PRIMARY KEY, parent BLOB, mention INTEGER) WITHOUT ROWID;
CREATE TABLE mentions (number INTEGER PRIMARY KEY, key, parent, batch, moment, root, is_inner);
CREATE TABLE contents (number INTEGER PRIMARY KEY, mention BLOB);
CREATE TABLE replaced_batches (id BLOB PRIMARY KEY) WITHOUT ROWID
"""
# Each mention, and that of the nearest tool span above it.
_NESTED = f"""
WITH RECURSIVE up (number, span, steps) AS (
    SELECT number, parent, 1 FROM mentions WHERE parent IS NOT NULL
    UNION ALL
    SELECT number, spans.parent, steps + 1 FROM up JOIN spans ON id = span
    WHERE mention IS NULL AND steps < {_MOST_STEPS_UP}
)
SELECT up.number, above.number, below.mention, above.mention FROM up JOIN spans ON id = span
JOIN contents AS above ON above.number = spans.mention
JOIN contents AS below ON below.number = up.number
"""
_RAISE_ROOTS = """
UPDATE mentions SET root = above.root FROM mentions AS above
WHERE mentions.is_inner AND above.number = mentions.root AND above.root != above.number
"""
# Calls in the order of the file. Within one, each outermost mention in time, then those inside it.
_IN_ORDER = """
SELECT min(top.number) OVER (PARTITION BY top.key) AS call, top.number, own.number,
    coalesce(own.batch IN replaced_batches, 0)
FROM mentions AS own JOIN mentions AS top ON top.number = own.root
ORDER BY call, top.moment, top.number, own.is_inner, own.moment, own.number
"""


class Mention(Struct, gc=False):
    """What one span or event says of a call."""

    call: Call
    key: str | None  # mentions of one call share it
    call_id: str | None = None
    is_attempt: bool = False  # a whole attempt, whose outcome replaces that of the one before
    is_phase: bool = False  # a part of the tool span above it, whatever it is called
    # Some log events lack the call's id, and so cannot be joined with its spans. Such an event
    # names a batch of mentions, and those are left out.
    batch: str | None = None
    replaces_batch: str | None = None


class Joiner:
    """Takes the mentions of a whole file, and gives one call for those that belong together."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        for statement in _SCHEMA.split(";"):
            sql.execute(statement)
        self._spans: list[tuple[bytes, bytes | None, int | None]] = []
        self._mentions: list[tuple[object, ...]] = []
        self._contents: list[tuple[int, bytes]] = []
        self._count = self._unsaved_bytes = 0

    def add(self, span: str | None, parent: str | None, mentions: list[Mention]) -> None:
        """Note a span or event. Spans without a call matter too, since they link the others."""
        for mention in mentions:
            self._count += 1
            number, time = self._count, mention.call.time
            above = parent if span and (mention.is_attempt or mention.is_phase) else None
            key, moment = _stored(mention.key) or number, time.timestamp() if time else 0
            row = (number, key, _stored(above), _stored(mention.batch), moment, number)
            self._mentions.append(row)
            self._contents.append((number, content := _packed(mention)))
            self._unsaved_bytes += len(content)
            if batch := _stored(mention.replaces_batch):
                self._sql.execute("INSERT OR IGNORE INTO replaced_batches VALUES (?)", (batch,))
        if own := _stored(span):
            self._spans.append((own, _stored(parent), self._count if mentions else None))
        if len(self._spans) > _ROWS_AT_A_TIME or self._unsaved_bytes > _BYTES_AT_A_TIME:
            self._save()

    def records(self) -> Iterator[Record]:
        """Yield each call once, and a `Skipped` for each mention that was joined with another."""
        self._save()
        self._link_nested_spans()
        for _, rows in groupby(self._sql.execute(_IN_ORDER), itemgetter(0)):
            held: Mention | None = None
            for _, nest in groupby(rows, itemgetter(1)):
                mention, count = self._nest_as_one(nest)
                if mention and held and _continues(held, mention):
                    _add(held.call, mention.call, is_retry=mention.is_attempt)
                elif mention:
                    if held:
                        yield held.call
                    held, count = mention, count - 1
                for _ in range(count):
                    yield _SAME_CALL
            if held:
                yield held.call

    def _save(self) -> None:
        self._sql.executemany("INSERT OR IGNORE INTO spans VALUES (?, ?, ?)", self._spans)
        self._sql.executemany(
            "INSERT INTO mentions VALUES (?, ?, ?, ?, ?, ?, 0)",
            self._mentions,
        )
        self._sql.executemany("INSERT INTO contents VALUES (?, ?)", self._contents)
        self._spans, self._mentions, self._contents, self._unsaved_bytes = [], [], [], 0

    def _link_nested_spans(self) -> None:
        """Point each span that repeats the call of a span above it at the outermost such span."""
        self._sql.execute("CREATE TABLE links (below INTEGER PRIMARY KEY, above INTEGER)")
        for below, above, *contents in self._sql.execute(_NESTED):
            if _is_same_call(*map(_unpacked, contents)):
                self._sql.execute("INSERT INTO links VALUES (?, ?)", (below, above))
        self._sql.execute(
            "UPDATE mentions SET root = above, is_inner = 1 FROM links WHERE below = number"
        )
        for _ in range(_MOST_STEPS_UP):
            if not self._sql.execute(_RAISE_ROOTS).rowcount:
                break

    def _nest_as_one(self, rows: Iterator[tuple[int, ...]]) -> tuple[Mention | None, int]:
        """Join a span with those inside it, and count them."""
        top, count = None, 0
        last_round: Outcome | None = None  # an MCP server has one span for each round of a call
        for _, _, number, is_replaced in rows:
            count += 1
            if is_replaced:
                continue
            query = "SELECT mention FROM contents WHERE number = ?"
            mention = _unpacked(self._sql.execute(query, (number,)).fetchone()[0])
            if top is None:
                top = mention
                continue
            if mention.is_attempt:
                last_round, mention.call.outcome = mention.call.outcome, None
            _add(top.call, mention.call, is_retry=False)
        if top and last_round:
            top.call.outcome = combined(last_round, top.call.outcome)
        return top, count


def _is_same_call(inner: Mention, outer: Mention) -> bool:
    """Whether a span inside another is the same call, as seen by a second library or a server."""
    if inner.is_phase:
        return True
    if inner.call_id and outer.call_id and inner.call_id != outer.call_id:
        return False
    # A client may put the server's name before the tool's.
    prefix = outer.call.tool.removesuffix(inner.call.tool)
    has_same_tool = prefix != outer.call.tool and not prefix[-1:].isalnum()
    return has_same_tool and _arguments_agree(inner.call, outer.call)


def _continues(earlier: Mention, later: Mention) -> bool:
    """Whether two mentions with one key are one call. Some models use a call's id again."""
    if not later.is_attempt:
        return True
    if not _arguments_agree(earlier.call, later.call):
        return False
    has_succeeded = earlier.call.outcome is not None and earlier.call.outcome.status == "succeeded"
    return not has_succeeded or later.call.identity is not None or earlier.call.id == later.call.id


def _arguments_agree(one: Call, other: Call) -> bool:
    return one.arguments is None or other.arguments is None or one.arguments == other.arguments


def _add(call: Call, more: Call, *, is_retry: bool) -> None:
    """Add to a call what another mention says of it."""
    if call.tool in ("", "mcp_tool"):  # Claude Code hides an MCP tool's name in some events
        call.tool = more.tool or call.tool
    if isinstance(call.arguments, dict) and isinstance(more.arguments, dict):
        call.arguments |= more.arguments
    elif call.arguments is None:
        call.arguments = more.arguments
    call.arguments_missing &= more.arguments_missing
    call.subagent, call.agent = call.subagent or more.subagent, call.agent or more.agent
    call.identity = call.identity or more.identity
    if is_retry:
        call.outcome = more.outcome or call.outcome
    else:
        call.outcome = combined(call.outcome, more.outcome)


def _packed(mention: Mention) -> bytes:
    """Pickle plain tuples, which is much faster than pickling our classes."""
    call = mention.call
    fields = {name: value for name in _CALL_FIELDS if (value := getattr(call, name)) is not None}
    outcome, client = call.outcome and astuple(call.outcome), call.client and call.client.command
    return pickle.dumps((fields, outcome, client, astuple(mention)[1:]))


def _unpacked(content: bytes) -> Mention:
    fields, outcome, client, rest = pickle.loads(content)
    call = Call(**fields, outcome=outcome and Outcome(*outcome), client=CLIENTS.get(client))
    return Mention(call, *rest)


def _stored(text: str | None) -> bytes | None:
    """SQLite refuses text with half of a surrogate pair, which JSON can hold."""
    return text.encode(errors="surrogatepass") if text else None
