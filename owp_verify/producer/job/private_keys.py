"""Reading private key files, and choosing how each kind of key signs.

Every hook call loads one, so the usual kind is read without importing `cryptography`.
"""

import os
import re
from binascii import a2b_base64
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
lazy from getpass import getpass

lazy from cryptography.exceptions import UnsupportedAlgorithm
lazy from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
lazy from cryptography.hazmat.primitives.serialization import (
    Encoding,
    PublicFormat,
    load_pem_private_key,
    load_ssh_private_key,
)

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.signatures.ed25519 import KEY_BYTES
from bundle_format.signatures.signing import Signer
lazy from bundle_format.signatures.public_keys import resolve_key
lazy from bundle_format.signatures.ssh import public_half
lazy from owp_verify.producer.job.ssh_signer import SshSigner, agent_keys, has_terminal

PASSPHRASE_VARIABLE = "OWP_PASSPHRASE"
_KEY_FILE_BYTES = 64 * 1024
_PRIVATE = b"PRIVATE KEY"
# RFC 8410: an Ed25519 key in PKCS #8 is sixteen fixed bytes, then its seed.
_PLAIN_PEM = re.compile(
    rb"-----BEGIN PRIVATE KEY-----\s+(MC4CAQAwBQYDK2VwBCIEI[A-P][A-Za-z0-9+/]{42})\s+-----END"
)
_OPENSSH_BODY = re.compile(rb"BEGIN OPENSSH PRIVATE KEY-----([A-Za-z0-9+/=\s]*)")


def load_signer(path: PathName, passphrase: str | None = None) -> Signer:
    """Load a private key in PEM or OpenSSH form, or a public key that ssh-agent holds.

    A plain Ed25519 private key can sign in any role. Any other key signs through `ssh-keygen`, and
    only for a Maintainer, Verifier or Acceptor. A passphrase that is needed and not given comes
    from OWP_PASSPHRASE, or else from the terminal; with neither, ssh-agent has to hold the key.
    """
    content = _read(path)
    if plain := _PLAIN_PEM.search(content):
        return Signer(a2b_base64(plain[1])[16:])
    if _PRIVATE not in content:
        return _signer_of_public_key(Path(path), passphrase)
    passphrase = passphrase or os.environ.get(PASSPHRASE_VARIABLE) or None
    if openssh := _openssh_header(content, path):
        return _openssh_signer(content, Path(path), passphrase, *openssh)
    key, passphrase = _decrypted(load_pem_private_key, content, path, passphrase)
    if isinstance(key, Ed25519PrivateKey):
        return Signer(key.private_bytes_raw())
    return SshSigner(_public_key_of_pem(key, path), Path(path), passphrase)


def public_key_of(path: PathName, *, may_ask: bool = True) -> bytes:
    """Return the public key of a key file, private or public.

    Only an encrypted PEM key with no .pub file beside it needs its passphrase for this.
    """
    content = _read(path)
    if _PRIVATE not in content:
        return public_key_in(os.path.abspath(path))
    if openssh := _openssh_header(content, path):
        return openssh[0]
    if is_encrypted(path) and (os.path.isfile(f"{path}.pub") or not may_ask):
        return public_key_in(os.path.abspath(f"{path}.pub"))
    return load_signer(path).public_key


def public_key_in(given: PathName, folder: Path = Path()) -> bytes:
    """Return the public key that `given` spells out or names a file of. A key id is not enough."""
    _, public_key = resolve_key(os.fspath(given), folder)
    if public_key is None:
        raise UsageError(f"{given} is only a key id; give the public key itself")
    return public_key


def is_private_key(path: PathName) -> bool:
    """Whether a file holds a private key."""
    return _PRIVATE in _read(path)


def is_encrypted(path: PathName) -> bool:
    """Whether a file holds a private key that needs a passphrase."""
    content = _read(path)
    openssh = _openssh_header(content, path)
    return openssh[1] if openssh else _PRIVATE in content and b"ENCRYPTED" in content


def key_path(keys: PathName, party: str) -> Path:
    """The path of a party's private key in a key folder."""
    return Path(keys, f"{party}.key")


def has_key(keys: PathName, party: str) -> bool:
    """Whether a party can sign here: the folder has its private key, or ssh-agent holds that."""
    return os.path.lexists(key_path(keys, party)) or _agent_holds_any([Path(keys, f"{party}.pub")])


def party_signer(keys: PathName, party: str, key_id: str) -> Signer:
    """Load a party's key from a key folder. It must be the key that the work order names."""
    path = key_path(keys, party)
    if not os.path.lexists(path) and has_key(keys, party):
        path = path.with_suffix(".pub")
    signer = load_signer(path)
    if signer.key_id != key_id:
        raise UsageError(f"{path} is not the key that the work order names for {party}, {key_id}")
    return signer


def key_places(keys: PathName) -> list[Path]:
    """List the key folder and each key file. An adopted key is a link to a file elsewhere."""
    return [Path(keys), *Path(keys).glob("*.key")]


def environment_without_keys(keys: PathName | None) -> dict[str, str]:
    """Return the environment for a program that must not sign.

    It lacks every variable that points to a key, holds one, or holds the passphrase. If
    ssh-agent signs for a party, it lacks the agent's socket too.
    """
    places = [] if keys is None else key_places(keys)
    real_places = set(map(os.path.realpath, places))
    # A CI job often gets its key in a variable, and writes the file from that.
    files = [place for place in places if place.is_file() and os.access(place, os.R_OK)]
    contents = [_without_blanks(key) for key in map(Path.read_bytes, files) if _PRIVATE in key]
    socket = os.environ.get("SSH_AUTH_SOCK")
    if keys and socket and _agent_holds_any([Path(keys), *Path(keys).glob("*.pub")]):
        real_places.add(os.path.realpath(socket))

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
    if not has_terminal():
        raise UsageError(f"{prompt} is needed; set {PASSPHRASE_VARIABLE}, or use a terminal")
    return getpass(f"{prompt}: ")


def _read(path: PathName) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(_KEY_FILE_BYTES)
    except OSError as error:
        raise UsageError(f"cannot read the private key {path}: {error.strerror}") from None


def _agent_holds_any(key_files: Iterable[Path]) -> bool:
    """Whether ssh-agent holds the key of any of these files. What is no key file is skipped."""
    public_keys = set()
    for path in filter(Path.is_file, key_files):
        with suppress(UsageError):
            public_keys.add(public_key_of(path, may_ask=False))
    return bool(public_keys) and not public_keys.isdisjoint(agent_keys())


def _signer_of_public_key(path: Path, passphrase: str | None) -> Signer:
    """Sign through ssh-agent, or else with the private key beside the .pub file, as git does."""
    try:
        public_key = public_key_in(path.absolute())
    except UsageError as error:
        raise UsageError(f"{path} holds no private key in PEM or OpenSSH form ({error})") from None
    if public_key in agent_keys():
        return SshSigner(public_key)
    private = path.resolve().with_suffix("")
    if path.resolve().suffix == ".pub" and private.is_file() and is_private_key(private):
        signer = load_signer(private, passphrase)
        if signer.public_key == public_key:
            return signer
    raise UsageError(
        f"{path} holds no private key, and ssh-agent does not hold the one for it; "
        "run `ssh-add`, or give the private key"
    )


def _openssh_header(content: bytes, path: PathName) -> tuple[bytes, bool] | None:
    """For a private key in OpenSSH's form, its public key and whether it is encrypted."""
    try:
        body = _OPENSSH_BODY.search(content)
        return public_half(a2b_base64(body[1])) if body else None
    except ValueError as error:
        raise UsageError(f"the private key {path} cannot be used: {error}") from None


def _openssh_signer(
    content: bytes, path: Path, passphrase: str | None, public_key: bytes, encrypted: bool
) -> Signer:
    if encrypted and not (passphrase or has_terminal()):
        if public_key in agent_keys():
            return SshSigner(public_key)
        raise UsageError(
            f"the passphrase of {path} is needed; "
            f"set {PASSPHRASE_VARIABLE}, use a terminal, or add the key to ssh-agent"
        )
    if len(public_key) == KEY_BYTES:
        # OpenSSH knows a cipher that `cryptography` does not, chacha20-poly1305.
        with suppress(_Unsupported):
            key, _ = _decrypted(load_ssh_private_key, content, path, passphrase)
            return Signer(key.private_bytes_raw())
    return SshSigner(public_key, path, passphrase if encrypted else None)


class _Unsupported(UsageError):
    """A private key's type or cipher is one that `cryptography` cannot read."""


def _decrypted(
    load: Callable[[bytes, bytes | None], Any],
    content: bytes,
    path: PathName,
    passphrase: str | None,
) -> tuple[Any, str | None]:
    """Read a private key with `cryptography`. Also returns the passphrase, if it needed one."""
    try:
        try:
            return load(content, None), None
        except TypeError:
            passphrase = passphrase or ask_passphrase(f"The passphrase of {path}")
        except ValueError:
            raise UsageError(f"{path} holds no private key in PEM or OpenSSH form") from None
        try:
            return load(content, os.fsencode(passphrase)), passphrase
        except TypeError, ValueError:
            raise UsageError(f"the passphrase does not open {path}") from None
    except UnsupportedAlgorithm as error:
        raise _Unsupported(f"cannot open the private key {path}: {error}") from None


def _public_key_of_pem(key: Any, path: PathName) -> bytes:
    pem = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    try:
        return public_key_in(pem.decode())
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
