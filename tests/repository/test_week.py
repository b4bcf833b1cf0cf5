"""What happens to a pull request in a team's week, with real git and through the commands.

Each test starts with the author's branch `fix`, which changes line 2 and was accepted.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.team import TRUST_FILE, Team
from tests.support.team_copies import (
    EVIDENCE,
    FILES,
    LINES,
    another_round,
    copy_of,
    edit,
    gate,
    on_evidence_branch,
    on_main,
    origin_tip,
    propose,
    squash,
)

FIXED = LINES.replace("line 2\n", "fixed\n")
MOVED_ON = {"src/app": LINES.replace("line 20\n", "later\n"), "src/other": "2\n"}


@pytest.fixture(scope="module")
def accepted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accepted")
    team = Team(folder, ("lead", "author", "reviewer"), FILES, exempt=["docs"])
    propose(team.author, "fix", "--write", "src", *edit(2, "fixed"))
    assert "owp-bundle review fix" in gate(team, code=3)
    assert "The gate now passes" in team.reviewer.owp("review", "fix", "--yes").output
    team.author.git("fetch", "--quiet")
    return team


@pytest.fixture
def team(accepted, tmp_path):
    return copy_of(accepted, tmp_path)


def rounds_after_review(team, branch="fix"):
    """The gate must wait for a new acceptance. Returns the rounds that it then reports."""
    gate(team, branch, code=3)
    team.reviewer.owp("review", branch, "--yes")
    gate(team, branch, "--also", f"json={team.folder / 'gate.json'}")
    return json.loads((team.folder / "gate.json").read_text())["rounds"]


def force_push(person, branch="fix"):
    person.git("push", "--quiet", "--force", "origin", f"HEAD:refs/heads/{branch}")


# No new acceptance


def test_a_clean_rebase_and_an_update_keep_the_acceptance(team):
    on_main(team.lead, files=MOVED_ON)
    evidence = origin_tip(team)
    assert evidence in gate(team)

    team.lead.git("checkout", "--quiet", "--detach", "origin/fix")
    team.lead.git("merge", "--quiet", "--no-edit", "origin/main")
    force_push(team.lead, "updated")
    assert "VERIFIED" in gate(team, "updated")

    team.author.git("pull", "--quiet", "--rebase", "origin", "main")
    assert "in place of" in team.author.owp("push").output
    assert origin_tip(team, "fix") == team.author.git("rev-parse", "HEAD")
    assert "VERIFIED" in gate(team) and origin_tip(team) == evidence


@pytest.mark.parametrize(
    "commands",
    [
        ["merge --quiet --squash origin/fix", "commit --quiet --message Squash"],
        ["cherry-pick origin/main..origin/fix"],
        ["merge --quiet --no-ff --no-edit origin/fix"],
    ],
    ids=["squash", "rebase", "merge"],
)
def test_each_way_of_merging_is_covered_and_can_be_exported(commands, team):
    on_main(team.lead, files=MOVED_ON)
    landed = on_main(team.lead, *commands)
    assert "VERIFIED" in gate(team, landed)
    team.lead.owp("export", landed, "-o", bundle := team.folder / "job.owp.tar")
    team.lead.run("owp-verify", bundle, "--trust", TRUST_FILE)


def test_a_merge_queue_passes_only_if_every_entry_does(team):
    propose(team.lead, "second", *edit(20, "later"))
    team.lead.git("checkout", "--quiet", "--detach", "origin/main")
    for branch in ("second", "fix"):
        team.lead.git("merge", "--quiet", "--no-ff", "--no-edit", f"origin/{branch}")
    force_push(team.lead, "queue")
    gate(team, "queue", code=3)
    team.reviewer.owp("review", "second", "--yes")
    assert gate(team, "queue").count("VERIFIED commit") == 2


def test_a_restacked_pull_request_keeps_its_acceptance(team):
    propose(team.author, "upper", *edit(3, "stacked"), start="fix")
    team.reviewer.owp("review", "upper", "--yes")
    squash(team.lead, "fix")
    team.author.git("fetch", "--quiet")
    team.author.git("rebase", "--quiet", "--onto", "origin/main", "fix")
    team.author.owp("push")
    assert "VERIFIED" in gate(team, "upper")


# One more round, which keeps the history


def test_requested_changes_and_a_wider_order(team):
    team.lead.owp("review", "fix", "--reject", "--reason", "It needs a test")
    assert "It needs a test" in gate(team, code=4)
    write_test = ["--", "sh", "-c", "mkdir tests && echo ok > tests/app"]
    another_round(team.author, "Add a test", "--write", "src", "--write", "tests", *write_test)
    shown = team.reviewer.owp("review", "fix", code=2).stdout
    new = shown.partition("New since round 1")[2].partition("== ")[0]
    assert "+ok" in new and "+fixed" not in new and "+fixed" in shown
    assert "It needs a test" in shown
    assert [one["write_roots"] for one in rounds_after_review(team)] == [["src"], ["src", "tests"]]


def test_a_resolved_conflict(team):
    on_main(team.lead, files={"src/app": LINES.replace("line 2\n", "theirs\n")})
    assert "conflicts" in gate(team, code=3)
    team.author.git("pull", "--quiet", "--no-rebase", "origin", "main", code=1)
    team.author.commit({"src/app": LINES.replace("line 2\n", "both\n")})
    assert "owp-bundle run" in team.author.owp("push", code=2).output
    another_round(team.author, "Resolve the conflict")
    assert len(rounds_after_review(team)) == 2


def test_a_rename_on_main(team):
    on_main(team.lead, "mv src/app src/renamed", files={})
    team.author.git("pull", "--quiet", "--rebase", "origin", "main")
    force_push(team.author)
    assert "owp-bundle run" in gate(team, code=3)
    another_round(team.author, "Follow the rename")
    assert len(rounds_after_review(team)) == 2


def test_a_fix_up_by_another_person(team):
    team.lead.git("fetch", "--quiet")
    team.lead.git("switch", "--quiet", "fix")
    team.lead.commit({"src/other": "by hand\n"})
    another_round(team.lead, "Fix it up")
    assert "ordered a round" in team.lead.owp("review", "fix", "--yes", code=2).stderr
    assert (
        "Unrecorded work in round 2: src/other" in team.reviewer.owp("review", "fix", code=2).stdout
    )
    first, second = rounds_after_review(team)
    assert first["ordered_by"] != second["ordered_by"]


# The short ways


def test_own_work_a_bots_branch_and_a_revert(team):
    squash(team.lead, "fix")
    author = team.author
    author.git("fetch", "--quiet")
    bot = {"GIT_AUTHOR_NAME": "bot", "GIT_AUTHOR_EMAIL": "bot@example.invalid"}
    for branch, options in [("own", []), ("bot", ["--adopt"]), ("revert", ["--adopt"])]:
        author.git("switch", "--quiet", "--no-track", "--create", branch, "origin/main")
        if branch == "revert":
            author.git("revert", "--no-edit", "HEAD")
        else:
            author.write({"src/other": f"{branch}\n"})
            author.git("commit", "-qam", branch, env=bot if branch == "bot" else None)
        another_round(author, f"Take {branch}", *options)
        assert len(rounds_after_review(team, branch)) == 1


def test_an_exempt_change_is_never_called_verified(team):
    team.author.git("switch", "--quiet", "--no-track", "--create", "docs", "origin/main")
    team.author.commit({"docs/<b>.md": "More.\n"})
    team.author.owp("push")
    assert "needs no review" in team.reviewer.owp("review", "docs", "--yes").output
    forms = ("text", "json", "html", "markdown", "junit", "sarif", "in-toto")
    said = gate(team, "docs", *(f"--also={form}={team.folder / form}" for form in forms))
    for text in (said, *((team.folder / form).read_text() for form in forms)):
        assert "EXEMPT" in text and "VERIFIED" not in text and origin_tip(team) in text
    assert "<b>" not in (team.folder / "html").read_text()
    team.author.commit({"src/other": "rides along\n"})
    force_push(team.author, "docs")
    gate(team, "docs", code=3)


def test_a_bundle_that_is_committed_or_named_still_works(team):
    author, page = team.author, team.folder / "gate.html"
    author.owp("export", "fix", "-o", named := team.folder / "job.owp.tar")
    author.write({".owp/fix.owp.tar": ""})
    (author.clone / ".owp/fix.owp.tar").write_bytes(named.read_bytes())
    author.commit()
    force_push(author, "fork")
    team.reviewer.owp("review", "fix", "--withdraw", "--reason", "It loses data")
    assert "It loses data" in gate(team, "fork", code=4)
    gate(team, "fix", f"--also=html={page}", code=4)
    assert "closes the" in page.read_text()
    author.git("push", "--quiet", "origin", f":{EVIDENCE}")
    gate(team, "fork")
    gate(team, "fix", named)
    gate(team, "fix", code=3)


# What must fail


def test_an_update_that_differs_from_the_accepted_change_fails(team):
    on_main(team.lead, files=MOVED_ON)
    merged = FIXED.replace("line 20\n", "later\n")
    for files, code in [
        ({}, 0),
        ({"src/app": merged + "hidden\n"}, 3),
        ({"src/app": FIXED}, 3),  # undoes a line of main
        ({"src/other": "1\n"}, 3),  # undoes a file of main
        ({"src/app": merged.replace("fixed", "fixed ")}, 3),
    ]:
        team.lead.git("checkout", "--quiet", "--detach", "origin/fix")
        team.lead.git("merge", "--quiet", "--no-commit", "origin/main")
        team.lead.commit(files, "Update branch")
        force_push(team.lead, "updated")
        assert ("owp-bundle run" in gate(team, "updated", code=code)) == bool(code)


@pytest.mark.parametrize("objection", ["--withdraw", "--reject"])
def test_an_objection_stands_until_the_same_person_lifts_it(objection, team):
    team.reviewer.owp("review", "fix", objection, "--reason", "It loses data")
    on_evidence_branch(team.lead, "rm --quiet -r objections")
    team.lead.git("push", "--quiet", "origin", f"origin/main:refs/tags/{EVIDENCE}")
    assert "It loses data" in gate(team, code=4)

    # The same change in a new job, on a main that has moved, and with another reviewer.
    on_main(team.lead, files=MOVED_ON)
    propose(team.author, "again", *edit(2, "fixed"))
    assert "still fails" in team.lead.owp("review", "again", "--yes").output
    assert "It loses data" in gate(team, "again", code=4)
    team.reviewer.owp("review", "again", "--yes")
    gate(team, "again")


def test_reverted_work_needs_a_new_acceptance(team):
    squash(team.lead, "fix")
    on_main(team.lead, "revert --no-edit HEAD")
    team.author.git("fetch", "--quiet")
    team.author.git("rebase", "--quiet", "--onto", "origin/main", "HEAD^")
    force_push(team.author)
    assert "spent" in gate(team, code=3)
    team.reviewer.owp("review", "fix", "--yes")
    gate(team)


def test_a_reviewer_who_has_left_cannot_accept(team):
    propose(team.author, "second", *edit(20, "later"))
    before = origin_tip(team)
    team.reviewer.owp("review", "second", "--yes")
    left = f'name = "reviewer"\nleft = "{before}"'
    trust = (team.author.clone / TRUST_FILE).read_text().replace('name = "reviewer"', left)
    on_main(team.lead, files={TRUST_FILE: trust})
    gate(team, "fix")
    gate(team, "second", code=3)
    team.reviewer.git("config", "user.signingkey", team.reviewer.key)
    assert "have left" in team.reviewer.owp("review", "second", "--yes", code=2).stderr


def test_self_approval_and_a_weaker_check_fail(team):
    """Both are made while main briefly allows them, so that the gate has to refuse them itself."""
    strict = (team.author.clone / TRUST_FILE).read_text()
    on_main(team.lead, files={TRUST_FILE: team.trust_file(independent=False)})
    propose(team.author, "self", *edit(20, "later"))
    team.author.owp("review", "self", "--yes")
    on_main(team.lead, files={TRUST_FILE: team.trust_file(checks=["true"])})
    propose(team.author, "weak", *edit(25, "broken"))
    team.reviewer.owp("review", "weak", "--yes")
    on_main(team.lead, files={TRUST_FILE: strict})
    assert "cannot accept" in gate(team, "self", code=3)
    assert "policy-unmet" in gate(team, "weak", code=4)
    assert "does not verify" in team.lead.owp("review", "weak", "--yes", code=2).stderr


# Bad input and faults


def test_junk_and_a_strangers_records_change_no_verdict(team):
    stranger = team.add_person("stranger")
    propose(team.author, "second", *edit(20, "later"))
    strict = (team.author.clone / TRUST_FILE).read_text()
    on_main(team.lead, files={TRUST_FILE: team.trust_file()})
    stranger.owp("review", "fix", "--reject", "--reason", "No")
    stranger.owp("review", "second", "--yes")
    on_main(team.lead, files={TRUST_FILE: strict})
    stored = team.lead.git("ls-tree", "-r", "--name-only", f"origin/{EVIDENCE}").splitlines()
    junk = {f"{os.path.dirname(path)}/{'0' * 64}.json": '{"decision": [' for path in stored}
    junk |= {
        "huge.owp.tar": "manifest.json" + "x" * 150_000_000,
        "a\nb": "",
        **dict.fromkeys(stored, "x"),
    }
    on_evidence_branch(team.lead, files=junk)
    gate(team, "fix")
    assert "not-accepted" in gate(team, "second", code=3)
    team.reviewer.owp("review", "second", "--yes")
    gate(team, "second")


def test_ten_pushes_at_once_lose_nothing(team):
    author, clones = team.author, [team.folder / f"clone{number}" for number in range(10)]

    def record(clone):
        author.git("clone", "--quiet", team.origin, clone)
        author.owp("run", clone.name, *edit(9, clone.name), cwd=clone)

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(record, clones))
        list(pool.map(lambda clone: author.owp("push", cwd=clone), clones))
    stored = author.git("ls-tree", "-r", "--name-only", EVIDENCE, cwd=team.origin)
    assert stored.count(".owp.tar") == 11
    gate(team, "fix")


@pytest.mark.parametrize(
    ("options", "code", "advice"),
    [
        (["--depth=1", "--no-single-branch"], 2, "git fetch --unshallow"),
        (["--filter=blob:none"], 2, "without --filter"),
        (["--single-branch"], 3, f"git fetch origin {EVIDENCE}"),
    ],
    ids=["shallow", "partial", "no evidence branch"],
)
def test_an_incomplete_clone_is_told_what_to_do(options, code, advice, team):
    lead, clone = team.lead, team.folder / "ci"
    lead.git("config", "uploadpack.allowFilter", "true", cwd=team.origin)
    lead.git("clone", "--quiet", *options, team.origin.as_uri(), clone)
    lead.git("fetch", "--quiet", "origin", "fix:fix", cwd=clone)
    arguments = ("gate", "--target", "origin/main", "--head", "fix")
    said = " ".join(lead.owp(*arguments, cwd=clone, code=code).output.split())
    assert advice in said
    if advice.startswith("git"):
        lead.run("sh", "-c", said[said.index(advice) :].partition("`")[0], cwd=clone)
        lead.owp(*arguments, cwd=clone)
