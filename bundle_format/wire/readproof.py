"""Readproof evidence (predicate v0.3), which is an in-toto Statement.

That format tells readers to ignore unknown members, so these types allow them.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Final

from msgspec import Meta, Struct, field

from bundle_format.signatures.dsse import from_base64
from bundle_format.strict_json import try_decode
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
    """One document that the agent read."""

    position: Position
    uri: str
    content_hash: ContentHash
    size: Count = field(name="bytes")
    observed_at: Moment
    source_revision: str = ""
    content_b64: str | None = None  # the exporters write no content and empty content alike

    def content(self) -> bytes | None:
        """Return the embedded content, if any. Raises ValueError if it is not base64."""
        return from_base64(self.content_b64) if self.content_b64 else None


class ReplayEntry(Struct, kw_only=True):
    """The hash that the store gave back for one entry, beside the expected one."""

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
    """The root of the Merkle tree over the entries, and how it was computed."""

    algorithm: str
    leaf: str
    root: str


class Predicate(Struct, kw_only=True):
    """The evidence for one run of an agent."""

    manifest_id: str
    manifest_created_at: Moment  # when the run was committed, which is after every read
    generated_at: Moment
    merkle: Merkle
    entries: list[Entry]
    replay: Replay


class SubjectDigest(Struct):
    """A subject's digest, which for Readproof is the Merkle root."""

    sha256: str


class Subject(Struct, kw_only=True):
    """What the Statement is about: the run's manifest."""

    name: str
    digest: SubjectDigest


class Header(Struct, kw_only=True):
    """The members that say which kind of in-toto Statement this is."""

    type: str = field(name="_type", default="")
    predicate_type: str = field(name="predicateType", default="")


class Statement(Header, kw_only=True):
    """A whole Readproof evidence file."""

    subject: list[Subject]
    predicate: Predicate


def whole_second(moment: datetime) -> str | None:
    """Format a time as records do, rounded down. None if it is outside their range."""
    if not 1970 < moment.year < 9999:
        return None
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def embedded_contents(statement: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield each URI with its embedded content, unchecked, from a Statement of any version."""
    level: list[Any] = [try_decode(statement, object)]
    for value in level:
        if isinstance(value, list):
            level += value
        elif isinstance(value, dict):
            level += value.values()
            if isinstance(text := value.get("content_b64"), str):
                with suppress(ValueError):
                    yield str(value.get("uri")), from_base64(text, either_alphabet=True)
