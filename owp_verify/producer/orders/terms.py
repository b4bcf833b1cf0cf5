"""From a draft to the work order that the Maintainer signs: its checks, and its one spelling."""

import os
import posixpath
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import key_id
from bundle_format.strict_json import encode
from bundle_format.toml_files import BadValue, Checks, Mistake, Mistakes, key_of
from bundle_format.values import current_time, from_base64url, shape_problem
from bundle_format.wire.open_order import TreePath
from bundle_format.wire.open_v2 import WorkOrder
from owp_verify.producer import secrets
from owp_verify.producer.job.home_paths import recorded_roots
from owp_verify.producer.orders.draft import OrderDraft
from owp_verify.producer.orders.mistakes import ORDER_FORMAT, mistake
from owp_verify.profiles.open.order import order_faults
from owp_verify.trust.trust_file import DAY_END, parse_time

_NO_DIGEST = "0" * 64
_NOT_SIGNED = ("workspace", "base", "allow_secrets")  # so no bundle carries their text

_KEY_CHARACTERS = 43  # of an Ed25519 public key in base64url


def unsigned_order(draft: OrderDraft, source: str = "the work order") -> WorkOrder:
    """Return the valid work order that a draft stands for, still without its trees and signature.

    Raises UsageError with all of the draft's mistakes. `source` names the draft in them.
    """
    table = msgspec.to_builtins(draft)
    if found := mistakes_in(table):
        raise Mistakes(source, found)
    try:
        order = msgspec.convert(_signed_members(table), WorkOrder)
    except msgspec.ValidationError as error:
        raise UsageError(f"{source} is not valid: {shape_problem(error)}") from None
    for party in order.parties:
        if party.role == "maintainer":
            order.signer_key_id = key_id(from_base64url(party.public_key))
    if faults := list(order_faults(order)):
        raise Mistakes(
            source, (Mistake(f.member, f"is not valid: {f.problem}", f.fix) for f in faults)
        )
    if not draft.allow_secrets:
        secrets.refuse(encode(order), source)  # for one that spans two values
    return order


def mistakes_in(table: Mapping[str, Any], more_checks: Checks | None = None) -> list[Mistake]:
    """List the mistakes in each value of a work order, given as the tables of its file."""
    checks: Checks = {
        "not-blank": _check_not_blank,
        "folder": _check_folder,
        "date-or-time": _deadline,
        "root": lambda given: _normal_root(str(given)),
        "tree-path": _check_tree_path,
        "command": _check_command,
        **(more_checks or {}),
    }
    given = table.get("allow_secrets")
    allowed = [str(key).strip() for key in given] if isinstance(given, list | tuple) else []
    signed = {name: value for name, value in table.items() if name not in _NOT_SIGNED}
    return [*ORDER_FORMAT.mistakes(table, checks), *_unfit_texts(signed, (), allowed)]


def _check_not_blank(text: object) -> None:
    if not str(text).strip():
        raise BadValue("is empty")


def _check_folder(path: object) -> None:
    if not os.path.isdir(str(path)):
        raise BadValue(f"is not a folder ({path})")


def _check_tree_path(path: object) -> None:
    try:
        msgspec.convert(posixpath.normpath(str(path)), TreePath)
    except msgspec.ValidationError:
        raise BadValue("is not valid") from None


def _check_command(command: str | list[object]) -> None:
    text = "".join(map(str, command))
    if not text.strip() or "\0" in text:
        raise BadValue("is empty, or holds a NUL")


def _deadline(given: object) -> str | None:
    return parse_time(given, "", DAY_END)


def _unfit_texts(
    value: object, path: tuple[str | int, ...], allowed: list[str]
) -> Iterator[Mistake]:
    """Yield a mistake for each text that no bundle may carry: a credential, or invalid UTF-8."""
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for step, item in items if len(path) < 8 else ():  # the schema allows nothing deeper
            yield from _unfit_texts(item, (*path, step), allowed)
    elif isinstance(value, str):
        key = key_of(path)
        try:
            raw = value.encode()
        except UnicodeEncodeError:
            yield ORDER_FORMAT.mistake(key, "is not UTF-8 text")
            return
        is_allowed = any(key_of(path[:end]) in allowed for end in range(1, len(path) + 1))
        # One Ed25519 key in 150,000 starts like a vendor's token, with `hf_` or `sk-`.
        is_public_key = path[::2] == ("parties", "key") and len(raw) == _KEY_CHARACTERS
        if not (is_allowed or is_public_key) and secrets.mask(raw) != raw:
            fix = (
                "every bundle carries the work order, so pass secrets in the environment; after a "
                f"false alarm, pass --allow-secret {shlex.quote(key)} to `order`, or list it in "
                "`allow_secrets`"
            )
            yield Mistake(key, "holds what looks like a credential", fix)


def _signed_members(members: dict[str, Any]) -> dict[str, Any]:
    """Turn a checked draft's members into those of a work order, each in its one spelling."""
    workspace = Path(members.pop("workspace")).resolve()
    del members["allow_secrets"]

    def tidy(table: dict[str, Any], name: str) -> None:
        table[name] = recorded_roots(_resolved_root(root, workspace) for root in table[name])

    tidy(members, "read_roots")
    tidy(members, "write_roots")
    for party in members["parties"]:
        party["role"] = party["role"].strip().lower()
        party.update(name=party["name"] or party["role"], public_key=party.pop("key"))
    for check in members["checks"]:
        command = check["command"]
        check["command"] = ["sh", "-c", command] if isinstance(command, str) else command
        if control := check["control"]:
            tidy(control, "revert")
            for replacement in control["replace"]:
                replacement["path"] = posixpath.normpath(replacement["path"])
    for rule in members["documents"]:
        rule["sha256"] = rule["sha256"] and rule["sha256"].lower().removeprefix("sha256:")
    for slot in members["slots"]:
        tidy(slot, "roots")
        slot["extensions"] = [f".{given.lstrip('*.')}" for given in slot["extensions"]]
    return members | {
        "level": members["level"].strip().lower(),
        "deadline": _deadline(members["deadline"]),
        "protocol_version": "2",
        "nonce": os.urandom(16).hex(),
        "issued_at": current_time(),
        "base": {"tree": _NO_DIGEST, "commit": None},
        "fork": {"tree": _NO_DIGEST, "commit": None},
        **dict.fromkeys(("previous", "target", "branch")),
        "digest": _NO_DIGEST,
        "signature": "A" * 86,
        "signature_alg": "Ed25519",
        "signer_key_id": f"ed25519:{_NO_DIGEST}",
    }


def tidy_root(given: str, workspace: Path, source: str, key: str) -> str:
    """Spell a root as recorded paths are spelled, so that it can match them.

    `source` and `key` name the root in a message.
    """
    try:
        return _resolved_root(given, workspace)
    except BadValue as error:
        raise mistake(source, key, error.problem, error.fix) from None


def _resolved_root(given: str, workspace: Path) -> str:
    root = _normal_root(given)
    if not os.path.isabs(root):
        return root
    real = Path(root).resolve()
    return (real.relative_to(workspace) if real.is_relative_to(workspace) else real).as_posix()


def _normal_root(given: str) -> str:
    if not given.strip() or "*" in given or "\\" in given or "\0" in given:
        raise BadValue(f"has {given!r}, but a root is a path with / and no wildcard")
    root = posixpath.normpath(os.path.expanduser(given.strip()))
    if root.split("/")[0] == "..":
        raise BadValue(f"has {given!r}", "write a root outside the tree in full")
    return root


def absent_roots(workspace: Path, roots: list[str]) -> list[str]:
    """List the roots that do not exist in the workspace yet.

    A root that was typed from the current folder, as a shell completes it, is refused.
    """
    top = workspace.resolve()
    absent = [root for root in roots if not os.path.lexists(top / os.path.expanduser(root))]
    for root in absent:
        if os.path.exists(root) and top in (meant := Path(root).resolve()).parents:
            raise UsageError(
                f"a root starts at the top of {workspace}, which has no {root}; "
                f"write {meant.relative_to(top)}"
            )
    return list(dict.fromkeys(absent))
