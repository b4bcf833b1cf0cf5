"""`owp-bundle review` and `owp-bundle export`."""

import json
import os
import pty
import subprocess
import sys

from tests.support.recording import BIN
from tests.support.team import TRUST_FILE
from tests.support.team_copies import (
    LINES,
    another_round,
    edit,
    gate,
    on_main,
    origin_tip,
    squash,
)

# Stands in for Claude Code: it reports three calls to the hook that its settings name.
CLIENT = f"""#!{sys.executable}
import json, os, sys, urllib.request
hook = json.load(open(sys.argv[2]))["hooks"]["PreToolUse"][0]["hooks"][0]
for tool, given in [
    ("Bash", dict(command="make test")),
    ("Read", dict(file_path=os.path.abspath("src/app"))),
    ("Write", dict(file_path=os.path.abspath("docs/guide.md"))),
]:
    call = dict(tool_name=tool, tool_input=given, tool_use_id=tool, cwd=os.getcwd(), session_id="s")
    for event in ("PreToolUse", "PostToolUse"):
        body = json.dumps(call | dict(hook_event_name=event)).encode()
        request = urllib.request.Request(hook["url"], body, hook["headers"])
        if b"deny" in urllib.request.urlopen(request).read():
            break
"""


def test_it_shows_what_the_agent_did_and_was_denied(team):
    (client := team.author.home / "claude").write_text(CLIENT)
    client.chmod(0o755)
    another_round(team.author, "Look around", "--write", "src", "--", client)
    shown = " ".join(team.reviewer.owp("review", "fix", code=2).stdout.split())
    assert (
        "in round 2 Tools Bash, Read Programs make Read src/app Denied Write docs/guide.md" in shown
    )


def test_nothing_hides_a_file_and_all_text_stays_text(team):
    author, reviewer, marker = team.author, team.reviewer, team.folder / "ran"
    author.commit(
        {
            ".gitattributes": "* -diff\nsrc/* diff=hide\n",
            "src/nul": "harmless\n" * 500 + "\0\nbehind a NUL\n",
            "src/image": "\0\1" * 2000,
            "src/\x1b[2Jname": "\x1b[8mconcealed\r\u202e\n::error::x\n",
        }
    )
    (author.clone / "src/link").symlink_to("/etc/passwd")
    (author.clone / "src/other").chmod(0o755)
    another_round(author, "[red]Objective\x1b[2J")
    reviewer.write({".git/info/attributes": "* diff=hide\n"})
    for name in ("diff.external", "diff.hide.textconv"):
        reviewer.git("config", name, f"touch {marker}")
    before = origin_tip(team)
    done = reviewer.owp("review", "origin/fix", code=2, stdin="y\n")
    assert "--yes" in done.stderr and origin_tip(team) == before and not marker.exists()
    for text in (
        "[red]Objective",
        "+fixed",
        "+behind a NUL",
        "concealed\\r\\u202e",
        "src/link (new link)\n@@ -0,0 +1,1 @@\n+/etc/passwd",
        "src/other (file, now executable file)",
        "Content that was not shown: src/image",
        "Unrecorded work in round 2",
        "! grep -rq broken src",
    ):
        assert text in done.stdout
    assert not set(done.stdout) & set("\x1b\0\u202e") and "::error" not in done.stdout


def test_on_a_terminal_it_signs_what_it_showed_even_if_the_branch_moves(team):
    reviewer = team.reviewer
    team.author.owp("push")
    shown_head, (ours, theirs) = origin_tip(team, "fix"), pty.openpty()
    with subprocess.Popen(
        [BIN / "owp-bundle", "review", "fix"],
        cwd=reviewer.clone,
        env=reviewer.environment | {"TERM": "xterm"},
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    ) as process:
        os.close(theirs)
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(ours, 65536)
        another_round(team.author, "Slip something in", *edit(9, "unseen"))
        os.write(ours, b"y\n")
    os.close(ours)
    assert process.returncode == 0 and b"\x1b[32m+fixed" in shown
    gate(team, "fix", code=3)
    gate(team, shown_head)


def test_an_acceptance_that_would_not_count_is_refused(team):
    assert "owp-bundle push" in team.reviewer.owp("review", "fix", "--yes", code=2).stderr
    team.author.owp("run", "Break it", *edit(5, "broken"), code=None)
    team.author.owp("push")
    before, stranger = origin_tip(team), team.add_person("stranger")
    for person, options, cause in [
        (team.author, ["--yes"], "ordered a round"),
        (team.reviewer, ["--yes"], "check-failed"),
        (stranger, ["--yes", "--key", stranger.key], "does not list"),
        (team.reviewer, ["--reject"], "--reason"),
        (team.reviewer, ["--withdraw", "--reason", "No"], "no acceptance"),
        (team.reviewer, ["--as-verifier"], "verifier"),
    ]:
        assert cause in person.owp("review", "fix", *options, code=2).stderr
    assert origin_tip(team) == before


def test_an_overridden_breach_is_shown_before_the_question(team):
    team.author.owp("run", "Stray", "--write", "docs", *edit(5, "stray"), code=None)
    another_round(team.author, "Go on regardless")
    cautions = team.reviewer.owp("review", "fix", "--yes").stdout.partition("Before you decide")[2]
    assert "Overridden breach: change-outside-roots" in cautions


def test_withdrawing_after_the_branch_has_moved_on_or_landed(team):
    reviewer, lead, bundle = team.reviewer, team.lead, team.folder / "job.owp.tar"
    team.author.owp("push")
    first = origin_tip(team, "fix")
    reviewer.owp("review", "fix", "--yes")
    another_round(team.author, "More", *edit(9, "more"))
    reviewer.owp("review", "fix", "--withdraw", "--reason", "Round 1 was wrong")
    assert "Round 1 was wrong" in gate(team, first, code=4)

    for person in (reviewer, lead):
        person.owp("review", "fix", "--yes")
    landed = squash(lead, "fix")
    assert "too late" in reviewer.owp("review", "fix", "--yes", code=2).stderr
    lead.git("push", "--quiet", "origin", ":fix")
    lead.owp("export", "fix", "-o", bundle)
    verified = lead.run("owp-verify", bundle, "--trust", TRUST_FILE, "--format", "json")
    assert "Round 1 was wrong" in verified.stdout

    reviewer.owp("review", "fix", "--withdraw", "--reason", "By its name")
    lead.owp("review", landed[:10], "--withdraw", "--reason", "By its commit")
    said = gate(team, landed, code=4)
    assert "By its name" in said and "By its commit" in said
    assert "--force" in lead.owp("export", landed, "-o", bundle, code=2).stderr
    lead.owp("export", landed, "-o", bundle, "--force")
    lead.run("owp-verify", bundle, "--trust", TRUST_FILE, code=4)
    unrecorded = on_main(lead, files={"src/other": "2\n"})
    assert "no job" in lead.owp("export", unrecorded, "-o", "other.owp.tar", code=2).stderr


def test_ci_verifies_the_candidate_and_the_merge(team):
    ci = team.add_person("ci")
    key = ci.key.rename(ci.clone / "signing")  # ignored files are offered to a check
    ci.write({".git/info/exclude": "signing\n"})
    checks = ["! grep -rq broken src", f"! grep -qs PRIVATE signing {key}"]
    trust = team.trust_file(checks, retest=True) + 'roles = ["verifier"]\n'
    on_main(team.lead, files={TRUST_FILE: trust})
    team.author.git("fetch", "--quiet")
    team.author.git("switch", "--quiet", "--no-track", "--create", "second", "origin/main")
    team.author.owp("run", "Second", *edit(2, "fixed"), code=None)  # it may read CI's key here
    team.author.owp("push")
    team.reviewer.owp("review", "second", "--yes")
    assert "--as-verifier" in gate(team, "second", code=3)

    # After the rebase, no commit that CI can fetch has the candidate's tree.
    on_main(team.lead, files={"src/app": LINES.replace("line 20", "later")})
    team.author.git("pull", "--quiet", "--rebase", "origin", "main")
    team.author.owp("push")
    verify = ("review", "second", "--as-verifier", "--key", key)
    assert ci.owp(*verify).stdout.count("exit code 0") == 4
    gate(team, "second", "--also", f"json={team.folder / 'gate.json'}")
    assert all(
        one["confined"] for one in json.loads((team.folder / "gate.json").read_text())["checks"]
    )

    on_main(team.lead, files={"src/other": "broken\n"})
    gate(team, "second", code=3)
    ci.owp(*verify, code=4)
    assert "check-failed" in gate(team, "second", code=4)
