"""The open profile's work order, as version 1 has it and version 2 extends it."""

from typing import Annotated, Literal

from msgspec import Meta

from bundle_format.signatures.signing import Signed
from bundle_format.values import END, Count, Digest, Positive, PublicKey, Time, Wire

PROFILE = "owp-open/1"
ROOT_GRANT = "root"

type Items[T] = Annotated[list[T], Meta(max_length=256)]
Name = Annotated[str, Meta(pattern=f"^[A-Za-z0-9][A-Za-z0-9._-]*{END}", max_length=64)]
Label = Annotated[str, Meta(min_length=1, max_length=4096)]
Text = Annotated[str, Meta(max_length=65536)]
Pattern = Annotated[str, Meta(pattern=rf"^[^*]*\*?{END}", min_length=1, max_length=4096)]
Nonce = Annotated[str, Meta(pattern="^[0-9a-f]{32}$", max_length=32)]
GitId = Annotated[str, Meta(pattern=f"^[0-9a-f]{{40}}(?:[0-9a-f]{{24}})?{END}")]
_STEP = rf"(?!\.\.?(?:/|{END}))[^/\x00]+"
# Inside the tree; or `.` for the whole tree; or absolute, for what lies outside it.
TreePath = Annotated[str, Meta(pattern=f"^{_STEP}(?:/{_STEP})*{END}", max_length=4096)]
Path = Annotated[str, Meta(pattern=rf"^(?:\.|/|/?{_STEP}(?:/{_STEP})*){END}", max_length=4096)]
Command = Annotated[list[Text], Meta(min_length=1, max_length=256)]

Role = Literal["maintainer", "manager", "developer", "verifier", "sidecar", "acceptor"]
Level = Literal["signed", "observed", "imported"]  # strongest first
Mode = Literal["100644", "100755", "120000", "160000"]


def domain(kind: str, version: int = 1) -> str:
    """The signature domain of a kind of record, in the version that last changed that kind."""
    return f"owp-verify/open/{kind}/v{version}"


class TreeEntry(Wire, array_like=True):
    """For a link the content is its target, and for a submodule its commit id as text."""

    path: TreePath
    mode: Mode
    size: Count
    sha256: Digest
    object_id: GitId


class TreeManifest(Wire):
    """Every file of a tree, sorted by the UTF-8 bytes of its path."""

    object_format: Literal["sha1", "sha256"]
    files: list[TreeEntry]


class TreeRef(Wire):
    """A tree, and a commit that has this tree if there is one."""

    tree: GitId  # in version 1, the SHA-256 of the tree's manifest
    commit: GitId | None


class PartyKey(Wire):
    """A holder of a role, and its public key."""

    role: Role
    name: Name
    public_key: PublicKey


class Quota(Wire):
    """Each allowed call of a matching tool costs one."""

    name: Name
    limit: Count
    tools: Items[Pattern]


class Replacement(Wire):
    """A file that a control writes."""

    path: TreePath
    content: Text


class Control(Wire):
    """A change to the candidate under which a check has to fail."""

    revert: Items[Path]  # what lies under these roots goes back to the base
    replace: Items[Replacement]


class Check(Wire):
    """A command that must pass on the candidate."""

    name: Name
    command: Command
    verifiers: Positive  # how many distinct ones must see it pass
    control: Control | None


class DocumentRule(Wire):
    """Conditions on the documents whose names match a pattern."""

    names: Pattern
    fresh: bool
    max_age_seconds: Count | None
    sha256: Digest | None


class Slot(Wire):
    """What may be handed to a worker for one piece of work."""

    name: Name
    roots: Items[Path]
    max_items: Positive
    max_bytes: Count  # of each item
    extensions: Items[Label]  # none: any
    text: bool


class WorkOrder(Signed, kw_only=True):
    """What the Maintainer orders: who may do what, from which base, and how it is tested."""

    protocol_version: Literal["1"]
    nonce: Nonce
    objective: Text
    repository: Label | None
    base: TreeRef
    issued_at: Time
    deadline: Time
    parties: Items[PartyKey]
    tools: Items[Pattern]
    read_roots: Items[Path]
    write_roots: Items[Path]
    quotas: Items[Quota]
    approval_tools: Items[Pattern]
    checks: Items[Check]
    documents: Items[DocumentRule]
    slots: Items[Slot]
    level: Level  # the weakest that is admitted
    record_content: bool

    def domain(self) -> str:
        return domain("work-order")
