"""Reading the members of a TimeStampResp (RFC 3161, 2.4.2) that rfc3161-client does not check.

Nothing here verifies a signature. Members that we do not use are declared as `TLV`, any value.
"""

import hashlib
from fractions import Fraction
from typing import Annotated

from cryptography.hazmat import asn1
from cryptography.hazmat.asn1 import TLV, Explicit, Implicit, SetOf
from cryptography.x509 import ObjectIdentifier

_SHA256 = "2.16.840.1.101.3.4.2.1"
# The attributes SigningCertificate and, from RFC 5816, SigningCertificateV2.
_SIGNING_CERTIFICATE = ("1.2.840.113549.1.9.16.2.12", "1.2.840.113549.1.9.16.2.47")
_CERTIFICATE_HASHES = ("sha1", "sha224", "sha256", "sha384", "sha512")
_OCTET_STRING = b"\x04"


@asn1.sequence
class _Attribute:
    type: ObjectIdentifier
    values: SetOf[TLV]


@asn1.sequence
class _SignerInfo:
    version: int
    signer: TLV
    digest_algorithm: TLV
    signed_attributes: Annotated[list[_Attribute] | None, Implicit(0)]
    signature_algorithm: TLV
    signature: bytes
    unsigned_attributes: Annotated[list[TLV] | None, Implicit(1)]


@asn1.sequence
class _Content:
    type: ObjectIdentifier
    tst_info: Annotated[bytes, Explicit(0)]


@asn1.sequence
class _SignedData:
    version: int
    digest_algorithms: TLV
    content: _Content
    certificates: Annotated[list[TLV] | None, Implicit(0)]  # a list, as they may be unsorted
    revocation_lists: Annotated[list[TLV] | None, Implicit(1)]
    signer_infos: SetOf[_SignerInfo]


@asn1.sequence
class _Token:
    type: ObjectIdentifier
    signed_data: Annotated[_SignedData, Explicit(0)]


@asn1.sequence
class _Response:
    status_info: list[TLV]
    token: _Token


@asn1.sequence
class _Imprint:
    algorithm: list[TLV]
    digest: bytes


class Reply:
    """A parsed reply. Raises ValueError for bytes that are not a reply with a timestamp."""

    def __init__(self, der: bytes) -> None:
        response = asn1.decode_der(_Response, der)
        signed_data = response.token.signed_data
        status, *_ = response.status_info
        _version, _policy, imprint, _serial, time, *_ = _members(signed_data.content.tst_info)
        self.is_granted = status.parse(int) == 0
        self.certificates = [asn1.encode_der(one) for one in signed_data.certificates or ()]
        self._der = der
        self._imprint = imprint.parse(_Imprint)
        self._time = bytes(time.data)
        self._signer_infos = signed_data.signer_infos.as_list()

    def sha256_imprint(self) -> bytes | None:
        """Return the digest that was timestamped, or None if it is not a SHA-256."""
        algorithm, *_ = self._imprint.algorithm
        is_sha256 = algorithm.parse(ObjectIdentifier).dotted_string == _SHA256
        return self._imprint.digest if is_sha256 and len(self._imprint.digest) == 32 else None

    def fraction_of_second(self) -> Fraction:
        """Return what follows YYYYMMDDhhmmss in the reply's time, which rfc3161-client drops."""
        return Fraction("0" + self._time[14:-1].decode())

    def with_sorted_certificates(self) -> bytes:
        """Return the reply with its certificates in DER order, which rfc3161-client requires.

        OpenSSL writes the signer's certificate first. The order is not signed.
        """
        as_given, in_order = b"".join(self.certificates), b"".join(sorted(self.certificates))
        return self._der.replace(as_given, in_order, 1)

    def names_as_signer(self, certificate: bytes) -> bool:
        """Whether the signed attributes name this certificate as the signer's (RFC 3161, 2.2)."""
        named = {
            _first_certificate_hash(value)
            for attribute in self._signer_infos[0].signed_attributes or ()
            if attribute.type.dotted_string in _SIGNING_CERTIFICATE
            for value in attribute.values.as_list()
        }
        hashes = {hashlib.new(name, certificate).digest() for name in _CERTIFICATE_HASHES}
        return bool(named) and named <= hashes


def _first_certificate_hash(signing_certificate: TLV) -> bytes:
    """Return the hash in the first ESSCertID, which is that of the signer's certificate."""
    certificate_ids, *_ = _members(asn1.encode_der(signing_certificate))
    first, *_ = _members(asn1.encode_der(certificate_ids))
    members = _members(asn1.encode_der(first))
    return next((bytes(one.data) for one in members if one.tag_bytes == _OCTET_STRING), b"")


def _members(sequence: bytes) -> list[TLV]:
    """Return the members of a DER SEQUENCE, for one whose optional members we do not need."""
    return asn1.decode_der(list[TLV], sequence)
