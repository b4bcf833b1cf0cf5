"""Reads any CSV, JSON Lines or SQL table of tool calls."""

import os
from collections.abc import Iterator
from hashlib import sha256
from itertools import islice

import msgspec

from bundle_format.archive.members import printable
from bundle_format.errors import UsageError, shortened
from owp_verify.producer.ledgers.database import query_rows
from owp_verify.producer.ledgers.logs.table_csv import csv_records
from owp_verify.producer.ledgers.logs.table_fields import Fields
from owp_verify.producer.ledgers.protocol import EndOfLog, Record, Source
from owp_verify.producer.ledgers.text.json_text import json_objects
from owp_verify.producer.ledgers.text.lines import TextFile
from owp_verify.producer.ledgers.urls import is_url

SIGNED = False
_MEMBERS_LISTED = 40
_encode = msgspec.json.Encoder(enc_hook=str).encode


def recognises(source: Source) -> bool:
    """Take any file or query. This reader is asked last."""
    return source.query is not None or os.path.isfile(source.location)


def records(source: Source) -> Iterator[Record]:
    """Yield a record for each row."""
    if source.query is not None or is_url(source.location):
        yield from _sql_records(source)
        return
    file = TextFile(source.location, source.limits)
    fields = Fields(source, file.name)
    if source.head.startswith("SQLite format 3"):
        raise UsageError(f"{file.name} is a database; say with --query which rows are the calls")
    if not os.path.isfile(source.location):
        raise UsageError(f"{file.name} is no plain file; save the table as one")
    if "".join(source.head[:8192].replace("\0", "").split()).startswith(("{", "[{", "[]")):
        yield from _json_records(file, fields, is_mapped="tool" in source.columns)
    else:
        yield from csv_records(file, fields)
    yield EndOfLog(file.name, file.sha256, file.size, fields.summary())


def _json_records(file: TextFile, fields: Fields, *, is_mapped: bool) -> Iterator[Record]:
    """Any JSON file comes here last. One in which no row names a tool is some other kind of log."""
    rows, has_tool, members = json_objects(file), is_mapped, dict[str, None]()
    for number, row in rows:
        if not has_tool:
            has_tool = "tool" in fields.among(row)
            members.update(dict.fromkeys(islice(row, max(0, _MEMBERS_LISTED - len(members)))))
        try:
            yield fields.record(number, row)
        except UsageError:
            if has_tool or any("tool" in fields.among(later) for _, later in rows):
                raise
    if members and not has_tool:
        raise UsageError(
            f"{file.name} is a kind of log that owp-bundle does not read: it is no Claude Code "
            "transcript, Codex rollout, Gemini CLI session or OTLP JSON export. If each of its "
            "objects is one call, say --map tool=COLUMN with one of: "
            + shortened(printable(", ".join(members)), 500)
        )


def _sql_records(source: Source) -> Iterator[Record]:
    """Read the rows of a query. The log's digest is that of the rows, as one JSON array a line."""
    with query_rows(source) as (database, columns, rows):
        fields, hasher, size = Fields(source, database), sha256(), 0
        fields.refuse_repeats(columns)
        for number, row in enumerate(rows, 1):
            line = _encode(list(row)) + b"\n"
            hasher.update(line)
            size += len(line)
            yield fields.record(number, dict(zip(columns, map(_cell, row), strict=True)))
    yield EndOfLog(database, hasher.hexdigest(), size, fields.summary())


def _cell(value: object) -> object:
    if isinstance(value, bytes | bytearray | memoryview):
        return str(value, "utf-8", "backslashreplace")
    return value
