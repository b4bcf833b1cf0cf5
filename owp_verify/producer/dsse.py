"""The Dead Simple Signing Envelope, version 1."""

import msgspec

from bundle_format.signing import Signer


def envelope(payload_type: str, payload: bytes, signer: Signer) -> bytes:
    """One line of JSON. msgspec writes bytes as standard base64, which is what DSSE has."""
    kind = payload_type.encode()
    signed_bytes = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    signature = {"keyid": signer.key_id, "sig": signer.signature(signed_bytes)}
    members = {"payloadType": payload_type, "payload": payload, "signatures": [signature]}
    return msgspec.json.encode(members) + b"\n"
