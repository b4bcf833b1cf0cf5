"""The Dead Simple Signing Envelope, version 1."""

import msgspec

from bundle_format.signing import Signer
from bundle_format.wire.readproof import signed_message


def envelope(payload_type: str, payload: bytes, signer: Signer) -> bytes:
    """One line of JSON. msgspec writes bytes as standard base64, which is what DSSE has."""
    signed_bytes = signed_message(payload_type, payload)
    signature = {"keyid": signer.key_id, "sig": signer.signature(signed_bytes)}
    members = {"payloadType": payload_type, "payload": payload, "signatures": [signature]}
    return msgspec.json.encode(members) + b"\n"
