"""Nobody is blamed on another's bare word, and what is taken away only leads to UNKNOWN."""

import io

import pytest

import owp_verify
from bundle_format.errors import UsageError
from fixtures.builder import package_shapes, repository, shapes
from fixtures.builder.case import write_files
from fixtures.builder.cases_readproof import EXPORTER, enveloped, evidence, saved
from fixtures.builder.job import Job
from fixtures.builder.open_job import CANDIDATE, DEADLINE, OpenJob, commit_of, moment
from fixtures.builder.signing import Key, base64url
from fixtures.builder.verification import Verified
from owp_verify import Limits
from owp_verify.producer.steps.reviewing import review
from owp_verify.sources import open_bundle
from tests.support.owp_history_tables import codes, judge, verdicts

KEYS = OpenJob().keys
STRANGER = Key("stranger")


def verify(content, **options):
    options = {"keys": [KEYS["maintainer"].text]} | options
    return owp_verify.verify(io.BytesIO(content), **options)


def actors(report, code):
    names = {key.id: name for name, key in KEYS.items()}
    return [names.get(finding.actor) for finding in report.findings if finding.code == code]


def trespass(job, level):
    return job.call("Edit", writes=["setup.py"], level=level)


def test_unsigned_call_is_held_against_an_agent_only_on_a_trusted_word():
    job = trespass(OpenJob(level="imported").start(), "imported").imported().finish()
    for trust, actor in (
        ({}, "agent"),
        ({"keys": [], "work_order": job.order["digest"]}, "agent"),
        ({"keys": [f"sidecar={KEYS['sidecar'].text}"]}, "agent"),
        ({"keys": []}, None),
        ({"keys": [STRANGER.text, f"developer={KEYS['agent'].text}"]}, None),
    ):
        report = verify(job.bundle(), **trust)
        assert (report.verdict.name, actors(report, "outside-roots")) == ("REFUTED", [actor])


@pytest.mark.parametrize("level", ["signed", "observed"])
def test_live_call_that_was_wrongly_allowed_is_the_sidecars_doing(level):
    job = trespass(OpenJob().start(), level)
    assert actors(verify(job.bundle()), "outside-roots") == ["sidecar"]
    assert actors(verify(job.bundle(), keys=[]), "outside-roots") == [None]


def test_any_violation_by_the_sidecar_discredits_its_later_receipts():
    job = OpenJob(level="imported").start().call(denial="CAPABILITY_DENIED")
    job = trespass(job, "imported").imported().finish()
    assert actors(verify(job.bundle()), "outside-roots") == ["sidecar"]


@pytest.mark.parametrize("stolen", ["maintainer", "sidecar"])
def test_thief_of_a_revoked_key_accuses_nobody(stolen, tmp_path):
    job = trespass(OpenJob(level="imported").start(), "imported").imported().finish()
    (trust := tmp_path / "trust.toml").write_text(
        f'[[keys]]\nrole = "maintainer"\nkey = "{KEYS["maintainer"].text}"\n'
        f'[[keys]]\nkey = "{KEYS[stolen].text}"\nrevoked_at = 2020-01-01\n'
    )
    assert actors(verify(job.bundle(), keys=[], trust=trust), "outside-roots") == [None]


def test_request_that_the_sidecar_held_back_is_no_evidence_against_the_agent():
    job = OpenJob().start().wait(DEADLINE).call(claim={"requested_at": moment(10)}).finish()
    assert actors(verify(job.bundle()), "not-authorized") == ["sidecar"]


def test_candidate_of_a_sidecar_that_forged_a_claim_is_no_evidence_against_the_agent():
    parties = [party for party in OpenJob().parties() if party["name"] != "helper"]
    job = OpenJob(parties=parties).start().call(signer="sidecar").deliver({"x": b"1"}).finish()
    assert actors(verify(job.bundle()), "change-outside-roots") == ["sidecar"]


@pytest.mark.parametrize("jobs", [1, 2])
def test_segment_past_a_limit_hides_no_receipt_before_it(jobs):
    job = trespass(OpenJob().start(), "signed")
    parts = [*job.parts(), shapes.Part("receipts", "receipts/000002.jsonl", b"x" * 20_001)]
    report = verify(job.bundle(parts), jobs=jobs, limits=Limits(part_bytes=20_000))
    assert codes(report) == {"outside-roots", "limit-exceeded"}


@pytest.mark.parametrize("end", [Job.terminate, Job.expire])
def test_withheld_proof_does_not_turn_a_later_ending_against_the_tests(end):
    parts = shapes.parts(end(Job().tested().compose()))
    files = shapes.members(parts)
    assert verdicts(judge(files)) == "VVVR"
    for part in parts:
        if part.role in ("reports", "evidence"):
            del files[shapes.blob_name(part.content)]
    assert verdicts(judge(files)) == "UUUR"


def test_candidate_manifest_does_not_decide_whether_a_checkout_matches(tmp_path, monkeypatch):
    honest = repository.workspace_manifest

    def with_empty_folder(files, commit):
        manifest = honest(files, commit)
        folder = next(entry for entry in manifest["entries"] if entry["type"] == "directory")
        manifest["entries"].append(folder | {"path_bytes_b64url": base64url(b"zzz")})
        return manifest

    for module in (repository, shapes):
        monkeypatch.setattr(module, "workspace_manifest", with_empty_folder)
    parts = shapes.parts(Job().accepted(), candidate=True)
    files, folder = shapes.members(parts), write_files(tmp_path, repository.FIXED)
    assert codes(judge(files, candidate=folder)) == {"candidate-mismatch"}
    del files[shapes.blob_name(parts[-1].content)]
    assert codes(judge(files, candidate=folder)) == {"candidate-mismatch", "part-missing"}


def test_pinned_id_does_not_stand_in_for_a_named_key():
    for content in saved(evidence()), saved(enveloped(evidence(), EXPORTER)):
        requirements = {"require": ["intact"], "bundle_id": verify(content).bundle_id}
        assert verify(content, keys=[], **requirements).verdict.name == "VERIFIED"
        report = verify(content, keys=[STRANGER.text], **requirements)
        assert (report.verdict.name, "key-untrusted" in codes(report)) == ("UNKNOWN", True)
    assert verify(content, keys=[EXPORTER.text], **requirements).verdict.name == "VERIFIED"


def test_dropping_an_expired_key_does_not_make_its_withdrawal_count(tmp_path):
    (tmp_path / "other").write_bytes(OpenJob().accepted().withdraw().bundle())
    entry = '[[keys]]\nrole = "acceptor"\nkey = "{}"\nvalid_until = 2026-01-01\n'
    for keys in [STRANGER, KEYS["acceptor"]], [STRANGER]:
        (tmp_path / "trust.toml").write_text("".join(entry.format(key.text) for key in keys))
        options = {"trust": tmp_path / "trust.toml", "against": tmp_path / "other"}
        report = verify(OpenJob().accepted().bundle(), **options)
        assert (report.verdict.name, "conflict-undated" in codes(report)) == ("UNKNOWN", True)


def test_read_error_after_the_manifest_is_a_usage_error():
    class FailingDisk(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 5000:
                raise OSError(5, "Input/output error")
            return super().read(size)

    with pytest.raises(UsageError, match="Input/output error"):
        owp_verify.verify(FailingDisk(OpenJob().accepted().bundle()))


def test_acceptor_is_warned_of_a_commit_that_is_not_the_files_shown():
    job, hidden = OpenJob().start(), CANDIDATE | {"src/app.py": b"answer = 13\n"}
    shown_id, hidden_id = (repository.git_id("blob", f["src/app.py"]) for f in (CANDIDATE, hidden))
    job.tree, job.commit = (
        job.tree.replace(shown_id.encode(), hidden_id.encode()),
        commit_of(hidden),
    )
    with open_bundle(io.BytesIO(job.check().close().bundle())) as bundle:
        seen = review(bundle, keys=[KEYS["maintainer"].text])
    assert [finding.code for finding in seen.obstacles] == ["replay-failed"]


def as_folder_and_tar(folder, files):
    forms = write_files(folder, files), io.BytesIO(shapes.tar(files))
    one, other = (owp_verify.verify(form, keys=[Key("maintainer").text]) for form in forms)
    assert (one.bundle_id, one.verdict, codes(one)) == (
        other.bundle_id,
        other.verdict,
        codes(other),
    )
    return one.verdict.name, codes(one)


@pytest.mark.parametrize("kept", [16, 100, 5000, -1])
def test_ledger_cut_short_is_unknown(tmp_path, kept):
    files = shapes.ledger_files(Job().accepted())
    files["ledger.sqlite3"] = files["ledger.sqlite3"][:kept]
    assert as_folder_and_tar(tmp_path, files) == ("UNKNOWN", {"archive-truncated"})


def test_ledger_put_into_a_package_does_not_take_its_place(tmp_path):
    files = package_shapes.acceptance(Verified().accepted()) | shapes.ledger_files(Job().accepted())
    assert as_folder_and_tar(tmp_path, files) == ("REFUTED", {"member-unlisted"})


def test_export_beside_a_ledger_does_not_take_its_place(tmp_path):
    export = package_shapes.under(
        "delivery-package", package_shapes.delivery(Verified().accepted())
    )
    files = shapes.ledger_files(Job().accepted()) | export
    assert as_folder_and_tar(tmp_path, files) == ("VERIFIED", set())
