"""Signed records: their members, the message that a signature covers, and signing one. SPEC 1."""

from hashlib import sha256
from typing import Any, Literal, TypedDict

from msgspec import Struct
from nacl.bindings import (
    crypto_sign,
    crypto_sign_seed_keypair,
)

from bundle_format.signatures.ed25519 import (
    KEY_BYTES,
    SIGNATURE_BYTES,
    is_prime_order_point,
    is_weak_ed25519,
    verify_signature,
)
from bundle_format.strict_json import encode
from bundle_format.values import (
    KnownDigest,
    KnownKeyId,
    Positive,
    Signature,
    Time,
    Wire,
    from_base64url,
    to_base64url,
)
lazy from bundle_format.signatures.ssh import is_usable_key, verify_ssh_signature

SSH_ALGORITHM = "sshsig"


class Signed(Wire, kw_only=True):
    """The members that every signed record has."""

    digest: KnownDigest
    signature: Signature
    signature_alg: Literal["Ed25519"]
    signer_key_id: KnownKeyId

    def domain(self) -> str:
        """What kind of record this is. A signature is valid for one domain only."""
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
    """The id of an Ed25519 key's 32 bytes, or of another key's SSH encoding."""
    kind = "ed25519" if len(public_key) == KEY_BYTES else "ssh"
    return f"{kind}:{sha256(public_key).hexdigest()}"


def is_weak_key(public_key: bytes) -> bool:
    """Whether a key is malformed, or so weak that someone else could sign for it."""
    if len(public_key) == KEY_BYTES:
        return is_weak_ed25519(public_key)
    return not is_usable_key(public_key)


def is_sound_key(public_key: bytes) -> bool:
    """A stricter and slower test than `is_weak_key`, which every generated key passes."""
    if len(public_key) == KEY_BYTES:
        return is_prime_order_point(public_key)
    return is_usable_key(public_key)


class SignatureCheck(Struct, array_like=True, gc=False):
    """One signature to verify, now or on a worker. The result is computed once."""

    signature_and_message: bytes
    public_key: bytes
    result: bool | None = None

    def is_valid(self) -> bool:
        """Verify the signature, unless a worker has done so."""
        if self.result is None:
            self.result = verify_signature(self.signature_and_message, self.public_key)
        return self.result


def prepare_check(
    record: Signed, signed_bytes: bytes, domain: str, public_key: bytes
) -> SignatureCheck:
    """The check of a record's signature. An SSH signature is rare, and is verified at once."""
    signature = from_base64url(record.signature)
    if record.signature_alg != "Ed25519":
        return SignatureCheck(
            b"", b"", verify_ssh_signature(signature, domain, signed_bytes, public_key)
        )
    if (len(signature), len(public_key)) != (SIGNATURE_BYTES, KEY_BYTES):
        return SignatureCheck(b"", b"", False)
    return SignatureCheck(signature + signed_bytes, public_key)


def message(domain: str, payload: bytes) -> bytes:
    """The bytes to sign for a record, given its canonical form without digest and signature."""
    return b'{"domain":"%b","payload":%b}' % (domain.encode(), payload)


def message_of(record: Signed, canonical: bytes, domain: str) -> bytes:
    """The bytes that a record's signature covers, cut from its canonical form.

    A nested record could repeat the digest or signature, and be cut instead. The outer member
    would then stay in the message, and no valid message contains its own digest or signature.
    """
    head, _, rest = canonical.partition(b'"digest":"%b",' % record.digest.encode())
    middle, _, tail = rest.rpartition(b'"signature":"%b",' % record.signature.encode())
    return message(domain, b"".join((head, middle, tail)))


class Unsigned(TypedDict):
    """The members of `Signed`, for a record that is still to be signed."""

    digest: str
    signature: str
    signature_alg: Any
    signer_key_id: str


class Draft(Struct, gc=False):
    """A record's canonical form, around the place for its signature."""

    front: bytes
    back: bytes
    signed_bytes: bytes

    @classmethod
    def of(cls, record: Signed) -> Draft:
        """Encode a record for signing, and fill in its digest."""
        record.digest = record.signature = ""
        head, _, rest = encode(record).partition(b'"digest":"",')
        middle, _, tail = rest.partition(b'"signature":"",')
        signed_bytes = message(record.domain(), b"".join((head, middle, tail)))
        record.digest = sha256(signed_bytes).hexdigest()
        return cls(
            b'%b"digest":"%b",%b' % (head, record.digest.encode(), middle), tail, signed_bytes
        )

    def line(self, signature: bytes) -> bytes:
        """The record's canonical form with this signature."""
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
        """The plain Ed25519 signature of these bytes."""
        return crypto_sign(signed_bytes, self._secret)[:SIGNATURE_BYTES]

    def sign(self, record: Signed) -> bytes:
        """Fill in the record's digest and signature, and return its canonical form."""
        return self.finish(record, Draft.of(record))

    def finish(self, record: Signed, draft: Draft) -> bytes:
        """As `sign`, for a record whose draft has been made."""
        signature = self.signature(draft.signed_bytes)
        record.signature = to_base64url(signature)
        return draft.line(signature)
