"""The members of a work order as people write them, with their defaults."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from bundle_format.errors import UsageError
from bundle_format.limits import MIB
from bundle_format.values import to_base64url, to_time
from owp_verify.options import PathName
from owp_verify.producer.job.key_folder import public_keys, refuse_keys_inside, role_of
from owp_verify.trust.keys import ROLES

_DEFAULT_SECONDS = 7 * 24 * 3600


class _Table(Struct, forbid_unknown_fields=True):
    pass


class PartyDraft(_Table):
    role: str
    key: str
    name: str | None = None  # by default its role


class QuotaDraft(_Table):
    name: str
    limit: int
    tools: list[str] = field(default_factory=lambda: ["*"])


class ReplacementDraft(_Table):
    path: str
    content: str


class ControlDraft(_Table):
    revert: list[str] = []
    replace: list[ReplacementDraft] = []


class CheckDraft(_Table):
    name: str
    command: str | list[str]  # text is for `sh -c`
    verifiers: int = 1
    control: ControlDraft | None = None


class DocumentDraft(_Table):
    names: str
    fresh: bool = False
    max_age_seconds: int | None = None
    sha256: str | None = None


class SlotDraft(_Table):
    name: str
    roots: list[str]
    max_items: int = 16
    max_bytes: int = MIB
    extensions: list[str] = []
    text: bool = True


class OrderDraft(_Table, kw_only=True):
    objective: str
    workspace: str
    repository: str | None = None
    base: str | None = None  # a git revision; by default the files as they stand at the start
    deadline: Any
    level: str = "observed"
    record_content: bool = False
    tools: list[str] = field(default_factory=lambda: ["*"])
    approval_tools: list[str] = []
    read_roots: list[str] = field(default_factory=lambda: ["."])
    write_roots: list[str]
    allow_secrets: list[str] = []  # keys such as checks[0].command, after a false alarm
    parties: list[PartyDraft]
    quotas: list[QuotaDraft] = []
    checks: list[CheckDraft] = []
    documents: list[DocumentDraft] = []
    slots: list[SlotDraft] = []


def draft_order(
    workspace: PathName,
    keys: PathName,
    objective: str,
    checks: Sequence[str | CheckDraft] = (),
    **members: Any,
) -> OrderDraft:
    """A draft whose parties are the keys in a folder. `members` are those of `OrderDraft`."""
    root = Path(workspace).resolve()
    if not root.is_dir():
        raise UsageError(f"the workspace {workspace} is no folder")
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
