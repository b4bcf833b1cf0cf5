"""Ed25519 keys, and the one way in which a record is signed."""

from hashlib import sha256
from typing import Literal, TypedDict

from msgspec import Struct
from nacl.bindings import (
    crypto_core_ed25519_is_valid_point,
    crypto_sign,
    crypto_sign_open,
    crypto_sign_seed_keypair,
)
from nacl.exceptions import BadSignatureError

from bundle_format.strict_json import encode
from bundle_format.values import (
    KnownDigest,
    KnownKeyId,
    Positive,
    Signature,
    Time,
    Wire,
    to_base64url,
)

SIGNATURE_BYTES = 64

_FIELD = 2**255 - 19
_ORDER_EIGHT_Y = 0x7A03AC9277FDC74EC6CC392CFA53202A0F67100D760B3CBA4FD84D3D706A17C7
_SMALL_ORDER_YS = (0, 1, _FIELD - 1, _ORDER_EIGHT_Y, _FIELD - _ORDER_EIGHT_Y)


class Signed(Wire, kw_only=True):
    digest: KnownDigest
    signature: Signature
    signature_alg: Literal["Ed25519"]
    signer_key_id: KnownKeyId

    def domain(self) -> str:
        """What kind of record this is. A signature holds in one domain only."""
        raise NotImplementedError


class Bound(Signed, kw_only=True):
    """A signed record that belongs to one work order."""

    work_order_digest: KnownDigest


class Chained(Bound, kw_only=True):
    """A receipt: one link of a history."""

    sequence: Positive
    previous_receipt_digest: KnownDigest | None
    occurred_at: Time


def key_id(public_key: bytes) -> str:
    return "ed25519:" + sha256(public_key).hexdigest()


def is_weak_key(public_key: bytes) -> bool:
    """Non-canonical, or of small order, so that anyone could sign for it."""
    y = int.from_bytes(public_key, "little") & (2**255 - 1)
    return y >= _FIELD or y in _SMALL_ORDER_YS


def is_sound_key(public_key: bytes) -> bool:
    """A point of prime order, as every generated key is. This costs as much as a signature."""
    return crypto_core_ed25519_is_valid_point(public_key)


def verify_signature(signature_and_message: bytes, public_key: bytes) -> bool:
    try:
        crypto_sign_open(signature_and_message, public_key)
    except BadSignatureError:
        return False
    return True


class SignatureCheck(Struct, array_like=True, gc=False):
    """One signature to verify, now or on a worker. The result is computed once."""

    signature_and_message: bytes
    public_key: bytes
    result: bool | None = None

    def is_valid(self) -> bool:
        if self.result is None:
            self.result = verify_signature(self.signature_and_message, self.public_key)
        return self.result


def message(domain: str, payload: bytes) -> bytes:
    return b'{"domain":"%b","payload":%b}' % (domain.encode(), payload)


def message_of(record: Signed, canonical: bytes, domain: str) -> bytes:
    """The bytes that `record`'s signature covers, cut from its canonical form.

    If a cut hit a nested twin, the outer member would stay in the message, and no message
    holds its own digest or signature.
    """
    head, _, rest = canonical.partition(b'"digest":"%b",' % record.digest.encode())
    middle, _, tail = rest.rpartition(b'"signature":"%b",' % record.signature.encode())
    return message(domain, b"".join((head, middle, tail)))


class Unsigned(TypedDict):
    digest: str
    signature: str
    signature_alg: Literal["Ed25519"]
    signer_key_id: str


class Draft(Struct, gc=False):
    """A record's canonical form, around the place for its signature."""

    front: bytes
    back: bytes
    signed_bytes: bytes

    @classmethod
    def of(cls, record: Signed) -> Draft:
        """Also fills in the record's digest."""
        record.digest = record.signature = ""
        head, _, rest = encode(record).partition(b'"digest":"",')
        middle, _, tail = rest.partition(b'"signature":"",')
        signed_bytes = message(record.domain(), b"".join((head, middle, tail)))
        record.digest = sha256(signed_bytes).hexdigest()
        return cls(
            b'%b"digest":"%b",%b' % (head, record.digest.encode(), middle), tail, signed_bytes
        )

    def line(self, signature: bytes) -> bytes:
        return b'%b"signature":"%b",%b' % (self.front, to_base64url(signature).encode(), self.back)


class Signer:
    """A private key. Build a record with `**signer.unsigned`, then `sign` it."""

    def __init__(self, seed: bytes) -> None:
        self.public_key, self._secret = crypto_sign_seed_keypair(seed)
        self.key_id = key_id(self.public_key)
        self.unsigned = Unsigned(
            digest="", signature="", signature_alg="Ed25519", signer_key_id=self.key_id
        )

    def signature(self, signed_bytes: bytes) -> bytes:
        return crypto_sign(signed_bytes, self._secret)[:SIGNATURE_BYTES]

    def sign(self, record: Signed) -> bytes:
        """Fill in the record's digest and signature, and return its canonical form."""
        return self.finish(record, Draft.of(record))

    def finish(self, record: Signed, draft: Draft) -> bytes:
        """As `sign`, for a record whose draft has been made."""
        signature = self.signature(draft.signed_bytes)
        record.signature = to_base64url(signature)
        return draft.line(signature)
