"""Tells what kind of signed object some JSON is, without checking it."""

from typing import Any

from msgspec import Raw, Struct

from bundle_format.strict_json import try_decode
from bundle_format.values import MAX_INTEGER
from bundle_format.wire import open_order, owp_history_order

_V01, _OPEN = owp_history_order.PROFILE, open_order.PROFILE
# The first of these members that an object has gives its kind. The later kinds lack it.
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


class ObjectHeader(Struct):
    """An object's members, each parsed only when it is asked for."""

    members: dict[str, Raw]

    def kind(self) -> tuple[str, str] | None:
        """Return the object's profile and the role of its part, or None for an unknown object."""
        if any(mark in self.members for mark in _SIGNED_MARKS):
            for member, profile, role in _KINDS:
                if member in self.members:
                    return profile, role
        return None

    def get(self, member: str, shape: Any, default: Any) -> Any:
        """Parse one member, or return `default` if it is missing or has the wrong type.

        The verifier reports such a member later.
        """
        value = try_decode(bytes(self.members.get(member, b"")), shape)
        return default if value is None else value

    def sequence(self) -> int:
        """Return a receipt's number. One without a valid number sorts last."""
        return max(0, min(int(self.get("sequence", int, MAX_INTEGER)), MAX_INTEGER))


def read_header(raw: bytes) -> ObjectHeader:
    """Split an object into its members. Anything but a JSON object has none."""
    return ObjectHeader(try_decode(raw, dict[str, Raw]) or {})
