"""Telling what kind of signed object some JSON is, without judging it."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from bundle_format.values import MAX_INTEGER
from bundle_format.wire import open_order, owp_history_order

_V01, _OPEN = owp_history_order.PROFILE, open_order.PROFILE
# The first member that an object has decides; each is one that the later kinds lack.
_KINDS = (
    ("event_type", _V01, "receipts"),
    ("event", _OPEN, "receipts"),
    ("key_bindings", _V01, "work-order"),
    ("parties", _OPEN, "work-order"),
    ("subject_key_id", _V01, "grants"),
    ("initiator_receipt_id", _V01, "reports"),
    ("target_acceptance_id", _V01, "withdrawal"),
    ("acceptance_request_receipt_id", _V01, "decision"),
    ("head", _OPEN, "decision"),
    ("acceptance", _OPEN, "withdrawal"),
)
_SIGNED_MARKS = ("signature", "signer_key_id", "work_order_digest")
_members = msgspec.json.Decoder(dict[str, Raw]).decode


class ObjectHeader(Struct):
    """An object's members, each parsed only when it is asked for."""

    members: dict[str, Raw]

    def kind(self) -> tuple[str, str] | None:
        """Its profile, and the role of the part that it belongs in."""
        if any(mark in self.members for mark in _SIGNED_MARKS):
            for member, profile, role in _KINDS:
                if member in self.members:
                    return profile, role
        return None

    def get(self, member: str, shape: Any, default: Any) -> Any:
        """`default` for a member that is absent or misshapen: that is for the verifier to find."""
        if member not in self.members:
            return default
        try:
            return msgspec.json.decode(self.members[member], type=shape)
        except msgspec.DecodeError, UnicodeError, RecursionError:
            return default

    def sequence(self) -> int:
        return max(0, min(int(self.get("sequence", int, MAX_INTEGER)), MAX_INTEGER))


def read_header(raw: bytes) -> ObjectHeader:
    try:
        return ObjectHeader(_members(raw))
    except msgspec.DecodeError, UnicodeError, RecursionError:
        return ObjectHeader({})
