"""The open profile: receipts, the claims nested in them, and the Acceptor's records.

Rules are written against these types. open_v1.py and open_v2.py extend the receipts to what each
version writes. The signed records here are those of version 1.
"""

from typing import Annotated, ClassVar, Final, Literal

from msgspec import Meta

from bundle_format.signatures.signing import Bound
from bundle_format.values import Count, Digest, Positive, Time, Wire
from bundle_format.wire.open_order import (
    Command,
    GitId,
    Items,
    Label,
    Name,
    Nonce,
    Path,
    Pattern,
    Text,
    TreeRef,
    domain,
)

SidecarDenial = Literal[
    "ROLE_DENIED", "CAPABILITY_DENIED", "APPROVAL_DENIED", "PREDICATE_DENIED", "QUOTA_EXHAUSTED"
]
CLIENT_DENIED: Final = "CLIENT_DENIED"  # a log shows that the agent's own client blocked the call
Denial = Literal[SidecarDenial, "CLIENT_DENIED"]
Status = Literal["succeeded", "failed", "blocked", "unknown"]
Paths = Annotated[list[Path], Meta(max_length=4096)]
Amounts = Annotated[dict[Name, Count], Meta(max_length=256)]

_REQUEST_DOMAIN = domain("request")


class Evidence(Wire):
    """The bundle holds it as the part `evidence/<sha256>`."""

    name: Label
    sha256: Digest
    size: Count


Exhibits = Annotated[list[Evidence], Meta(max_length=4096)]


class Origin(Wire):
    """Where in an unsigned log an imported action stands."""

    source: Label
    line: Positive
    logged_at: Time | None


class SignedRequest(Bound, tag_field="level", tag="signed", kw_only=True):
    """A call that the agent signed itself."""

    level: ClassVar[str] = "signed"

    actor: Name
    grant: Name
    tool: Label
    reads: Paths
    writes: Paths
    arguments: Digest
    nonce: Nonce
    requested_at: Time

    def domain(self) -> str:
        return _REQUEST_DOMAIN


class _UnsignedRequest(Wire, tag_field="level", kw_only=True):
    actor: Name
    grant: Name
    tool: Label
    reads: Paths
    writes: Paths
    arguments: Digest


class ObservedRequest(_UnsignedRequest, tag="observed", kw_only=True):
    """A call as the Sidecar saw it, live."""

    level: ClassVar[str] = "observed"


class ImportedRequest(_UnsignedRequest, tag="imported", kw_only=True):
    """A call that was read from a log afterwards."""

    level: ClassVar[str] = "imported"

    origin: Origin


Request = SignedRequest | ObservedRequest | ImportedRequest


class Grant(Bound, kw_only=True):
    """Signed by the holder of its parent."""

    id: Name
    parent: Name
    holder: Name
    tools: Items[Pattern]
    read_roots: Items[Path]
    write_roots: Items[Path]
    quotas: Amounts
    may_delegate: bool
    issued_at: Time
    expires_at: Time

    def domain(self) -> str:
        return domain("grant")


class Revocation(Bound, kw_only=True):
    """Signed by the holder of `under`, which is the grant's parent or the root grant."""

    grant: Name
    under: Name
    revoked_at: Time

    def domain(self) -> str:
        return domain("revocation")


class Approval(Bound, kw_only=True):
    """The Maintainer lets one call with just these arguments go ahead."""

    actor: Name
    tool: Label
    arguments: Digest
    nonce: Nonce
    decided_at: Time
    expires_at: Time

    def domain(self) -> str:
        return domain("approval")


class CheckResult(Bound, kw_only=True):
    """A Verifier ran a check on a tree; with `control`, under the check's negative control."""

    check: Name
    command: Command
    tree: GitId
    control: bool
    exit_code: Count
    evidence: Exhibits
    nonce: Nonce
    finished_at: Time

    def domain(self) -> str:
        return domain("check-result")


class Usage(Wire):
    """What a worker says that it used."""

    tools: Items[Label]
    reads: Paths
    writes: Paths


class Event(Wire, tag_field="event", kw_only=True):
    """What every receipt has."""

    event: ClassVar[str]  # the tag on the wire. Rules dispatch on it, since `isinstance` is slow
    sequence: Positive
    occurred_at: Time
    parents: list[Positive] = []  # the sequence numbers of its causes


class Ruled(Event, kw_only=True):
    """An action under a grant."""

    denial: Denial | None = None
    remaining: Amounts = {}


class Started(Event, tag="start", kw_only=True):
    """The first receipt. It issues the root grant."""

    event: ClassVar[str] = "start"


class Delegated(Ruled, tag="delegate", kw_only=True):
    """A grant was asked for."""

    event: ClassVar[str] = "delegate"

    grant: Grant


class Revoked(Ruled, tag="revoke", kw_only=True):
    """A revocation was asked for."""

    event: ClassVar[str] = "revoke"

    revocation: Revocation


class Called(Ruled, tag="call", kw_only=True):
    """A tool call was asked for."""

    event: ClassVar[str] = "call"

    request: Request
    evidence: Exhibits = []


class DocumentRead(Ruled, tag="read", kw_only=True):
    """The agent was to use a document."""

    event: ClassVar[str] = "read"

    actor: Name
    grant: Name
    name: Label  # stays the same from one revision to the next
    sha256: Digest
    size: Count
    revision: Label | None = None
    observed_at: Time | None = None  # only a log can leave the two times out
    used_at: Time | None = None
    path: Path | None = None
    call: Positive | None = None
    slot: Name | None = None
    origin: Origin | None = None
    evidence: Exhibits = []


class Finished(Event, tag="outcome", kw_only=True):
    """An allowed call ended."""

    event: ClassVar[str] = "outcome"

    call: Positive
    status: Status
    reason: Text | None = None
    output: Digest | None = None
    used: Usage | None = None
    evidence: Exhibits = []


class Approved(Event, tag="approve", kw_only=True):
    """The Maintainer approved a call."""

    event: ClassVar[str] = "approve"

    approval: Approval


class Checked(Event, tag="check", kw_only=True):
    """A Verifier ran a check."""

    event: ClassVar[str] = "check"

    result: CheckResult


class Imported(Event, tag="import", kw_only=True):
    """Follows the actions that were taken from one log."""

    event: ClassVar[str] = "import"

    source: Label
    format: Name
    sha256: Digest
    size: Count
    records_read: Count
    records_skipped: Count
    evidence: Exhibits = []


class Closed(Event, tag="close", kw_only=True):
    """The last receipt. It names the candidate, and fixes the length of the history."""

    event: ClassVar[str] = "close"

    candidate: TreeRef


Receipt = (
    Started
    | Delegated
    | Revoked
    | Called
    | DocumentRead
    | Finished
    | Approved
    | Checked
    | Imported
    | Closed
)


class Decision(Bound, kw_only=True):
    """The Acceptor's acceptance or rejection of one closed history."""

    decision: Literal["accepted", "rejected"]
    receipts: Positive
    head: Digest  # of the closing receipt
    candidate: TreeRef
    reason: Text
    decided_at: Time

    def domain(self) -> str:
        return domain("decision")


class Withdrawal(Bound, kw_only=True):
    """The Acceptor takes an acceptance back."""

    acceptance: Digest
    reason: Text
    decided_at: Time

    def domain(self) -> str:
        return domain("withdrawal")
