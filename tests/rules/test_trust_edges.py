"""A key's role, period and revocation hold for just that key, and to the second."""

import pytest

from fixtures.builder import shapes
from fixtures.builder.cases_readproof import EXPORTER, enveloped, evidence, saved
from fixtures.builder.open_job import OpenJob
from owp_verify import UsageError
from tests.authority import Authority
from tests.rules.common import OPEN_KEYS, found, judge_open, started
from tests.v01.tables import judge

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
