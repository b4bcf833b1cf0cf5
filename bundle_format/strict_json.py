"""Reading JSON strictly, and writing its canonical form (RFC 8785).

Every function here counts the nesting depth before it calls a parser. The parsers recurse, so
without that count the result for deep input would depend on the size of the process's stack.
"""

import re
from array import array
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from io import BytesIO
from itertools import accumulate
from typing import Any, NoReturn
lazy import json

import msgspec
lazy import rfc8785

from bundle_format.errors import FormatError, quoted
from bundle_format.limits import CHUNK_BYTES, DEFAULT_LIMITS, MAX_JSON_DEPTH, Limits

Members = dict[str, msgspec.Raw]  # an object whose values are not decoded yet

_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1 as signed bytes
_NOT_BRACKET_OR_QUOTE = bytes(set(range(256)) - set(b'[]{}"'))
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
# Skips all values, then captures the next member name or brace.
_NAME_OR_BRACE = rb'(?:[^"{}]++|%b(?!\s*+:))*+(%b|[{}]|\Z)' % (_STRING, _STRING)
# A string, its closing quote unless it is cut short, and the colon that makes it a member name.
_STRING_AND_COLON = rb'(?s)"(?:[^"\\]++|\\.)*+(")?(\s*+:)?'
# Up to a mebibyte of a string that splits no UTF-8 sequence, escape or pair of surrogates.
_WHOLE_CHARACTERS = (
    rb"(?s)(?:[^\\]{1,1024}+[\x80-\xbf]*+|\\u[dD][89abAB]..\\u....|\\u....|\\.){1,1024}+"
)
_LONG_STRING_BYTES = CHUNK_BYTES


class NotCanonical(msgspec.DecodeError):
    """The JSON has the expected type, but is not in its RFC 8785 form."""


def _refuse_fraction(text: str) -> NoReturn:
    raise msgspec.DecodeError("a number is not an integer")


_decode_integers_only = msgspec.json.Decoder(float_hook=_refuse_fraction).decode

# Equal to RFC 8785 for ASCII member names and safe integers, which every wire type has.
encode = msgspec.json.Encoder(order="sorted").encode


def digest_of(wire_value: object) -> str:
    """Return the SHA-256 of a wire value's canonical form, in hex."""
    return sha256(encode(wire_value)).hexdigest()


def encode_free_form(value: Any) -> bytes:
    """Return the canonical form of any JSON value. Raises ValueError if it has none."""
    return rfc8785.dumps(value)


def decode[T](raw: bytes, kind: type[T]) -> T:
    """Decode UTF-8 JSON as `kind`. Raises msgspec.DecodeError for every fault.

    Of a repeated member the last value is kept. Use `parse` or `decode_canonical` to refuse one.
    """
    value: T = _read(raw, _decoder_for(kind))  # type: ignore[arg-type]
    return value


def try_decode[T](raw: bytes, kind: type[T]) -> T | None:
    """Decode JSON as `kind`, or return None. For input whose faults are reported elsewhere."""
    try:
        return decode(raw, kind)
    except msgspec.DecodeError:
        return None


def decode_canonical[T](raw: bytes, kind: type[T]) -> T:
    """As `decode`, but raises NotCanonical unless `raw` is the canonical form of the result.

    That also rules out repeated members, and members that `kind` does not have.
    """
    value = decode(raw, kind)
    if encode(value) != raw:
        raise NotCanonical("it is not in its RFC 8785 form")
    return value


def try_decode_canonical[T](raw: bytes, kind: type[T]) -> T | None:
    """As `decode_canonical`, but returns None instead of raising."""
    try:
        return decode_canonical(raw, kind)
    except msgspec.DecodeError:
        return None


def text_member(members: Members, name: str) -> str:
    """Return a member's value if it is a string, and otherwise the empty string."""
    return try_decode(bytes(members.get(name, b"")), str) or ""


def parse(raw: bytes, where: str, limits: Limits = DEFAULT_LIMITS) -> Any:
    """Parse UTF-8 JSON of any shape. Raises FormatError, also for a repeated member."""
    enforce_limits(raw, where, limits)
    try:
        value = msgspec.json.decode(raw)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise FormatError("json-invalid", where, f"is not valid JSON: {error}") from None
    refuse_repeated_members(raw, where)
    return value


def canonical_or_verbatim(raw: bytes) -> bytes:
    """Return JSON in its canonical form, or as it is if that form would hide a fault.

    Layout, member order and escapes are not signed, so they are normalised. A repeated member,
    or `1.0` for `1`, is kept for the verifier to find. The result is always a single line.
    """
    short, long_strings = split_off_long_strings(raw)
    try:
        canonical = encode(_read(short, _decode_integers_only))
        # Encoding again drops a repeated member, so there is none if no bytes were lost.
        if len(canonical) != len(short) and len(canonical) != len(without_layout(short)):
            refuse_repeated_members(short, "")
        return _with_long_strings(canonical, long_strings)
    except msgspec.DecodeError, ValueError, FormatError:
        # A line break is legal only between tokens; a tab is legal in just the same places.
        return raw.replace(b"\n", b"\t")


def split_off_long_strings(raw: bytes) -> tuple[bytes, dict[bytes, memoryview]]:
    """Replace each very long string value by a placeholder. Also returns what each one replaced.

    As Python text, a string with a single emoji takes four bytes for each character.
    """
    if len(raw) <= _LONG_STRING_BYTES:
        return raw, {}
    # No text can contain its own digest, so no string in the input looks like a placeholder.
    mark, view = sha256(raw).hexdigest().encode(), memoryview(raw)
    pieces: list[bytes | memoryview] = []
    long_strings, copied = {}, 0
    for match in re.finditer(_STRING_AND_COLON, raw):
        start, end = match.span()
        if end - start > _LONG_STRING_BYTES and match[1] and not match[2]:
            placeholder = b"%b-%d" % (mark, start)
            long_strings[placeholder] = view[start + 1 : end - 1]
            pieces += [view[copied : start + 1], placeholder]
            copied = end - 1
    return b"".join([*pieces, view[copied:]]), long_strings


def _with_long_strings(canonical: bytes, long_strings: dict[bytes, memoryview]) -> bytes:
    """Put the long strings back, each normalised piece by piece."""
    if not long_strings:
        return canonical
    mark, result = next(iter(long_strings)).partition(b"-")[0], BytesIO()
    for between in re.split(rb"(%b-[0-9]+)" % mark, canonical):
        if between not in long_strings:
            result.write(between)
            continue
        for piece in re.finditer(_WHOLE_CHARACTERS, long_strings[between]):
            result.write(encode(decode(b'"%b"' % piece[0], str))[1:-1])
    return result.getvalue()


def without_layout(raw: bytes) -> bytes:
    """Remove the white space between tokens. The caller has checked the depth."""
    return msgspec.json.format(raw, indent=-1)


def refuse_repeated_members(raw: bytes, where: str) -> None:
    """Raise FormatError if an object in this valid JSON has the same member twice.

    Parsers disagree on which of the two values counts. Only the names are read here: as Python
    text, a long value with one emoji in it would take four bytes for each character.
    """
    if b"\0" in raw[:4]:  # UTF-16 or UTF-32, which `json.loads` accepts too
        raw = raw.decode(json.detect_encoding(raw), "replace").encode()
    open_objects: list[list[bytes]] = []
    for match in re.finditer(_NAME_OR_BRACE, raw):
        token = match[1]
        if token == b"{":
            open_objects.append([])
        elif token == b"}":
            _refuse_repeated_names(open_objects.pop(), where)
        elif b"\\" in token:
            open_objects[-1].append(json.loads(token).encode(errors="surrogatepass"))
        elif token:
            open_objects[-1].append(token[1:-1])


def enforce_limits(raw: bytes, where: str, limits: Limits) -> None:
    """Raise FormatError for JSON with too many values or too much nesting.

    Call this before parsing, since three bytes of JSON can become a hundred in memory.
    """
    if is_deeper_than(raw, min(limits.json_depth, MAX_JSON_DEPTH)):
        raise too_deep(where, limits)
    if len(raw) > limits.json_values:
        limits.enforce("json_values", sum(map(raw.count, b",[{")), where)


def too_deep(where: str, limits: Limits) -> FormatError:
    """Return the fault for JSON that is nested past the limit."""
    depth = min(limits.json_depth, MAX_JSON_DEPTH)
    return FormatError("limit-exceeded", where, f"past the limit json_depth={depth}")


def is_deeper_than(raw: bytes, depth: int = MAX_JSON_DEPTH) -> bool:
    """Whether arrays and objects in UTF-8 JSON nest more than `depth` levels. Never recurses.

    The text need not be valid: up to its first fault, the count is the same as any parser's.
    """
    if raw.count(b"{") + raw.count(b"[") <= depth:
        return False
    if b"\\" in raw:  # afterwards, every quote starts or ends a string
        raw = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = raw.translate(_DEPTH_STEPS, _NOT_BRACKET_OR_QUOTE).replace(b'""', b"")
    level = in_string = 0
    for start in range(0, len(marks), CHUNK_BYTES):
        pieces = marks[start : start + CHUNK_BYTES].split(b'"')
        steps = array("b", b"".join(pieces[in_string::2]))
        if max(accumulate(steps, initial=level)) > depth:
            return True
        level += sum(steps)
        if level < 0:  # no parser reads past a bracket that closes nothing
            break
        in_string = (in_string + len(pieces) - 1) % 2
    return False


@cache
def _decoder_for(kind: Any) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(kind).decode


def _read(raw: bytes, decoder: Callable[[bytes], Any]) -> Any:
    if is_deeper_than(raw):
        raise msgspec.DecodeError("it is nested too deeply")
    try:
        return decoder(raw)
    except UnicodeError as error:
        raise msgspec.DecodeError(str(error)) from None


def _refuse_repeated_names(names: list[bytes], where: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            shown = quoted(name.decode(errors="replace"))
            raise FormatError("duplicate-key", where, f"has the member {shown} twice")
        seen.add(name)
