"""A folder of keys: <party>.key, <party>.pub, and a trust.toml that lists the public ones."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

lazy from cryptography.hazmat.primitives import serialization as forms
lazy from cryptography.hazmat.primitives.asymmetric.ed25519 import (
    Ed25519PrivateKey,
    Ed25519PublicKey,
)
lazy from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.signatures.ed25519 import KEY_BYTES
from bundle_format.signatures.public_keys import key_text
from bundle_format.values import to_base64url
from owp_verify.producer.job.files import new_file
from owp_verify.producer.job.private_keys import (
    is_private_key,
    key_path,
    key_places,
    load_signer,
    public_key_in,
    public_key_of,
)
from owp_verify.trust.keys import ROLES
lazy from bundle_format.signatures.ssh import type_of
lazy from owp_verify.producer.job.ssh_signer import NEEDS_ED25519, SshSigner
lazy from owp_verify.producer.job.store import is_job

TRUST_FILE = "trust.toml"
_PARTY = re.compile(f"({'|'.join(ROLES)})(?:-[A-Za-z0-9._-]{{1,50}})?")
_PEOPLES_ROLES = ("maintainer", "verifier", "acceptor")  # these can have any SSH key
# An empty file with this suffix marks a party from before its key is made until the trust file
# lists it. After a crash or a full disk, the next run finishes the marked parties.
_UNFINISHED = ".unfinished"
_TRUST_HEADER = "# Public keys only. Verify with: owp-verify BUNDLE --trust trust.toml\n"


def make_keys(
    folder: PathName, parties: Sequence[str] = (), passphrase: str | None = None
) -> list[str]:
    """Make a key for each party; by default, for each role that has none. Returns their names.

    A party is named after its role, with any suffix: `acceptor`, `developer-2`, `verifier-ci`.
    """
    folder = Path(folder)
    resumed = _finish_marked(folder, passphrase)
    present = {role_of(name) for name in _parties_in(folder, ".key", ".pub")}
    wanted = list(dict.fromkeys(parties)) or [role for role in ROLES if role not in present]
    wanted = [party for party in wanted if party not in resumed]
    if not wanted and not resumed:
        raise UsageError(f"{folder} has a key for every role, and keys are never overwritten")
    _prepare_folder(folder, wanted)
    for party in wanted:
        private, public_key = _new_key(passphrase)
        (folder / f"{party}{_UNFINISHED}").touch()
        with new_file(key_path(folder, party), mode=0o600) as file:
            file.write(private)
        _write_public(folder, party, public_key)
    return resumed + _finish_marked(folder, passphrase)


def adopt_key(folder: PathName, party: str, key_file: PathName) -> None:
    """Use an existing key for a party. A private key is linked to, and never copied.

    With only a public key, the party signs through ssh-agent, or on another machine.
    """
    folder, key_file = Path(folder), Path(key_file)
    is_private, public_key = is_private_key(key_file), public_key_of(key_file)
    if role_of(party) not in _PEOPLES_ROLES:
        _refuse_ssh_signing(party, key_file, public_key, is_private=is_private)
    if party in _finish_marked(folder, None) and public_keys(folder)[party] == public_key:
        return
    _prepare_folder(folder, [party])
    (folder / f"{party}{_UNFINISHED}").touch()
    if is_private:
        key_path(folder, party).symlink_to(key_file.resolve())
    _write_public(folder, party, public_key)
    _finish_marked(folder, None)


def public_keys(folder: PathName) -> dict[str, bytes]:
    """Return the public key of each party in a key folder, in the order of the roles."""
    found = {}
    for party in _parties_in(Path(folder), ".key", ".pub"):
        public = Path(folder, f"{party}.pub")
        found[party] = public_key_of(public if public.exists() else key_path(folder, party))
    return found


def role_of(party: str) -> str:
    """Return the role that a party's name starts with."""
    if not (named := _PARTY.fullmatch(party)):
        roles = ", ".join(ROLES)
        raise UsageError(f"name the party {party!r} after its role ({roles}), as in developer-2")
    return named[1]


def refuse_keys_inside(keys: PathName, place: PathName, what: str) -> None:
    """Raise UsageError if the key folder or a key lies inside `place`, which is called `what`."""
    for path in key_places(keys):
        if path.resolve().is_relative_to(Path(place).resolve()):
            raise UsageError(f"{path} lies inside {what}, {place}; keep private keys outside it")


def _refuse_ssh_signing(party: str, key_file: Path, public_key: bytes, *, is_private: bool) -> None:
    """A Manager, Developer or Sidecar signs in this process, and never through `ssh-keygen`."""
    if len(public_key) != KEY_BYTES:
        kind = type_of(public_key)
        kind = "a FIDO security key" if kind.startswith("sk-") else f"a key of type {kind}"
        raise UsageError(f"{key_file} is {kind}, and a {role_of(party)} {NEEDS_ED25519}")
    if is_private and isinstance(load_signer(key_file), SshSigner):
        raise UsageError(
            f"only OpenSSH can open {key_file}; set OWP_PASSPHRASE, and if its cipher is "
            f"chacha20-poly1305, run `ssh-keygen -p -Z aes256-ctr -f {key_file}`"
        )


def _parties_in(folder: Path, *suffixes: str) -> list[str]:
    names = {path.stem for suffix in suffixes for path in folder.glob(f"*{suffix}")}
    return sorted(filter(_PARTY.fullmatch, names), key=lambda n: (ROLES.index(role_of(n)), n))


def _prepare_folder(folder: Path, parties: Sequence[str]) -> None:
    """Make the key folder. Refuse if a party has a key already, or the folder lies inside a job."""
    for party in parties:
        role_of(party)
        for path in (key_path(folder, party), folder / f"{party}.pub"):
            if os.path.lexists(path):
                raise UsageError(f"{path} exists, and keys are never overwritten")
    for above in filter(is_job, (folder.resolve(), *folder.resolve().parents)):
        refuse_keys_inside(folder, above, "the job folder")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def _new_key(passphrase: str | None) -> tuple[bytes, bytes]:
    """Make an Ed25519 key. Returns the private key's file content, and the public key."""
    key = Ed25519PrivateKey.generate()
    if passphrase:
        # OpenSSH's form stretches a passphrase far more than the library's PKCS #8 does.
        locked = forms.BestAvailableEncryption(os.fsencode(passphrase))
        pem = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, locked)
    else:
        pem = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    return pem, key.public_key().public_bytes_raw()


def _write_public(folder: Path, party: str, public_key: bytes) -> None:
    if len(public_key) == KEY_BYTES:
        key = Ed25519PublicKey.from_public_bytes(public_key)
        content = key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    else:
        content = f"{key_text(public_key)}\n".encode()
    with new_file(folder / f"{party}.pub") as file:
        file.write(content)


def _finish_marked(folder: Path, passphrase: str | None) -> list[str]:
    """Give each marked party that has a key its .pub and its trust entry. Return those parties."""
    marked, finished = _parties_in(folder, _UNFINISHED), []
    for party in marked:
        private, public = key_path(folder, party), folder / f"{party}.pub"
        if private.exists() and not public.exists():
            _write_public(folder, party, load_signer(private, passphrase).public_key)
        if public.exists():
            finished.append(party)
    if finished:
        _extend_trust_file(folder, finished)
    for party in marked:
        (folder / f"{party}{_UNFINISHED}").unlink()
    return finished


def _extend_trust_file(folder: Path, new_parties: Sequence[str]) -> None:
    """Add the new keys to the trust file. An old key is not added again, once it is deleted."""
    path = folder / TRUST_FILE
    content = path.read_bytes() if path.exists() else _TRUST_HEADER.encode()
    for party in new_parties if path.exists() else _parties_in(folder, ".pub"):
        public_key = public_key_in(folder / f"{party}.pub")
        key = to_base64url(public_key) if len(public_key) == KEY_BYTES else key_text(public_key)
        entry = f'role = "{role_of(party)}"\nname = "{party}"\nkey = "{key}"\n'
        if entry.encode() not in content:
            content += f"\n[[keys]]\n{entry}".encode()
    with new_file(path, overwrite=True) as file:
        file.write(content)
