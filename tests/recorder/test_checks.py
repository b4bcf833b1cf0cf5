import fcntl
import shlex
import sys
import time

import pytest

from owp_verify.producer.orders import CheckDraft, ControlDraft
from owp_verify.producer.orders.draft import ReplacementDraft
from owp_verify.producer.recording import CheckOptions, run_checks
from tests.recording import FILES, commit, git, new_job, new_repository, write

FIXED = "grep -q 2 src/app.py"
REVERT = ControlDraft(revert=["src"])


def runs_of(made, **options):
    with made.open() as job:
        return run_checks(job, [made.signer("verifier")], CheckOptions(**options))


def exit_codes(made, **options):
    return [run.result and run.result.exit_code for run in runs_of(made, **options)]


def test_a_control_runs_only_after_a_pass_and_must_fail(tmp_path, run_bundle):
    made = new_job(tmp_path, checks=[CheckDraft("tests", FIXED, control=REVERT)])
    failed = run_bundle("check", *made.options)
    assert failed.returncode == 4 and "control" not in failed.stdout
    write(made.repo, {"src/app.py": "VALUE = 2\n"})
    assert exit_codes(made) == [0, 1]
    assert made.verify().verdict == "VERIFIED"


def test_a_check_that_cannot_fail_is_refuted(tmp_path):
    made = new_job(tmp_path, checks=[CheckDraft("tests", "true", control=REVERT)])
    write(made.repo, {"src/app.py": "VALUE = 2\n"})
    assert [f.code for f in made.verify(made.finish(anyway=True)).findings] == ["control-passed"]


@pytest.mark.parametrize(
    ("command", "base"),
    [
        (["./src/run"], None),
        ("./src/run", None),
        (["./src/run"], "#!/bin/sh\nsleep 30\n"),
        (["./src/run"], "#!/bin/sh\nkill -9 $$\n"),
    ],
)
def test_a_control_that_did_not_run_to_its_end_is_not_recorded(tmp_path, command, base):
    repo = new_repository(tmp_path / "repo")
    if base:
        write(repo, {"src/run": base})
        (repo / "src/run").chmod(0o755)
        git(repo, "add", "-A")
    made = new_job(tmp_path, checks=[CheckDraft("tests", command, control=REVERT)])
    write(made.repo, {"src/run": "#!/bin/sh\n"})
    (made.repo / "src/run").chmod(0o755)
    assert exit_codes(made, timeout=3) == [0, None]


def test_a_control_writes_nothing_through_a_link(tmp_path):
    control = ControlDraft(replace=[ReplacementDraft("src/out/file", "bad")])
    made = new_job(tmp_path, checks=[CheckDraft("tests", "grep ok src/out/file", control=control)])
    write(tmp_path, {"outside/file": "ok"})
    (made.repo / "src/out").symlink_to(tmp_path / "outside")
    assert exit_codes(made) == exit_codes(made, in_place=True) == [0, 1]
    assert (tmp_path / "outside/file").read_text() == "ok"


def test_only_in_place_sees_ignored_files(tmp_path):
    check = CheckDraft("tests", f"test -e built && {FIXED}", control=REVERT)
    made = new_job(tmp_path, FILES | {".gitignore": "built\n"}, checks=[check])
    write(made.repo, {"built": "", "src/app.py": "2"})
    assert exit_codes(made) == [1]
    assert exit_codes(made, in_place=True) == [0, 1]
    assert (made.repo / "src/app.py").read_text() == "2"


def test_a_check_in_place_may_not_change_the_tree(tmp_path):
    made = new_job(tmp_path, checks=["echo 2 > src/app.py"])
    assert exit_codes(made) == [0] and git(made.repo, "status", "--short") == ""
    assert exit_codes(made, in_place=True) == [None]


def test_the_output_is_evidence_and_the_environment_has_no_keys(tmp_path, run_bundle):
    made = new_job(
        tmp_path, checks=['env | grep -E "^(OWP|MY)_"; echo ghp_$PART$PART$PART$PART >&2']
    )
    extra = {"OWP_PASSPHRASE": "open", "MY_DIR": str(made.keys), "MY_OWN": "kept"}
    assert run_bundle("check", env=made.env | extra | {"PART": "aB3dE6gH9"}).returncode == 0
    with made.open() as job:
        [output] = [b"".join(part.chunks()) for part in job.store.parts("evidence")]
    assert output.startswith(b"MY_OWN=kept\n[masked:") and output.count(b"\n") == 2


def test_a_timeout_ends_the_whole_process_group(tmp_path):
    lock = tmp_path / "lock"
    hold = f"import fcntl,time; fcntl.flock(f:=open({str(lock)!r},'w'),2); time.sleep(600)"
    made = new_job(tmp_path, checks=[f"{shlex.join([sys.executable, '-Sc', hold])} & wait"])
    assert exit_codes(made, timeout=3) == [124]
    with lock.open() as file:
        for _ in range(100):
            try:
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.05)
    pytest.fail("the check's child still runs")


def test_a_second_verifier_on_another_machine(tmp_path, run_bundle):
    check = CheckDraft("tests", FIXED, verifiers=2, control=REVERT)
    made, far = new_job(tmp_path, checks=[check], parties=["verifier-far"]), tmp_path / "far"
    (far / "keys").mkdir(parents=True)
    (made.keys / "verifier-far.key").rename(far / "keys/verifier-far.key")
    commit(made.repo, {"src/app.py": "2"})
    run_bundle("check", *made.options)
    assert "1 of the 2" in run_bundle("status", "--job", made.job).stdout
    run_bundle("draft", "--job", made.job, cwd=far)
    git(far, "clone", made.repo, "clone")
    remote = ["check", "--draft", "draft.owp.tar", "--checkout", "clone", "--keys", "keys"]
    assert "nothing is run" in run_bundle(*remote, cwd=far).stderr
    assert run_bundle(*remote, "--key", made.keys / "maintainer.pub", cwd=far).returncode == 0
    results = far / "check-results.json"
    write(far, {"forged": results.read_bytes().replace(b'"exit_code":1', b'"exit_code":2')})
    assert run_bundle("receive", far / "forged", *made.options).returncode == 2
    assert "Recorded 2" in run_bundle("receive", results, *made.options).stdout
    assert made.verify().verdict == "VERIFIED"
