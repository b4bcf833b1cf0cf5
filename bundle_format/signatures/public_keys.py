"""Reading a public key as people hand it over: as a key id, base64url, PEM or OpenSSH."""

import os
import re
from base64 import b64encode
from collections.abc import Callable

lazy from cryptography.exceptions import UnsupportedAlgorithm
lazy from cryptography.hazmat.primitives import serialization

from bundle_format.errors import UsageError
from bundle_format.signatures.dsse import from_base64
from bundle_format.signatures.signing import is_sound_key, key_id
lazy from bundle_format.signatures.ssh import from_ssh_encoding, to_ssh_encoding, type_of

# Returns the content of the file at a path. Raises OSError or UsageError.
type ReadFile = Callable[[str], bytes]

_KEY_ID = re.compile("(?:ed25519|ssh):[0-9a-f]{64}", re.IGNORECASE)
_BASE64 = re.compile("[A-Za-z0-9_+/-]{43}=?")
_SSH_BASE64 = re.compile("AAAA[A-Za-z0-9_+/-]{60,}={0,2}")  # an SSH key without its type in front
# By RFC 8410, an Ed25519 key in PEM is its base64 in a fixed frame. Matching that frame avoids
# importing a parser, which would make a short run a fifth slower.
_PEM = re.compile(
    r"-----BEGIN PUBLIC KEY-----\s+MCowBQYDK2VwAyEA([A-Za-z0-9+/]{43}=)\s+-----END PUBLIC KEY-----"
)
_OPENSSH = re.compile(r"(?:^|\s)((?:ssh|ecdsa|sk)-\S+)\s+(AAAA\S+)")
_FILE_BYTES = 1 << 20
_FORMS = "a PEM or OpenSSH file, a base64url public key, or an ed25519:<hex> or ssh:<hex> key id"


def resolve_key(given: str, folder: str | os.PathLike[str] = "") -> tuple[str, bytes | None]:
    """Read the key that `given` spells out, or whose file it names. A path starts at `folder`.

    Returns the key's id and the key. The key is None if only its id was given.
    """
    return key_from(given, files_in(folder))


def files_in(folder: str | os.PathLike[str]) -> ReadFile:
    """Return a function that reads key and certificate files, by paths that start at `folder`."""

    def read(path: str) -> bytes:
        with open(os.path.join(folder, os.path.expanduser(path)), "rb") as file:
            return file.read(_FILE_BYTES)

    return read


def key_from(given: str, read_file: ReadFile) -> tuple[str, bytes | None]:
    """As `resolve_key`, with the caller's own way to read a file."""
    text, source = _key_text(given, read_file)
    if _KEY_ID.fullmatch(text):
        return text.lower(), None
    public_key = _parse(text, source)
    return key_id(public_key), public_key


def key_text(public_key: bytes) -> str:
    """Spell a key as in OpenSSH's .pub files. `resolve_key` and `ssh-keygen` both read this."""
    return f"{type_of(public_key)} {b64encode(to_ssh_encoding(public_key)).decode()}"


def _key_text(given: str, read_file: ReadFile) -> tuple[str, str]:
    """Return the key's text, and what to call its source in a message."""
    text = given.strip()
    if not text:
        raise UsageError(f"a key is empty; give {_FORMS}")
    # A spelled-out key is never read as a file's name, since anyone could have planted that file.
    if _KEY_ID.fullmatch(text) or "-----BEGIN" in text or _OPENSSH.search(text):
        return text, "the key given"
    if _SSH_BASE64.fullmatch(text) or (
        _BASE64.fullmatch(text) and ("/" not in text or text.endswith("="))
    ):
        return text, "the key given"
    try:
        return read_file(given).decode("utf-8-sig").strip(), given
    except UnicodeDecodeError:
        raise UsageError(f"{given} is not UTF-8 text; save the key as UTF-8") from None
    except (OSError, ValueError, UsageError) as error:
        # What is neither a key nor a file may be a secret that was pasted by mistake.
        if re.fullmatch("[A-Za-z0-9_+=-]{32,}", text):
            shown = "the key given"
        elif isinstance(error, UsageError):
            raise
        else:
            shown = getattr(error, "filename", None) or given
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
    try:
        if _BASE64.fullmatch(text):
            public_key = from_base64(text, either_alphabet=True)
        elif _SSH_BASE64.fullmatch(text):
            public_key = from_ssh_encoding(from_base64(text.rstrip("="), either_alphabet=True))
        else:
            public_key = _parse_openssh(text if _OPENSSH.search(text) else _converted(text, source))
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"{source} cannot be used: {error}") from None
    if not is_sound_key(public_key):
        raise UsageError(f"{source} is a weak or invalid Ed25519 key, which proves nothing")
    return public_key


def _parse_openssh(line: str) -> bytes:
    found = _OPENSSH.search(line)
    assert found
    if "cert-authority" in line[: found.start()]:
        raise ValueError("it is the key of a certificate authority; give each person's own key")
    try:
        encoded = from_base64(found[2])
    except ValueError:
        raise ValueError("its base64 is damaged; copy the whole line again") from None
    public_key = from_ssh_encoding(encoded)
    if type_of(public_key) != found[1]:
        raise ValueError(f"it is a key of type {type_of(public_key)}, with another type in front")
    return public_key


def _converted(pem: str, source: str) -> str:
    """Turn a public key in PEM into OpenSSH's form."""
    try:
        key = serialization.load_pem_public_key(pem.encode())
    except ValueError, UnsupportedAlgorithm:
        advice = f"give {_FORMS}"
        if "[[keys]]" in pem or "[[people]]" in pem:
            advice = "pass a trust file with --trust"
        elif "BEGIN SSH2 PUBLIC KEY" in pem:
            advice = "`ssh-keygen -i -f FILE` converts this form to OpenSSH's"
        raise UsageError(f"{source} holds no public key; {advice}") from None
    try:
        form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        return key.public_bytes(*form).decode()
    except ValueError, UnsupportedAlgorithm:
        kind = type(key).__name__.removesuffix("PublicKey")
        raise ValueError(f"it is a kind of {kind} key that cannot sign records") from None
