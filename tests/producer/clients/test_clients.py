"""What we know of each client: paths, programs and its own folders."""

import pytest

from owp_verify.producer.clients import CLAUDE_CODE, CODEX, GEMINI_CLI, READ, WRITE
from owp_verify.producer.clients.shell import programs
from owp_verify.producer.clients.tool_paths import summarize_call


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd src && TOKEN=secret /usr/bin/make test 2>&1 | tail -5", "cd make tail"),
        (["/bin/bash", "-lc", "git status; ls"], "bash git ls"),
        ("sudo env A=b timeout 5 ./run.sh secret", "sudo env timeout run.sh"),
        ("sudo -u secret ls", "sudo"),
        ("echo 'a; secret' \"b | secret\" a\\;secret # ; secret", "echo"),
        ("cat <<'END' >secret\nsecret\nEND\nwc", "cat wc"),
        ('git commit -m "$(cat <<\'E\'\nsay "a; secret"\nE\n)" && ls', "git ls"),
        ("curl $(cat a) secret `id` secret; diff <(ls) secret", "cat id curl ls diff"),
        ("for secret in a b; do rm $secret; done", "rm"),
        ("case $a in secret|b) ls;; secret) pwd;; esac; id", "ls pwd id"),
        ("if ! grep -q secret a; then (cd b; make); fi", "grep cd make"),
        ("A=(secret b); echo $((secret + 1)) \\\n secret; >secret $TOOL secret", "echo"),
        ('echo "$(printf "a; secret b")" secret; secret() { ls; }', "echo ls"),
        ("echo 'never closed; secret", "echo"),
    ],
)
def test_programs_are_named_and_arguments_are_not(command, expected):
    assert programs(command) == expected.split()


@pytest.mark.parametrize(
    ("client", "tool", "arguments", "reads", "writes", "is_known"),
    [
        (CLAUDE_CODE, "ReportFindings", {"findings": [{"file": "a"}]}, [], [], True),
        (CLAUDE_CODE, "Write", None, [], [], False),
        (CLAUDE_CODE, "Write", {"content": "x"}, [], [], False),
        (CLAUDE_CODE, "Grep", None, [], [], False),
        (CLAUDE_CODE, "Monitor", None, [], [], True),
        (CODEX, "apply_patch", {"command": "*** Begin Patch\n*** Add File: a"}, [], ["a"], True),
        (CODEX, "apply_patch", "cut off", [], [], False),
        (GEMINI_CLI, "replace", {"file_path": "a"}, [], ["a"], True),
        (GEMINI_CLI, "grep_search", {"pattern": "x"}, ["."], [], True),
        (GEMINI_CLI, "read_many_files", {"include": ["/etc/*", "a"]}, ["/etc/", "./a"], [], True),
        (GEMINI_CLI, "run_shell_command", {"command": "ls", "dir_path": "a"}, [], [], True),
        (None, "write_file", None, [], [], False),
        (None, "mcp__fs__write_file", {"target": "a"}, [], [], False),
        (None, "get_weather", {"city": "Oslo"}, [], [], True),
    ],
)
def test_paths_and_whether_they_are_known(client, tool, arguments, reads, writes, is_known):
    summary = summarize_call(tool, arguments, client=client)
    assert (summary.paths, summary.paths_known) == ((reads, writes), is_known)


@pytest.mark.parametrize(
    ("path", "directions"),
    [
        ("/home/a/.claude/plans/one.md", [READ, WRITE]),
        ("/tmp/claude-1000/-srv-shop/session/scratchpad/a", [READ, WRITE]),
        ("/home/a/.claude/projects/-srv-shop/session/tool-results/a.txt", [READ]),
        ("/home/a/go/pkg/mod/example.com/a.go", [READ]),
        ("/home/a/.claude/settings.json", []),
        ("/home/a/.claude/projects/-srv-shop/session.jsonl", []),
        ("/home/a/.claude/plans-b/one.md", []),
        ("/home/ab/.claude/plans/one.md", []),
        ("/tmp/a", []),
    ],
)
def test_a_client_owns_only_its_housekeeping(path, directions):
    owned = [way for way in (READ, WRITE) if CLAUDE_CODE.owns(path, way, "/home/a", "/tmp")]
    assert owned == directions


def test_a_worktree_stands_for_the_workspace():
    assert CLAUDE_CODE.outside_worktree(".claude/worktrees/fix/src/a") == "src/a"
    assert CLAUDE_CODE.outside_worktree(".claude/settings.json") == ".claude/settings.json"
