"""The Dead Simple Signing Envelope, version 1, around an in-toto Statement."""

from base64 import b64decode

import msgspec
from msgspec import Struct, field

from bundle_format.signatures.signing import Signer

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"


class EnvelopeSignature(Struct):
    sig: str  # its `keyid` is an unsigned hint, and decides nothing


class Envelope(Struct, kw_only=True):
    """Without its payload, which a bundle holds as a part of its own."""

    payload_type: str = field(name="payloadType")
    signatures: list[EnvelopeSignature] = []


def from_base64(text: str, *, either_alphabet: bool = False) -> bytes:
    """Raises ValueError. Line breaks are passed over, as by Go's decoder."""
    text = text.replace("\r", "").replace("\n", "")
    if either_alphabet:
        text = text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4)
    return b64decode(text, validate=True)


def signed_message(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def signed_envelope(statement: bytes, signer: Signer) -> bytes:
    """One line of JSON. msgspec writes bytes as standard base64, which is what DSSE has."""
    signature = signer.signature(signed_message(PAYLOAD_TYPE, statement))
    signatures = [{"keyid": signer.key_id, "sig": signature}]
    members = {"payloadType": PAYLOAD_TYPE, "payload": statement, "signatures": signatures}
    return msgspec.json.encode(members) + b"\n"
