"""Nothing is lost when a round is stopped, and rounds in other worktrees do not meet."""

import os
import signal

import pytest

from tests.producer.rounds.jobs import agent, codes, report_of, running, store_of
from tests.support.team import FILES, Team

WAITS = "echo 2 > src/value; git commit -qam Two; echo 3 > src/left; echo ready; read line"


@pytest.mark.parametrize(
    ("mechanism", "ending"),
    [("bubblewrap", signal.SIGKILL), ("landlock", signal.SIGKILL), ("bubblewrap", signal.SIGHUP)],
)
def test_the_next_round_overrides_one_that_was_cut_off(tmp_path, mechanism, ending):
    alice, chosen = Team(tmp_path).alice, {"OWP_CONFINEMENT": mechanism}
    with running(alice, "Fix", *agent(WAITS), env=chosen) as process:
        process.send_signal(ending)
        process.wait()
    assert store_of(alice).has_open_round()

    done = alice.owp("run", "Go on", *agent("echo 4 > src/more"), env=chosen)
    assert "This round overrides round 1, as reviewers will see: it was cut off." in done.stdout
    assert "Two" in alice.git("log", "--format=%s")
    report = report_of(alice)
    first, second = report.rounds
    assert codes(report) == ["not-accepted"] and not store_of(alice).has_open_round()
    assert (first.closed, [one.code for one in first.overridden]) == (False, ["history-open"])
    assert second.unrecorded_paths == ["src/left", "src/value"]
    assert second.changed_paths == ["src/more"]


def test_ctrl_c_closes_the_round_without_its_checks(tmp_path):
    alice = Team(tmp_path).alice
    with running(alice, "Fix", *agent(WAITS)) as process:
        os.killpg(process.pid, signal.SIGINT)
        assert "Interrupted" in process.stdout.read()
        assert process.wait() == 130
    assert codes(report_of(alice)) == ["check-pending", "not-accepted"]
    alice.owp("run", "Go on")
    report = report_of(alice)
    assert codes(report) == ["not-accepted"]
    assert report.rounds[0].changed_paths == ["src/left", "src/value"]


def test_ctrl_c_ends_a_check_and_still_closes_the_round(tmp_path):
    alice = Team(tmp_path, checks=["true", "sleep 600"]).alice
    with running(alice, "Fix", *agent("echo 2 > src/value; echo ready")) as process:
        assert "The check `true` passed.\n" in process.stdout
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
    assert [one.passed for one in report_of(alice).checks] == [True, None]


def test_nothing_is_committed_to_a_branch_that_was_checked_out_meanwhile(tmp_path):
    alice = Team(tmp_path).alice
    with running(alice, "Fix", *agent("echo 2 > src/value; echo ready; read line")) as process:
        alice.git("switch", "-q", "main")
        assert "fix is no longer checked out" in process.communicate("\n")[0]
    assert alice.git("status", "--short", "--branch") == "## main...origin/main\n M src/value"


def test_worktrees_run_at_once_and_one_branch_runs_once(tmp_path):
    alice = Team(tmp_path, files=FILES).alice
    other, same = tmp_path / "other", tmp_path / "same"
    alice.git("worktree", "add", "-q", "-b", "other", other)
    with running(alice, "Fix", *agent(WAITS)) as process:
        alice.git("worktree", "add", "-q", "--force", same, "fix")
        assert "already working in" in alice.owp("run", "Again", code=2).stderr
        assert "is working on fix" in alice.owp("run", "Again", cwd=same, code=2).stderr
        ledgers = store_of(alice).ledger
        alice.owp("run", "Other", *agent(f"! ls {ledgers} 2>&1; echo 9 > src/value"), cwd=other)
        process.communicate("\n")
        assert process.returncode == 0
    assert report_of(alice).candidate.changed_paths == ["src/left", "src/value"]
    assert report_of(alice, other).candidate.changed_paths == ["src/value"]
