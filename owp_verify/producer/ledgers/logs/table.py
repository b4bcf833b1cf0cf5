"""Any CSV, JSON Lines or SQL table of tool calls."""

import os
from collections.abc import Iterator
from hashlib import sha256

import msgspec

from bundle_format.errors import UsageError
from owp_verify.producer.ledgers.database import query_rows
from owp_verify.producer.ledgers.logs.table_csv import csv_records
from owp_verify.producer.ledgers.logs.table_fields import Fields
from owp_verify.producer.ledgers.protocol import EndOfLog, Record, Source
from owp_verify.producer.ledgers.text.json_text import json_objects
from owp_verify.producer.ledgers.text.lines import TextFile
from owp_verify.producer.ledgers.urls import is_url

SIGNED = False
_encode = msgspec.json.Encoder(enc_hook=str).encode


def recognises(source: Source) -> bool:
    return source.query is not None or os.path.isfile(source.location)


def records(source: Source) -> Iterator[Record]:
    if source.query is not None or is_url(source.location):
        yield from _sql_records(source)
        return
    file = TextFile(source.location, source.limits)
    fields = Fields(source, file.name)
    if source.head.startswith("SQLite format 3"):
        raise UsageError(f"{file.name} is a database; say with --query which rows are the calls")
    if not os.path.isfile(source.location):
        raise UsageError(f"{file.name} is no plain file; save the table as one")
    if "".join(source.head[:4096].split()).startswith(("{", "[{", "[]")):
        yield from (fields.record(number, row) for number, row in json_objects(file))
    else:
        yield from csv_records(file, fields)
    yield EndOfLog(file.name, file.sha256, file.size, fields.summary())


def _sql_records(source: Source) -> Iterator[Record]:
    """The log's digest is that of its rows, as one JSON array a line."""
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
