import json

import pytest

from owp_verify import UsageError
from owp_verify.producer import recording
from tests.support.recording import commit, new_job, write


def closed_job(folder, path="src/app.py"):
    made = new_job(folder)
    commit(made.repo, {path: "2"})
    with made.open() as job:
        recording.run_checks(job, [made.signer("verifier")])
        recording.close_job(job, anyway=True)
    return made


def codes(made, bundle):
    return [finding.code for finding in made.verify(bundle).findings]


def test_acceptance_and_withdrawal_on_another_machine(tmp_path, run_bundle):
    made, far = closed_job(tmp_path), tmp_path / "far"
    far.mkdir()
    (made.keys / "acceptor.key").rename(far / "acceptor.key")
    run_bundle("draft", "--job", made.job, cwd=far)
    sign = ["sign", "draft.owp.tar", "--keys", far]
    shown = run_bundle(*sign, cwd=far)
    assert shown.returncode == 2 and not (far / "decision.json").exists()
    for fact in ("Change the value", "src/app.py", "sh -c true: exit code 0", "NOT checked"):
        assert fact in shown.stdout
    stranger = run_bundle(*sign, "--yes", "--key", made.keys / "manager.pub", cwd=far)
    assert "key-untrusted" in stranger.stderr and "NOT checked" in stranger.stdout
    assert "candidate-mismatch" in run_bundle(*sign, "--yes", "--candidate", far, cwd=far).stderr
    trusting = ["--yes", "--trust", made.trust, "--candidate", made.repo]
    assert "which you trust" in run_bundle(*sign, *trusting, cwd=far).stdout
    pretty = json.dumps(json.loads((far / "decision.json").read_bytes()), indent=2)
    (far / "decision.json").write_text(pretty, encoding="utf-8-sig", newline="\r\n")
    run_bundle("receive", "decision.json", "--job", made.job, "-o", "accepted.tar", cwd=far)
    assert made.verify(far / "accepted.tar").verdict == "VERIFIED"

    back = ["--withdraw", "--reason", "It broke", "--yes", "-o", "back.json"]
    run_bundle("sign", "accepted.tar", "--keys", "acceptor.key", *back, cwd=far)
    run_bundle("receive", "back.json", "--job", made.job, "-o", "withdrawn.tar", cwd=far)
    assert codes(made, far / "withdrawn.tar") == ["withdrawn"]


def test_an_altered_draft_is_not_signed(tmp_path, run_bundle):
    made, draft = closed_job(tmp_path), tmp_path / "draft.owp.tar"
    run_bundle("draft", "--job", made.job, "-o", draft)
    draft.write_bytes(draft.read_bytes().replace(b"Change the value", b"Change the world"))
    done = run_bundle("sign", draft, "--keys", made.keys, "--yes", "--anyway", cwd=tmp_path)
    assert done.returncode == 2 and "world" not in done.stdout


def test_refuted_work_is_accepted_only_on_demand(tmp_path, run_bundle):
    made, bundle = closed_job(tmp_path, "README.md"), tmp_path / "out.tar"
    refused = run_bundle("accept", *made.options, "-o", bundle)
    assert "change-outside-roots" in refused.stderr and not bundle.exists()
    assert "REFUTED" in run_bundle("accept", *made.options, "-o", bundle, "--anyway").stdout


def test_a_rejection_on_one_machine(tmp_path, run_bundle):
    made, bundle = closed_job(tmp_path), tmp_path / "out.tar"
    write(tmp_path, {"taken": "mine"})
    assert run_bundle("accept", *made.options, "-o", tmp_path / "taken").returncode == 2
    run_bundle("reject", *made.options, "--reason", "Wrong value", "-o", bundle)
    assert codes(made, bundle) == ["rejected", "not-accepted"]
    assert "no acceptance" in run_bundle("withdraw", *made.options, "--reason", "x").stderr


def test_withdrawal_on_one_machine(tmp_path, run_bundle):
    made = new_job(tmp_path)
    assert "closed" in run_bundle("accept", *made.options).stderr
    made.finish()
    run_bundle("withdraw", *made.options, "--reason", "It broke", "-o", tmp_path / "out.tar")
    assert codes(made, tmp_path / "out.tar") == ["withdrawn"]
    assert "supersedes your withdrawal" in run_bundle("accept", *made.options).stderr


def test_only_this_jobs_acceptor_is_received(tmp_path):
    made, other = closed_job(tmp_path / "one"), closed_job(tmp_path / "other")
    with made.open() as job, other.open() as other_job:
        seen, acceptor = recording.review(job.bundle()), made.signer("acceptor")
        with pytest.raises(UsageError, match="not the Acceptor"):
            recording.sign_decision(seen, made.signer("manager"), accept=True)
        no = recording.sign_decision(seen, acceptor, accept=False, reason="No")
        yes = recording.sign_decision(seen, acceptor, accept=True)
        fork = recording.sign_decision(seen._replace(head="0" * 64), acceptor, accept=True)
        for target, signed, cause in [
            (other_job, yes, "another job"),
            (job, no.replace(b"rejected", b"accepted"), "signature"),
            (job, fork, "another history"),
            (job, b"\xff{", "not a signed decision"),
        ]:
            with pytest.raises(UsageError, match=cause):
                recording.receive_decision(target, signed)
        # An acceptance that does not name a rejection leaves it standing, in any order.
        for signed in (no, yes):
            recording.receive_decision(job, signed)
        assert recording.job_status(job).stage == "rejected"
        recording.receive_decision(job, recording.sign_withdrawal(yes, acceptor, "No"))
        assert recording.job_status(job).stage == "withdrawn"
