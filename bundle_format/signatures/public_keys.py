"""Public keys as people hand them over: a key id, base64url, PEM or OpenSSH."""

import os
import re

lazy from cryptography.exceptions import UnsupportedAlgorithm
lazy from cryptography.hazmat.primitives import serialization
lazy from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from bundle_format.errors import UsageError
from bundle_format.signatures.dsse import from_base64
from bundle_format.signatures.signing import is_sound_key, key_id

_KEY_ID = re.compile("ed25519:[0-9a-f]{64}", re.IGNORECASE)
_BASE64 = re.compile("[A-Za-z0-9_+/-]{43}=?")
# By RFC 8410, PEM is the key's base64 in a fixed frame. A parser would add a fifth to a short run.
_PEM = re.compile(
    r"-----BEGIN PUBLIC KEY-----\s+MCowBQYDK2VwAyEA([A-Za-z0-9+/]{43}=)\s+-----END PUBLIC KEY-----"
)
_OPENSSH = re.compile(r"(?:^|\s)((?:ssh|ecdsa|sk)-\S+\s+AAAA\S+)")
_KEY_FILE_BYTES = 64 * 1024
_FORMS = "a PEM or OpenSSH file, a base64url public key, or an ed25519:<hex> key id"


def resolve_key(given: str, folder: str | os.PathLike[str] = "") -> tuple[str, bytes | None]:
    """The key that `given` spells out or names a file of: its id and, unless only that, itself."""
    text, source = _key_text(given, folder)
    if _KEY_ID.fullmatch(text):
        return text.lower(), None
    public_key = _parse(text, source)
    return key_id(public_key), public_key


def _key_text(given: str, folder: str | os.PathLike[str]) -> tuple[str, str]:
    text = given.strip()
    if not text:
        raise UsageError(f"a key is empty; give {_FORMS}")
    # A spelled-out key never yields to a file of that name, which anyone could have planted.
    if _KEY_ID.fullmatch(text) or "-----BEGIN" in text or _OPENSSH.search(text):
        return text, "the key given"
    if _BASE64.fullmatch(text) and ("/" not in text or text.endswith("=")):
        return text, "the key given"
    path = os.path.join(folder, given)
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return file.read(_KEY_FILE_BYTES).decode("utf-8-sig").strip(), path
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save the key as UTF-8") from None
    except (OSError, ValueError) as error:
        # What is neither a key nor a file may be a secret pasted by mistake.
        shown = "the key given" if re.fullmatch("[A-Za-z0-9_+=-]{32,}", text) else path
        reason = getattr(error, "strerror", None) or "not a path"
        raise UsageError(f"cannot read {shown} ({reason}); give {_FORMS}") from None


def _parse(text: str, source: str) -> bytes:
    if "PRIVATE KEY" in text:
        raise UsageError(
            f"{source} is a private key; give its public half "
            "(`openssl pkey -in KEY -pubout`, or the .pub file beside it)"
        )
    if text.count("-----BEGIN") + len(_OPENSSH.findall(text)) > 1:
        raise UsageError(f"{source} holds several keys; give each key by itself")
    if pem := _PEM.fullmatch(text):
        text = pem[1]
    public_key = (
        from_base64(text, either_alphabet=True)
        if _BASE64.fullmatch(text)
        else _parse_armored(text, source)
    )
    if not is_sound_key(public_key):
        raise UsageError(f"{source} is a weak or invalid Ed25519 key, which proves nothing")
    return public_key


def _parse_armored(text: str, source: str) -> bytes:

    key: object
    try:
        if openssh := _OPENSSH.search(text):
            key = serialization.load_ssh_public_key(openssh[1].encode())
        else:
            key = serialization.load_pem_public_key(text.encode())
    except ValueError, UnsupportedAlgorithm:
        advice = "pass a trust file with --trust" if "[[keys]]" in text else f"give {_FORMS}"
        raise UsageError(f"{source} holds no public key; {advice}") from None
    if not isinstance(key, Ed25519PublicKey):
        kind = type(key).__name__.removesuffix("PublicKey")
        raise UsageError(f"{source} is a key of type {kind}; only Ed25519 keys sign this evidence")
    return key.public_bytes_raw()
