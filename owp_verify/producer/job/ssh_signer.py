"""Signing people's records with `ssh-keygen -Y sign`, from a key file or through ssh-agent.

OpenSSH does the signing, so every key that works for `git commit -S` works here, and so do
hardware keys.
"""

import os
import re
import subprocess
import sys
from binascii import a2b_base64
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from bundle_format.errors import UsageError
from bundle_format.signatures.public_keys import key_text, resolve_key
from bundle_format.signatures.signing import SSH_ALGORITHM, Draft, Signed, Signer, Unsigned, key_id
from bundle_format.signatures.ssh import verify_ssh_signature
from bundle_format.values import to_base64url
from bundle_format.wire.open_order import domain

NEEDS_ED25519 = "needs a plain Ed25519 private key file"
_PEOPLES_RECORDS = ("work-order", "approval", "check-result", "decision", "withdrawal")
_AGENT_SECONDS = 10
_SIGN_SECONDS = 120  # with no terminal; long enough to touch a key or to confirm in the agent
_ARMOR = re.compile(rb"-----(?:BEGIN|END) SSH SIGNATURE-----")


class SshSigner(Signer):
    """A Maintainer's, Verifier's or Acceptor's SSH key. It signs only records of version 2."""

    def __init__(
        self, public_key: bytes, key_file: Path | None = None, passphrase: str | None = None
    ) -> None:
        """`key_file` is the private key. Without it, ssh-agent has to hold the key."""
        self.public_key, self.key_id = public_key, key_id(public_key)
        self.unsigned = Unsigned(
            digest="", signature="", signature_alg=SSH_ALGORITHM, signer_key_id=self.key_id
        )
        self._key_file = key_file and key_file.resolve()
        self._passphrase = passphrase
        self._name = f"the SSH key {key_file}" if key_file else f"{self.key_id} in ssh-agent"

    def signature(self, signed_bytes: bytes) -> bytes:
        """Raise UsageError: OpenSSH does not make a plain Ed25519 signature."""
        raise UsageError(f"this signature {NEEDS_ED25519}, so {self._name} cannot make it")

    def finish(self, record: Signed, draft: Draft) -> bytes:
        """Sign a record in the namespace of its domain, and verify that signature."""
        namespace = record.domain()
        if namespace in (domain(kind) for kind in _PEOPLES_RECORDS):
            raise UsageError(f"a job of version 1 {NEEDS_ED25519}, so {self._name} cannot sign")
        if namespace not in (domain(kind, 2) for kind in _PEOPLES_RECORDS):
            raise UsageError(
                f"a Manager, Developer or Sidecar {NEEDS_ED25519}, so {self._name} cannot sign"
            )
        blob = self._run_ssh_keygen(namespace, draft.signed_bytes)
        if not verify_ssh_signature(blob, namespace, draft.signed_bytes, self.public_key):
            raise UsageError(
                f"ssh-keygen gave a signature that is not valid for {self._name}; "
                "a .pub file beside it may be another key's, or the agent may sign with SHA-1"
            )
        record.signature = to_base64url(blob)
        return draft.line(blob)

    def _run_ssh_keygen(self, namespace: str, message: bytes) -> bytes:
        with TemporaryDirectory(prefix="owp-sign-") as folder:
            (record := Path(folder, "record")).write_bytes(message)
            if (key := self._key_file) is None:
                (key := Path(folder, "key.pub")).write_text(key_text(self.public_key) + "\n")
            command = ["ssh-keygen", "-q", "-Y", "sign", "-n", namespace, "-f", str(key)]
            self._run([*command, str(record)])
            try:
                return a2b_base64(_ARMOR.sub(b"", Path(folder, "record.sig").read_bytes()))
            except OSError, ValueError:
                raise UsageError(f"ssh-keygen wrote no signature for {self._name}") from None

    def _run(self, command: list[str]) -> None:
        """Run ssh-keygen. On a terminal it asks for a passphrase, a PIN or a touch by itself."""
        try:
            if has_terminal() and self._passphrase is None:
                done = subprocess.run(command, stdout=subprocess.DEVNULL)
            else:
                # In a session of its own it has no terminal, and reads a passphrase from its input.
                done = subprocess.run(
                    command,
                    input=os.fsencode(self._passphrase or "") + b"\n",
                    env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
                    start_new_session=True,
                    capture_output=True,
                    timeout=_SIGN_SECONDS,
                )
        except FileNotFoundError:
            raise UsageError(f"signing with {self._name} needs OpenSSH's ssh-keygen") from None
        except subprocess.TimeoutExpired:
            raise UsageError(f"{self._name} gave no signature in {_SIGN_SECONDS} seconds") from None
        if done.returncode:
            said = (done.stderr or b"see its message above").decode(errors="replace")
            cause = " ".join(said.replace("@", "").split())[-300:]
            raise UsageError(f"ssh-keygen could not sign with {self._name}: {cause}")


def has_terminal() -> bool:
    """Whether a person can be asked."""
    return bool(sys.stdin and sys.stdin.isatty())


def agent_keys() -> list[bytes]:
    """The usable public keys that ssh-agent holds; none if there is no agent."""
    try:
        listed = subprocess.run(
            ["ssh-add", "-L"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_AGENT_SECONDS
        )
    except FileNotFoundError, subprocess.TimeoutExpired:
        return []
    keys = []
    for line in () if listed.returncode else listed.stdout.decode(errors="replace").splitlines():
        with suppress(UsageError):  # a certificate, or a weak key
            keys.append(resolve_key(" ".join(line.split()[:2]))[1])
    return [key for key in keys if key]
