"""What is read of a TimeStampResp (RFC 3161, 2.4.2) without rfc3161-client. It checks no signature.

Each function raises IndexError or ValueError for bytes that are no such reply.
"""

import hashlib
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

# Positions that lead through TimeStampResp, ContentInfo and its [0] to the SignedData, and on
# through EncapsulatedContentInfo, its [0] and an OCTET STRING to the TSTInfo.
_STATUS = (0, 0, 0)
_SIGNED_DATA = (0, 1, 1, 0)
_TST_INFO = (*_SIGNED_DATA, 2, 1, 0, 0)
_IMPRINT, _GEN_TIME = (*_TST_INFO, 2), (*_TST_INFO, 4)
_OCTET_STRING, _FIRST_OPTIONAL = 0x04, 0xA0
_SHA256_OID = bytes.fromhex("608648016503040201")
# The attributes SigningCertificate and, by RFC 5816, SigningCertificateV2.
_SIGNING_CERTIFICATE_OIDS = [bytes.fromhex(f"2a864886f70d01091002{end}") for end in ("0c", "2f")]
_CERTIFICATE_HASHES = ("sha1", "sha224", "sha256", "sha384", "sha512")


class _Element(NamedTuple):
    tag: int
    content: bytes
    encoded: bytes


def is_granted(reply: bytes) -> bool:
    return _content_at(reply, *_STATUS) == b"\0"


def sha256_imprint(reply: bytes) -> bytes | None:
    """None if the reply is about another kind of digest."""
    imprint = _content_at(reply, *_IMPRINT)
    algorithm, digest = _content_at(imprint, 0, 0), _content_at(imprint, 1)
    return digest if algorithm == _SHA256_OID and len(digest) == 32 else None


def fraction_of_second(reply: bytes) -> Fraction:
    """What follows YYYYMMDDhhmmss in genTime. rfc3161-client drops it."""
    return Fraction("0" + _content_at(reply, *_GEN_TIME)[14:-1].decode())


def certificates(reply: bytes) -> list[bytes]:
    listed = _tagged(_content_at(reply, *_SIGNED_DATA), _FIRST_OPTIONAL)
    return [certificate.encoded for certificate in _elements(listed)]


def with_sorted_certificates(reply: bytes) -> bytes:
    """Their order is not signed. OpenSSL writes the signer's first; rfc3161-client needs DER's."""
    as_given = certificates(reply)
    return reply.replace(b"".join(as_given), b"".join(sorted(as_given)), 1)


def names_as_signer(reply: bytes, certificate: bytes) -> bool:
    """Whether the signed ESSCertID is this certificate's (2.2). rfc3161-client does not look."""
    *_, signer_infos = _elements(_content_at(reply, *_SIGNED_DATA))
    attributes = _elements(_tagged(_content_at(signer_infos.content, 0), _FIRST_OPTIONAL))
    named = {
        _tagged(_content_at(attribute.content, 1, 0, 0, 0), _OCTET_STRING)
        for attribute in attributes
        if _content_at(attribute.content, 0) in _SIGNING_CERTIFICATE_OIDS
    }
    hashes = {hashlib.new(name, certificate).digest() for name in _CERTIFICATE_HASHES}
    return bool(named) and named <= hashes


def _content_at(der: bytes, *positions: int) -> bytes:
    for position in positions:
        der = list(islice(_elements(der), position + 1))[position].content
    return der


def _tagged(der: bytes, tag: int) -> bytes:
    return next((element.content for element in _elements(der) if element.tag == tag), b"")


def _elements(der: bytes) -> Iterator[_Element]:
    start = 0
    while start < len(der):
        length, at = der[start + 1], start + 2
        if length & 0x80:
            length, at = int.from_bytes(der[at : at + length - 0x80]), at + length - 0x80
        if (end := at + length) > len(der):
            raise ValueError("cut short")
        yield _Element(der[start], der[at:end], der[start:end])
        start = end
