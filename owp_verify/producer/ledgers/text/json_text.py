"""Reads the JSON values of a file with their line numbers: one a line, indented or in an array."""

import json
import re
from ast import literal_eval
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from bundle_format.errors import UsageError
from owp_verify.producer.ledgers.text.lines import BLANKS, TextFile, is_blank

_OBJECT_START = re.compile(r"""\s*\{\s*["']""")
_SHORTEST_MEMBER = 8  # characters, on average
_LONGEST_PYTHON_DICT = 1 << 20  # its parser can take 500 bytes for each character
_PADDING = "\ufeff" + BLANKS  # files that were joined keep their byte order marks
_NOT_PADDING = re.compile(f"[^{_PADDING}]")
_check_syntax = msgspec.json.Decoder(Raw).decode
_decode_prefix = json.JSONDecoder().raw_decode
_decode = msgspec.json.Decoder().decode


def json_texts(file: TextFile) -> Generator[tuple[int, str]]:
    """Yield each value unparsed, with the line on which it starts."""
    for number, text in _unsplit_texts(file):
        yield from _separated(file, number, text)


def _unsplit_texts(file: TextFile) -> Iterator[tuple[int, str]]:
    lines = file.numbered_lines()
    for number, line in lines:
        text = line if line[0] == "{" else "" if is_blank(line) else line.lstrip(_PADDING)
        if text[:1] == "[":
            array = _gathered(file, number, text, lines, None).rstrip("\0")
            limit_items(file, number, array)
            try:
                items = msgspec.json.decode(array, type=list[Raw])
            except (msgspec.DecodeError, RecursionError) as error:
                parse(file, number, array)
                raise file.fault(number, f"is not valid JSON: {error}") from None
            yield from located(array, items, number)
        elif len(text) < 8 and text.rstrip() == "{":
            yield number, _gathered(file, number, text, lines, "}")
        elif text:
            yield number, text


def json_objects(file: TextFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each value parsed, with its line. A value that is no object is an error."""
    for number, text in _unsplit_texts(file):
        try:
            values = [parse_object(file, number, text)]
        except UsageError:
            values = [parse_object(file, *part) for part in _separated(file, number, text)]
        for value in values:
            yield number, value


def parse_object(file: TextFile, number: int, text: str) -> dict[str, Any]:
    """Parse the JSON object that starts on line `number`."""
    value = parse(file, number, text)
    if not isinstance(value, dict):
        raise file.fault(number, "is JSON, but no object")
    return value


def parse(file: TextFile, number: int, text: str) -> Any:
    """Parse the JSON value that starts on line `number`, within the limits."""
    if len(text) > file.limits.json_values:
        file.enforce("json_values", count_values(text), number)
    try:
        return _loads(text)
    except json.JSONDecodeError as error:
        if error.pos >= len(text.rstrip()) or not text.endswith(("\n", "\r")):
            problem = "is cut short, or is no JSON; if nothing is still writing it, delete it"
        else:
            problem = "is not valid JSON"
        line = number + min(error.lineno - 1, text.rstrip().count("\n"))
        raise file.fault(
            line, f"{problem} ({error.msg.removesuffix(' at')}, column {error.colno})"
        ) from None
    except RecursionError, ValueError:
        raise file.fault(number, "is nested too deeply, or has too long a number") from None


def count_values(text: str) -> int:
    """Return an upper bound for the number of values in some JSON.

    Size alone does not limit memory, since three characters can become a hundred bytes.
    """
    return sum(map(text.count, ",[{"))


def limit_items(file: TextFile, number: int, document: str) -> None:
    """Apply the limit `json_values` to a document that is parsed one item at a time.

    Such a document may have more values than the limit, unless they are implausibly short.
    """
    if len(document) > file.limits.json_values:
        commas = document.count(",")
        if commas * _SHORTEST_MEMBER > len(document):
            file.enforce("json_values", commas, number)


def structured(value: object) -> object:
    """Parse a string that holds a JSON object or array. Return any other value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return _loads(value)
        except ValueError, RecursionError:
            pass
    return value


def as_object(value: object) -> dict[str, Any]:
    """Return a JSON object as it is, and an empty one for any other value."""
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    """Return a JSON array as it is, and an empty one for any other value."""
    return value if isinstance(value, list) else []


def as_text(value: object) -> str | None:
    """Return a string as it is, and None for an empty string or any other value."""
    return value if isinstance(value, str) and value else None


def is_cut_short(arguments: object) -> bool:
    """Whether arguments start as an object, but could not be parsed and are still text."""
    return isinstance(arguments, str) and _OBJECT_START.match(arguments) is not None


def logged_arguments(value: object, *, may_be_cut: bool) -> object:
    """Parse arguments that are JSON in a string, or a dict as Python prints it.

    An object that is cut short may have lost a path. That raises ValueError, unless `may_be_cut`.
    """
    value = structured(value)
    if not (isinstance(value, str) and is_cut_short(value)):
        return value
    if len(value) <= _LONGEST_PYTHON_DICT:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return literal_eval(value.strip())
    if may_be_cut:
        return value
    raise ValueError(
        "its arguments are cut short or are no JSON, so their paths cannot be read; "
        "--allow-missing goes on without them"
    )


def located(text: str, items: Iterable[Raw], number: int) -> Iterator[tuple[int, str]]:
    """Yield each of `items` with its line. They stand in this order in `text`, from `number` on."""
    counted = position = 0
    for item in items:
        part = str(item, "utf-8")
        position = text.index(part, position)
        number += text.count("\n", counted, position)
        counted, position = position, position + len(part)
        yield number, part


def _separated(file: TextFile, number: int, text: str) -> list[tuple[int, str]]:
    """Split a line that has several objects. Clients lose a line end when two processes write."""
    try:
        _check_syntax(text)
    except msgspec.DecodeError, UnicodeError, RecursionError:
        pass
    else:
        return [(number, text)]
    if len(text) > file.limits.json_values:
        file.enforce("json_values", count_values(text), number)
    parts, end = [], 0
    while start := _NOT_PADDING.search(text, end):
        try:
            end = _decode_prefix(text, start.start())[1] if start[0] == "{" else len(text)
        except ValueError, RecursionError:
            end = len(text)  # `parse` names the cause
        parts.append(text[start.start() : end])
    return [(number, part) for part in parts]


def _loads(text: str) -> Any:
    try:
        return _decode(text)
    except msgspec.DecodeError, UnicodeError:
        # Agents cut long output in the middle of an emoji, and only this parser takes the half.
        return json.loads(text)


def _gathered(
    file: TextFile, number: int, first: str, lines: Iterator[tuple[int, str]], end: str | None
) -> str:
    whole = bytearray(first.encode())
    for _, line in lines:
        whole += line.encode()
        if len(whole) > file.limits.part_bytes:
            file.enforce("part_bytes", len(whole), number)
        if line[0] == end:
            break
    return whole.decode()
