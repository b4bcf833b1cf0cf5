"""Asking for an RFC 3161 timestamp, and attaching the reply. Sending it is the user's step."""

from hashlib import sha256

from bundle_format.bundle import Bundle
from bundle_format.errors import UsageError
from bundle_format.writer import extended, piece
from owp_verify.trust import timestamps
from owp_verify.verdict import TIMESTAMP_ROLE


def request_for(bundle: Bundle) -> bytes:
    """Build a TimeStampReq, which reveals only a digest and asks for the signer's certificate."""
    try:
        from rfc3161_client import HashAlgorithm, TimestampRequestBuilder
    except ImportError:
        raise UsageError(f"writing a request needs {timestamps.INSTALL}") from None
    stamped = timestamps.stamped_form(bundle.manifest)
    return TimestampRequestBuilder(stamped, HashAlgorithm.SHA256, cert_req=True).build().as_bytes()


def with_reply(bundle: Bundle, reply: bytes) -> Bundle:
    """Add the reply as a part. Raises Unproven if it could never count for this bundle."""
    if (about := timestamps.imprint(reply)) != timestamps.stamped_digest(bundle.manifest):
        raise timestamps.Unproven(f"it is about another bundle, sha256:{about.hex()}")
    if len(bundle.parts(TIMESTAMP_ROLE)) >= timestamps.MOST_TIMESTAMPS:
        raise timestamps.Unproven(f"the bundle has {timestamps.MOST_TIMESTAMPS} timestamps already")
    name = f"timestamps/{sha256(reply).hexdigest()[:16]}.tsr"
    return extended(bundle, [piece(TIMESTAMP_ROLE, name, reply)])
