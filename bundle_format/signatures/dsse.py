"""The Dead Simple Signing Envelope, version 1, around an in-toto Statement."""

from base64 import b64decode

import msgspec
from msgspec import Struct, field

from bundle_format.signatures.signing import Signer

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"


class EnvelopeSignature(Struct):
    """One signature. Its `keyid` is left out: that is an unsigned hint, and proves nothing."""

    sig: str


class Envelope(Struct, kw_only=True):
    """An envelope without its payload, which a bundle holds as a separate part."""

    payload_type: str = field(name="payloadType")
    signatures: list[EnvelopeSignature] = []


def from_base64(text: str, *, either_alphabet: bool = False) -> bytes:
    """Decode base64, ignoring line breaks as Go does. Raises ValueError.

    `either_alphabet` also allows the URL-safe alphabet and missing padding.
    """
    text = text.replace("\r", "").replace("\n", "")
    if either_alphabet:
        text = text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4)
    return b64decode(text, validate=True)


def signed_message(payload_type: str, payload: bytes) -> bytes:
    """Return the bytes that a DSSE signature covers, its "pre-authentication encoding"."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def signed_envelope(statement: bytes, signer: Signer) -> bytes:
    """Sign a Statement, and return the envelope as one line of JSON."""
    signature = signer.signature(signed_message(PAYLOAD_TYPE, statement))
    signatures = [{"keyid": signer.key_id, "sig": signature}]
    members = {"payloadType": PAYLOAD_TYPE, "payload": statement, "signatures": signatures}
    return msgspec.json.encode(members) + b"\n"
