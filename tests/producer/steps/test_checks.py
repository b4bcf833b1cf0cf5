import fcntl
import json
import shlex
import sys
import time
import venv

import pytest

from owp_verify import UsageError
from owp_verify.producer.confinement import choose_mechanism
from owp_verify.producer.orders import CheckDraft, ControlDraft
from owp_verify.producer.orders.draft import ReplacementDraft
from owp_verify.producer.recording import CheckOptions, check_tree, run_checks
from tests.support.recording import FILES, commit, git, new_job, new_repository, write

FIXED = "grep -q 2 src/app.py"
IN_WORKSPACE = {"in_place": True, "unconfined": True}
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
    assert exit_codes(made) == exit_codes(made, in_place=True) == [0]
    assert git(made.repo, "status", "--short") == ""
    assert exit_codes(made, **IN_WORKSPACE) == [None]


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
    assert exit_codes(made, timeout=3, unconfined=True) == [124]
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
    assert "those results already" in run_bundle("receive", results, *made.options).stderr
    assert made.verify().verdict == "VERIFIED"


def test_no_variable_holds_a_key_or_leads_to_a_linked_one(tmp_path, run_bundle):
    made = new_job(tmp_path, checks=['test "$(env | grep ^MY_)" = MY_OWN=kept'])
    link, elsewhere = made.keys / "verifier.key", tmp_path / "id_ed25519"
    link.symlink_to(link.rename(elsewhere))
    key = link.read_text()
    extra = {"MY_LINK": link, "MY_FILE": elsewhere, "MY_KEY": key, "MY_JSON": json.dumps([key])}
    assert run_bundle("check", env=made.env | extra | {"MY_OWN": "kept"}).returncode == 0


def test_keys_that_moved_into_the_workspace_are_not_copied_for_a_check(tmp_path, run_bundle):
    made = new_job(tmp_path, checks=["test -e keys/verifier.key"])
    done = run_bundle("check", "--job", made.job, "--keys", made.keys.rename(made.repo / "keys"))
    assert done.returncode == 2 and "keep private keys outside" in done.stderr


def test_a_search_path_into_the_workspace_leads_to_the_copy(tmp_path, monkeypatch):
    command = f"{shlex.quote(sys.executable)} -Sc 'import app; assert app.VALUE == 2' && tool"
    ignoring = FILES | {".gitignore": "local.py\n.venv\n"}
    made = new_job(tmp_path, ignoring, checks=[CheckDraft("tests", command, control=REVERT)])
    write(made.repo, {"src/app.py": "from local import *", "src/local.py": "VALUE = 2"})
    write(made.repo, {".venv/tool": "#!/bin/sh\n"})
    (made.repo / ".venv/tool").chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{made.repo / 'src'}")
    monkeypatch.setenv("PATH", str(made.repo / ".venv"), prepend=":")
    assert exit_codes(made) == [1]
    write(made.repo, {"src/app.py": "VALUE = 2"})
    assert exit_codes(made) == exit_codes(made, in_place=True) == [0, 1]


def test_no_copy_is_made_inside_the_workspace(tmp_path, run_bundle):
    made = new_job(tmp_path)
    done = run_bundle("check", env=made.env | {"TMPDIR": str(made.repo / "src")})
    assert done.returncode == 2 and "set TMPDIR" in done.stderr


def test_no_check_runs_on_what_an_earlier_one_left_in_place(tmp_path):
    made = new_job(tmp_path, checks=["echo 2 > src/app.py", f"{FIXED} && git checkout src"])
    assert exit_codes(made, **IN_WORKSPACE) == [None]


def test_in_place_tests_no_uncommitted_file_of_a_submodule(tmp_path):
    made = new_job(tmp_path, checks=["grep -q 2 src/lib/src/app.py"])
    library = new_repository(made.repo / "src/lib")
    write(library, {"src/app.py": "2"})
    with pytest.raises(UsageError, match="submodule src/lib"):
        runs_of(made, **IN_WORKSPACE)
    assert exit_codes(made) == [1]
    commit(library)
    assert exit_codes(made, **IN_WORKSPACE) == [0]


@pytest.fixture(params=["bubblewrap", "landlock"])
def mechanism(request, monkeypatch):
    monkeypatch.setenv("OWP_CONFINEMENT", request.param)
    try:
        return str(choose_mechanism())
    except UsageError as unavailable:
        pytest.skip(str(unavailable))


def test_a_check_reads_neither_keys_nor_ledger_unless_unconfined(tmp_path, mechanism):
    reading = f"cat {tmp_path}/keys/acceptor.key || cat {tmp_path}/job/*"
    made = new_job(tmp_path, checks=[f"{{ {reading}; }} > /dev/null"])
    [confined], [unconfined] = runs_of(made), runs_of(made, unconfined=True)
    assert (confined.result.exit_code, confined.result.confinement) == (1, mechanism)
    assert (unconfined.result.exit_code, unconfined.result.confinement) == (0, None)


def test_dependencies_take_part_and_the_candidate_is_what_is_tested(tmp_path, mechanism):
    command = ".venv/bin/python -c 'import app; assert app.VALUE == 2' && node_modules/.bin/tool"
    check = CheckDraft("tests", f"{command} && ! test -e .env", control=REVERT)
    made = new_job(tmp_path, FILES | {".gitignore": "node_modules\n.env\n"}, checks=[check])
    venv.create(made.repo / ".venv", symlinks=True, scm_ignore_files=["git"])
    [packages] = made.repo.glob(".venv/lib/*/site-packages")
    write(packages, {"editable.pth": f"{made.repo}/src\n"})
    write(
        made.repo, {"node_modules/.bin/tool": "#!/bin/sh\n", ".env": "", "src/app.py": "VALUE = 2"}
    )
    (made.repo / "node_modules/.bin/tool").chmod(0o755)
    assert exit_codes(made) == [0, 1]
    assert made.verify().checks[0].used_ignored_files


def test_in_place_has_the_history_but_not_the_configuration(tmp_path, mechanism):
    command = 'git describe --tags && test -z "$(git status -s)" && ! git config my.token'
    made = new_job(tmp_path, checks=[command])
    git(made.repo, "tag", "v1")
    git(made.repo, "config", "my.token", "private")
    [run] = runs_of(made, in_place=True)
    assert (run.output, run.result.exit_code) == (b"v1\n", 0)


def test_a_log_does_not_show_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    [run] = runs_of(new_job(tmp_path, checks=[f"echo {tmp_path}/.cache/x"]))
    assert (run.output, run.result.used_ignored_files) == (b"/~/.cache/x\n", False)


def test_a_pass_outlasts_the_same_verifiers_failure(tmp_path, monkeypatch):
    made = new_job(tmp_path, checks=['test -n "$MY_LUCK"'])
    time.sleep(1 - time.time() % 1)  # so that both runs would end in one second
    [failed] = runs_of(made, unconfined=True)
    monkeypatch.setenv("MY_LUCK", "yes")
    [passed] = runs_of(made, unconfined=True)
    assert passed.result.finished_at > failed.result.finished_at
    assert passed.result.supersedes == [failed.result.digest]


def test_any_tree_is_checked_without_the_job(tmp_path):
    made = new_job(tmp_path, checks=[CheckDraft("tests", FIXED, control=REVERT)])
    tree = git(made.repo, "rev-parse", commit(made.repo, {"src/app.py": "2"}) + "^{tree}")
    commit(made.repo, {"src/app.py": "3"})
    with made.open() as job:
        runs = check_tree(job.order, made.repo, made.signer("verifier"), CheckOptions(), tree=tree)
    assert [(run.result.tree, run.result.exit_code) for run in runs] == [(tree, 0), (tree, 1)]
