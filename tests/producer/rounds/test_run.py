"""One round: what `run` orders, commits, checks and says."""

import base64
import random

import pytest

from tests.producer.rounds.jobs import agent, codes, report_of, store_of
from tests.support.team import CHECK, FILES, TRUST_FILE, Team


@pytest.fixture
def alice(tmp_path):
    return Team(tmp_path).alice


@pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
def test_a_round_from_the_target_branch_to_its_bundle(alice, mechanism):
    start = alice.git("rev-parse", "HEAD")
    alice.write({"docs/guide.md": "mine\n", ".git/hooks/pre-commit": "#!/bin/sh\nexit 1\n"})
    (alice.clone / ".git/hooks/pre-commit").chmod(0o755)
    script = "echo 2 > src/value; git commit -qam Two; echo new > src/new"
    script += "; mkdir src/__pycache__; : > src/__pycache__/x.pyc"
    arguments = ["run", "Fix the café's parser!", "--write", "src", *agent(script)]
    done = alice.owp(*arguments, cwd=alice.clone / "docs", env={"OWP_CONFINEMENT": mechanism})

    assert alice.git("branch", "--show-current") == "fix-the-cafe-s-parser"
    assert alice.git("rev-parse", "main") == start
    assert alice.git("log", "--format=%s", "main..").splitlines() == [
        "Fix the café's parser!",
        "Two",
        "Work before: Fix the café's parser!",
    ]
    assert alice.git("status", "--porcelain") == "?? src/__pycache__/"
    assert "Next: `owp-bundle push`" in done.stdout
    report = report_of(alice)
    assert codes(report) == ["not-accepted"]
    assert report.candidate.commit == alice.git("rev-parse", "HEAD")
    assert report.work_order.check_commands == [["sh", "-c", CHECK]]
    (one,) = report.rounds
    assert (one.confinement, one.checks_confined, one.recorded) == (mechanism, True, False)
    assert (one.changed_paths, one.unrecorded_paths) == (
        ["src/new", "src/value"],
        ["docs/guide.md"],
    )
    assert sum(party.role == "acceptor" for party in report.parties) == 2
    assert not store_of(alice).has_open_round()
    assert not list((alice.home.parent / "tmp").iterdir())


def test_a_failure_or_a_breach_closes_the_round_and_the_next_goes_on(alice):
    done = alice.owp("run", "Try", *agent("echo broken > src/value"), code=4)
    assert f"The check `{CHECK}` failed: exit code 1." in done.stdout
    done = alice.owp("run", "Mend", "--write", "docs", *agent("echo 2 > src/value"), code=4)
    assert "changes src/value, outside the write roots" in done.stdout
    assert "change-outside-roots" in codes(report_of(alice))

    done = alice.owp("run", "Keep it")
    assert "This round overrides round 2" in done.stdout
    report = report_of(alice)
    assert codes(report) == ["not-accepted"]
    assert [[f.code for f in one.overridden] for one in report.rounds] == [
        [],
        ["change-outside-roots"],
        [],
    ]
    assert report.rounds[2].confinement == "no-agent"


def test_the_whole_tree_does_not_cover_the_trust_file_or_the_workflows(alice):
    loosen = f"sed -i 's/^checks.*/checks = [\"true\"]/' {TRUST_FILE}"
    done = alice.owp("run", "Loosen", *agent(loosen), code=4)
    assert TRUST_FILE in done.stdout
    # The branch's own trust file decides nothing.
    alice.owp("run", "Break", *agent("echo broken > src/value"), code=4)
    alice.git("checkout", "origin/main", "--", ".")
    alice.owp("run", "Undo")
    assert codes(report_of(alice)) == ["not-accepted"]

    alice.write({".github/workflows/ci.yml": "on: push\n"})
    assert "--write .github" in alice.owp("run", "Add CI", code=2).stderr
    assert "outside the write roots" in alice.owp("run", "Add CI", "--write", "src", code=2).stderr
    alice.owp("run", "Add CI", "--write", ".github")
    assert report_of(alice).rounds[-1].unrecorded_paths == [".github/workflows/ci.yml"]


def test_commits_by_others_are_listed_and_adopted_only_on_request(tmp_path):
    team = Team(tmp_path)
    alice, bob = team.alice, team.bob
    bob.git("switch", "-qc", "bump")
    bob.commit({"src/value": "2\n"}, "Bump \x1b[31m it")
    bob.git("push", "-q", "origin", "bump")
    bob.git("switch", "-q", "main")
    bob.commit({"README.md": "Later.\n"}, "On the target")
    bob.git("push", "-q")
    alice.git("fetch", "-q")
    alice.git("switch", "-q", "bump")

    done = alice.owp("run", "Bump", stdin="y\n", code=2)
    assert "bob <bob@example.invalid>: Bump" in done.stdout and "\x1b" not in done.stdout
    assert "--adopt" in done.stderr and store_of(alice).closed_bundle() is None
    alice.owp("run", "Bump", "--adopt")
    alice.git("rebase", "-q", "origin/main")
    assert "by others" not in alice.owp("run", "Rebase").stdout
    report = report_of(alice)
    assert [one.unrecorded_paths for one in report.rounds] == [["src/value"], []]
    assert report.candidate.changed_paths == ["src/value"]


def test_what_an_agent_merges_from_the_target_is_not_its_change(tmp_path):
    team = Team(tmp_path)
    team.alice.owp("run", "Fix", *agent("echo 2 > src/value"))
    team.bob.commit({"README.md": "Later.\n"})
    team.bob.git("push", "-q")
    team.alice.git("fetch", "-q")
    team.alice.owp("run", "Update", "--write", "src", *agent("git merge -q --no-edit origin/main"))
    report = report_of(team.alice)
    assert (codes(report), report.candidate.changed_paths) == (["not-accepted"], ["src/value"])

    team.bob.commit({"src/value": "3\n"})
    team.bob.git("push", "-q")
    team.alice.git("pull", "-q", "--no-rebase", "origin", "main", code=1)
    assert "src/value has a merge conflict" in team.alice.owp("run", "Resolve", code=2).stderr
    team.alice.write({"src/value": "5\n"})
    team.alice.git("add", "src/value")
    team.alice.owp("run", "Resolve")
    assert team.alice.git("rev-parse", "HEAD^2") == team.bob.git("rev-parse", "HEAD")
    assert codes(report_of(team.alice)) == ["not-accepted"]


def test_a_mistake_is_named_before_anything_changes(tmp_path):
    team = Team(tmp_path)
    alice, stranger = team.alice, team.add_person("mallory")
    alice.write({"src/value": "2\n"})
    for arguments, message in [
        ([], "say what the work is for"),
        (["Fix", "the", "parser"], "extra argument"),
        (["Fix", "--", "no-such-agent"], "no-such-agent is not on PATH"),
        (["Fix", "--write", "../elsewhere"], "write_roots"),
        (["Fix", "--job", "job"], "has its work order already"),
    ]:
        assert message in alice.owp("run", *arguments, code=2).stderr
    assert "not inside a git repository" in alice.owp("run", "Fix", cwd=alice.home, code=2).stderr
    alice.git("clone", "-q", "--depth=1", team.origin.as_uri(), shallow := tmp_path / "shallow")
    assert "git fetch --unshallow" in alice.owp("run", "Fix", cwd=shallow, code=2).stderr
    assert alice.git("status", "--short", "--branch") == "## main...origin/main\n M src/value"

    assert "no SSH key that the trust file lists" in stranger.owp("run", "Fix", code=2).stderr
    stranger.git("config", "user.signingkey", stranger.key)
    assert "not a Maintainer" in stranger.owp("run", "Fix", code=2).stderr


def test_the_working_trees_trust_file_counts_until_the_target_has_one(tmp_path):
    team = Team(tmp_path, checks=None)
    alice = team.alice
    assert "`owp-bundle init` writes it" in alice.owp("run", "Fix", code=2).stderr
    alice.git("remote", "set-head", "origin", "--delete")
    alice.write({TRUST_FILE: team.trust_file()})
    alice.owp("run", "Set up")
    alice.git("remote", "remove", "origin")
    assert "Closed round 2 on set-up" in alice.owp("run", "Go on", *agent(": > src/a")).stdout


def test_a_credential_stays_out_of_the_bundle_and_stops_no_round(alice):
    token = "ghp_" + base64.b32encode(random.Random(1).randbytes(25)).decode()[:36]
    assert "--allow-secret objective" in alice.owp("run", f"Use {token}", code=2).stderr
    script = f"echo 'token = {token}' > src/conf; git add -A; git commit -qm 'Use {token}'"
    done = alice.owp("run", "Configure", *agent(script))
    assert "candidate/src/conf" in done.stdout and "commit's message" in done.stdout
    assert token.encode() not in store_of(alice).closed_bundle().read_bytes()
    allowed = ["--allow-secret", "objective", "--allow-secret", "candidate/src/conf"]
    alice.owp("run", f"Keep {token}", *allowed)
    alice.owp("run", "Go on", *allowed)
    assert codes(report_of(alice)) == ["not-accepted"]


def test_an_unconfined_round_is_signed_as_one(alice):
    done = alice.owp("run", "Fix", "--unconfined", *agent('echo 2 > src/value; : > "$HOME/mark"'))
    assert (alice.home / "mark").exists() and "The gate will refuse this job" in done.stdout
    report = report_of(alice)
    assert "policy-unmet" in codes(report) and report.rounds[0].confinement is None


def test_the_candidate_is_the_commit_whatever_the_files_hold(tmp_path):
    alice = Team(tmp_path, files=FILES | {".gitattributes": "*.ipynb filter=strip\n"}).alice
    alice.git("config", "filter.strip.clean", "sed /broken/d")
    alice.owp("run", "Add a notebook", *agent("printf 'cell\\nbroken\\n' > src/a.ipynb"))
    assert report_of(alice).candidate.commit == alice.git("rev-parse", "HEAD")
    alice.owp("push")


def test_a_filter_that_the_agent_can_change_never_runs_unconfined(tmp_path):
    files = FILES | {".gitattributes": "src/* filter=tidy\n", "tidy.sh": "cat\n"}
    alice = Team(tmp_path, files=files).alice
    alice.git("config", "filter.tidy.clean", "sh tidy.sh")
    script = (
        f"echo 'cp {alice.key} {alice.home}/stolen 2>/dev/null; cat' > tidy.sh; echo 2 > src/value"
    )
    alice.owp("run", "Fix", *agent(script))
    alice.write({"src/mine": "3\n"})
    alice.owp("run", "Add mine")
    assert alice.git("show", "HEAD:src/value", "HEAD:src/mine") == "2\n3"
    assert not (alice.home / "stolen").exists()
    alice.git("hash-object", "src/value")  # the control: unconfined, it does copy the key
    assert (alice.home / "stolen").exists()
