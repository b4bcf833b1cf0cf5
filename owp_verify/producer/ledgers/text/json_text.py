"""The JSON values of a file and their line numbers: one a line, indented, or in one array."""

import json
import re
from ast import literal_eval
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from owp_verify.producer.ledgers.text.lines import TextFile

_OBJECT_START = re.compile(r"""\s*\{\s*["']""")
_SHORTEST_MEMBER = 8  # characters, on average
_LONGEST_PYTHON_DICT = 1 << 20  # its parser can take 500 bytes for each character
_decode = msgspec.json.Decoder().decode


def json_texts(file: TextFile) -> Generator[tuple[int, str]]:
    lines = enumerate(file.lines(), 1)
    for number, line in lines:
        text = line.lstrip("\ufeff \t\r\n")  # files that were joined keep their byte order marks
        if text[:1] == "[":
            array = _gathered(file, number, text, lines, None)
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
    for number, text in json_texts(file):
        yield number, parse_object(file, number, text)


def parse_object(file: TextFile, number: int, text: str) -> dict[str, Any]:
    value = parse(file, number, text)
    if not isinstance(value, dict):
        raise file.fault(number, "is JSON, but no object")
    return value


def parse(file: TextFile, number: int, text: str) -> Any:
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
    """At most this many. Three characters of JSON can become a hundred bytes in memory."""
    return sum(map(text.count, ",[{"))


def limit_items(file: TextFile, number: int, document: str) -> None:
    """A document that is parsed an item at a time may hold more values, if its size fits them."""
    if len(document) > file.limits.json_values:
        commas = document.count(",")
        if commas * _SHORTEST_MEMBER > len(document):
            file.enforce("json_values", commas, number)


def structured(value: object) -> object:
    """Logs hold arguments either as JSON or as JSON inside a string. Both give the same."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return _loads(value)
        except ValueError, RecursionError:
            pass
    return value


def logged_arguments(value: object, *, may_be_cut: bool) -> object:
    """As `structured`, and as Python prints a dict. Raises ValueError for an object that is cut
    short, since a path may be lost with it."""
    value = structured(value)
    if not (isinstance(value, str) and _OBJECT_START.match(value)):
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
    """The line of each of `items`, which stand in this order in `text`, from line `number` on."""
    counted = position = 0
    for item in items:
        part = str(item, "utf-8")
        position = text.index(part, position)
        number += text.count("\n", counted, position)
        counted, position = position, position + len(part)
        yield number, part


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
