"""Reads the rows of a CSV file, as people and spreadsheets save it."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice

from bundle_format.errors import UsageError
from bundle_format.limits import CHUNK_BYTES
from owp_verify.producer.ledgers.logs.table_fields import Fields
from owp_verify.producer.ledgers.protocol import Record, Skipped
from owp_verify.producer.ledgers.text.lines import TextFile, is_blank

_DELIMITERS = ",;\t|"
_VALUE_MARKS = _DELIMITERS + "[{\n"  # each can start a cell, or a path or JSON value in one
_TITLE_LINES = 50
_LONGEST_HEADER = 65536
_HEADER_AGAIN = Skipped("the header again")

_Line = tuple[int, str]  # its number and its text


def csv_records(file: TextFile, fields: Fields) -> Iterator[Record]:
    """Find the header and the delimiter, then yield a record for each row."""
    lines = dropwhile(lambda line: is_blank(line[1]), file.numbered_lines())
    top = list(_top(lines))
    titles, delimiter = _find_header(top, fields, file.name)
    rows = _rows(file, chain(top[titles:], lines), delimiter)
    header = [name.strip() for name in next(rows)[1]]
    while not header[-1]:
        header.pop()
    fields.refuse_repeats(header)
    for number, cells in rows:
        if not any(map(str.strip, cells)):
            continue
        if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
            problem = "is cut short" if len(cells) < len(header) else "lacks quotation marks"
            counts = f"it has {len(cells)} cell(s), and the header has {len(header)}"
            raise file.fault(number, f"{problem} or is no row of the table: {counts}")
        if all(map(_is_same_name, header, cells, strict=False)):
            yield _HEADER_AGAIN
        else:
            yield fields.record(number, dict(zip(header, cells, strict=False)))


def _top(lines: Iterator[_Line]) -> Iterator[_Line]:
    """Yield the lines that may be a title or the header."""
    for line in islice(lines, _TITLE_LINES):
        yield line
        if len(line[1]) > CHUNK_BYTES:
            return


def _rows(
    file: TextFile, lines: Iterable[_Line], delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the line that it starts on. A row can span any number of lines."""
    number = size = values = 0
    limits = file.limits
    short = min(limits.part_bytes, limits.json_values) // 2  # not worth counting in

    def within_limits() -> Iterator[str]:
        nonlocal number, size, values
        for line_number, line in lines:
            if not size:  # between two rows
                if is_blank(line):
                    continue
                number, line = line_number, line.lstrip("\0")
            size += len(line)
            if size > short:
                values += sum(map(line.count, _VALUE_MARKS))
                file.enforce("part_bytes", size, number)
                file.enforce("json_values", values, number)
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), min(limits.part_bytes, 2**31 - 1)))
    reader = csv.reader(within_limits(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield number, cells
            size = values = 0
    except csv.Error as error:
        raise file.fault(number, f"is cut short, or has a stray quotation mark: {error}") from None


def _is_same_name(name: str, cell: str) -> bool:
    return name.casefold() == cell.strip("\ufeff ").casefold()


def _find_header(top: list[_Line], fields: Fields, name: str) -> tuple[int, str]:
    """Find the line and the delimiter that give the tool and the most other fields.

    The search stops at a line with two fields. Otherwise real rows could be taken for a title.
    """
    best, most = None, 0
    for index, (_, line) in enumerate(top):
        for delimiter in _DELIMITERS:
            found = fields.among(line[:_LONGEST_HEADER].split(delimiter))
            if "tool" in found and len(found) > most:
                best, most = (index, delimiter), len(found)
        if most > 1:
            break
    if best is None:
        raise UsageError(f"{name} {_why_no_header(top)}")
    return best


def _why_no_header(top: list[_Line]) -> str:
    if not top:
        return "is empty"
    for number, line in top:
        if line.startswith('{"'):
            return f"has JSON from line {number} on; delete what stands above that"
    return (
        f"is in no log format that owp-bundle reads, and is no table with a column for the tool "
        f"in its first {_TITLE_LINES} lines; if it is a table, name that column with "
        "--map tool=COLUMN"
    )
