"""Reading a work order: the steps that every profile shares. SPEC 4, step 2."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from bundle_format.bundle import Bundle
from bundle_format.manifest import Part
from bundle_format.signatures.signing import Signed, is_weak_key, key_id
from bundle_format.values import from_base64url
from owp_verify.replay.context import Context
from owp_verify.replay.records import (
    Keys,
    RecordKind,
    explain_unreadable,
    explain_unsigned,
    is_authentic,
)

_WHERE = "work order"


def keys_by_id(public_keys: Iterable[str]) -> Keys:
    """Public keys in base64url, as bytes by their ids."""
    return {key_id(key): key for key in map(from_base64url, public_keys)}


def read_work_order[R: Signed](
    bundle: Bundle,
    context: Context,
    kind: RecordKind[R],
    keys_in: Callable[[Any], Keys],
    faults_of: Callable[[R], Iterable[str]],
    part: Part | None = None,
) -> R | None:
    """The work order, if a key that it names has signed it, and it keeps its profile's rules.

    `keys_in` is given plain JSON, since a malformed work order has a signer too. Without `part`,
    the bundle must hold exactly one work order.
    """
    if (raw := bundle.read(part) if part else _the_only_one(bundle, context)) is None:
        return None
    order = kind.try_decode(raw, context.settings.limits)
    if order is None:
        explain_unreadable(context, raw, kind, keys_in, _WHERE)
        return None
    keys = keys_in(msgspec.json.decode(raw))
    weak = [name for name, public_key in keys.items() if is_weak_key(public_key)]
    signer = None if order.signer_key_id in weak else order.signer_key_id
    if signer and not is_authentic(order, raw, keys):
        explain_unsigned(context, order, keys, _WHERE)
        return None
    flag = context.findings.flag_for(_WHERE, signer)
    for name in weak:
        flag("weak-key", f"names {name}, which is a weak or malformed key")
    if weak:
        return None
    context.keys = keys
    faults = list(faults_of(order))
    for fault in faults:
        flag("work-order-invalid", fault)
    return None if faults else order


def _the_only_one(bundle: Bundle, context: Context) -> bytes | None:
    parts = bundle.parts("work-order")
    if len(parts) == 1:
        return bundle.read(parts[0])
    if parts:
        context.findings.add("record-repeated", _WHERE, "the bundle holds more than one")
    else:
        context.findings.add("work-order-missing", _WHERE, "is not in the bundle")
    return None
