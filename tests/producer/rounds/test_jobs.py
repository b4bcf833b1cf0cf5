"""Which job a run belongs to, as branches are shared, rewritten, landed and made again."""

import time

import pytest

from tests.producer.rounds.jobs import agent, codes, report_of, store_of
from tests.support.team import Team


@pytest.fixture
def team(tmp_path):
    """Alice has done one round on the branch `fix`."""
    team = Team(tmp_path, names=("alice", "bob", "carol"))
    team.alice.owp("run", "Fix", *agent("echo 2 > src/value"))
    return team


def objectives(person):
    return [one.objective for one in report_of(person).rounds]


def test_a_rewritten_branch_keeps_its_job_and_one_that_is_made_again_does_not(team):
    alice = team.alice
    alice.git("reset", "-q", "--hard", "origin/main")
    alice.owp("run", "Start over", *agent("echo 3 > src/value"))
    assert objectives(alice) == ["Fix", "Start over"]

    alice.git("switch", "-q", "main")
    alice.git("branch", "-D", "fix")
    time.sleep(1)  # git's reflog counts in seconds
    alice.git("switch", "-qc", "fix")
    alice.commit({"src/value": "4\n"})
    assert "This is a new job" in alice.owp("run", "Other work").stdout
    assert objectives(alice) == ["Other work"]
    assert len(list(store_of(alice).folder.glob("replaced/*.owp.tar"))) == 1

    alice.git("switch", "-q", "main")
    assert "Made the branch fix-2." in alice.owp("run", "Fix").stdout


def test_a_renamed_branch_keeps_its_job(team):
    team.alice.git("branch", "-m", "alice/parser")
    team.alice.owp("run", "Rename")
    assert objectives(team.alice) == ["Fix", "Rename"]


def test_a_job_that_a_colleague_finished_and_landed_is_not_continued(team):
    alice, bob = team.alice, team.bob
    alice.owp("push")
    bob.git("switch", "-q", "fix")
    bob.owp("run", "Finish", *agent("echo 3 > src/value"))
    bob.owp("push")
    bob.git("push", "-q", "origin", "fix:main")
    alice.git("pull", "-q")
    assert "has landed on main" in alice.owp("run", "More", *agent(": > src/more")).stdout
    assert objectives(alice) == ["More"]


@pytest.mark.parametrize("how", ["--squash", "--no-ff"])
def test_a_branch_whose_job_has_landed_starts_a_new_one(team, how):
    alice = team.alice
    alice.git("switch", "-q", "main")
    alice.git("merge", "-q", how, "--no-commit", "fix")
    alice.commit()
    alice.git("push", "-q")
    alice.git("switch", "-q", "fix")
    alice.git("rebase", "-q", "main")
    assert "has landed on main" in alice.owp("run", "More", *agent("echo 3 > src/value")).stdout
    assert objectives(alice) == ["More"]


def test_a_colleague_continues_the_job_and_its_rejection_stays(team):
    alice, bob, carol = team.alice, team.bob, team.carol
    alice.owp("push")
    carol.owp("review", "fix", "--reject", "--reason", "Too small", "--yes")
    bob.git("fetch", "-q")
    bob.git("switch", "-q", "fix")
    assert "rejected" in bob.owp("run", "Look again").stdout
    bob.owp("run", "Make it larger", *agent("echo 20 > src/value"))
    bob.owp("push")

    alice.git("pull", "-q")
    alice.owp("run", "Finish", *agent("echo 21 > src/value"))
    report = report_of(alice)
    assert objectives(alice) == ["Fix", "Look again", "Make it larger", "Finish"]
    assert [(one.decision, one.reason) for one in report.decisions] == [("rejected", "Too small")]
    assert codes(report) == ["not-accepted"]


def test_a_decision_that_is_fetched_late_still_joins_the_job(team):
    alice = team.alice
    alice.owp("push")
    team.carol.owp("review", "fix", "--reject", "--reason", "No", "--yes")
    alice.owp("run", "Second", *agent("echo 3 > src/value"))
    alice.git("fetch", "-q")
    alice.owp("run", "Third", *agent("echo 4 > src/value"))
    assert objectives(alice) == ["Fix", "Second", "Third"]
    assert [one.reason for one in report_of(alice).decisions] == ["No"]


def test_pushed_rounds_win_over_unpushed_ones(team):
    alice, bob = team.alice, team.bob
    alice.owp("push")
    alice.owp("run", "Unpushed", *agent("echo a > src/a"))
    bob.git("switch", "-q", "fix")
    bob.owp("run", "Pushed", *agent("echo b > src/b"))
    bob.owp("push")
    alice.git("pull", "-q", "--rebase")
    assert "your unpushed rounds" in alice.owp("run", "Join").stdout
    assert objectives(alice) == ["Fix", "Pushed", "Join"]
    assert report_of(alice).rounds[-1].unrecorded_paths == ["src/a"]
