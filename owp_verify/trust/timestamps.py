"""RFC 3161 timestamps: proof that a bundle existed by some time, checked without a clock.

SPEC 10.
"""

from collections.abc import Sequence
from datetime import timedelta
from fractions import Fraction
from hashlib import sha256
from math import ceil
from typing import Any

from msgspec import structs
lazy from cryptography.x509 import load_der_x509_certificate, load_pem_x509_certificates
lazy from rfc3161_client import VerificationError, VerifierBuilder

from bundle_format.bundle import Bundle
from bundle_format.manifest import Manifest
from bundle_format.strict_json import encode
from owp_verify.replay.context import Context
from owp_verify.trust.keys import Authority
from owp_verify.verdict import TIMESTAMP_ROLE, Timestamp
lazy from owp_verify.trust.timestamp_reply import Reply

MOST_TIMESTAMPS = 32
REPLY_BYTES = 256 * 1024
INSTALL = "pip install 'owp-verify[timestamps]'"
TOO_LARGE = "it is too large to be an RFC 3161 reply"


class Unproven(Exception):
    """A reply does not prove a time. The message says why."""


def stamped_form(manifest: Manifest) -> bytes:
    """Return the bytes that get timestamped: the manifest without its timestamp parts."""
    parts = [part for part in manifest.parts if part.role != TIMESTAMP_ROLE]
    return encode(structs.replace(manifest, parts=parts))


def stamped_digest(manifest: Manifest) -> bytes:
    """Return the SHA-256 that a timestamp of this bundle must be about."""
    return sha256(stamped_form(manifest)).digest()


def check(bundle: Bundle, context: Context, authorities: Sequence[Authority]) -> list[Timestamp]:
    """Return the times that the bundle's timestamps prove, earliest first.

    A timestamp of another bundle is a finding. One that cannot be checked only gets a note.
    """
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
                context.findings.add("timestamp-foreign", part.name, problem)
        except Unproven as reason:
            context.findings.note(f"The time in a timestamp: {reason}.")
    if len(parts) > MOST_TIMESTAMPS:
        context.findings.note(
            f"The time in a timestamp: only the first {MOST_TIMESTAMPS} are read."
        )
    stamps.sort(key=lambda stamp: stamp.existed_by)
    if stamps:
        context.existed_by = stamps[0].existed_by
        context.findings.note(
            "That the timestamp authority's own key is not revoked: no list is fetched."
        )
    return stamps


def imprint(reply: bytes) -> bytes:
    """Return the SHA-256 that a reply is about. Raises Unproven if it has none.

    This needs neither the optional library nor a root. If it did, removing either would turn a
    timestamp of another bundle from REFUTED into VERIFIED.
    """
    try:
        digest = Reply(reply).sha256_imprint()
    except ValueError:
        raise Unproven("it is no RFC 3161 reply that grants a timestamp") from None
    if digest is None:
        raise Unproven("it is not over a SHA-256 digest")
    return digest


def proven(reply: bytes, digest: bytes, authorities: Sequence[Authority]) -> Timestamp:
    """Verify a reply for a digest, and return the time that it proves. Raises Unproven.

    Certificates and the authority's period are judged at the reply's own time, so no clock is read.
    """
    if not authorities:
        raise Unproven("your trust file names no timestamp authority")
    try:
        from rfc3161_client import decode_timestamp_response
    except ImportError:
        raise Unproven(f"checking it needs {INSTALL}") from None
    problem = "its signature does not lead to a root in your trust file"
    try:
        parsed = Reply(reply)
        if not parsed.is_granted:
            raise Unproven("its status is not `granted`")
        response = decode_timestamp_response(parsed.with_sorted_certificates())
        _require_named_certificate(parsed, response)
        stated = f"{response.tst_info.gen_time:%Y-%m-%dT%H:%M:%SZ}"
        latest = _latest_time(parsed, response)
        for authority in authorities:
            if not _is_signed_under(authority, response, digest):
                continue
            start, end = authority.valid_from or stated, authority.valid_until or latest
            if start <= stated and latest <= end:
                return Timestamp(existed_by=latest, authority=authority.name)
            problem = f"it is dated {stated}, outside the period that you gave for {authority.name}"
    except Unproven, KeyboardInterrupt, SystemExit:
        raise
    except BaseException:  # on odd input the library's Rust panics, which is no Exception
        raise Unproven("it is not in a form that rfc3161-client can check") from None
    raise Unproven(problem)


def _require_named_certificate(reply: Reply, response: Any) -> None:
    """Raise Unproven unless the signed attributes name the certificate that will be used.

    rfc3161-client picks that certificate by an unsigned member, which anyone could change.
    """

    (signer,) = response.signed_data.signer_infos
    picked = [
        der
        for der in reply.certificates
        if (certificate := load_der_x509_certificate(der)).issuer == signer.issuer
        and certificate.serial_number == signer.serial_number
    ]
    if not picked:
        raise Unproven("it lacks its signer's certificate, which a request has to ask for")
    if not all(reply.names_as_signer(der) for der in picked):
        raise Unproven("its signature does not name the certificate that comes with it")


def _is_signed_under(authority: Authority, response: Any, digest: bytes) -> bool:
    verifier = VerifierBuilder(roots=load_pem_x509_certificates(authority.roots)).build()
    try:
        return verifier.verify(response, digest)
    except VerificationError:
        return False


def _latest_time(reply: Reply, response: Any) -> str:
    """Return the stated time plus its stated inaccuracy, rounded up to a second."""
    info, seconds = response.tst_info, reply.fraction_of_second()
    if error := info.accuracy:
        seconds += (error.seconds or 0) + Fraction(error.millis or 0, 10**3)
        seconds += Fraction(error.micros or 0, 10**6)
    moment = info.gen_time.replace(microsecond=0) + timedelta(seconds=ceil(seconds))
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"
