"""Real SSH keys, a throw-away ssh-agent, and a FIDO security key in software."""

import base64
import os
import subprocess
from contextlib import contextmanager
from hashlib import sha256, sha512
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils

from bundle_format.signatures.public_keys import key_text
from bundle_format.signatures.signing import Signer, Unsigned, key_id
from bundle_format.values import to_base64url

KINDS = {
    "ed25519": ["-t", "ed25519"],
    "p256": ["-t", "ecdsa", "-b", "256"],
    "p384": ["-t", "ecdsa", "-b", "384"],
    "p521": ["-t", "ecdsa", "-b", "521"],
    "rsa": ["-t", "rsa", "-b", "2048"],
}


def ssh_keygen(*arguments, **options):
    options.setdefault("check", True)
    return subprocess.run(["ssh-keygen", "-q", *arguments], capture_output=True, **options)


def new_key(path, kind="ed25519", *more, passphrase=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    ssh_keygen(*KINDS[kind], "-a", "1", "-N", passphrase, "-C", "a test", "-f", path, *more)
    return path


def pub(path):
    return Path(f"{path}.pub")


def openssh_accepts(folder, public_key, namespace, message, blob):
    """Whether `ssh-keygen -Y verify` takes the signature."""
    (folder / "signers").write_text(f"signer {key_text(public_key)}\n")
    frame = b"-----%b SSH SIGNATURE-----\n"
    (folder / "sig").write_bytes(frame % b"BEGIN" + base64.encodebytes(blob) + frame % b"END")
    arguments = ["-Y", "verify", "-f", "signers", "-I", "signer", "-n", namespace, "-s", "sig"]
    return not ssh_keygen(*arguments, input=message, cwd=folder, check=False).returncode


@contextmanager
def running_agent(monkeypatch, *keys):
    """Start an agent that holds these private keys, and point SSH_AUTH_SOCK at it."""
    with TemporaryDirectory(prefix="agent-") as folder:  # a socket's path has to be short
        socket = os.path.join(folder, "socket")
        with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE) as agent:
            try:
                agent.stdout.readline()  # it prints once it listens
                monkeypatch.setenv("SSH_AUTH_SOCK", socket)
                for key in keys:
                    subprocess.run(["ssh-add", "-q", key], check=True)
                yield
            finally:
                agent.terminate()


def strings(*values):
    return b"".join(len(value).to_bytes(4) + value for value in values)


def mpint(value):
    return value.to_bytes(value.bit_length() // 8 + 1)


def signed_data(namespace, message):
    return b"SSHSIG" + strings(namespace.encode(), b"", b"sha512", sha512(message).digest())


def sshsig(encoded_key, namespace, signature):
    return b"SSHSIG\0\0\0\1" + strings(encoded_key, namespace.encode(), b"", b"sha512", signature)


class SoftwareFido(Signer):
    """Signs as a security key does by OpenSSH's PROTOCOL.u2f. `touched` sets its flag."""

    def __init__(self, kind="ed25519", touched=True):
        self.touched = touched
        if kind == "ed25519":
            self.kind, self.key = (
                b"sk-ssh-ed25519@openssh.com",
                ed25519.Ed25519PrivateKey.generate(),
            )
            fields = [self.key.public_key().public_bytes_raw()]
        else:
            self.kind = b"sk-ecdsa-sha2-nistp256@openssh.com"
            self.key = ec.generate_private_key(ec.SECP256R1())
            form = serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
            fields = [b"nistp256", self.key.public_key().public_bytes(*form)]
        self.public_key = strings(self.kind, *fields, b"ssh:")
        self.key_id = key_id(self.public_key)
        self.unsigned = Unsigned(
            digest="", signature="", signature_alg="sshsig", signer_key_id=self.key_id
        )

    def blob(self, namespace, message):
        state = bytes([self.touched]) + (7).to_bytes(4)
        data = sha256(b"ssh:").digest() + state + sha256(signed_data(namespace, message)).digest()
        if isinstance(self.key, ed25519.Ed25519PrivateKey):
            signature = self.key.sign(data)
        else:
            numbers = utils.decode_dss_signature(self.key.sign(data, ec.ECDSA(hashes.SHA256())))
            signature = strings(*map(mpint, numbers))
        return sshsig(self.public_key, namespace, strings(self.kind, signature) + state)

    def finish(self, record, draft):
        blob = self.blob(record.domain(), draft.signed_bytes)
        record.signature = to_base64url(blob)
        return draft.line(blob)
