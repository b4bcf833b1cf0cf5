"""SSH public keys and SSH signatures, as OpenSSH's PROTOCOL.sshsig and PROTOCOL.u2f define them.

An Ed25519 key is always handled as its 32 bytes, so that it has one id in every spelling. Any
other key is handled as its SSH encoding, which is never 32 bytes long.
"""

import hashlib
from typing import NamedTuple

lazy from cryptography.exceptions import InvalidSignature
lazy from cryptography.hazmat.primitives import hashes
lazy from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils

from bundle_format.signatures.ed25519 import (
    KEY_BYTES,
    SIGNATURE_BYTES,
    is_weak_ed25519,
    verify_signature,
)

ED25519 = b"ssh-ed25519"
_RSA = b"ssh-rsa"
_FIDO_ED25519 = b"sk-ssh-ed25519@openssh.com"
_FIDO_ECDSA = b"sk-ecdsa-sha2-nistp256@openssh.com"
# Each ECDSA key type with its curve's name in SSH and in `cryptography`, and its hash. RFC 5656.
_ECDSA = {
    b"ecdsa-sha2-nistp256": (b"nistp256", "SECP256R1", "SHA256"),
    b"ecdsa-sha2-nistp384": (b"nistp384", "SECP384R1", "SHA384"),
    b"ecdsa-sha2-nistp521": (b"nistp521", "SECP521R1", "SHA512"),
    _FIDO_ECDSA: (b"nistp256", "SECP256R1", "SHA256"),
}
_RSA_HASHES = {b"rsa-sha2-256": "SHA256", b"rsa-sha2-512": "SHA512"}  # `ssh-rsa` is SHA-1
_RSA_BITS = range(2048, 16385)
_MAGIC = b"SSHSIG"
_PRIVATE_MAGIC = b"openssh-key-v1\0"
_VERSION = b"\0\0\0\1"
_USER_PRESENT = 0x01


class SshSignature(NamedTuple):
    """The fields of an SSHSIG blob."""

    public_key: bytes  # in its SSH encoding
    namespace: bytes
    hash_name: bytes
    algorithm: bytes
    signature: bytes
    fido_state: bytes  # a flags byte and a counter for a FIDO key; empty for any other

    @property
    def was_touched(self) -> bool | None:
        """Whether a person touched the FIDO key for this signature. None for other keys."""
        return bool(self.fido_state[0] & _USER_PRESENT) if self.fido_state else None


class _Key(NamedTuple):
    kind: bytes
    verifier: bytes | ec.EllipticCurvePublicKey | rsa.RSAPublicKey
    application: bytes | None = None  # of a FIDO key


def ssh_strings(*values: bytes) -> bytes:
    """Encode values as SSH does: each after its length in four bytes."""
    return b"".join(len(value).to_bytes(4) + value for value in values)


def from_ssh_encoding(encoded: bytes) -> bytes:
    """The public key that an SSH encoding stands for. Raises ValueError, with the cause, for a
    key that is malformed, weak or of a type that cannot sign records."""
    key = _parse_key(encoded)
    return key.verifier if key.kind == ED25519 and isinstance(key.verifier, bytes) else encoded


def to_ssh_encoding(public_key: bytes) -> bytes:
    """A public key as SSH encodes it."""
    return ssh_strings(ED25519, public_key) if len(public_key) == KEY_BYTES else public_key


def type_of(public_key: bytes) -> str:
    """A key's type as OpenSSH names it, such as `ssh-ed25519`."""
    return _strings(to_ssh_encoding(public_key), 1)[0][0].decode()


def public_half(private_key: bytes) -> tuple[bytes, bool]:
    """The public key in an OpenSSH private key, and whether the private part is encrypted.

    `private_key` is the file's decoded base64, as PROTOCOL.key defines it. No passphrase is needed.
    Raises ValueError as `from_ssh_encoding` does.
    """
    (cipher, _, _), rest = _strings(private_key.removeprefix(_PRIVATE_MAGIC), 3)
    if not private_key.startswith(_PRIVATE_MAGIC) or rest[:4] != (1).to_bytes(4):
        raise ValueError("it does not hold exactly one key")
    return from_ssh_encoding(_strings(rest[4:], 1)[0][0]), cipher != b"none"


def is_usable_key(public_key: bytes) -> bool:
    """Whether a key is strong enough to sign records, and is in its one legal form."""
    if len(public_key) == KEY_BYTES:
        return not is_weak_ed25519(public_key)
    try:
        return from_ssh_encoding(public_key) == public_key
    except ValueError:
        return False


def parse_signature(blob: bytes) -> SshSignature:
    """Split an SSHSIG blob into its fields. Raises ValueError for anything else."""
    if not blob.startswith(_MAGIC + _VERSION):
        raise ValueError("it is not an SSH signature of version 1")
    (key, namespace, reserved, hash_name, inner), rest = _strings(blob[10:], 5)
    (algorithm, signature), fido_state = _strings(inner, 2)
    # OpenSSH writes nothing into `reserved`, and does not sign it, so anyone could put data there.
    if rest or reserved or len(fido_state) != (5 if algorithm.startswith(b"sk-") else 0):
        raise ValueError("it has data that an SSH signature does not have")
    return SshSignature(key, namespace, hash_name, algorithm, signature, fido_state)


def verify_ssh_signature(blob: bytes, namespace: str, message: bytes, public_key: bytes) -> bool:
    """Whether `blob` is a valid signature of `message` by this key, made for this namespace."""
    try:
        found = parse_signature(blob)
        if (found.public_key, found.namespace) != (to_ssh_encoding(public_key), namespace.encode()):
            return False
        if found.hash_name not in (b"sha256", b"sha512"):
            return False
        message_hash = hashlib.new(found.hash_name.decode(), message).digest()
        signed = _MAGIC + ssh_strings(found.namespace, b"", found.hash_name, message_hash)
        return _is_valid(_parse_key(found.public_key), found, signed)
    except ValueError:
        return False


def _is_valid(key: _Key, found: SshSignature, signed: bytes) -> bool:
    if found.algorithm not in (_RSA_HASHES if key.kind == _RSA else (key.kind,)):
        return False
    if key.application is not None:
        hashed = (hashlib.sha256(one).digest() for one in (key.application, signed))
        signed = found.fido_state.join(hashed)
    verifier, signature = key.verifier, found.signature
    if isinstance(verifier, bytes):
        return len(signature) == SIGNATURE_BYTES and verify_signature(signature + signed, verifier)
    try:
        if isinstance(verifier, rsa.RSAPublicKey):
            # Some signers drop leading zeros, which RFC 8332 lets a verifier put back.
            signature = signature.rjust((verifier.key_size + 7) // 8, b"\0")
            hash_type = getattr(hashes, _RSA_HASHES[found.algorithm])
            verifier.verify(signature, signed, padding.PKCS1v15(), hash_type())
        else:
            r, s = map(_integer, _all_strings(signature, 2))
            algorithm = ec.ECDSA(getattr(hashes, _ECDSA[key.kind][2])())
            verifier.verify(utils.encode_dss_signature(r, s), signed, algorithm)
    except InvalidSignature:
        return False
    return True


def _parse_key(encoded: bytes) -> _Key:
    (kind,), rest = _strings(encoded, 1)
    is_fido = kind in (_FIDO_ED25519, _FIDO_ECDSA)
    if kind in (ED25519, _FIDO_ED25519):
        point, *application = _all_strings(rest, 1 + is_fido)
        if len(point) != KEY_BYTES or is_weak_ed25519(point):
            raise ValueError("it is a weak or invalid Ed25519 key")
        return _Key(kind, point, *application)
    if kind in _ECDSA:
        curve, point, *application = _all_strings(rest, 2 + is_fido)
        if curve != _ECDSA[kind][0] or point[:1] != b"\4":
            raise ValueError("it is an invalid ECDSA key")
        on_curve = ec.EllipticCurvePublicKey.from_encoded_point(
            getattr(ec, _ECDSA[kind][1])(), point
        )
        return _Key(kind, on_curve, *application)
    if kind == _RSA:
        exponent, modulus = map(_integer, _all_strings(rest, 2))
        if modulus.bit_length() not in _RSA_BITS or not modulus % 2:
            raise ValueError(f"it is an RSA key of {modulus.bit_length()} bits; use 2048 to 16384")
        if exponent.bit_length() > 64:  # a large one would make each signature slow to verify
            raise ValueError("it is an RSA key whose exponent is too large")
        return _Key(kind, rsa.RSAPublicNumbers(exponent, modulus).public_key())
    if b"-cert-" in kind:
        raise ValueError(
            "it is an SSH certificate, whose limits are not checked; give the key itself"
        )
    raise ValueError(
        f"it is a key of type {kind[:40].decode(errors='replace')}, which cannot sign records"
    )


def _strings(data: bytes, count: int) -> tuple[list[bytes], bytes]:
    """The first `count` SSH strings, and the bytes after them."""
    values = []
    for _ in range(count):
        end = 4 + int.from_bytes(data[:4])
        if end > len(data):
            raise ValueError("it is cut short")
        values.append(data[4:end])
        data = data[end:]
    return values, data


def _all_strings(data: bytes, count: int) -> list[bytes]:
    values, rest = _strings(data, count)
    if rest:
        raise ValueError("it has extra data at its end")
    return values


def _integer(mpint: bytes) -> int:
    """A positive SSH integer in its shortest form, so that no key has two spellings."""
    value = int.from_bytes(mpint, signed=True)
    if value <= 0 or len(mpint) != value.bit_length() // 8 + 1:
        raise ValueError("it has a malformed number")
    return value
