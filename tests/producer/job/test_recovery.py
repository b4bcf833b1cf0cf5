"""Jobs that are moved, copied, read-only, interrupted, oversized or under a wrong clock."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time

import pytest

from owp_verify import UsageError
from owp_verify.producer import recording
from owp_verify.producer.job import key_folder
from owp_verify.producer.orders import CheckDraft, DocumentDraft, QuotaDraft
from owp_verify.producer.steps import remote_checks
from tests.support.recording import BIN, Recording, commit, new_job

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def job_in(folder):
    return Recording(folder / "repo", folder / "keys", folder / "job")


@pytest.mark.parametrize("bring", [shutil.copytree, shutil.move])
def test_a_job_follows_its_workspace(tmp_path, bring):
    new_job(tmp_path / "one")
    bring(tmp_path / "one", tmp_path / "two")
    made = job_in(tmp_path / "two")
    head = commit(made.repo, {"src/app.py": "2"})
    assert made.verify(commit=head, candidate=made.repo).verdict == "VERIFIED"


def test_a_job_that_moves_alone_keeps_its_workspace_and_a_copy_does_not(tmp_path):
    made = new_job(tmp_path)
    (tmp_path / "deep").mkdir()
    made.job = made.job.rename(tmp_path / "deep/job")
    with made.open() as job:
        assert job.workspace == str(made.repo)
    for place in (tmp_path / "deep/copy", tmp_path / "copy"):
        with recording.Job(shutil.copytree(made.job, place), made.signer("sidecar")) as copy:
            with pytest.raises(UsageError, match=r"is a copy of .*--relocate"):
                recording.close_job(copy, anyway=True)
            assert "is a copy of" in recording.job_status(copy).objections[0]


def test_an_unclear_or_lost_workspace_has_to_be_named(tmp_path):
    shutil.copytree(new_job(tmp_path / "one").job.parent, tmp_path / "two")
    shutil.rmtree(tmp_path / "one/job")
    made = job_in(tmp_path / "two")
    with made.open() as job:
        with pytest.raises(UsageError, match=r"may mean .*one/repo or .*two/repo"):
            recording.close_job(job)
        with pytest.raises(UsageError, match="started in a git repository"):
            recording.relocate_job(job, tmp_path, made.keys)
        recording.relocate_job(job, made.repo, made.keys)
        made.repo = made.repo.rename(tmp_path / "renamed")
        with pytest.raises(UsageError, match="no longer at"):
            recording.close_job(job)
        recording.relocate_job(job, made.repo, made.keys)
    head = commit(made.repo, {"src/app.py": "2"})
    assert made.verify(commit=head).verdict == "VERIFIED"


def test_a_read_only_job_is_read_and_left_as_it_is(tmp_path):
    made = new_job(tmp_path)
    bundle = made.finish()
    subprocess.run(["chmod", "-R", "a-w", made.job], check=True)
    as_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    pack = [BIN / "owp-bundle", "pack", made.job, "-o", tmp_path / "again.tar"]
    subprocess.run([*(as_user if os.geteuid() == 0 else ()), *pack], check=True)
    assert (tmp_path / "again.tar").read_bytes() == bundle.read_bytes()
    assert os.listdir(made.job) == ["job.sqlite3"]


def test_a_receipt_that_no_verifier_would_read_is_refused(tmp_path):
    made = new_job(tmp_path)
    paths = [f"src/{'d' * 1200}/{number}" for number in range(4000)]
    with made.open() as job, pytest.raises(UsageError, match="split the call up"):
        job.ask("delete", writes=paths)
    assert made.verify().verdict == "VERIFIED"


@linux_only
def test_a_jump_of_the_clock_does_not_end_the_job(tmp_path, monkeypatch):
    made, clock = new_job(tmp_path), time.time
    with made.open() as job:
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: clock() + 30 * 86400)
            late = job.ask("edit")
        assert late.denial == "CAPABILITY_DENIED" and "the clock has jumped" in late.reason
        assert job.ask("edit")
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: clock() + 86400)
            assert job.ask("edit")
    assert made.verify().verdict == "VERIFIED"


@pytest.mark.parametrize("writes", [0, 1, 4, 12])
def test_keygen_finishes_what_it_began(tmp_path, monkeypatch, writes):
    new_file, left = key_folder.new_file, iter(range(writes))

    def filling_up(*arguments, **options):
        if next(left, None) is None:
            raise OSError("No space left on device")
        return new_file(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(key_folder, "new_file", filling_up)
        recording.make_keys(tmp_path / "keys")
    made = new_job(tmp_path)
    assert made.trust.read_text().count("[[keys]]") == 6 and len(os.listdir(made.keys)) == 13
    assert all(party.trusted for party in made.verify().parties)


def test_a_ledger_that_cannot_be_made_is_a_message(tmp_path, monkeypatch):
    def full(*_, **__):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(sqlite3, "connect", full)
    with pytest.raises(UsageError, match=r"no job was started.*disk is full"):
        new_job(tmp_path)
    assert not list((tmp_path / "job").iterdir())


@linux_only
def test_a_check_ends_with_a_killed_recorder(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    made = new_job(tmp_path, checks=[f"exec > {pipe}; sleep 0.3; echo began; sleep 20; echo on"])
    env = made.env | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([BIN / "owp-bundle", "check"], env=env) as check, pipe.open() as said:
        assert said.readline() == "began\n"
        check.kill()
        assert said.read() == ""


def test_remote_results_share_the_room_of_their_file(tmp_path, monkeypatch):
    monkeypatch.setattr(remote_checks, "_ALL_OUTPUT_BYTES", 9000)
    checks = [CheckDraft(f"c{number}", "seq 20000") for number in range(3)]
    made = new_job(tmp_path, checks=checks)
    with made.open() as job:
        recording.write_bundle(job.bundle(), draft := tmp_path / "draft.tar")
        order, base = remote_checks.read_draft(draft, trust=made.trust)
        verifier, options = made.signer("verifier"), recording.CheckOptions()
        runs = list(remote_checks.check_checkout(order, base, made.repo, verifier, options))
        assert all(2900 < len(r.output) < 3100 and r.output.endswith(b"20000\n") for r in runs)
        assert len(remote_checks.receive_results(job, remote_checks.results_file(runs))) == 3


def test_a_call_does_not_grow_with_grants_or_documents(tmp_path):
    documents, quotas = [DocumentDraft("doc-*", fresh=True)], [QuotaDraft("calls", 1000)]
    made = new_job(tmp_path, documents=documents, quotas=quotas)
    developer = made.signer("developer")
    with made.open() as job:
        with job.batch():
            for n in range(300):
                job.delegate(
                    developer, "developer", grant=f"g{n}", parent="developer", quotas={"calls": 1}
                )
                assert job.record_read(f"doc-{n}", b"text")
        statements = []
        job.store.sql.set_trace_callback(statements.append)
        assert job.ask("edit") and job.ask("edit", grant="g7")
        assert sum(map(len, statements)) < 15_000
    with made.open() as job:
        assert job.ask("edit", grant="g7").denial == "QUOTA_EXHAUSTED"
        assert not job.record_read("doc-7", b"text", observed_at="2020-01-01T00:00:00Z")
        assert job.revoke(made.signer("manager"), "developer")
        assert job.ask("edit", grant="g299").denial == "CAPABILITY_DENIED"
        grants = recording.job_status(job, tree=False).grants
        assert len(grants) == 302 and grants[1].remaining == {"calls": 699}
        assert grants[1].children == [f"g{n}" for n in range(300)]
    assert made.verify().verdict == "VERIFIED"
