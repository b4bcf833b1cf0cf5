"""Version 2 of the open profile: what it adds to the shared types.

Receipts are not signed one by one, and leave out every member that has its default value.
People's records may have an SSH signature.
"""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta

from bundle_format.signatures.signing import Bound
from bundle_format.values import END, Count, Digest, Positive, Wire
from bundle_format.wire import open_order as order
from bundle_format.wire import open_receipts as shared
from bundle_format.wire.open_order import GitId, Items, Label, Name, TreeRef, domain

PROFILE = "owp-open/2"
NO_AGENT = "no-agent"  # signed as the confinement of a round that started no command

_BASE64URL = (
    f"^(?:[A-Za-z0-9_-]{{4}})*(?:[A-Za-z0-9_-][AQgw]|[A-Za-z0-9_-]{{2}}[AEIMQUYcgkosw048])?{END}"
)
# The 32 bytes of an Ed25519 key, or the SSH encoding of any other.
AnyPublicKey = Annotated[str, Meta(pattern=_BASE64URL, min_length=43, max_length=4096)]
# The 64 bytes of an Ed25519 signature, or an SSHSIG blob.
AnySignature = Annotated[str, Meta(pattern=_BASE64URL, min_length=86, max_length=8192)]
AnyAlgorithm = Literal["Ed25519", "sshsig"]


class PartyKey(order.PartyKey):
    """A party. A Maintainer's, Verifier's or Acceptor's key may be any SSH key."""

    public_key: AnyPublicKey


class PreviousRound(Wire):
    """The last receipt of the round before, and the findings that this order overrides."""

    work_order: Digest
    receipts: Positive
    head: Digest
    overrides: Items[Name]  # codes


class WorkOrder(order.WorkOrder, kw_only=True):
    """The order for one round. `base` is the git tree that the round starts from."""

    signature: AnySignature
    signature_alg: AnyAlgorithm  # type: ignore[assignment]
    protocol_version: Literal["2"]  # type: ignore[assignment]
    parties: Items[PartyKey]  # type: ignore[assignment]
    acceptances: Positive  # how many Acceptors must accept
    previous: PreviousRound | None
    fork: TreeRef  # where the job's whole change starts
    target: Label | None  # the branch that the change is for
    branch: Label | None  # the branch that holds the work

    def domain(self) -> str:
        return domain("work-order", 2)


class Approval(shared.Approval, kw_only=True):
    """The Maintainer lets one call with just these arguments go ahead."""

    signature: AnySignature
    signature_alg: AnyAlgorithm  # type: ignore[assignment]

    def domain(self) -> str:
        return domain("approval", 2)


class CheckResult(shared.CheckResult, kw_only=True):
    """A Verifier's result. It can stand in a receipt, or be a part of its own."""

    signature: AnySignature
    signature_alg: AnyAlgorithm  # type: ignore[assignment]
    public_key: AnyPublicKey
    confinement: Name | None  # the mechanism; null if the check ran unconfined
    used_ignored_files: bool  # it could read files that are no part of the tree
    supersedes: Items[Digest]  # failures by the same Verifier that this pass replaces

    def domain(self) -> str:
        return domain("check-result", 2)


class Target(Wire):
    """The branch that a change is for, and its tip when the decision was made."""

    name: Label
    tip: GitId


class Decision(shared.Decision, kw_only=True):
    """An Acceptor's acceptance or rejection of a job's whole change."""

    signature: AnySignature
    signature_alg: AnyAlgorithm  # type: ignore[assignment]
    public_key: AnyPublicKey
    change: Digest  # the change id
    target: Target | None
    supersedes: Items[Digest]  # the same person's rejections and withdrawals of this change

    def domain(self) -> str:
        return domain("decision", 2)


class Withdrawal(shared.Withdrawal, kw_only=True):
    """An Acceptor takes an acceptance back."""

    signature: AnySignature
    signature_alg: AnyAlgorithm  # type: ignore[assignment]
    public_key: AnyPublicKey
    change: Digest

    def domain(self) -> str:
        return domain("withdrawal", 2)


class Checkpoint(Bound, kw_only=True):
    """The last line of a segment. The Sidecar's signature of it covers every receipt so far."""

    previous: Digest  # the head before the segment's first receipt
    head: Digest
    sequence: Positive  # of the segment's last receipt

    def domain(self) -> str:
        return domain("checkpoint", 2)


class Started(shared.Started, omit_defaults=True, kw_only=True):
    """The first receipt of a round."""

    confinement: Name | None = None  # the agent's; null if it was not confined
    client: Label | None = None


class Delegated(shared.Delegated, omit_defaults=True):
    """A grant was asked for."""


class Revoked(shared.Revoked, omit_defaults=True):
    """A revocation was asked for."""


class Called(shared.Called, omit_defaults=True, kw_only=True):
    """A tool call was asked for."""

    subagent: Label | None = None
    programs: Items[Label] = []  # that a shell command runs, without their arguments
    paths_unknown: bool = False  # the tool works on files, and its arguments could not be read


class DocumentRead(shared.DocumentRead, omit_defaults=True):
    """The agent was to use a document."""


class Finished(shared.Finished, omit_defaults=True):
    """An allowed call ended."""


class Approved(shared.Approved, omit_defaults=True, kw_only=True):
    """The Maintainer approved a call."""

    approval: Approval


class Checked(shared.Checked, omit_defaults=True, kw_only=True):
    """A Verifier ran a check."""

    result: CheckResult


class Imported(shared.Imported, omit_defaults=True, kw_only=True):
    """Follows the actions that were taken from one log."""

    gaps: Items[Label] = []  # what the log shows to be missing, such as a sub-agent's calls


class Closed(shared.Closed, omit_defaults=True, kw_only=True):
    """The last receipt of a round."""

    fork: TreeRef  # where the job's whole change starts now
    change: Digest  # SHA-256 of the round's ChangeProof
    recorded: bool = False  # the agent's calls passed through the Sidecar, as far as it can tell
    client: Label | None = None
    model: Label | None = None
    session: Label | None = None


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
EVENTS: dict[type[Any], type[Any]] = {event.__base__: event for event in get_args(Receipt)}


class TreeObject(Wire, array_like=True):
    """A git tree's body: the start of an earlier body, then `middle`, then that body's end."""

    source: Count | None  # the earlier body's position in the list, from 0
    start_bytes: Count
    middle: bytes
    end_bytes: Count


class Content(Wire, array_like=True):
    """The SHA-256 and size of a git blob, since its id alone may be only SHA-1."""

    sha256: Digest
    size: Count


class ChangeProof(Wire):
    """The git trees that show which paths a round changed, and that no others differ."""

    trees: list[TreeObject]
    contents: dict[GitId, Content]
    steps: list[GitId]  # the trees of the commits between the fork and the candidate
