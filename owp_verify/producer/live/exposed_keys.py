"""Keeping the keys that order, check and accept work away from an unconfined agent."""

import os
import re
from pathlib import Path

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import key_id
from owp_verify.producer.job import Job
from owp_verify.producer.job.private_keys import PASSPHRASE_VARIABLE, load_signer
lazy from owp_verify.producer.job.ssh_signer import agent_keys

_ROLES = ("maintainer", "verifier", "acceptor")
_HEAD_BYTES = 4096
# An encrypted PEM file, or an OpenSSH key whose header does not name the cipher "none".
_LOCKED = re.compile(rb"ENCRYPTED|OPENSSH PRIVATE KEY-----\s+b(?!3BlbnNzaC1rZXktdjEAAAAABG5vbmU)")


def refuse_exposed_keys(job: Job, keys: str) -> None:
    """Raise UsageError if the key folder or ssh-agent has a key that orders, checks or accepts.

    The hook runs as the agent's user and with its environment, so the agent can open every key
    that the hook can. With one of these, it could approve, check or accept its own work.
    """
    terms = job.terms
    guarded = {terms.key_of[name] for role in _ROLES for name in terms.names_of(role)}
    exposed = [file.name for file in sorted(Path(keys).iterdir()) if _key_id(file) in guarded]
    if exposed:
        raise UsageError(
            f"the agent could sign with {', '.join(exposed)} in the hook's key folder. Use "
            "`owp-bundle run`, or give the hook a folder with only the Sidecar's and the "
            "Developer's keys, and keep the others where the agent cannot read them"
        )
    if os.environ.get("SSH_AUTH_SOCK") and not guarded.isdisjoint(map(key_id, agent_keys())):
        raise UsageError(
            "the agent could sign as a Maintainer, Verifier or Acceptor through ssh-agent. Use "
            "`owp-bundle run`, or take that key out of ssh-agent with `ssh-add -d`"
        )


def _key_id(file: Path) -> str | None:
    """Return the id of a private key that this process can open, or None for any other file."""
    if not (file.is_file() and os.access(file, os.R_OK)):
        return None
    with file.open("rb") as opened:
        head = opened.read(_HEAD_BYTES)
    is_locked = _LOCKED.search(head) and not os.environ.get(PASSPHRASE_VARIABLE)
    if b"PRIVATE KEY" not in head or is_locked:
        return None
    try:
        return load_signer(file).key_id
    except UsageError:
        return None
