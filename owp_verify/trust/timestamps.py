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
from owp_verify.trust import timestamp_reply
from owp_verify.trust.keys import Authority
from owp_verify.verdict import TIMESTAMP_ROLE, Timestamp

MOST_TIMESTAMPS = 32
REPLY_BYTES = 256 * 1024
INSTALL = "pip install 'owp-verify[timestamps]'"
TOO_LARGE = "it is too large to be an RFC 3161 reply"


class Unproven(Exception):
    """A reply proves no time. The message says why."""


def stamped_form(manifest: Manifest) -> bytes:
    """What a timestamp is over: the manifest that the bundle has without its timestamps."""
    parts = [part for part in manifest.parts if part.role != TIMESTAMP_ROLE]
    return encode(structs.replace(manifest, parts=parts))


def stamped_digest(manifest: Manifest) -> bytes:
    return sha256(stamped_form(manifest)).digest()


def check(bundle: Bundle, context: Context, authorities: Sequence[Authority]) -> list[Timestamp]:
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
    """The SHA-256 that a reply is about.

    Read without the optional library and without any root: were either needed to refute a
    misplaced timestamp, taking it away would turn REFUTED into VERIFIED.
    """
    try:
        digest = timestamp_reply.sha256_imprint(reply)
    except IndexError, ValueError:
        raise Unproven("it is no RFC 3161 reply that grants a timestamp") from None
    if digest is None:
        raise Unproven("it is not over a SHA-256 digest")
    return digest


def proven(reply: bytes, digest: bytes, authorities: Sequence[Authority]) -> Timestamp:
    """The time that a reply proves for a digest. Certificates are judged at that time."""
    if not authorities:
        raise Unproven("your trust file names no timestamp authority")
    try:
        from rfc3161_client import decode_timestamp_response
    except ImportError:
        raise Unproven(f"checking it needs {INSTALL}") from None
    try:
        if not timestamp_reply.is_granted(reply):
            raise Unproven("its status is not `granted`")
        response = decode_timestamp_response(timestamp_reply.with_sorted_certificates(reply))
        _require_named_certificate(reply, response)
        for authority in authorities:
            if _vouches(authority, response, digest):
                return Timestamp(existed_by=_latest_time(reply, response), authority=authority.name)
    except Unproven, KeyboardInterrupt, SystemExit:
        raise
    except BaseException:  # on odd input the library's Rust panics, which is no Exception
        raise Unproven("it is not in a form that rfc3161-client can check") from None
    raise Unproven("its signature does not lead to a root in your trust file")


def _require_named_certificate(reply: bytes, response: Any) -> None:
    """The signature is checked under a certificate that only an unsigned member picks."""

    (signer,) = response.signed_data.signer_infos
    picked = [
        der
        for der in timestamp_reply.certificates(reply)
        if (certificate := load_der_x509_certificate(der)).issuer == signer.issuer
        and certificate.serial_number == signer.serial_number
    ]
    if not picked:
        raise Unproven("it lacks its signer's certificate, which a request has to ask for")
    if not all(timestamp_reply.names_as_signer(reply, der) for der in picked):
        raise Unproven("its signature does not name the certificate that comes with it")


def _vouches(authority: Authority, response: Any, digest: bytes) -> bool:

    verifier = VerifierBuilder(roots=load_pem_x509_certificates(authority.roots)).build()
    try:
        return verifier.verify(response, digest)
    except VerificationError:
        return False


def _latest_time(reply: bytes, response: Any) -> str:
    """The stated time plus its stated inaccuracy, rounded up to a second."""
    info, later = response.tst_info, timestamp_reply.fraction_of_second(reply)
    if error := info.accuracy:
        later += (error.seconds or 0) + Fraction(error.millis or 0, 10**3)
        later += Fraction(error.micros or 0, 10**6)
    moment = info.gen_time.replace(microsecond=0) + timedelta(seconds=ceil(later))
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"
