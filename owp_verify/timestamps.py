"""RFC 3161 timestamps: proof that a bundle existed by some time, checked without a clock."""

from collections.abc import Sequence
from datetime import UTC, timedelta
from hashlib import sha256
from typing import Any

from msgspec import structs

from bundle_format.bundle import Bundle
from bundle_format.manifest import Manifest
from bundle_format.strict_json import encode
from owp_verify.replay.audit import Audit
from owp_verify.trust import Authority
from owp_verify.verdict import TIMESTAMP_ROLE, Timestamp

MOST_TIMESTAMPS = 32
REPLY_BYTES = 256 * 1024
INSTALL = "pip install 'owp-verify[timestamps]'"
TOO_LARGE = "it is too large to be an RFC 3161 reply"

_SHA256_OID = bytes.fromhex("608648016503040201")
# Positions in TimeStampResp, ContentInfo, [0], SignedData, EncapsulatedContentInfo, [0],
# OCTET STRING and TSTInfo that lead to the MessageImprint.
_WAY_TO_IMPRINT = (0, 1, 1, 0, 2, 1, 0, 0, 2)


class Unproven(Exception):
    """A reply proves no time. The message says why."""


def stamped_form(manifest: Manifest) -> bytes:
    """What a timestamp is over: the manifest that the bundle has without its timestamps."""
    parts = [part for part in manifest.parts if part.role != TIMESTAMP_ROLE]
    return encode(structs.replace(manifest, parts=parts))


def stamped_digest(manifest: Manifest) -> bytes:
    return sha256(stamped_form(manifest)).digest()


def check(bundle: Bundle, audit: Audit, authorities: Sequence[Authority]) -> list[Timestamp]:
    """The times that the bundle's timestamps prove, earliest first."""
    digest = stamped_digest(bundle.manifest)
    parts, stamps = bundle.parts(TIMESTAMP_ROLE), []
    for part in parts[:MOST_TIMESTAMPS]:
        try:
            if part.size > REPLY_BYTES:
                raise Unproven(TOO_LARGE)
            if (reply := bundle.read(part)) is None:
                continue
            if (about := imprint(reply)) == digest:
                stamps.append(proven(reply, digest, authorities))
            else:
                problem = f"is about another bundle, sha256:{about.hex()}"
                audit.add("timestamp-foreign", part.name, problem)
        except Unproven as reason:
            audit.note(f"The time in a timestamp: {reason}.")
    if len(parts) > MOST_TIMESTAMPS:
        audit.note(f"The time in a timestamp: only the first {MOST_TIMESTAMPS} are read.")
    stamps.sort(key=lambda stamp: stamp.existed_by)
    if stamps:
        audit.existed_by = stamps[0].existed_by
        audit.note("That the timestamp authority's own key is not revoked: no list is fetched.")
    return stamps


def imprint(reply: bytes) -> bytes:
    """The SHA-256 that a reply is about.

    Read without the optional library and without any root: were either needed to refute a
    misplaced timestamp, taking it away would turn REFUTED into VERIFIED.
    """
    try:
        content = reply
        for position in _WAY_TO_IMPRINT:
            content = _elements(content, position + 1)[position]
        algorithm, digest = _elements(content, 2)
        is_sha256 = _elements(algorithm, 1) == [_SHA256_OID] and len(digest) == 32
    except (IndexError, ValueError):
        raise Unproven("it is no RFC 3161 reply that grants a timestamp") from None
    if not is_sha256:
        raise Unproven("it is not over a SHA-256 digest")
    return digest


def _elements(der: bytes, count: int) -> list[bytes]:
    """The contents of the first DER elements."""
    contents, at = [], 0
    for _ in range(count):
        length, at = der[at + 1], at + 2
        if length & 0x80:
            length, at = int.from_bytes(der[at : at + length - 0x80]), at + length - 0x80
        if at + length > len(der):
            raise ValueError("cut short")
        contents.append(der[at : at + length])
        at += length
    return contents


def proven(reply: bytes, digest: bytes, authorities: Sequence[Authority]) -> Timestamp:
    """The time that a reply proves for a digest. Certificates are judged at that time."""
    if not authorities:
        raise Unproven("your trust file names no timestamp authority")
    try:
        from rfc3161_client import VerifierBuilder, decode_timestamp_response
    except ImportError:
        raise Unproven(f"checking it needs {INSTALL}") from None
    from cryptography.x509 import load_pem_x509_certificates

    for authority in authorities:
        verifier = VerifierBuilder(roots=load_pem_x509_certificates(authority.roots)).build()
        try:
            response = decode_timestamp_response(reply)
            verifier.verify(response, digest)
            latest = _latest_time(response.tst_info)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException:  # on odd input the library's Rust panics, which is no Exception
            continue
        return Timestamp(existed_by=latest, authority=authority.name)
    raise Unproven("its signature does not lead to a root in your trust file")


def _latest_time(info: Any) -> str:
    """The stated time plus its stated inaccuracy, rounded up to a second."""
    moment = info.gen_time.astimezone(UTC)
    if error := info.accuracy:
        moment += timedelta(
            seconds=error.seconds or 0,
            milliseconds=error.millis or 0,
            microseconds=error.micros or 0,
        )
    return f"{moment + timedelta(microseconds=999_999):%Y-%m-%dT%H:%M:%SZ}"
