"""From a draft to the work order that the Maintainer signs."""

import os
import posixpath
from datetime import time as day_time
from pathlib import Path
from typing import Any

import msgspec

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import key_id
from bundle_format.strict_json import encode
from bundle_format.values import current_time, from_base64url
from bundle_format.wire.open_order import WorkOrder
from owp_verify.producer import secrets
from owp_verify.producer.orders.draft import OrderDraft
from owp_verify.producer.orders.mistakes import explained, mistake
from owp_verify.profiles.open.order import order_faults
from owp_verify.trust.trust_file import parse_time

_NO_DIGEST = "0" * 64


def unsigned_order(draft: OrderDraft, source: str = "the work order") -> WorkOrder:
    """The valid work order that a draft means, but for its base and its signature."""
    if not draft.objective.strip():
        raise mistake(source, "objective", "is empty")
    if not os.path.isdir(draft.workspace):
        raise mistake(source, "workspace", f"is no folder ({draft.workspace})")
    members = _members(draft, source)
    _refuse_secrets(members, source, "")
    try:
        order = msgspec.convert(members, WorkOrder)
    except msgspec.ValidationError as error:
        raise explained(source, error) from None
    for party in order.parties:
        if party.role == "maintainer":
            order.signer_key_id = key_id(from_base64url(party.public_key))
    for fault in order_faults(order):
        raise mistake(source, fault.member, f"is not valid: {fault.problem}", fault.fix)
    secrets.refuse(encode(order), source)
    return order


def _members(draft: OrderDraft, source: str) -> dict[str, Any]:
    deadline = parse_time(draft.deadline, f"{source}: deadline", day_time(23, 59, 59))
    members: dict[str, Any] = msgspec.to_builtins(draft)
    del members["allow_secrets"]
    workspace = Path(members.pop("workspace")).resolve()

    def tidy(table: dict[str, Any], name: str, where: str = "") -> None:
        table[name] = [tidy_root(root, workspace, source, where + name) for root in table[name]]

    tidy(members, "read_roots")
    tidy(members, "write_roots")
    for party in members["parties"]:
        party["role"] = party["role"].strip().lower()
        party.update(name=party["name"] or party["role"], public_key=party.pop("key"))
    for number, check in enumerate(members["checks"]):
        command = check["command"]
        if not "".join(command).strip() or "\0" in "".join(command):
            raise mistake(source, f"checks[{number}].command", "is empty, or holds a NUL")
        check["command"] = ["sh", "-c", command] if isinstance(command, str) else command
        if control := check["control"]:
            tidy(control, "revert", f"checks[{number}].control.")
            for replacement in control["replace"]:
                replacement["path"] = posixpath.normpath(replacement["path"])
    for rule in members["documents"]:
        rule["sha256"] = rule["sha256"] and rule["sha256"].lower().removeprefix("sha256:")
    for number, slot in enumerate(members["slots"]):
        tidy(slot, "roots", f"slots[{number}].")
        slot["extensions"] = [f".{given.lstrip('*.')}" for given in slot["extensions"]]
    return members | {
        "level": draft.level.strip().lower(),
        "deadline": deadline,
        "protocol_version": "1",
        "nonce": os.urandom(16).hex(),
        "issued_at": current_time(),
        "base": {"tree": _NO_DIGEST, "commit": None},
        "digest": _NO_DIGEST,
        "signature": "A" * 86,
        "signature_alg": "Ed25519",
        "signer_key_id": f"ed25519:{_NO_DIGEST}",
    }


def tidy_root(given: str, workspace: Path, source: str, key: str) -> str:
    """In the spelling that recorded paths have, so that the root can match them."""
    if not given.strip() or "*" in given or "\\" in given or "\0" in given:
        raise mistake(source, key, f"has {given!r}, but a root is a path with / and no wildcard")
    root = posixpath.normpath(os.path.expanduser(given.strip()))
    if root.split("/")[0] == "..":
        raise mistake(source, key, f"has {given!r}", "write a root outside the tree in full")
    if not os.path.isabs(root):
        return root
    real = Path(root).resolve()
    return (real.relative_to(workspace) if real.is_relative_to(workspace) else real).as_posix()


def absent_roots(workspace: Path, roots: list[str]) -> list[str]:
    """Refuses one that starts at the current folder, as a shell completes it."""
    top = workspace.resolve()
    absent = [root for root in roots if not os.path.lexists(top / os.path.expanduser(root))]
    for root in absent:
        if os.path.exists(root) and top in (meant := Path(root).resolve()).parents:
            raise UsageError(
                f"a root starts at the top of {workspace}, which has no {root}; "
                f"write {meant.relative_to(top)}"
            )
    return list(dict.fromkeys(absent))


def _refuse_secrets(value: object, source: str, key: str) -> None:
    if isinstance(value, dict):
        for name, member in value.items():
            _refuse_secrets(member, source, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        for number, item in enumerate(value):
            _refuse_secrets(item, source, f"{key}[{number}]")
    elif isinstance(value, str):
        try:
            raw = value.encode()
        except UnicodeEncodeError:
            raise mistake(source, key, "is not UTF-8 text") from None
        if secrets.mask(raw) != raw:
            fix = "every bundle carries the work order, so pass secrets in the environment"
            raise mistake(source, key, "holds what looks like a credential", fix)
