"""What earlier releases wrote still opens. README.md says where the files come from."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.recording import commit, new_repository

RELEASES = [path.parent for path in Path(__file__).parent.glob("*/verdicts.txt")]
EXIT_CODES = {"VERIFIED": 0, "REFUTED": 4, "UNKNOWN": 3}


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def files(request, tmp_path):
    """A copy of one release's files."""
    return shutil.copytree(request.param, tmp_path / "files")


@pytest.fixture
def bundle(files, run_bundle):
    """Runs a verb on one of the stored jobs, and returns its output."""

    def run(job, *arguments, exits=0):
        env = {"OWP_JOB": f"jobs/{job}", "OWP_KEYS": "keys", "OWP_PASSPHRASE": "not a secret"}
        done = run_bundle(*arguments, cwd=files, env=os.environ | env)
        assert done.returncode == exits, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def verdict(files, run_verify):
    """Verifies a bundle, and returns its verdict and its id."""

    def run(path, *options, trust="keys/trust.toml"):
        done = run_verify(path, "--trust", trust, "--format", "json", *options, cwd=files)
        report = json.loads(done.stdout)
        assert done.returncode == EXIT_CODES[report["verdict"]]
        return report["verdict"], report["bundle_id"]

    return run


def stored_verdicts(files):
    rows = map(str.split, (files / "verdicts.txt").read_text().splitlines())
    return {name: (verdict, bundle_id) for name, verdict, bundle_id in rows}


def test_bundles_keep_their_verdict_and_id(files, verdict):
    found = {path.name: verdict(path) for path in (files / "bundles").iterdir()}
    assert found and found == stored_verdicts(files)
    typed = verdict("bundles/accepted.owp.tar", "--replay", trust="trust-with-periods.toml")
    assert typed == found["accepted.owp.tar"]


def test_jobs_export_the_same_bundle_and_can_be_decided(files, bundle, verdict):
    stored = stored_verdicts(files)
    bundle("decided", "pack", "jobs/decided", "-o", "decided.tar")
    assert verdict("decided.tar") == stored["accepted.owp.tar"]
    bundle("closed", "draft", "-o", "closed.tar")
    assert verdict("closed.tar") == stored["undecided.owp.tar"]
    bundle("closed", "accept", "-o", "accepted.tar")
    assert verdict("accepted.tar", "--replay")[0] == "VERIFIED"
    bundle("decided", "withdraw", "--reason", "No", "-o", "withdrawn.tar")
    assert verdict("withdrawn.tar")[0] == "REFUTED"


def test_an_open_job_can_be_finished(files, bundle, verdict):
    repo = new_repository(files / "repo", {"src/answer": "41\n"})
    bundle("open", "start", "--relocate", repo)
    before = json.loads(bundle("open", "status", "--json"))
    [waiting], [unanswered] = before["awaiting_approval"], before["first_without_outcome"]
    bundle("open", "outcome", unanswered["receipt"])
    assert json.loads(bundle("open", "status", "--json"))["grants"] == before["grants"]
    arguments = ["--arguments", '{"to": "staging"}']
    bundle("open", "approve", waiting["receipt"], *arguments, "--yes")
    bundle("open", "ask", "deploy", *arguments)
    call = bundle("open", "ask", "edit", "--write", "repo/src/answer", "--grant", "helper")
    bundle("open", "ask", "edit", "--grant", "helper", exits=4)  # its quota of 2 is used up
    head = commit(repo, {"src/answer": "42\n"})
    for step in (["outcome", call], ["check"], ["close"], ["accept", "-o", "finished.tar"]):
        bundle("open", *step)
    assert verdict("finished.tar", "--commit", head, "--replay")[0] == "VERIFIED"


def test_the_work_order_and_the_encrypted_key_start_a_new_job(files, bundle, verdict):
    repo = new_repository(files / "repo", {"src/answer": "41\n"})
    order = files / "work-order.toml"
    head, role, rest = order.read_text().partition('role = "acceptor"\nkey = ')
    order.write_text(f'{head}{role}"encrypted-keys/acceptor.pub" # {rest}')
    bundle("new", "start", order)
    commit(repo, {"src/answer": "42\n"})
    bundle("new", "check")
    bundle("new", "close")
    bundle("new", "accept", "--keys", "encrypted-keys", "-o", "new.tar")
    both = [(files / keys / "trust.toml").read_text() for keys in ("keys", "encrypted-keys")]
    (files / "both.toml").write_text("".join(both))
    assert verdict("new.tar", trust="both.toml")[0] == "VERIFIED"
