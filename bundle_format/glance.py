"""A typed look at JSON whose faults are reported elsewhere, or do not matter."""

from typing import TypeVar

import msgspec

T = TypeVar("T")


def glance(raw: bytes, kind: type[T]) -> T | None:
    """None for bytes that are no JSON of this type. Repeated members are not looked for."""
    try:
        return msgspec.json.decode(raw, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
