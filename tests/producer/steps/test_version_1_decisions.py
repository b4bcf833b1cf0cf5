"""Deciding on a bundle of version 1, which has one Acceptor and one decision."""

import pytest

import owp_verify
from bundle_format.signatures.signing import Signer
from fixtures.builder.case import write_files
from fixtures.builder.open_job import CANDIDATE, OpenJob
from owp_verify import UsageError
from owp_verify.producer.recording import review, sign_decision, sign_withdrawal
from owp_verify.producer.steps.receiving import receive_into_bundle
from owp_verify.sources import open_bundle

JOB = OpenJob().start().check().close()
ACCEPTOR, TRUSTED = Signer(JOB.keys["acceptor"].seed), [JOB.keys["maintainer"].text]


def reviewed(path, **options):
    with open_bundle(path) as bundle:
        return review(bundle, keys=TRUSTED, **options)


def test_a_commit_that_nothing_ties_to_the_files_is_not_accepted(tmp_path):
    without_files = JOB.bundle([part for part in JOB.parts() if part.role != "file"])
    (draft := tmp_path / "draft.tar").write_bytes(without_files)
    with pytest.raises(UsageError, match=r"nothing ties the commit to the files.*--candidate"):
        sign_decision(reviewed(draft), ACCEPTOR, accept=True)
    assert b"rejected" in sign_decision(reviewed(draft), ACCEPTOR, accept=False, reason="No")
    seen = reviewed(draft, candidate=write_files(tmp_path / "work", CANDIDATE))
    assert b"accepted" in sign_decision(seen, ACCEPTOR, accept=True)


def test_a_bundle_takes_one_decision_and_its_withdrawal(tmp_path):
    (draft := tmp_path / "draft.tar").write_bytes(JOB.bundle())
    accepted, withdrawn, unused = (tmp_path / f"{name}.tar" for name in "awu")
    yes = sign_decision(reviewed(draft), ACCEPTOR, accept=True)
    no = sign_decision(reviewed(draft), ACCEPTOR, accept=False, reason="No")
    receive_into_bundle(draft, [yes], accepted)
    assert owp_verify.verify(accepted, keys=TRUSTED).verdict == "VERIFIED"
    back = sign_withdrawal(reviewed(accepted), ACCEPTOR, "It broke")
    receive_into_bundle(accepted, [back], withdrawn)
    assert [f.code for f in owp_verify.verify(withdrawn, keys=TRUSTED).findings] == ["withdrawn"]
    for source, records, cause in [
        (accepted, [no], "accepted already"),
        (draft, [no, yes], "rejected already"),
        (draft, [back], "does not hold"),
        (draft, [no.replace(b"rejected", b"accepted")], "signature"),
    ]:
        with pytest.raises(UsageError, match=cause):
            receive_into_bundle(source, records, unused)
    with pytest.raises(UsageError, match="decided on"):
        sign_decision(reviewed(accepted), ACCEPTOR, accept=False, reason="No")
