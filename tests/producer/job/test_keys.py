import base64
import os
import subprocess
import sys

import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from bundle_format.signatures.public_keys import resolve_key
from owp_verify import UsageError
from owp_verify.producer.recording import adopt_key, draft_order, load_signer, make_keys, start_job
from owp_verify.trust.trust_file import read_trust_file
from tests.support.recording import new_job, new_repository, write


def test_private_files_are_0600_and_never_overwritten(tmp_path, run_bundle):
    keys = tmp_path / "keys"
    assert run_bundle("keygen", keys, umask=0).returncode == 0
    before = {path: path.read_bytes() for path in keys.iterdir()}
    assert [path.stat().st_mode & 0o777 for path in keys.glob("*.key")] == [0o600] * 6
    for again in ([], ["developer-2", "acceptor"]):
        refused = run_bundle("keygen", keys, *again)
        assert refused.returncode == 2 and "never overwritten" in refused.stderr
    assert before == {path: path.read_bytes() for path in keys.iterdir()}


def test_an_acceptor_elsewhere_gives_only_its_public_key(tmp_path, run_bundle):
    run_bundle("keygen", tmp_path / "theirs", "acceptor")
    assert [path.name for path in (tmp_path / "theirs").glob("*.key")] == ["acceptor.key"]
    keys = tmp_path / "keys"
    run_bundle("keygen", keys, "acceptor", "--from", tmp_path / "theirs/acceptor.pub")
    make_keys(keys)
    make_keys(keys, ["verifier-ci"])
    assert not (keys / "acceptor.key").exists()
    trusted = {key.name: key for key in read_trust_file(keys / "trust.toml").keys}
    assert len(trusted) == 7 and trusted["verifier-ci"].role == "verifier"
    assert trusted["acceptor"].key_id == load_signer(tmp_path / "theirs/acceptor.key").key_id


def test_a_key_that_was_taken_out_of_the_trust_file_stays_out(tmp_path):
    make_keys(tmp_path, ["maintainer", "sidecar"])
    trust = tmp_path / "trust.toml"
    trust.write_text(trust.read_text().rpartition("[[keys]]")[0])
    make_keys(tmp_path, ["sidecar-2"])
    assert [key.name for key in read_trust_file(trust).keys] == ["maintainer", "sidecar-2"]


def test_a_passphrase_comes_from_the_environment(tmp_path, run_bundle, monkeypatch):
    assert "OWP_PASSPHRASE" in run_bundle("keygen", tmp_path, "acceptor", "--encrypt").stderr
    monkeypatch.setenv("OWP_PASSPHRASE", "öffne dich")
    assert run_bundle("keygen", tmp_path, "acceptor", "--encrypt").returncode == 0
    key = tmp_path / "acceptor.key"
    assert load_signer(key).key_id == resolve_key(str(tmp_path / "acceptor.pub"))[0]
    with pytest.raises(UsageError, match="passphrase does not open"):
        load_signer(key, "wrong")
    monkeypatch.delenv("OWP_PASSPHRASE")
    with pytest.raises(UsageError, match="OWP_PASSPHRASE"):
        load_signer(key)


@pytest.mark.parametrize("form", [forms.PrivateFormat.OpenSSH, forms.PrivateFormat.PKCS8])
@pytest.mark.parametrize("passphrase", [None, "secret"])
def test_existing_keys_load(tmp_path, form, passphrase):
    key = ed25519.Ed25519PrivateKey.generate()
    lock = forms.BestAvailableEncryption(b"secret") if passphrase else forms.NoEncryption()
    pem = key.private_bytes(forms.Encoding.PEM, form, lock)
    write(tmp_path, {"key": pem.replace(b"\n", b"\r\n")})
    signer = load_signer(tmp_path / "key", passphrase)
    assert signer.public_key == key.public_key().public_bytes_raw()


def test_other_files_are_named_for_what_they_are(tmp_path):
    other = ec.generate_private_key(ec.SECP256K1())
    pem = other.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    write(tmp_path, {"ec": pem, "junk": os.urandom(99)})
    for name, cause in {
        "ec": "cannot sign records",
        "junk": "no private key",
        "no": "cannot read",
    }.items():
        with pytest.raises(UsageError, match=cause):
            load_signer(tmp_path / name)


def test_the_usual_key_loads_without_the_heavy_library(tmp_path):
    make_keys(tmp_path, ["sidecar"])
    code = (
        "import sys; from owp_verify.producer.job.private_keys import load_signer;"
        "load_signer(sys.argv[1]); sys.exit('cryptography' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "sidecar.key"]).returncode == 0


def test_keys_stay_out_of_the_workspace_and_the_job(tmp_path):
    repo = new_repository(tmp_path / "other")
    make_keys(repo / "keys")
    with pytest.raises(UsageError, match="inside the workspace"):
        draft_order(repo, repo / "keys", "Fix")
    make_keys(keys := tmp_path / "new-job/keys")
    with pytest.raises(UsageError, match="inside the job folder"):
        start_job(draft_order(repo, keys, "Fix"), tmp_path / "new-job", keys)
    made = new_job(tmp_path)
    with pytest.raises(UsageError, match="inside the job folder"):
        make_keys(made.job / "keys")
    kept = made.finish().read_bytes() + b"".join(p.read_bytes() for p in made.job.iterdir())
    for path in made.keys.glob("*.key"):
        seed = forms.load_pem_private_key(path.read_bytes(), None).private_bytes_raw()
        assert seed not in kept and path.read_bytes().splitlines()[1] not in kept


def ssh_fields(*fields):
    return b"".join(len(field).to_bytes(4) + field for field in fields)


def test_a_sidecar_refuses_other_kinds_of_ssh_key_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("OWP_PASSPHRASE", "words")

    def keygen(*arguments):
        subprocess.run(["ssh-keygen", "-q", *arguments], cwd=tmp_path, check=True)

    keygen("-t", "ed25519", "-f", "plain", "-N", "")
    keygen("-s", "plain", "-I", "test", "plain.pub")
    keygen("-t", "ed25519", "-f", "chacha", "-N", "words", "-Z", "chacha20-poly1305@openssh.com")
    kind, key = b"sk-ssh-ed25519@openssh.com", load_signer(tmp_path / "plain").public_key
    public = ssh_fields(kind, key, b"ssh:")
    (tmp_path / "fido.pub").write_bytes(kind + b" " + base64.b64encode(public))
    body = b"openssh-key-v1\0" + ssh_fields(b"none", b"none", b"") + (1).to_bytes(4)
    frame = b"-----%b OPENSSH PRIVATE KEY-----\n"
    armored = base64.encodebytes(body + ssh_fields(public))
    (tmp_path / "fido").write_bytes(frame % b"BEGIN" + armored + frame % b"END")
    for name, cause in {
        "plain-cert.pub": "SSH certificate",
        "fido.pub": "FIDO",
        "fido": "FIDO",
        "chacha": "chacha20-poly1305.*ssh-keygen -p",
    }.items():
        with pytest.raises(UsageError, match=cause):
            adopt_key(tmp_path / "keys", "sidecar", tmp_path / name)
    assert not (tmp_path / "keys").exists()
