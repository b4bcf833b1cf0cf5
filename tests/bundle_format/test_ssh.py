"""SSH public keys and signatures, against the real ssh-keygen."""

import base64
import random

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from bundle_format.errors import UsageError
from bundle_format.signatures.public_keys import key_text, resolve_key
from bundle_format.signatures.signing import is_weak_key, key_id
from bundle_format.signatures.ssh import parse_signature, verify_ssh_signature
from bundle_format.values import to_base64url
from tests.support.ssh_keys import (
    KINDS,
    SoftwareFido,
    mpint,
    new_key,
    openssh_accepts,
    pub,
    signed_data,
    ssh_keygen,
    sshsig,
    strings,
)

NAMESPACE, MESSAGE = "owp-verify/open/decision/v2", b'{"a":"message"}'


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ssh")
    return {kind: new_key(folder / kind, kind) for kind in KINDS}


def openssh_signature(key, *more):
    armored = ssh_keygen("-Y", "sign", "-n", NAMESPACE, "-f", key, *more, input=MESSAGE).stdout
    return base64.b64decode(b"".join(armored.splitlines()[1:-1]))


@pytest.fixture(scope="module")
def signatures(keys):
    """Each kind's public key, and a valid signature by it."""
    made = {
        kind: (resolve_key(str(pub(key)))[1], openssh_signature(key)) for kind, key in keys.items()
    }
    for kind in ("ed25519", "p256"):
        fido = SoftwareFido(kind)
        made[f"fido-{kind}"] = fido.public_key, fido.blob(NAMESPACE, MESSAGE)
    return made


def test_a_signature_is_valid_for_its_key_message_and_namespace_only(keys, signatures):
    for kind, (key, blob) in signatures.items():
        valid_for = [
            other
            for other, (other_key, _) in signatures.items()
            if verify_ssh_signature(blob, NAMESPACE, MESSAGE, other_key)
        ]
        assert valid_for == [kind]
        assert not verify_ssh_signature(blob, NAMESPACE, MESSAGE + b" ", key)
        assert not verify_ssh_signature(blob, "git", MESSAGE, key)
        renamed = blob.replace(b"/decision/", b"/approval/")
        assert not verify_ssh_signature(renamed, "owp-verify/open/approval/v2", MESSAGE, key)
    with_sha256 = openssh_signature(keys["p384"], "-O", "hashalg=sha256")
    assert verify_ssh_signature(with_sha256, NAMESPACE, MESSAGE, signatures["p384"][0])


@pytest.mark.parametrize("kind", ["ed25519", "p256"])
@pytest.mark.parametrize("touched", [True, False])
def test_a_fido_signature_shows_whether_the_key_was_touched(tmp_path, kind, touched):
    fido = SoftwareFido(kind, touched)
    blob = fido.blob(NAMESPACE, MESSAGE)
    assert openssh_accepts(tmp_path, fido.public_key, NAMESPACE, MESSAGE, blob)
    assert verify_ssh_signature(blob, NAMESPACE, MESSAGE, fido.public_key)
    assert parse_signature(blob).was_touched is touched
    flipped = blob[:-5] + bytes([not touched]) + blob[-4:]
    assert not verify_ssh_signature(flipped, NAMESPACE, MESSAGE, fido.public_key)


def test_a_fido_key_is_not_its_plain_key():
    fido = SoftwareFido()
    plain = fido.key.public_key().public_bytes_raw()
    found = resolve_key(key_text(fido.public_key))
    assert found == (fido.key_id, fido.public_key) and found[0].startswith("ssh:")
    assert not verify_ssh_signature(fido.blob(NAMESPACE, MESSAGE), NAMESPACE, MESSAGE, plain)
    with pytest.raises(UsageError, match="another type in front"):
        resolve_key("ssh-ed25519 " + key_text(fido.public_key).split()[1])


def rsa_signature(private, algorithm, hash_type):
    numbers = private.public_key().public_numbers()
    key = strings(b"ssh-rsa", mpint(numbers.e), mpint(numbers.n))
    signature = private.sign(signed_data(NAMESPACE, MESSAGE), padding.PKCS1v15(), hash_type())
    return sshsig(key, NAMESPACE, strings(algorithm, signature)), NAMESPACE, MESSAGE, key


def test_sha1_and_small_rsa_keys_are_refused(keys):
    private = serialization.load_ssh_private_key(keys["rsa"].read_bytes(), None)
    assert verify_ssh_signature(*rsa_signature(private, b"rsa-sha2-256", hashes.SHA256))
    for algorithm in (b"ssh-rsa", b"rsa-sha2-256"):
        assert not verify_ssh_signature(*rsa_signature(private, algorithm, hashes.SHA1))
    small = rsa_signature(rsa.generate_private_key(65537, 1024), b"rsa-sha2-512", hashes.SHA512)
    assert not verify_ssh_signature(*small) and is_weak_key(small[-1])


def line(kind, *fields):
    return f"{kind} {base64.b64encode(strings(kind.encode(), *fields)).decode()}"


def test_unfit_keys_are_refused_by_name(keys):
    ssh_keygen("-s", keys["ed25519"], "-I", "test", pub(keys["p256"]))
    own = pub(keys["p256"]).read_text()
    for given, cause in [
        (f"{keys['p256']}-cert.pub", "SSH certificate"),
        (f"cert-authority {own}", "certificate authority"),
        (line("ssh-dss", b"\1", b"\2", b"\3", b"\4"), "type ssh-dss"),
        (line("ssh-rsa", b"\1\0\1", mpint(2**1023 + 1)), "RSA key of 1024 bits"),
        (line("ssh-rsa", b"\1", mpint(2**2047 + 1)), "cannot be used"),
        (line("ssh-rsa", b"\0\1\0\1", mpint(2**2047 + 1)), "malformed number"),
        (line("ssh-ed25519", bytes(32)), "weak"),
        (line("sk-ssh-ed25519@openssh.com", bytes(32), b"ssh:"), "weak"),
        (line("ecdsa-sha2-nistp256", b"nistp256", b"\4" + bytes(64)), "cannot be used"),
        (own[:101], "damaged"),
        (own[:100], "cut short"),
    ]:
        with pytest.raises(UsageError, match=cause):
            resolve_key(given)


def test_every_spelling_of_a_key_gives_one_id(keys, signatures, tmp_path):
    for kind, (key, _) in signatures.items():
        spellings = [key_text(key), f'me@example.invalid namespaces="git" {key_text(key)} a b']
        spellings += [to_base64url(key), key_text(key).split()[1], key_id(key).upper()]
        if kind in keys and kind != "ed25519":
            spellings.append(ssh_keygen("-e", "-m", "PKCS8", "-f", keys[kind]).stdout.decode())
        assert {resolve_key(text)[0] for text in spellings} == {key_id(key)}
        assert key_id(key).startswith("ed25519:" if kind == "ed25519" else "ssh:")
    (tmp_path / "putty").write_bytes(ssh_keygen("-e", "-f", keys["p256"]).stdout)
    with pytest.raises(UsageError, match="ssh-keygen -i"):
        resolve_key("putty", tmp_path)


def mutated(data, rng):
    at, size = rng.randrange(len(data)), rng.randint(1, 8)
    return rng.choice(
        [
            data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
            data[:at] + data[at + size :],
            data[:at] + rng.randbytes(size) + data[at:],
            data + bytes(size),
            data[:at],
        ]
    )


def test_mutated_signatures_and_keys_never_verify(signatures):
    rng = random.Random(14)
    for key, blob in signatures.values():
        for _ in range(250):
            assert not verify_ssh_signature(mutated(blob, rng), NAMESPACE, MESSAGE, key)
            other = mutated(key, rng)
            for signature in (blob, blob.replace(strings(key), strings(other))):
                assert not verify_ssh_signature(signature, NAMESPACE, MESSAGE, other)
            try:
                found = resolve_key(
                    f"{key_text(key).split()[0]} {base64.b64encode(other).decode()}"
                )
            except UsageError:
                continue
            assert found[0] != key_id(key) and not is_weak_key(found[1])
