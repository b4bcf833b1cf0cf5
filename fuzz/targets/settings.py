"""The caller's own files: keys, trust files, work orders and the git index."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from dulwich.index import SerializedIndexEntry, write_index
from dulwich.repo import Repo

from bundle_format.errors import UsageError
from bundle_format.signatures.public_keys import resolve_key
from bundle_format.signatures.signing import is_sound_key
from fixtures.builder.case import FIXTURES
from fixtures.builder.signing import Key
from fixtures.builder.work_order import ROLES
from fuzz.targets import dispatch, saved, scratch, seed
from owp_verify.checkout.git_index import tracked_entries
from owp_verify.producer.job.private_keys import load_signer
from owp_verify.producer.orders import draft_order, read_order_file, write_order_file
from owp_verify.producer.orders.terms import unsigned_order
from owp_verify.trust.trust_file import read_trust_file

# These files can name others. The fuzzer's stay inside its scratch folder.
_LEAVES_SCRATCH = re.compile(rb"""["']\s*(?:[/~]|\\[uU])|\.\.""")


def _public_key(data: bytes) -> None:
    _, key = resolve_key(str(saved("key.pub", data)))
    assert key is None or is_sound_key(key)


def _private_key(data: bytes) -> None:
    with warnings.catch_warnings(action="ignore"):
        load_signer(saved("key.key", data), passphrase="wrong")


def _trust_file(data: bytes) -> None:
    if not _LEAVES_SCRATCH.search(data):
        read_trust_file(saved("trust.toml", data))


def _work_order(data: bytes) -> None:
    if not _LEAVES_SCRATCH.search(data):
        unsigned_order(read_order_file(saved("order.toml", data)))


def _git_index(data: bytes) -> None:
    saved("repo/.git/index", data)
    tracked_entries(str(scratch() / "repo"))


_WAYS = (_public_key, _private_key, _trust_file, _work_order, _git_index)


def run(data: bytes) -> None:
    """Read one input as a key, a trust file, a work order or a git index."""
    _furnish()
    with suppress(UsageError):
        dispatch(_WAYS, data)


def seeds() -> Iterator[bytes]:
    """Yield valid examples of each of those files."""
    _furnish()
    key = Key("maintainer")
    private = Ed25519PrivateKey.from_private_bytes(key.seed)
    openssh = private.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    for content in (key.pem, key.text.encode(), key.id.encode(), openssh + b" a comment\n"):
        yield seed(_WAYS, _public_key, content)
    for form in (PrivateFormat.PKCS8, PrivateFormat.OpenSSH):
        yield seed(_WAYS, _private_key, private.private_bytes(Encoding.PEM, form, NoEncryption()))
    for path in sorted(FIXTURES.glob("*/trust.toml")):
        yield seed(_WAYS, _trust_file, path.read_bytes())
    root = b'at = "now"\n[[authorities]]\nroot = """%b"""\n' % _certificate(private)
    yield seed(_WAYS, _trust_file, root)
    order = _order_text()
    yield seed(_WAYS, _work_order, re.sub(rb"(?m)^#.*\n", b"", order))
    order = re.sub(rb"(?m)^# (\[\[|\w+ = )", rb"\1", order)  # with its examples in force
    yield seed(_WAYS, _work_order, re.sub(rb"(?m)^#.*\n", b"", order))
    for version in (2, 4):
        yield seed(_WAYS, _git_index, _index(version))


@cache
def _furnish() -> None:
    Repo.init(scratch() / "repo", mkdir=True).close()
    (scratch() / "keys").mkdir()
    saved("maintainer.pub", Key("maintainer").pem)
    for role in ROLES:
        saved(f"keys/{role}.pub", Key(role).pem)


def _order_text() -> bytes:
    draft = draft_order(scratch() / "repo", scratch() / "keys", "Fix", ["true"])
    draft.deadline, path = "2999-01-01T00:00:00Z", scratch() / "order.toml"
    write_order_file(draft, path, overwrite=True)
    return re.sub(rb"(?m)^workspace = .*", b'workspace = "repo"', path.read_bytes())


def _certificate(key: Ed25519PrivateKey) -> bytes:
    name, day = x509.Name.from_rfc4514_string("CN=Root"), datetime(2026, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, day, day)
    return builder.sign(key, None).public_bytes(Encoding.PEM)


def _index(version: int) -> bytes:
    entries = [
        SerializedIndexEntry(name, 0, 0, 0, 0, 0o100644, 0, 0, 1, b"1" * 40, 0, 0)
        for name in (b"README.md", b"src/a.py", b"src/b.py")
    ]
    write_index(written := io.BytesIO(), entries, version)
    return written.getvalue() + b"TREE\0\0\0\1x" + bytes(20)
