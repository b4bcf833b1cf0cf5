"""Any CSV, JSON Lines or SQL table of tool calls."""

import csv
import os
from collections.abc import Iterator
from hashlib import sha256
from itertools import chain, islice

import msgspec

from bundle_format.errors import UsageError
from owp_verify.producer.ledgers.database import query_rows
from owp_verify.producer.ledgers.json_text import json_objects
from owp_verify.producer.ledgers.protocol import EndOfLog, Record, Skipped, Source
from owp_verify.producer.ledgers.table_fields import Fields
from owp_verify.producer.ledgers.text import TextFile
from owp_verify.producer.ledgers.urls import is_url

SIGNED = False
_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
_HEADER_AGAIN = Skipped("the header again")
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
        yield from _csv_records(file, fields)
    yield EndOfLog(file.name, file.sha256, file.size, fields.summary())


def _sql_records(source: Source) -> Iterator[Record]:
    """The log's digest is that of its rows, as one JSON array a line."""
    with query_rows(source) as (database, columns, rows):
        fields, hasher, size = Fields(source, database), sha256(), 0
        _refuse_repeats(columns, fields, database)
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


def _csv_records(file: TextFile, fields: Fields) -> Iterator[Record]:
    lines = file.lines()
    top = list(islice(lines, _TITLE_LINES))
    csv.field_size_limit(max(csv.field_size_limit(), min(file.limits.part_bytes, 2**31 - 1)))
    titles, delimiter = _find_header(top, fields, file.name)
    reader = csv.reader(
        chain(top[titles:], lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    number = titles + 1
    try:
        header = [name.strip() for name in next(reader)]
        while not header[-1]:
            header.pop()
        _refuse_repeats(header, fields, file.name)
        while True:
            number = titles + reader.line_num + 1
            if (cells := next(reader, None)) is None:
                return
            if not any(map(str.strip, cells)):
                continue
            if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
                problem = "is cut short" if len(cells) < len(header) else "lacks quotation marks"
                counts = f"it has {len(cells)} cell(s), and the header has {len(header)}"
                raise file.fault(number, f"{problem} or is no row of the table: {counts}")
            if all(map(_is_same_name, header, cells)):
                yield _HEADER_AGAIN
            else:
                yield fields.record(number, dict(zip(header, cells, strict=False)))
    except csv.Error as error:
        raise file.fault(number, f"is cut short, or has a stray quotation mark: {error}") from None


def _is_same_name(name: str, cell: str) -> bool:
    return name.casefold() == cell.strip("\ufeff ").casefold()


def _find_header(top: list[str], fields: Fields, name: str) -> tuple[int, str]:
    """The line and delimiter that give the tool and the most other fields. No line after one
    with two fields is tried, or the rows between them would pass for a title."""
    best, most = None, 0
    for index, line in enumerate(top):
        for delimiter in _DELIMITERS:
            found = fields.among(line[:65536].split(delimiter))
            if "tool" in found and len(found) > most:
                best, most = (index, delimiter), len(found)
        if most > 1:
            break
    if best is None and not any(map(str.strip, top)):
        raise UsageError(f"{name} is empty")
    if best is None:
        raise UsageError(
            f"{name} is no known log, and no table with a column for the tool in its first "
            f"{_TITLE_LINES} lines; name that column with --map tool=COLUMN"
        )
    return best


def _refuse_repeats(columns: list[str], fields: Fields, table: str) -> None:
    seen = set()
    for name in columns:
        if name in seen and fields.among([name]):
            raise UsageError(f"{table} has two columns named {name!r}")
        seen.add(name)
