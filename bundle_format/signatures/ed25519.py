"""Ed25519 as libsodium verifies it. It is faster than OpenSSL, and refuses weak keys."""

from nacl.bindings import crypto_core_ed25519_is_valid_point, crypto_sign_open
from nacl.exceptions import BadSignatureError

KEY_BYTES = 32
SIGNATURE_BYTES = 64

_FIELD = 2**255 - 19
_ORDER_EIGHT_Y = 0x7A03AC9277FDC74EC6CC392CFA53202A0F67100D760B3CBA4FD84D3D706A17C7
_SMALL_ORDER_YS = (0, 1, _FIELD - 1, _ORDER_EIGHT_Y, _FIELD - _ORDER_EIGHT_Y)


def is_weak_ed25519(public_key: bytes) -> bool:
    """Whether a key is non-canonical or of small order. Anyone could sign for such a key."""
    y = int.from_bytes(public_key, "little") & (2**255 - 1)
    return y >= _FIELD or y in _SMALL_ORDER_YS


def is_prime_order_point(public_key: bytes) -> bool:
    """A stricter test than `is_weak_ed25519`, which costs as much as verifying a signature."""
    return crypto_core_ed25519_is_valid_point(public_key)


def verify_signature(signature_and_message: bytes, public_key: bytes) -> bool:
    """Whether the first 64 bytes are this key's signature of the rest."""
    try:
        crypto_sign_open(signature_and_message, public_key)
    except BadSignatureError:
        return False
    return True
