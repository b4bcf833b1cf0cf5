"""A key's role, period and revocation hold for just that key, and to the second."""

import pytest

from fixtures.builder import shapes
from fixtures.builder.cases_readproof import EXPORTER, enveloped, evidence, saved
from fixtures.builder.open_job import OpenJob
from fixtures.builder.signing import canonical
from owp_verify import UsageError
from tests.support.authority import Authority
from tests.support.owp_history_tables import judge
from tests.support.rule_tables import OPEN_KEYS, found, judge_open, started

MAINTAINER = OPEN_KEYS["maintainer"].text


def entry(key, role=None, more=""):
    return f'[[keys]]\nkey = "{key}"\n' + (f'role = "{role}"\n' if role else "") + f"{more}\n"


@pytest.fixture
def trust(tmp_path):
    def write(*entries):
        (tmp_path / "trust.toml").write_text("".join(entries))
        return {"keys": [], "trust": tmp_path / "trust.toml"}

    return write


def test_role_that_is_named_must_be_in_the_bundle():
    keys = [EXPORTER.text, f"verifier={EXPORTER.text}"]
    report = judge(saved(enveloped(evidence(), EXPORTER)), keys=keys, require=["intact"])
    assert (report.verdict, found(report)) == ("UNKNOWN", ["key-untrusted", "readproof-only"])


def test_word_without_an_equals_sign_is_no_role():
    with pytest.raises(UsageError, match="acceptor"):
        judge_open(started(), keys=["acceptor"])


@pytest.mark.parametrize("late_role", ["maintainer", "acceptor"])
def test_period_in_one_role_does_not_stand_in_for_another(late_role, trust):
    parties = OpenJob().parties()
    parties[-1]["public_key"] = MAINTAINER
    job = started(parties=parties).check().close().decide(by="maintainer")
    entries = [
        entry(MAINTAINER, role, "valid_from = 2030-01-01" * (role == late_role))
        for role in ("maintainer", "acceptor")
    ]
    (finding,) = judge_open(job, **trust(*entries)).findings
    assert (finding.code, finding.where) == ("key-out-of-period", f"{late_role} key")


def test_timestamp_in_the_second_of_the_revocation_does_not_help(trust, tmp_path):
    job, authority = started().finish(), Authority(tmp_path)
    reply = authority.stamp(shapes.bundle_id(job.members()))
    bundle = job.bundle([*job.parts(), shapes.Part("timestamp", "timestamps/1.tsr", reply)])
    trusted = [entry(MAINTAINER, "maintainer"), authority.entry]
    (stamp,) = judge_open(bundle, **trust(*trusted)).timestamps
    revoked = entry(OPEN_KEYS["sidecar"].id, more=f"revoked_at = {stamp.existed_by}")
    assert found(judge_open(bundle, **trust(*trusted, revoked))) == ["key-revoked"]


def test_key_is_not_called_absent_from_a_work_order_that_is_withheld():
    job = started().finish()
    files = job.members()
    del files[shapes.blob_name(canonical(job.order))]
    report = judge_open(shapes.tar(files), bundle_id=shapes.bundle_id(files))
    assert (report.verdict, found(report)) == ("UNKNOWN", ["part-missing"])


def test_withdrawal_by_the_named_acceptor_counts_from_another_bundle(tmp_path):
    (tmp_path / "other").write_bytes(started().finish().withdraw().bundle())
    keys = [MAINTAINER, f"acceptor={OPEN_KEYS['acceptor'].text}"]
    report = judge_open(started().finish(), keys=keys, against=tmp_path / "other")
    assert (report.verdict, found(report)) == ("REFUTED", ["withdrawn"])


def test_signer_who_is_known_in_another_role_is_no_exporter():
    other = OPEN_KEYS["verifier"]
    keys = [EXPORTER.text, f"verifier={other.text}"]
    report = judge(saved(enveloped(evidence(), other, EXPORTER)), keys=keys)
    assert [party.key_id for party in report.parties] == [EXPORTER.id]
