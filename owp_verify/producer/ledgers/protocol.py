"""What a reader is given, and the records that it yields. No reader knows a rule."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal, Protocol

from msgspec import Struct

from bundle_format.archive.members import Member
from bundle_format.limits import DEFAULT_LIMITS, Limits
from owp_verify.producer.ledgers.logs.times import TimeReader
from owp_verify.producer.ledgers.text.lines import head_of


@dataclass(frozen=True)
class Source:
    """What the user named, and what they said about it."""

    location: str = field(repr=False)  # a path, or a URL that may hold a password
    query: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # by field
    times: TimeReader = field(default_factory=TimeReader)
    allow_missing: bool = False  # go on without a file that the log refers to
    limits: Limits = DEFAULT_LIMITS

    @cached_property
    def head(self) -> str:
        """The start of a file's text, unpacked. Empty for anything but a plain file."""
        return head_of(self.location) if os.path.isfile(self.location) else ""


class SignedObject(Struct, gc=False):
    """A work order, receipt or other JSON object of a history. They may come in any order."""

    json: bytes
    where: str  # for a message


class File(Struct, gc=False):
    """Content that belongs to the history. That of a log has to stay readable after its turn."""

    content: Member


class Outcome(Struct, gc=False):
    status: Literal["succeeded", "failed", "blocked"] | None  # None where the log does not say
    output: object = None
    reason: str | None = None  # goes into the bundle as text, so it quotes no output


class Call(Struct, kw_only=True, gc=False):
    """One use of a tool, as an unsigned log has it."""

    line: int
    tool: str
    arguments: object = None
    id: str | None = None
    time: datetime | None = None  # with a zone
    agent: str | None = None
    folder: str | None = None  # that relative paths start from
    reads: Sequence[str] = ()  # where the log states neither, the arguments are looked at
    writes: Sequence[str] = ()
    outcome: Outcome | None = None


class Result(Struct, gc=False):
    """The outcome of a call that stands elsewhere in the log, before or after."""

    call_id: str
    outcome: Outcome


class Skipped(Struct, gc=False):
    reason: str  # the same words for every record of its kind


class EndOfLog(Struct, gc=False):
    """Names the log that the records since the last such one came from."""

    name: str  # goes into the bundle
    sha256: str
    size: int
    note: str = ""  # for the person who imports it


Record = SignedObject | File | Call | Result | Skipped | EndOfLog


class Ledger(Protocol):
    """A module or object, registered under its format's name in `owp_verify.ledgers`."""

    SIGNED: bool  # whether it yields signed objects, for `pack`, or a log, for `import`

    def recognises(self, source: Source) -> bool:
        """A quick look. It changes nothing and connects to nothing."""

    def records(self, source: Source) -> Iterator[Record]:
        """One pass over one snapshot. Raises UsageError, naming the place, for bad input."""
