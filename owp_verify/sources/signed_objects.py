"""Tells what kind of signed object some JSON is, without checking it."""

from typing import Any

from msgspec import Raw, Struct

from bundle_format.strict_json import try_decode
from bundle_format.values import MAX_INTEGER

# Spelled out, since importing the wire types would slow down the reading of every JSON file.
OWP_HISTORY, OWP_PACKAGE = "openworkproof/0.1", "openworkproof/package"
OPEN_V1, OPEN_V2 = "owp-open/1", "owp-open/2"
CHECKPOINT_ROLE = "checkpoint"  # no part has it: a checkpoint is the last line of a segment

# An object is of the first kind whose members it has.
_KINDS = (
    ({"event_type"}, OWP_HISTORY, "receipts"),
    ({"event"}, OPEN_V1, "receipts"),
    ({"key_bindings"}, OWP_HISTORY, "work-order"),
    ({"parties", "fork"}, OPEN_V2, "work-order"),
    ({"parties"}, OPEN_V1, "work-order"),
    ({"subject_key_id"}, OWP_HISTORY, "grants"),
    ({"initiator_receipt_id"}, OWP_HISTORY, "reports"),
    ({"target_acceptance_id"}, OWP_HISTORY, "withdrawal"),
    ({"acceptance_request_receipt_id"}, OWP_HISTORY, "decision"),
    ({"retraction_id"}, OWP_PACKAGE, "retraction"),
    ({"head", "previous"}, OPEN_V2, CHECKPOINT_ROLE),
    ({"head", "public_key"}, OPEN_V2, "decision"),
    ({"head"}, OPEN_V1, "decision"),
    ({"acceptance", "public_key"}, OPEN_V2, "withdrawal"),
    ({"acceptance"}, OPEN_V1, "withdrawal"),
    ({"check", "exit_code", "public_key"}, OPEN_V2, "result"),
    ({"check", "exit_code"}, OPEN_V1, "result"),
)
_SIGNED_MARKS = ("signature", "signer_key_id", "work_order_digest")


class ObjectHeader(Struct):
    """An object's members, each parsed only when it is asked for."""

    members: dict[str, Raw]

    def kind(self) -> tuple[str, str] | None:
        """Return the object's profile and the role of its part, or None for an unknown object."""
        if any(mark in self.members for mark in _SIGNED_MARKS):
            for members, profile, role in _KINDS:
                if self.members.keys() >= members:
                    return profile, role
        elif self.members.keys() >= {"event", "sequence", "occurred_at"}:
            return OPEN_V2, "receipts"  # its checkpoint has the signature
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
