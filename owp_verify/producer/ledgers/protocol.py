"""The interface of a reader: what it is given, and the records that it yields.

A reader only translates a format. Ordering, joining, path resolution and signing come after it.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal, Protocol

from msgspec import Struct

from bundle_format.archive.members import Member
from bundle_format.limits import DEFAULT_LIMITS, Limits
from owp_verify.producer.clients import Client
from owp_verify.producer.ledgers.logs.times import TimeReader
from owp_verify.producer.ledgers.text.lines import head_of


@dataclass(frozen=True)
class Source:
    """The log or ledger that the user named, with their options for reading it."""

    location: str = field(repr=False)  # a path, or a URL that may hold a password
    query: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # by field
    times: TimeReader = field(default_factory=TimeReader)
    allow_missing: bool = False  # go on without a file that the log refers to
    limits: Limits = DEFAULT_LIMITS

    @cached_property
    def head(self) -> str:
        """The start of the file's text, decompressed. Empty for anything but a regular file."""
        return head_of(self.location) if os.path.isfile(self.location) else ""


class SignedObject(Struct, gc=False):
    """A work order, receipt or other JSON object of a history. They may come in any order."""

    json: bytes
    where: str  # its place, for error messages


class File(Struct, gc=False):
    """A file that belongs to the history.

    A log's file is read only after the whole log has been, so it must stay readable until then.
    """

    content: Member


class Outcome(Struct, gc=False):
    """How a call ended. `blocked` means that it never ran."""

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
    agent: str | None = None  # the name of the grant that acts
    folder: str | None = None  # where relative paths start
    reads: Sequence[str] = ()  # if the log states neither, the paths come from the arguments
    writes: Sequence[str] = ()
    outcome: Outcome | None = None
    arguments_missing: bool = False  # the log left them out or cut them short
    subagent: str | None = None  # the id of the sub-agent that made the call
    client: Client | None = None  # whose tool names and folders apply
    # The same in every log that has this call, even under another time. No other call has it.
    identity: str | None = None


class Result(Struct, gc=False):
    """The outcome of a call that stands elsewhere in the log, before or after."""

    call_id: str
    outcome: Outcome


class Skipped(Struct, gc=False):
    """A record that is no call, result or file. The import counts these by reason."""

    reason: str  # the same words for every record of its kind


class EndOfLog(Struct, gc=False):
    """Ends one file or table. The records since the last `EndOfLog` came from it."""

    name: str  # goes into the bundle
    sha256: str
    size: int
    note: str = ""  # for the person who imports it
    gaps: Sequence[str] = ()  # what the log shows to be missing; goes into the bundle as text


Record = SignedObject | File | Call | Result | Skipped | EndOfLog


class Ledger(Protocol):
    """A reader: a module or object, registered in the entry-point group `owp_verify.ledgers`."""

    SIGNED: bool  # whether it yields signed objects, for `pack`, or a log, for `import`

    def recognises(self, source: Source) -> bool:
        """Tell quickly whether the source is in this format. Change and connect to nothing."""

    def records(self, source: Source) -> Iterator[Record]:
        """Read the source once, from one snapshot. For bad input, raise UsageError."""
