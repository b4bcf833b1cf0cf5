"""Several Acceptors, superseding, late results, and adding records to a bundle file."""

import io
import json
import tarfile

import msgspec
import pytest
import rfc8785

from bundle_format.errors import FormatError
from bundle_format.signatures.public_keys import key_text
from bundle_format.signatures.ssh import parse_signature
from bundle_format.values import from_base64url
from bundle_format.writer import extended, piece, write_tar
from owp_verify import UsageError
from owp_verify.producer import recording
from owp_verify.producer.steps.checks import CheckOptions, check_tree
from owp_verify.producer.steps.receiving import receive_into_bundle
from owp_verify.profiles.open.added_records import authentic_record, with_records
from owp_verify.sources import open_bundle
from owp_verify.trust.trust_file import read_trust_file
from tests.support.recording import commit, new_job
from tests.support.ssh_keys import SoftwareFido, new_key, openssh_accepts, pub, running_agent


def closed_job(folder, *, checked=True, **options):
    made = new_job(folder, **options)
    commit(made.repo, {"src/app.py": "2"})
    with made.open() as job:
        if checked:
            recording.run_checks(job, [made.signer("verifier")])
        recording.close_job(job, anyway=True)
        recording.write_bundle(job.bundle(), draft := folder / "draft.tar")
    return made, draft


def codes(made, bundle):
    return sorted(finding.code for finding in made.verify(bundle).findings)


def as_file(bundle):
    write_tar(bundle, (file := io.BytesIO()).write)
    return io.BytesIO(file.getvalue())


def job_codes(made, job):
    return codes(made, as_file(job.bundle()))


def reviewed(source, **options):
    with open_bundle(source) as bundle:
        return recording.review(bundle, **options)


def added(source, *records, logs=(), tell=print):
    with open_bundle(source) as bundle:
        new = as_file(with_records(bundle, map(authentic_record, records), logs, tell))
    return new.getvalue()


def test_two_of_three_acceptors(tmp_path, run_bundle):
    made, _ = closed_job(tmp_path, parties=["acceptor-2", "acceptor-3"], acceptances=2)
    assert "--as" in run_bundle("accept", *made.options).stderr
    assert "no Acceptor manager" in run_bundle("accept", *made.options, "--as", "manager").stderr
    assert "needs 1 more" in run_bundle("accept", *made.options, "--as", "acceptor-3").stdout
    with made.open() as job:
        recording.accept_job(job, made.signer("acceptor-3"), "Again")
        assert job_codes(made, job) == ["not-accepted"] and len(job.store.parts("decision")) == 1
        assert recording.job_status(job).stage == "closed"
        recording.reject_job(job, made.signer("acceptor-2"), "No")
        recording.accept_job(job, made.signer("acceptor"))
        assert job_codes(made, job) == ["rejected"]
        assert recording.job_status(job).stage == "rejected"
    done = run_bundle("accept", *made.options, "--as", "acceptor-2", "-o", tmp_path / "out.tar")
    assert "supersedes your rejection" in done.stderr and codes(made, tmp_path / "out.tar") == []


def test_the_last_word_of_an_acceptor_stands_even_within_one_second(tmp_path, monkeypatch):
    made, _ = closed_job(tmp_path)
    monkeypatch.setattr("owp_verify.producer.steps.own_records.current_time", lambda: "")
    acceptor = made.signer("acceptor")
    steps = {
        "accepted": recording.accept_job,
        "rejected": recording.reject_job,
        "withdrawn": recording.withdraw_acceptance,
    }
    with made.open() as job:
        for stage in ["rejected", "accepted"] * 2 + ["withdrawn", "accepted"] * 2:
            steps[stage](job, acceptor, "The same reason")
            found = set(job_codes(made, job)) - {"not-accepted"}
            assert found == (set() if stage == "accepted" else {stage})
            assert recording.job_status(job).stage == stage


def test_a_result_follows_the_close_on_a_machine_without_the_job(tmp_path, run_bundle):
    made, draft = closed_job(tmp_path, checked=False)
    keys = ["--keys", made.keys, "--trust", made.trust]

    def run(*arguments):
        return run_bundle(*arguments, cwd=tmp_path)

    assert "check-pending" in run("sign", draft, *keys, "--yes").stderr
    run("check", "--draft", draft, *keys, "--checkout", made.repo, "-o", "results.json")
    run("sign", draft, *keys, "--yes", "--anyway")
    files = ["decision.json", "results.json"]
    done = run("receive", *files, *files, "--into", draft, "-o", "out.tar")
    assert codes(made, tmp_path / "out.tar") == [], done.stderr
    run("receive", *files, "--job", made.job, "-o", "same.tar")
    assert (tmp_path / "same.tar").read_bytes() == (tmp_path / "out.tar").read_bytes()


def test_a_pass_supersedes_only_the_failures_that_its_verifier_saw(tmp_path):
    switch, log = tmp_path / "passes", tmp_path / "log"
    made, draft = closed_job(tmp_path, checks=[f"cat {log}; test -e {switch}"])
    log.write_text("log")
    seen = reviewed(draft)

    def result(seen, exit_code):
        switch.unlink() if exit_code else switch.touch()
        (run,) = check_tree(
            seen.terms.order,
            made.repo,
            made.signer("verifier"),
            CheckOptions(unconfined=True),
            tree=seen.candidate.tree,
            failures=seen.all_results,
        )
        return rfc8785.dumps(msgspec.to_builtins(run.result))

    def tested(bundle):
        return made.verify(io.BytesIO(bundle)).claims["tested"]

    first, failure = result(seen, 0), result(seen, 1)
    assert tested(added(draft, first, logs=[b"log"])) == "VERIFIED"
    both = added(draft, first, failure, logs=[b"log"])
    assert tested(both) == "REFUTED" and both == added(draft, failure, first, logs=[b"log"])
    again = result(reviewed(io.BytesIO(both)), 0)
    assert tested(added(io.BytesIO(both), again)) == "VERIFIED"
    assert "part-missing" in codes(made, io.BytesIO(added(draft, first)))


def test_adding_a_record_drops_the_timestamp_and_hides_no_damage(tmp_path):
    made, draft = closed_job(tmp_path)
    yes = recording.sign_decision(reviewed(draft), made.signer("acceptor"), accept=True)
    with open_bundle(draft) as bundle:
        stamped = as_file(extended(bundle, [piece("timestamp", "timestamps/1.tsr", b"a reply")]))
    told = []
    assert added(stamped, yes, tell=told.append) == added(draft, yes)
    assert len(told) == 1 and "timestamp" in told[0]
    with tarfile.open(draft, "a") as archive:
        archive.addfile(tarfile.TarInfo("extra"))
    with open_bundle(draft) as bundle:
        faults = with_records(bundle, [authentic_record(yes)]).finish()
    assert [fault.code for fault in faults] == ["member-unlisted"]
    with pytest.raises(FormatError, match="extra"):
        receive_into_bundle(draft, [yes], tmp_path / "out.tar")
    assert not (tmp_path / "out.tar").exists()


def test_a_bundle_takes_only_valid_records_about_its_job(tmp_path):
    made, draft = closed_job(tmp_path / "one")
    other = new_job(tmp_path / "other")
    with open_bundle(other.finish()) as bundle:
        foreign = bundle.read(bundle.parts("decision")[0])
    yes = recording.sign_decision(reviewed(draft), made.signer("acceptor"), accept=True)
    for content, cause in [
        (foreign, "another job"),
        (yes.replace(b"accepted", b"rejected"), "signature"),
        (b"{}", "not a signed decision"),
    ]:
        with pytest.raises(UsageError, match=cause):
            receive_into_bundle(draft, [yes, content], tmp_path / "out.tar")
    with pytest.raises(UsageError, match="is the source"):
        receive_into_bundle(draft, [yes], draft, overwrite=True)


def test_people_sign_a_whole_job_with_ssh_keys(tmp_path, monkeypatch):
    kinds = {"maintainer": "rsa", "verifier": "p521", "acceptor": "ed25519"}
    keys = {party: new_key(tmp_path / party, kind) for party, kind in kinds.items()}
    fido = SoftwareFido()
    pub(tmp_path / "fido").write_text(key_text(fido.public_key))
    for party, key in [*keys.items(), ("acceptor-2", pub(tmp_path / "fido"))]:
        recording.adopt_key(tmp_path / "keys", party, pub(key) if party == "acceptor" else key)
    made = new_job(tmp_path, approval_tools=["Deploy"], acceptances=2)
    with running_agent(monkeypatch, keys["acceptor"]), made.open() as job:
        denied = job.ask("Deploy", arguments={})
        job.approve(made.signer("maintainer"), denied.sequence, 60)
        assert not job.ask("Deploy", arguments={}).denial
        recording.run_checks(job, [made.signer("verifier")])
        recording.close_job(job)
        acceptor = recording.load_signer(made.keys / "acceptor.pub")
        for signer in (acceptor, fido):
            recording.accept_job(job, signer)
        report = made.verify(as_file(job.bundle()))
        assert report.verdict == "VERIFIED"
        assert {p.name: p.touched for p in report.parties if p.touched is not None} == {
            "acceptor-2": True
        }
        fido.touched = False
        for signer in (acceptor, fido):
            recording.withdraw_acceptance(job, signer, "It broke")
        report = made.verify(file := as_file(job.bundle()))
    assert [finding.code for finding in report.findings] == ["withdrawn"] * 2
    assert [party.touched for party in report.parties if party.name == "acceptor-2"] == [False]
    records = signed_records(io.BytesIO(file.getvalue()))
    by_ssh = [record for record in records if record["signature_alg"] == "sshsig"]
    assert len(by_ssh) == 7
    public_keys = read_trust_file(made.trust).public_keys
    for record in by_ssh:
        blob, _ = from_base64url(record.pop("signature")), record.pop("digest")
        namespace = parse_signature(blob).namespace.decode()
        message = rfc8785.dumps({"domain": namespace, "payload": record})
        key = public_keys[record["signer_key_id"]]
        assert openssh_accepts(tmp_path, key, namespace, message, blob)


def signed_records(source):
    """Every signed object in a bundle's records, nested ones included."""
    found = []

    def keep(value):
        found.extend([value] * ("signature_alg" in value))
        return value

    with open_bundle(source) as bundle:
        for part in bundle.manifest.parts:
            if part.role in ("work-order", "receipts", "decision", "withdrawal"):
                for line in bundle.read(part).splitlines():
                    json.loads(line, object_hook=keep)
    return found


def test_under_a_policy_a_listed_person_decides_with_any_of_their_keys(tmp_path):
    made, draft = closed_job(tmp_path)
    desk, laptop = SoftwareFido(), SoftwareFido("p256")
    listed = [key_text(signer.public_key) for signer in (desk, laptop)]
    made.trust.write_text(
        '[policy]\nchecks = ["true"]\nunconfined = true\n'
        '[[people]]\nname = "Author"\nkeys = ["maintainer.pub"]\n'
        f'[[people]]\nname = "Reviewer"\nkeys = {listed}\n'
    )
    seen = reviewed(draft, trust=made.trust)
    with pytest.raises(UsageError, match="not the Acceptor that the trust file names"):
        recording.sign_decision(seen, made.signer("acceptor"), accept=True)
    no = recording.sign_decision(seen, desk, accept=False, reason="No")
    told = []
    receive_into_bundle(draft, [no], rejected := tmp_path / "rejected.tar", tell=told.append)
    assert "only under a policy" in told[0] and "rejected" in codes(made, rejected)
    yes = recording.sign_decision(reviewed(rejected, trust=made.trust), laptop, accept=True)
    accepted = added(rejected, yes)
    assert codes(made, io.BytesIO(accepted)) == []
    back = recording.sign_withdrawal(reviewed(io.BytesIO(accepted), trust=made.trust), desk, "No")
    assert codes(made, io.BytesIO(added(io.BytesIO(accepted), back))) == ["withdrawn"]
