"""Signing with people's SSH keys, through the real ssh-keygen and a throw-away ssh-agent."""

import os
import subprocess
import sys

import pytest

from bundle_format.signatures.public_keys import key_text
from bundle_format.signatures.signing import key_id, message_of
from bundle_format.values import current_time, from_base64url, to_base64url
from bundle_format.wire import open_receipts, open_v2
from owp_verify import UsageError
from owp_verify.producer.job.private_keys import (
    environment_without_keys,
    has_key,
    party_signer,
    public_key_of,
)
from owp_verify.producer.job.user_key import find_user_key, locate_user_key
from owp_verify.producer.recording import adopt_key, load_signer
from owp_verify.profiles.open.added_records import authentic_record
from owp_verify.trust.trust_file import read_trust_file
from tests.support.paths import ROOT
from tests.support.recording import git, new_repository
from tests.support.ssh_keys import KINDS, new_key, openssh_accepts, pub, running_agent, ssh_keygen

DIGEST = "0" * 64
MEMBERS = {"work_order_digest": DIGEST, "acceptance": DIGEST, "reason": "It broke"}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home folder, with no agent and no passphrase."""
    for name in ("SSH_AUTH_SOCK", "OWP_PASSPHRASE", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("HOME", str(folder := tmp_path / "home"))
    return folder


def withdrawal(signer):
    own = {"public_key": to_base64url(signer.public_key), "change": DIGEST}
    return open_v2.Withdrawal(**signer.unsigned, **MEMBERS, **own, decided_at=current_time())


def signer_of_a_record(signer):
    return authentic_record(signer.sign(withdrawal(signer))).signer_key_id


def id_of(key):
    return key_id(public_key_of(pub(key)))


def test_each_kind_of_key_signs_from_its_file_and_from_the_agent(tmp_path, monkeypatch):
    keys = [new_key(tmp_path / kind, kind) for kind in KINDS]
    signers = [load_signer(key) for key in keys[1:]]
    with running_agent(monkeypatch, *keys):
        for key in keys:
            pub(key).rename(only_public := tmp_path / f"only-{key.name}.pub")
            signers.append(load_signer(only_public))
        for signer in signers:
            record = authentic_record(raw := signer.sign(withdrawal(signer)))
            message, blob = (
                message_of(record, raw, record.domain()),
                from_base64url(record.signature),
            )
            assert record.signature_alg == "sshsig"
            assert openssh_accepts(tmp_path, signer.public_key, record.domain(), message, blob)
    with pytest.raises(UsageError, match="ssh-keygen could not sign"):
        signer_of_a_record(signers[-1])
    with pytest.raises(UsageError, match="ssh-agent does not hold"):
        load_signer(only_public)


@pytest.mark.parametrize(
    "form",
    [["p256"], ["p256", "-m", "PEM"], ["ed25519", "-Z", "chacha20-poly1305@openssh.com"]],
    ids=" ".join,
)
def test_an_encrypted_key_without_a_terminal(tmp_path, monkeypatch, form):
    key = new_key(tmp_path / "key", *form, passphrase="öffne dich")
    with pytest.raises(UsageError, match="OWP_PASSPHRASE"):
        load_signer(key)
    with pytest.raises(UsageError, match="passphrase"):
        signer_of_a_record(load_signer(key, "wrong"))
    monkeypatch.setenv("OWP_PASSPHRASE", "öffne dich")
    assert signer_of_a_record(load_signer(key)) == id_of(key)
    assert signer_of_a_record(load_signer(pub(key))) == id_of(key)


def test_ssh_keygen_asks_on_a_terminal(tmp_path):
    key = new_key(tmp_path / "key", "p256", passphrase="words")
    code = (
        "import os, sys; os.login_tty(0); from tests.producer.job.test_ssh_signer import *;"
        "print(signer_of_a_record(load_signer(sys.argv[1])))"
    )
    terminal, its_end = os.openpty()
    child = subprocess.Popen([sys.executable, "-c", code, key], stdin=its_end, cwd=ROOT)
    os.close(its_end)
    with open(terminal, "r+b", buffering=0) as screen:
        shown = b""
        while b"passphrase" not in shown:
            shown += screen.read(1)
        screen.write(b"words\n")
        while id_of(key).encode() not in shown:
            shown += screen.read(100)
        assert child.wait() == 0 and b"words" not in shown


def test_the_agent_stands_in_for_a_passphrase(tmp_path, monkeypatch):
    key = new_key(tmp_path / "key")
    with running_agent(monkeypatch, key):
        ssh_keygen("-p", "-a", "1", "-N", "words", "-f", key)
        assert signer_of_a_record(load_signer(key)) == id_of(key)


def test_a_signature_by_another_key_is_noticed(tmp_path):
    key, other = new_key(tmp_path / "key", "p256"), new_key(tmp_path / "other", "p256")
    signer = load_signer(key)
    other.replace(key)
    pub(other).replace(pub(key))
    with pytest.raises(UsageError, match="not valid for"):
        signer_of_a_record(signer)


def test_what_an_ssh_key_cannot_sign_is_named(tmp_path, monkeypatch):
    signer = load_signer(new_key(tmp_path / "key", "p256"))
    old = open_receipts.Withdrawal(**signer.unsigned, **MEMBERS, decided_at=current_time())
    with pytest.raises(UsageError, match="version 1 needs a plain Ed25519"):
        signer.sign(old)
    links = {"work_order_digest": DIGEST, "previous": DIGEST, "head": DIGEST, "sequence": 1}
    with pytest.raises(UsageError, match="Sidecar needs a plain Ed25519"):
        signer.sign(open_v2.Checkpoint(**signer.unsigned, **links))
    with pytest.raises(UsageError, match="needs a plain Ed25519"):
        signer.signature(b"a statement")
    with pytest.raises(UsageError, match="1024 bits"):
        load_signer(new_key(tmp_path / "small", "rsa", "-b", "1024"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="needs OpenSSH's ssh-keygen"):
        signer_of_a_record(signer)


def test_a_key_folder_signs_through_the_agent_and_hides_it_from_checks(tmp_path, monkeypatch):
    key, keys = new_key(tmp_path / "key", "p384"), tmp_path / "keys"
    adopt_key(keys, "acceptor", pub(key))
    assert [one.key_id for one in read_trust_file(keys / "trust.toml").keys] == [id_of(key)]
    with running_agent(monkeypatch):
        assert not has_key(keys, "acceptor") and "SSH_AUTH_SOCK" in environment_without_keys(keys)
    with running_agent(monkeypatch, key):
        assert signer_of_a_record(party_signer(keys, "acceptor", id_of(key))) == id_of(key)
        assert "SSH_AUTH_SOCK" not in environment_without_keys(keys)


def trust_in(folder, **people):
    tables = (f'[[people]]\nname = "{n}"\nkeys = ["{pub(key)}"]\n' for n, key in people.items())
    (folder / "trust.toml").write_text("".join(tables))
    return read_trust_file(folder / "trust.toml")


def test_the_users_key_is_gits_signing_key(tmp_path, home, monkeypatch):
    repo, listed = new_repository(tmp_path / "repo"), new_key(home / ".ssh/id_ed25519")
    key, trust = new_key(home / "elsewhere/key", "p256"), trust_in(tmp_path, Author=listed)
    literal = f"key::{pub(key).read_text().strip()}"

    def found(setting):
        git(repo, "config", "user.signingkey", setting)
        return signer_of_a_record(find_user_key(repo, trust))

    for setting in (key, pub(key), "~/elsewhere/key", "../home/elsewhere/key.pub"):
        assert found(setting) == id_of(key)
    assert found("3AA5C34371567BD2") == id_of(listed)  # an OpenPGP key
    assert found(f"key::{key_text(public_key_of(listed))}") == id_of(listed)
    with pytest.raises(UsageError, match=r"user\.signingkey: cannot read"):
        found("~/.ssh/gone.pub")
    with pytest.raises(UsageError, match="ssh-add"):
        found(literal)
    with running_agent(monkeypatch, key):
        assert found(literal) == found(literal.removeprefix("key::")) == id_of(key)


def test_otherwise_it_is_the_one_that_the_trust_file_lists(tmp_path, home, monkeypatch):
    repo, held = new_repository(tmp_path / "repo"), new_key(tmp_path / "held", "p256")
    with pytest.raises(UsageError, match="found no SSH key in ssh-agent"):
        locate_user_key(repo, None)
    first = new_key(home / ".ssh/id_ed25519", passphrase="words")
    work = new_key(home / ".ssh/at work", "p256")
    (home / ".ssh/config").write_text("Host *\n")
    assert locate_user_key(repo, None).public_key == public_key_of(first)
    assert signer_of_a_record(find_user_key(repo, trust_in(tmp_path, Author=work))) == id_of(work)
    with pytest.raises(UsageError, match="lists as verifier"):
        find_user_key(repo, trust_in(tmp_path, Author=work), "verifier")
    with pytest.raises(UsageError, match="keys of Author and Reviewer"):
        find_user_key(repo, trust_in(tmp_path, Author=work, Reviewer=first))
    with running_agent(monkeypatch, held):
        signer = find_user_key(repo, trust_in(tmp_path, Author=held), "acceptor")
        assert signer_of_a_record(signer) == id_of(held)
