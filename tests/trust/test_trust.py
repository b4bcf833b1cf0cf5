"""Keys by role, key files as tools write them, and trust files."""

import subprocess
from base64 import b64encode

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from bundle_format.signatures.public_keys import key_text
from fixtures.builder import shapes
from fixtures.builder.cases_v01 import IDENTITY_POINT
from fixtures.builder.job import Job
from fixtures.builder.signing import Key, base64url, sha
from owp_verify import UsageError
from owp_verify.options import read_requirements
from tests.support.owp_history_tables import (
    KEYS,
    OTHER,
    assert_finding,
    codes,
    judge,
    outcome,
    verdicts,
)
from tests.support.ssh_keys import SoftwareFido

JOB = Job().accepted()
BUNDLE = shapes.bundle(JOB)
MAINTAINER, STRANGER = KEYS["maintainer"], Key("stranger")
OPENSSH = Ed25519PublicKey.from_public_bytes(MAINTAINER.public).public_bytes(
    serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
)


def test_without_a_key_the_message_says_which_to_pass():
    report = judge(BUNDLE, keys=[])
    assert verdicts(report) == "UUUU"
    assert_finding(report, "no-anchor", f"--key {MAINTAINER.id}")


@pytest.mark.parametrize("role", list(KEYS)[1:])
def test_key_is_trusted_for_its_role_only(role):
    own, anchor = KEYS[role].id, MAINTAINER.id
    assert outcome(judge(BUNDLE, keys=[own])) == ("UNKNOWN", {"key-untrusted"})
    assert outcome(judge(BUNDLE, keys=[f"{role}={own}"])) == ("UNKNOWN", {"no-anchor"})
    assert codes(judge(BUNDLE, keys=[f"{role}={anchor}"])) == {"no-anchor", "key-untrusted"}
    report = judge(BUNDLE, keys=[anchor, f"{role}={STRANGER.id}"])
    assert_finding(report, "key-untrusted", own, where=f"{role} key")
    report = judge(BUNDLE, keys=[anchor, f"{role}={STRANGER.id}", f" {role.title()} ={own}"])
    assert outcome(report) == ("VERIFIED", set())
    assert [party.role for party in report.parties if party.trusted] == ["maintainer", role]


def test_report_counts_what_each_party_signed():
    signed = {party.role: party.signed for party in judge(BUNDLE).parties}
    assert signed == {
        "maintainer": 2,
        "manager": 7,
        "developer": 2,
        "verifier": 1,
        "sidecar": 9,
        "acceptor": 1,
    }


def test_pinned_work_order_anchors_everything_and_pinned_id_only_intact():
    assert verdicts(judge(BUNDLE, keys=[], work_order=JOB.order["digest"])) == "VVVV"
    pinned = judge(BUNDLE).bundle_id
    assert verdicts(judge(BUNDLE, keys=[], bundle_id=pinned)) == "VUUU"
    assert judge(BUNDLE, keys=[]).findings[0].claims == ("intact",)
    assert judge(BUNDLE, keys=[], bundle_id=pinned, require=["intact"]).verdict.name == "VERIFIED"
    assert verdicts(judge(BUNDLE, keys=[STRANGER.id], bundle_id=pinned)) == "UUUU"
    assert verdicts(judge(BUNDLE, keys=[STRANGER.id], work_order=JOB.order["digest"])) == "UUUU"
    assert codes(judge(BUNDLE, keys=[], work_order=OTHER)) == {"work-order-mismatch", "no-anchor"}


def test_violation_refutes_without_any_key():
    report = judge(Job({"tests.result": {"actual_exit_code": 1}}).accepted(), keys=[])
    assert verdicts(report) == "UURU"


@pytest.mark.parametrize("point", [IDENTITY_POINT, bytes(32), b"\xee" + b"\xff" * 30 + b"\x7f"])
def test_weak_key_is_refused_from_the_caller_and_in_a_work_order(point):
    with pytest.raises(UsageError, match="weak"):
        judge(BUNDLE, keys=[base64url(point)])
    weak = {"key_id": f"ed25519:{sha(point)}", "public_key_b64url": base64url(point)}
    job = Job({"order": {"key_bindings.2": lambda binding: binding | weak}}).accepted()
    assert_finding(judge(job), "weak-key", weak["key_id"], signer="maintainer", actor="maintainer")
    assert (verdicts(judge(job)), judge(job).parties) == ("RRRR", [])


def test_work_order_under_a_weak_signer_is_refuted_and_blames_nobody():
    job, weak_id = Job(), f"ed25519:{sha(IDENTITY_POINT)}"
    job.order["key_bindings"][0] |= {
        "key_id": weak_id,
        "public_key_b64url": base64url(IDENTITY_POINT),
    }
    job.order |= {"signer_key_id": weak_id, "signature": base64url(IDENTITY_POINT + bytes(32))}
    assert_finding(judge(job, keys=[weak_id]), "weak-key")


KEY_TEXTS = {
    "PEM": MAINTAINER.pem,
    "PEM from Windows": b"\xef\xbb\xbf" + MAINTAINER.pem.replace(b"\n", b"\r\n"),
    "OpenSSH": OPENSSH + b" someone@example\n",
    "authorized_keys line": b"no-pty " + OPENSSH,
    "base64url": MAINTAINER.text.encode() + b"\n",
    "base64": b64encode(MAINTAINER.public),
    "key id": f" {MAINTAINER.id.upper()}\n".encode(),
}


@pytest.mark.parametrize("content", KEY_TEXTS.values(), ids=KEY_TEXTS)
def test_key_as_a_file_or_spelled_out(tmp_path, content):
    (tmp_path / "key.pub").write_bytes(content)
    for given in (tmp_path / "key.pub", content.decode("utf-8-sig")):
        assert outcome(judge(BUNDLE, keys=[given])) == ("VERIFIED", set())


@pytest.mark.parametrize("name", ["key-1=new.pub", "a" * 20 + "=new.pub", "key=", "acceptor"])
def test_file_name_is_not_taken_for_a_role(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(MAINTAINER.pem)
    assert outcome(judge(BUNDLE, keys=[name])) == ("VERIFIED", set())


def test_file_named_like_a_key_does_not_replace_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / STRANGER.text).write_bytes(MAINTAINER.pem)
    assert codes(judge(BUNDLE, keys=[STRANGER.text])) == {"key-untrusted"}


@pytest.fixture(scope="module")
def tool_keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    (folder / "own.der").write_bytes(
        bytes.fromhex("302e020100300506032b657004220420") + MAINTAINER.seed
    )
    for command in (
        "openssl pkey -inform DER -in own.der -out own.pem",
        "openssl pkey -in own.pem -pubout -out own.pub",
        "openssl genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:1024 -out rsa.pem",
        "openssl pkey -in rsa.pem -pubout -out rsa.pub",
        "ssh-keygen -q -t ed25519 -N '' -f ssh",
        "cat own.pub ssh.pub > two.pub",
        "echo hello > words.txt",
    ):
        subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)
    return folder


def test_keys_from_openssl_and_ssh_keygen_load(tool_keys):
    assert outcome(judge(BUNDLE, keys=[tool_keys / "own.pub"])) == ("VERIFIED", set())
    seed = serialization.load_ssh_private_key(
        (tool_keys / "ssh").read_bytes(), None
    ).private_bytes_raw()
    job = Job(keys={"maintainer": Key(seed=seed)}).accepted()
    assert outcome(judge(job, keys=[tool_keys / "ssh.pub"])) == ("VERIFIED", set())


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("own.pem", "give its public half"),
        ("ssh", "give its public half"),
        ("rsa.pub", "RSA key of 1024 bits"),
        ("two.pub", "several keys"),
        ("words.txt", "holds no public key"),
        ("own.der", "not UTF-8"),
    ],
)
def test_wrong_kind_of_key_gets_advice_and_is_not_echoed(tool_keys, name, advice):
    with pytest.raises(UsageError, match=advice) as raised:
        judge(BUNDLE, keys=[tool_keys / name])
    words = (tool_keys / name).read_text("latin-1").split()
    assert not [word for word in words if len(word) > 30 and word in str(raised.value)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("", "empty"),
        ("acceptor=", "empty"),
        (f"owner={MAINTAINER.id}", "not a role"),
        ("absent.pub", "absent.pub"),
    ],
)
def test_mistyped_key_is_a_usage_error(given, message):
    with pytest.raises(UsageError, match=message):
        judge(BUNDLE, keys=[given])


@pytest.fixture
def trusting(tmp_path):
    """Verify with a trust file that has the Maintainer's key, then `more` lines."""

    def verify(more, start='[[keys]]\nrole = "maintainer"\nkey = "key.pub"\n', **options):
        (tmp_path / "key.pub").write_bytes(MAINTAINER.pem)
        (tmp_path / "trust.toml").write_text(start + more)
        return judge(BUNDLE, keys=[], trust=tmp_path / "trust.toml", **options)

    return verify


def sidecar(*lines):
    """It signs from 09:00:10 to 09:01:30 on 2026-01-05."""
    return "\n".join(["[[keys]]", 'role = "Sidecar"', f'key = "{KEYS["sidecar"].id}"', *lines, ""])


def test_trust_file_names_its_keys(trusting):
    report = trusting('name = "Release key"')
    assert (report.verdict.name, report.parties[0].trusted_as) == ("VERIFIED", "Release key")


@pytest.mark.parametrize(
    ("more", "at"),
    [
        (sidecar("valid_from = 2026-01-05T09:00:10Z"), None),
        (sidecar("valid_from = 2026-01-05T10:00:10+01:00"), None),
        (sidecar('valid_from = "2026-01-05"'), None),
        (sidecar("valid_until = 2026-01-05T09:01:30Z"), "2026-01-05T09:01:30Z"),
        (sidecar("valid_until = 2026-01-05"), "2026-01-05T23:59:59Z"),
        (sidecar("valid_until = 9999-01-01"), "now"),
        (sidecar("valid_from = 2027-01-01") + sidecar("valid_from = 2026-01-01"), None),
        (f'[[keys]]\nkey = "{STRANGER.id}"\nrevoked_at = 2020-01-01', None),
    ],
)
def test_key_within_its_period(trusting, more, at):
    assert outcome(trusting(more, at=at)) == ("VERIFIED", set())


@pytest.mark.parametrize(
    ("more", "at", "code", "message"),
    [
        (
            sidecar("valid_from = 2026-01-05T09:00:11Z"),
            None,
            "key-out-of-period",
            "before its period",
        ),
        (
            sidecar("valid_until = 2026-01-05T09:01:29Z"),
            "2026-01-01",
            "key-out-of-period",
            "after its period",
        ),
        (sidecar("valid_until = 2026-06-01"), None, "key-out-of-period", "--at now"),
        (sidecar("valid_until = 2026-06-01"), "2026-06-02", "key-out-of-period", "expired at"),
        (sidecar("revoked_at = 2030-01-01"), "2026-01-06", "key-revoked", "revoked at 2030"),
        (
            f'[[keys]]\nkey = "{KEYS["developer"].id}"\nrevoked_at = 2030-01-01',
            None,
            "key-revoked",
            "2030",
        ),
    ],
)
def test_key_outside_its_period_or_revoked(trusting, more, at, code, message):
    report = trusting(more, at=at)
    assert outcome(report) == ("UNKNOWN", {code})
    assert_finding(report, code, message)


def test_period_covers_the_earliest_signature_wherever_it_stands(trusting):
    """The Manager's grants are read first, but its first request is older."""
    manager = f'[[keys]]\nrole = "manager"\nkey = "{KEYS["manager"].id}"\n'
    report = trusting(manager + "valid_from = 2026-01-05T09:00:10Z")
    assert_finding(report, "key-out-of-period", "signed at 2026-01-05T09:00:09Z")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("valid_untill = 2026-01-01", "valid_untill"),
        ("valid_from = 2026-01-01T00:00:00", "no time zone"),
        ('valid_from = "01/02/2026"', "not a date"),
        ("valid_from = 2026-02-01\nvalid_until = 2026-01-01", "after valid_until"),
        ('[[keys]]\nkey = "key.pub"', r"keys\[2\]\.role"),
        ('[[keys]]\nrole = "owner"\nkey = "key.pub"', r"keys\[2\]\.role"),
        ('[[keys]]\nrole = "acceptor"\nkey = "absent.pub"', "absent.pub"),
        ("name = Release key", "line 4"),
    ],
)
def test_mistake_in_a_trust_file_is_named(trusting, more, message):
    with pytest.raises(UsageError, match=message):
        trusting(more)


def test_empty_trust_file_is_a_mistake(trusting):
    with pytest.raises(UsageError, match="lists no key"):
        trusting("", start="")


@pytest.mark.parametrize("kind", ["ed25519", "p256"])
def test_only_an_ed25519_key_matches_evidence_of_other_formats(kind):
    other = key_text(SoftwareFido(kind).public_key)
    assert outcome(judge(BUNDLE, keys=[other])) == ("UNKNOWN", {"key-untrusted"})
    assert outcome(judge(BUNDLE, keys=[other, MAINTAINER.id])) == ("VERIFIED", set())
    trust = read_requirements(keys=[other, MAINTAINER.text]).trust
    assert len(trust.public_keys) == 2 and list(trust.ed25519_keys) == [MAINTAINER.id]
