"""Reading private key files.

Every hook call loads one, so the usual kind is read without importing `cryptography`.
"""

import os
import re
import sys
from binascii import a2b_base64
from pathlib import Path
lazy from getpass import getpass

lazy from cryptography.exceptions import UnsupportedAlgorithm
lazy from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
lazy from cryptography.hazmat.primitives.serialization import (
    load_pem_private_key,
    load_ssh_private_key,
)

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.signatures.signing import Signer

PASSPHRASE_VARIABLE = "OWP_PASSPHRASE"
_KEY_FILE_BYTES = 64 * 1024
# RFC 8410: an Ed25519 key in PKCS #8 is sixteen fixed bytes, then its seed.
_PLAIN_PEM = re.compile(
    rb"-----BEGIN PRIVATE KEY-----\s+(MC4CAQAwBQYDK2VwBCIEI[A-P][A-Za-z0-9+/]{42})\s+-----END"
)
# The start of an OpenSSH key names its type, even if the key is encrypted.
_OPENSSH_BODY = re.compile(rb"BEGIN OPENSSH PRIVATE KEY-----((?:(?:\s*[A-Za-z0-9+/]){4}){0,64})")
_FIDO_TYPE = re.compile(rb"sk-(?:ssh-ed25519|ecdsa-sha2-nistp256)")


def load_signer(path: PathName, passphrase: str | None = None) -> Signer:
    """Load an Ed25519 private key in PEM or OpenSSH form.

    A passphrase that is needed and not given comes from OWP_PASSPHRASE, or else from the terminal.
    """
    try:
        with open(path, "rb") as file:
            content = file.read(_KEY_FILE_BYTES)
    except OSError as error:
        raise UsageError(f"cannot read the private key {path}: {error.strerror}") from None
    if plain := _PLAIN_PEM.search(content):
        return Signer(a2b_base64(plain[1])[16:])
    return Signer(_seed(content, path, passphrase))


def key_path(keys: PathName, party: str) -> Path:
    """The path of a party's private key in a key folder."""
    return Path(keys, f"{party}.key")


def party_signer(keys: PathName, party: str, key_id: str) -> Signer:
    """Load a party's key from a key folder. It must be the key that the work order names."""
    signer = load_signer(path := key_path(keys, party))
    if signer.key_id != key_id:
        raise UsageError(f"{path} is not the key that the work order names for {party}, {key_id}")
    return signer


def key_places(keys: PathName) -> list[Path]:
    """List the key folder and each key file. An adopted key is a link to a file elsewhere."""
    return [Path(keys), *Path(keys).glob("*.key")]


def environment_without_keys(keys: PathName | None) -> dict[str, str]:
    """Return the environment for a program that must not sign.

    It lacks every variable that points to a key, holds one, or holds the passphrase.
    """
    places = [] if keys is None else key_places(keys)
    real_places = set(map(os.path.realpath, places))
    # A CI job often gets its key in a variable, and writes the file from that.
    files = [place for place in places if place.is_file() and os.access(place, os.R_OK)]
    contents = [
        _without_blanks(key) for key in map(Path.read_bytes, files) if b"PRIVATE KEY" in key
    ]

    def reveals_keys(value: str) -> bool:
        if value and os.path.realpath(value) in real_places:
            return True
        return any(key in _without_blanks(os.fsencode(value)) for key in contents)

    return {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith("OWP_") or reveals_keys(value))
    }


def _without_blanks(text: bytes) -> bytes:
    return b"".join(text.replace(b"\\n", b"").split())


def ask_passphrase(prompt: str) -> str:
    """Get a passphrase from OWP_PASSPHRASE, or else from the terminal."""
    if given := os.environ.get(PASSPHRASE_VARIABLE):
        return given
    if not (sys.stdin and sys.stdin.isatty()):
        raise UsageError(f"{prompt} is needed; set {PASSPHRASE_VARIABLE}, or use a terminal")

    return getpass(f"{prompt}: ")


def _seed(content: bytes, path: PathName, passphrase: str | None) -> bytes:
    """Read any other form of key with `cryptography`, and return its 32 secret bytes."""

    openssh = _OPENSSH_BODY.search(content)
    if openssh and _FIDO_TYPE.search(a2b_base64(openssh[1])):
        raise UsageError(
            f"{path} is a FIDO security key; only plain Ed25519 keys sign this evidence"
        )
    load = load_ssh_private_key if openssh else load_pem_private_key
    key: object
    try:
        key = load(content, None)
    except TypeError:
        passphrase = passphrase or ask_passphrase(f"The passphrase of {path}")
        try:
            key = load(content, os.fsencode(passphrase))
        except TypeError, ValueError:
            raise UsageError(f"the passphrase does not open {path}") from None
        except UnsupportedAlgorithm as error:
            raise UsageError(f"cannot open {path}: {error}") from None
    except UnsupportedAlgorithm as error:
        advice = (
            f"; if it is the cipher, run `ssh-keygen -p -Z aes256-ctr -f {path}`" if openssh else ""
        )
        raise UsageError(f"cannot open the private key {path}: {error}{advice}") from None
    except ValueError:
        raise UsageError(f"{path} holds no private key in PEM or OpenSSH form") from None
    if not isinstance(key, Ed25519PrivateKey):
        kind = type(key).__name__.removesuffix("PrivateKey")
        raise UsageError(f"{path} is a key of type {kind}; only Ed25519 keys sign this evidence")
    return key.private_bytes_raw()
