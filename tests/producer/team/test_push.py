"""`owp-bundle push`, and the writer of the evidence branch."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from owp_verify.git.clone import open_clone
from owp_verify.git.evidence_writer import add_files
from owp_verify.git.remote import Remote
from tests.support.team_copies import EVIDENCE, gate, on_evidence_branch, on_main, origin_tip


def stored(team):
    return team.lead.git("ls-tree", "-r", "--name-only", EVIDENCE, cwd=team.origin).splitlines()


def test_it_says_what_it_publishes_and_leaves_the_checkout_alone(team):
    author, log = team.author, team.folder / "hooks.log"
    for hook in ("pre-push", "pre-commit", "post-commit", "reference-transaction"):
        author.write({f".git/hooks/{hook}": f"#!/bin/sh\n(echo {hook}; cat) >> '{log}'\n"})
        (author.clone / ".git/hooks" / hook).chmod(0o755)
    author.write({"staged": "1", "src/other": "unstaged"})
    author.git("add", "staged")
    before = author.git("status", "--porcelain"), (author.clone / ".git/index").read_bytes()
    said = author.owp("push").stdout
    assert "Fix line 2" in said and "owp-bundle review fix" in said
    assert (author.clone / ".git/index").read_bytes() == before[1]
    assert author.git("status", "--porcelain") == before[0]
    assert "pre-push" in log.read_text() and "-commit" not in log.read_text()
    assert EVIDENCE not in log.read_text()
    assert author.git("rev-parse", "@{upstream}") == origin_tip(team, "fix")
    tip = origin_tip(team)
    assert "already had" in author.owp("push").stdout and origin_tip(team) == tip

    author.git("update-ref", "-d", f"refs/heads/{EVIDENCE}", cwd=team.origin)
    assert tip in author.owp("push").stderr and len(stored(team)) == 1


def test_it_never_overwrites_someone_elses_commit(team):
    author, lead = team.author, team.lead
    author.owp("push")
    on_main(lead, files={"src/other": "2\n"})
    lead.git("switch", "--quiet", "fix")
    theirs = lead.commit(message="Theirs")
    lead.git("push", "--quiet")
    author.git("fetch", "--quiet")  # which alone would satisfy git's own lease
    author.git("rebase", "--quiet", "origin/main")
    assert "git pull" in author.owp("push", code=2).stderr
    author.git("reset", "--quiet", "--hard", "origin/fix")
    author.git("reset", "--quiet", "--hard", "HEAD^")
    assert "other people's commits" in author.owp("push", code=2).stderr
    assert origin_tip(team, "fix") == theirs
    author.git("reset", "--quiet", "--hard", "origin/fix")
    author.git("rebase", "--quiet", "origin/main")
    author.owp("push")
    assert origin_tip(team, "fix") == author.git("rev-parse", "HEAD")


def test_no_credential_reaches_the_evidence_branch(team):
    author, token = team.author, "ghp_" + "q7Lm2Xv9Rt4Bn8Kc1Wz6Hd3Jf5Ps0Ya7Ue2G"
    author.commit({"src/token": token})
    author.owp("run", "Add a token", "--allow-secret", "candidate/src/token")
    assert token not in (refused := author.owp("push", code=2).output) and "src/token" in refused
    assert author.git("ls-remote", "origin", "fix", EVIDENCE) == ""
    author.owp("run", "Remove it", "--", "rm", "src/token")
    author.owp("push")
    assert token not in author.git("log", "--patch", "--text", f"origin/{EVIDENCE}", "--")


def test_a_refusal_by_the_remote_is_reported_and_loses_nothing(team):
    hook = team.origin / "hooks/update"
    hook.write_text('#!/bin/sh\ncase "$1" in *evidence) echo protected branch; exit 1; esac\n')
    hook.chmod(0o755)
    assert "protected branch" in team.author.owp("push", code=2).stderr
    hook.unlink()
    team.author.owp("push")
    assert "not-accepted" in gate(team, code=3)
    team.author.git("switch", "--quiet", "main")
    assert "check out the branch" in team.author.owp("push", code=2).stderr


def test_ten_writers_at_once_lose_nothing(team):
    ready = Barrier(10)

    def add(number):
        team.lead.git("clone", "--quiet", team.origin, f"clone{number}", cwd=team.folder)
        with open_clone(team.folder / f"clone{number}") as clone:
            ready.wait()
            add_files(Remote(clone), EVIDENCE, {f"same/folder/{number}": b"%d" % number}, "Add")

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(add, range(10)))
    assert stored(team) == [f"same/folder/{number}" for number in range(10)]

    on_evidence_branch(team.lead, files={"changes": "a file where a folder is needed"})
    before = origin_tip(team)
    team.author.owp("push")
    assert team.author.git("rev-parse", f"origin/{EVIDENCE}^") == before
    assert len(stored(team)) == 11
