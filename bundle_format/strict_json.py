"""JSON that every parser reads alike, and its RFC 8785 form."""

from hashlib import sha256
from typing import Any, NoReturn
lazy import json

import msgspec
lazy import rfc8785

from bundle_format.errors import FormatError
from bundle_format.limits import DEFAULT_LIMITS, Limits


def _refuse_fraction(text: str) -> NoReturn:
    raise msgspec.DecodeError(f"{text[:40]} is not an integer")


_any_json = msgspec.json.Decoder()
_integer_json = msgspec.json.Decoder(float_hook=_refuse_fraction)

# Equal to RFC 8785 for ASCII member names and safe integers, which every wire type has.
encode = msgspec.json.Encoder(order="sorted").encode


def digest_of(wire_value: object) -> str:
    return sha256(encode(wire_value)).hexdigest()


def encode_free_form(value: Any) -> bytes:
    """The RFC 8785 form of any JSON value. Raises ValueError for a value that has none."""

    return rfc8785.dumps(value)


def parse(raw: bytes, where: str, limits: Limits = DEFAULT_LIMITS) -> Any:
    """Parse UTF-8 JSON, refusing repeated members and deep nesting."""
    limit_values(raw, where, limits)
    try:
        value = _any_json.decode(raw)
        if raw.count(b"{") + raw.count(b"[") > limits.json_depth:
            _limit_depth(value, where, limits)
        refuse_repeated_members(raw, where)
    except RecursionError:
        raise too_deep(where, limits) from None
    except (msgspec.DecodeError, ValueError) as error:
        raise FormatError("json-invalid", where, f"is not valid JSON: {error}") from None
    return value


def try_decode[T](raw: bytes, kind: type[T]) -> T | None:
    """Decode JSON as `kind`, or return None. For input whose faults are reported elsewhere."""
    try:
        return msgspec.json.decode(raw, type=kind)
    except msgspec.DecodeError, UnicodeError, RecursionError:
        return None


def canonical_or_verbatim(raw: bytes) -> bytes:
    """One line that says exactly what `raw` says.

    Layout, member order and escapes are not signed, so they are normalised. Whatever
    normalising would hide (a repeated member, `1.0` for `1`) is kept for the verifier to find.
    """
    try:
        canonical = encode(_integer_json.decode(raw))
        if not is_free_of_repeats(raw, canonical):
            refuse_repeated_members(raw, "")
    except msgspec.DecodeError, ValueError, RecursionError, FormatError:
        # A line break is legal only between tokens; a tab is legal in just the same places.
        return raw.replace(b"\n", b"\t")
    return canonical


def is_plainly_strict(raw: bytes) -> bool:
    """True only if no member is repeated. False says nothing."""
    try:
        return is_free_of_repeats(raw, encode(_integer_json.decode(raw)))
    except msgspec.DecodeError, ValueError, RecursionError:
        return False


def is_free_of_repeats(raw: bytes, encoded_again: bytes) -> bool:
    """A quick proof for JSON without fractions: encoding again can only lose bytes."""
    size = len(encoded_again)
    return size == len(raw) or size == len(msgspec.json.format(raw, indent=-1))


def refuse_repeated_members(raw: bytes, where: str) -> None:

    def refuse_repeats(members: list[tuple[str, object]]) -> None:
        seen = set()
        for name, _ in members:
            if name in seen:
                raise FormatError("duplicate-key", where, f"has the member {name[:80]!r} twice")
            seen.add(name)

    json.loads(raw, object_pairs_hook=refuse_repeats)


def limit_values(raw: bytes, where: str, limits: Limits) -> None:
    """Three bytes of JSON can become a hundred in memory, so this comes before parsing."""
    if len(raw) > limits.json_values:
        limits.enforce("json_values", sum(map(raw.count, b",[{")), where)


def too_deep(where: str, limits: Limits) -> FormatError:
    return FormatError("limit-exceeded", where, f"past the limit json_depth={limits.json_depth}")


def _limit_depth(value: object, where: str, limits: Limits) -> None:
    level = [value]
    for _ in range(limits.json_depth + 1):
        containers = [item for item in level if isinstance(item, (dict, list))]
        if not containers:
            return
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise too_deep(where, limits)
