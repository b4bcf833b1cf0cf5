"""A work order as people write it, with its defaults. Its JSON Schema comes from these types."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, get_args

from msgspec import Meta, Struct, field

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.limits import MIB
from bundle_format.toml_files import one_of, with_format
from bundle_format.values import Count, Positive, to_base64url, to_time
from bundle_format.wire.open_order import Items, Label, Level, Name, Pattern, Text
from owp_verify.producer.job.key_folder import public_keys, refuse_keys_inside, role_of
from owp_verify.trust.keys import ROLES
from owp_verify.trust.trust_file import TypedKey, TypedRole, TypedTime

_DEFAULT_SECONDS = 7 * 24 * 3600

# These take more spellings than the signed work order does. terms.py checks and tidies them.
_Root = Annotated[Label, with_format("root")]
_NAME = get_args(Name)[1]
_NameOrEmpty = Annotated[str, Meta(pattern=f"^$|{_NAME.pattern}", max_length=_NAME.max_length)]
_Sha256 = Annotated[str, Meta(pattern="^(?:[Ss][Hh][Aa]256:)?[0-9A-Fa-f]{64}$")]


class _Table(Struct, forbid_unknown_fields=True):
    pass


class PartyDraft(_Table):
    """One party: its role and its public key."""

    role: TypedRole
    key: TypedKey
    name: _NameOrEmpty | None = None  # by default its role


class QuotaDraft(_Table):
    """A limit on the calls of some tools."""

    name: Name
    limit: Count
    tools: Items[Pattern] = field(default_factory=lambda: ["*"])


class ReplacementDraft(_Table):
    """A file that a control writes."""

    path: Annotated[Label, with_format("tree-path")]
    content: Text


class ControlDraft(_Table):
    """A change to the candidate under which a check has to fail."""

    revert: Items[_Root] = []
    replace: Items[ReplacementDraft] = []


class CheckDraft(_Table):
    """A command that has to pass on the candidate."""

    name: Name
    command: Annotated[Text | Items[Text], with_format("command")]  # text is for `sh -c`
    verifiers: Positive = 1
    control: ControlDraft | None = None


class DocumentDraft(_Table):
    """A rule for the documents whose names match."""

    names: Pattern
    fresh: bool = False
    max_age_seconds: Count | None = None
    sha256: _Sha256 | None = None


class SlotDraft(_Table):
    """What may be handed to a worker."""

    name: Name
    roots: Items[_Root]
    max_items: Positive = 16
    max_bytes: Count = MIB
    extensions: Items[str] = []
    text: bool = True


class OrderDraft(_Table, kw_only=True):
    """A work order before it is signed."""

    objective: Annotated[Text, with_format("not-blank")]
    workspace: Annotated[str, with_format("folder")]
    repository: Label | None = None
    base: str | None = None  # a git revision; by default the files as they stand at the start
    deadline: TypedTime
    level: Annotated[str, one_of(get_args(Level))] = "observed"
    record_content: bool = False
    tools: Items[Pattern] = field(default_factory=lambda: ["*"])
    approval_tools: Items[Pattern] = []
    read_roots: Items[_Root] = field(default_factory=lambda: ["."])
    write_roots: Items[_Root]
    acceptances: Positive = 1
    allow_secrets: list[str] = []  # keys such as checks[1].command, after a false alarm
    parties: Items[PartyDraft]
    quotas: Items[QuotaDraft] = []
    checks: Items[CheckDraft] = []
    documents: Items[DocumentDraft] = []
    slots: Items[SlotDraft] = []


def draft_order(
    workspace: PathName,
    keys: PathName,
    objective: str,
    checks: Sequence[str | CheckDraft] = (),
    **members: Any,
) -> OrderDraft:
    """Make a draft whose parties are the keys in a folder. `members` are those of `OrderDraft`."""
    root = Path(workspace).resolve()
    if not root.is_dir():
        raise UsageError(f"the workspace {workspace} is not a folder")
    refuse_keys_inside(keys, root, "the workspace")
    parties = [
        PartyDraft(role_of(name), to_base64url(key), name)
        for name, key in public_keys(keys).items()
    ]
    for role in ROLES:
        if all(party.role != role for party in parties) and (checks or role != "verifier"):
            raise UsageError(f"{keys} has no {role}.pub; `owp-bundle keygen {keys}` makes one")
    defaults: dict[str, Any] = {
        "repository": root.name or None,
        "deadline": to_time(int(time.time()) + _DEFAULT_SECONDS),
        "write_roots": ["."],
        "parties": parties,
    }
    named = [
        CheckDraft("tests" if number == 1 else f"tests-{number}", check)
        if isinstance(check, str)
        else check
        for number, check in enumerate(checks, 1)
    ]
    return OrderDraft(objective=objective, workspace=str(root), checks=named, **defaults | members)
