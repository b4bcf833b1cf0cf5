"""Finding the SSH key that the user signs with, so that no command needs an option for it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.signatures.signing import Signer, key_id
from owp_verify.git.throwaway import read_settings
from owp_verify.producer.job.private_keys import (
    is_encrypted,
    is_private_key,
    load_signer,
    public_key_in,
    public_key_of,
)
from owp_verify.producer.job.ssh_signer import SshSigner, agent_keys
from owp_verify.trust.keys import ROLES, Trust

_SET_KEY = "git config user.signingkey ~/.ssh/id_ed25519.pub"
_LITERAL = "key::"


class UserKey(NamedTuple):
    """One of the user's keys. Finding it asks for no passphrase; `signer` may."""

    public_key: bytes
    file: Path | None  # private or public; None if it is known only from ssh-agent or git

    def signer(self) -> Signer:
        """Load the key. If ssh-agent holds it, no passphrase is asked for."""
        if (self.file is None or is_encrypted(self.file)) and self.public_key in agent_keys():
            return SshSigner(self.public_key)
        if self.file is None:
            raise UsageError(f"ssh-agent does not hold {key_id(self.public_key)}; run `ssh-add`")
        return load_signer(self.file)


def find_user_key(repository: PathName, trust: Trust | None, role: str | None = None) -> Signer:
    """Load the key that `locate_user_key` finds."""
    return locate_user_key(repository, trust, role).signer()


def locate_user_key(repository: PathName, trust: Trust | None, role: str | None = None) -> UserKey:
    """Find git's `user.signingkey`, or else whichever of the user's SSH keys `trust` lists.

    Git's key is returned even if it is not listed. The others are those in ssh-agent and in
    ~/.ssh; with `role`, only one that is listed in that role. Without `trust`, the first is taken.
    """
    if configured := _configured_key(Path(repository)):
        return configured
    found = [*(UserKey(key, None) for key in agent_keys()), *_keys_in(Path.home() / ".ssh")]
    if trust is None and found:
        return found[0]
    listed = _names_of_listed(trust, role) if trust else {}
    usable = [key for key in found if key_id(key.public_key) in listed]
    if not usable:
        wanted = f" that the trust file lists{f' as {role}' if role else ''}" if trust else ""
        raise UsageError(
            f"found no SSH key{wanted} in ssh-agent or ~/.ssh; name yours with `{_SET_KEY}`"
        )
    if len(names := {listed[key_id(key.public_key)] for key in usable}) > 1:
        raise UsageError(
            f"you have the keys of {' and '.join(sorted(names))}; choose one with `{_SET_KEY}`"
        )
    return usable[0]


def _names_of_listed(trust: Trust, role: str | None) -> dict[str, str]:
    """The person for each key that counts in `role`, or in any role."""
    people = trust.policy.people if trust.policy else {}
    roles = [role] if role else ROLES
    return {
        one: people.get(one) or trust.entries_by_id[one][0].name or one
        for each in roles
        for one in trust.counting(each)
    }


def _configured_key(repository: Path) -> UserKey | None:
    """Git's `user.signingkey`, unless it is unset or names an OpenPGP or X.509 key."""
    settings = {setting.name: setting.value for setting in read_settings(repository)}
    if not (given := settings.get("user.signingkey", "").strip()):
        return None
    path = repository / os.path.expanduser(given)
    try:
        # Git also takes a spelled-out key without the prefix.
        if given.startswith(_LITERAL) or " AAAA" in given:
            public_key = public_key_in(given.removeprefix(_LITERAL))
            own = (key for key in _keys_in(Path.home() / ".ssh") if key.public_key == public_key)
            return next(own, UserKey(public_key, None))
        if settings.get("gpg.format") == "ssh" or "/" in given or os.path.isfile(path):
            return UserKey(public_key_of(path), path)
    except UsageError as error:
        if settings.get("gpg.format") != "x509":
            raise UsageError(f"git's user.signingkey: {error}") from None
    return None


def _keys_in(folder: Path) -> Iterator[UserKey]:
    """The usable private keys in a folder. Those with OpenSSH's default names come first."""
    for path in sorted(folder.glob("*"), key=lambda p: (not p.name.startswith("id_"), p.name)):
        with suppress(UsageError, OSError):
            if path.is_file() and is_private_key(path):
                yield UserKey(public_key_of(path, may_ask=False), path)
