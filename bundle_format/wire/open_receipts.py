"""The open profile: receipts, the claims nested in them, and the Acceptor's records."""

from typing import Annotated, Literal

from msgspec import Meta

from bundle_format.signatures.signing import Bound, Chained
from bundle_format.values import Count, Digest, Positive, Time, Wire
from bundle_format.wire.open_order import (
    Command,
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

Denial = Literal[
    "ROLE_DENIED", "CAPABILITY_DENIED", "APPROVAL_DENIED", "PREDICATE_DENIED", "QUOTA_EXHAUSTED"
]
Status = Literal["succeeded", "failed", "blocked"]
Paths = Annotated[list[Path], Meta(max_length=4096)]
Amounts = Annotated[dict[Name, Count], Meta(max_length=256)]

_RECEIPT_DOMAIN = domain("receipt")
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
    pass


class ImportedRequest(_UnsignedRequest, tag="imported", kw_only=True):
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
    tree: Digest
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


class _Receipt(Chained, tag_field="event", kw_only=True):
    parents: list[Positive]  # sequence numbers

    def domain(self) -> str:
        return _RECEIPT_DOMAIN


class Ruled(_Receipt, kw_only=True):
    """An action under a grant."""

    denial: Denial | None = None
    remaining: Amounts = {}


class Started(_Receipt, tag="start", kw_only=True):
    pass


class Delegated(Ruled, tag="delegate", kw_only=True):
    grant: Grant


class Revoked(Ruled, tag="revoke", kw_only=True):
    revocation: Revocation


class Called(Ruled, tag="call", kw_only=True):
    request: Request
    evidence: Exhibits


class DocumentRead(Ruled, tag="read", kw_only=True):
    actor: Name
    grant: Name
    name: Label  # stays the same from one revision to the next
    sha256: Digest
    size: Count
    revision: Label | None
    observed_at: Time | None  # only a log can leave the two times out
    used_at: Time | None
    path: Path | None
    call: Positive | None
    slot: Name | None
    origin: Origin | None
    evidence: Exhibits


class Finished(_Receipt, tag="outcome", kw_only=True):
    call: Positive
    status: Status
    reason: Text | None
    output: Digest | None
    used: Usage | None
    evidence: Exhibits


class Approved(_Receipt, tag="approve", kw_only=True):
    approval: Approval


class Checked(_Receipt, tag="check", kw_only=True):
    result: CheckResult


class Imported(_Receipt, tag="import", kw_only=True):
    """Follows the actions that were taken from one log."""

    source: Label
    format: Name
    sha256: Digest
    size: Count
    records_read: Count
    records_skipped: Count
    evidence: Exhibits


class Closed(_Receipt, tag="close", kw_only=True):
    """Its sequence and previous digest sign the length and the end of the history."""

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
    decision: Literal["accepted", "rejected"]
    receipts: Positive
    head: Digest  # of the closing receipt
    candidate: TreeRef
    reason: Text
    decided_at: Time

    def domain(self) -> str:
        return domain("decision")


class Withdrawal(Bound, kw_only=True):
    acceptance: Digest
    reason: Text
    decided_at: Time

    def domain(self) -> str:
        return domain("withdrawal")
