"""The mistakes of a first job are named, with the way out."""

import shlex

import pytest

from owp_verify.producer import recording
from tests.support.recording import new_job, new_repository, write


@pytest.fixture
def order(tmp_path, run_bundle):
    new_repository(tmp_path / "repo")
    recording.make_keys(tmp_path / "keys")
    words = ["order", "repo", "--keys", "keys", "--objective", "Fix", "--check", "true"]
    return lambda *more: run_bundle(*words, *more, cwd=tmp_path)


@pytest.mark.parametrize("option", ["--write", "--read", "--control"])
def test_a_root_from_the_current_folder_is_refused(tmp_path, order, option):
    done = order(option, "repo/src/")
    assert done.returncode == 2 and done.stderr.endswith("write src\n")
    assert not (tmp_path / "work-order.toml").exists()


def test_a_root_that_does_not_exist_yet_is_pointed_out(order):
    done = order("--write", "src", "--write", "scr", "--read", ".")
    assert done.returncode == 0 and "check the spelling: scr\n" in done.stdout


def test_deciding_too_early_names_the_steps_before(tmp_path, run_bundle):
    made = new_job(tmp_path)
    for verb in ("accept", "reject"):
        done = run_bundle(verb, *made.options, "--reason", "x")
        assert done.returncode == 2 and "`owp-bundle close`" in done.stderr


def test_a_job_that_was_closed_elsewhere_can_be_accepted(tmp_path, run_bundle):
    made = new_job(tmp_path)
    with made.open() as job:
        assert [run_bundle(verb, *made.options).returncode for verb in ("check", "close")] == [0, 0]
        recording.accept_job(job, made.signer("acceptor"))
    assert run_bundle("status", "--job", made.job).stdout.split()[1] == "accepted,"


def test_a_job_without_a_bundle_says_how_to_write_one(tmp_path, run_bundle, run_verify):
    made = new_job(tmp_path)
    made.finish()
    assert "`owp-bundle pack`" in run_verify(made.job).stdout
    advice = run_bundle("accept", *made.options).stdout.partition("owp-bundle ")[2]
    run_bundle(*shlex.split(advice), cwd=tmp_path)
    assert made.verify(tmp_path / "FILE").verdict == "VERIFIED"


@pytest.mark.parametrize("root", ["repo/src/private", "src/privat", "src/Private"])
def test_a_root_that_would_withhold_nothing_stops_the_closing(tmp_path, run_bundle, root):
    made = new_job(tmp_path, checks=[])
    write(made.repo, {"src/private/customers.csv": "Ada"})
    done = run_bundle("close", *made.options, "--withhold", root, cwd=tmp_path)
    assert done.returncode == 2 and "names no file" in done.stderr
    assert run_bundle("close", *made.options, "--withhold", "src/private/").returncode == 0


def test_a_grant_takes_no_root_from_the_current_folder(tmp_path, run_bundle):
    made = new_job(tmp_path, write_roots=["."])
    words = ["delegate", "developer", "--grant", "part", "--parent", "developer", *made.options]
    done = run_bundle(*words, "--write", "repo/src", cwd=tmp_path)
    assert done.returncode == 2 and done.stderr.endswith("write src\n")


def test_the_command_that_draft_advises_runs(tmp_path, run_bundle):
    made = new_job(tmp_path)
    said = run_bundle("draft", "--job", made.job, cwd=made.repo.parent).stdout
    places = {"KEYS": made.keys, "maintainer.pub": made.keys / "maintainer.pub"}
    advice = [places.get(word, word) for word in shlex.split(said.rpartition("owp-bundle ")[2])]
    assert run_bundle(*advice, "--checkout", "repo", cwd=tmp_path).returncode == 0


def test_a_decision_that_was_edited_on_its_way_names_the_place(tmp_path, run_bundle):
    made = new_job(tmp_path)
    made.finish()
    with made.open() as job:
        [signed] = [b"".join(part.chunks()) for part in job.store.parts("decision")]
    write(tmp_path, {"decision.json": signed.replace(b'Z"', b'+00:00"')})
    done = run_bundle("receive", tmp_path / "decision.json", "--job", made.job)
    assert done.returncode == 2 and "decided_at" in done.stderr
