"""Reads signed objects from any SQL database, one from each row."""

from collections.abc import Iterator

import msgspec

from bundle_format.archive.members import in_memory
from bundle_format.errors import UsageError
from owp_verify.producer.ledgers.database import query_rows
from owp_verify.producer.ledgers.protocol import File, Record, SignedObject, Source

SIGNED = True
_FILE_COLUMN = "file"


def recognises(source: Source) -> bool:
    """Take any source that has a query."""
    return source.query is not None


def records(source: Source) -> Iterator[Record]:
    """Yield an object for each row, or a file where the column `file` has a name."""
    with query_rows(source) as (database, columns, rows):
        names = [column.lower() for column in columns]
        name_at = names.index(_FILE_COLUMN) if _FILE_COLUMN in names[:2] and names[1:] else None
        if len(columns) != (1 if name_at is None else 2):
            raise UsageError(
                f"the query gives the columns {', '.join(columns)}; select only the one with the "
                f"signed objects and, if some rows are files, their names as `{_FILE_COLUMN}`"
            )
        for number, row in enumerate(rows, 1):
            where, content = f"{database} row {number}", row[1 if name_at == 0 else 0]
            if content is None:
                raise UsageError(f"{where} is NULL")
            if name_at is not None and row[name_at]:
                yield File(in_memory(str(row[name_at]), _cell_bytes(content)))
            else:
                yield SignedObject(_cell_bytes(content), where)


def _cell_bytes(value: object) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    return value.encode() if isinstance(value, str) else msgspec.json.encode(value, enc_hook=str)
