"""Readproof evidence (predicate v0.3), which is an in-toto Statement.

That format tells readers to pass over members that they do not know, so these types are open.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Final

import msgspec
from msgspec import Meta, Struct, field

from bundle_format.signatures.dsse import from_base64
from bundle_format.values import Count

PROFILE: Final = "readproof/1"
STATEMENT_ROLE, ENVELOPE_ROLE = "statement", "envelope"
PREDICATE_FAMILY = "urn:readproof:"
PREDICATE_TYPE = PREDICATE_FAMILY + "evidence:v0.3"
LEAF_FORMULA = "sha256(position_be_uint32 || 0x00 || uri || 0x00 || content_hash)"

Position = Annotated[int, Meta(ge=0, lt=2**32)]
ContentHash = Annotated[str, Meta(pattern="^sha256:[0-9a-f]{64}$", max_length=71)]
Moment = Annotated[datetime, Meta(tz=True)]


class Entry(Struct, kw_only=True):
    position: Position
    uri: str
    content_hash: ContentHash
    size: Count = field(name="bytes")
    observed_at: Moment
    source_revision: str = ""
    content_b64: str | None = None  # the exporters write no content and empty content alike

    def content(self) -> bytes | None:
        """Raises ValueError for what is not base64."""
        return from_base64(self.content_b64) if self.content_b64 else None


class ReplayEntry(Struct, kw_only=True):
    position: Position
    match: bool
    expected_hash: str
    actual_hash: str


class Replay(Struct, kw_only=True):
    """What the exporter got when it read each entry's bytes back from the store."""

    all_match: bool
    entries: list[ReplayEntry]
    error: str = ""


class Merkle(Struct, kw_only=True):
    algorithm: str
    leaf: str
    root: str


class Predicate(Struct, kw_only=True):
    manifest_id: str
    manifest_created_at: Moment  # when the run was committed, which is after every read
    generated_at: Moment
    merkle: Merkle
    entries: list[Entry]
    replay: Replay


class SubjectDigest(Struct):
    sha256: str


class Subject(Struct, kw_only=True):
    name: str
    digest: SubjectDigest


class Header(Struct, kw_only=True):
    """What says which kind of in-toto Statement this is."""

    type: str = field(name="_type", default="")
    predicate_type: str = field(name="predicateType", default="")


class Statement(Header, kw_only=True):
    subject: list[Subject]
    predicate: Predicate


def whole_second(moment: datetime) -> str | None:
    """The moment as a receipt spells it, rounded down; None if no receipt can."""
    if not 1970 < moment.year < 9999:
        return None
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def embedded_contents(statement: bytes) -> Iterator[tuple[str, bytes]]:
    """Each URI with its content, unchecked, from a Statement of any shape or version."""
    try:
        level: list[Any] = [msgspec.json.decode(statement)]
    except ValueError, msgspec.DecodeError, RecursionError:
        return
    for value in level:
        if isinstance(value, list):
            level += value
        elif isinstance(value, dict):
            level += value.values()
            if isinstance(text := value.get("content_b64"), str):
                with suppress(ValueError):
                    yield str(value.get("uri")), from_base64(text, either_alphabet=True)
