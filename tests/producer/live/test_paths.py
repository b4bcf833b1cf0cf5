import random

import msgspec
import pytest

from bundle_format.errors import UsageError
from bundle_format.wire.open_order import Path as ReceiptPath
from owp_verify.producer.clients.tool_paths import mcp_tool_paths, parse_path_rule, tool_paths
from owp_verify.producer.paths import logged_path, resolved_path, resolved_paths


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = tmp_path / "repo"
    (root / "src/deep/er").mkdir(parents=True)
    (root / "src/out").symlink_to(tmp_path)
    (root / "src/dangling").symlink_to("../new.txt")
    (root / "src/down").symlink_to("deep/er")
    (root / "src/loop").symlink_to("loop")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return root


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("a.py", "src/a.py"),
        ("..", "."),
        ("./deep//../b", "src/b"),
        ("{top}/repo/x", "x"),
        ("{top}/repo-2/x", "{top}/repo-2/x"),
        ("out/x", "{top}/x"),
        ("dangling", "new.txt"),
        ("~/x", "{top}/home/x"),
        ("/", "/"),
    ],
)
def test_resolved(root, given, expected):
    found = resolved_path(given.format(top=root.parent), root / "src", root)
    assert found == expected.format(top=root.parent)


def test_both_readings_of_a_step_back_over_a_link(root):
    assert resolved_paths("src/down/../../x", root, root) == ["src/x", "x"]


def test_nul_is_refused(root):
    with pytest.raises(UsageError, match="NUL"):
        resolved_path("a\0b", root, root)


def test_any_spelling_gives_a_receipts_path_and_names_the_file_that_is_written(root):
    chance, written = random.Random(1), 0
    for _ in range(400):
        given = "/".join(chance.choices([".", "..", "deep", "down", "loop", "er"], k=3)) + "/f"
        paths = resolved_paths(given, root / "src/deep/er", root)
        paths += resolved_paths(given, root / "src", root)
        msgspec.convert(paths, list[ReceiptPath])
        target = root / "src" / given
        if target.parent.is_dir() and target.resolve().is_relative_to(root):
            target.touch()
            assert target.samefile(root / resolved_path(given, root / "src", root))
            written += 1
    assert written > 20


@pytest.mark.parametrize(
    ("given", "cwd", "workspace", "expected"),
    [
        ("a/../b", "/r/s", "/r", "s/b"),
        ("/rx/a", "/r", "/r", "/rx/a"),
        ("a\\b", "/r", None, "a\\b"),
        ("~/a", "/r", "/r", "/~/a"),
        ("x", None, None, "x"),
        ("../x", None, None, "/x"),
        (r"c:\Repo\src\A.py", r"C:\repo", None, "src/A.py"),
        (r"..\x", r"C:\repo", None, "/C:/x"),
        ("/c/repo/a", r"C:\repo", None, "a"),
        (r"\\?\C:\repo\a", r"C:\repo", None, "a"),
        (r"\\host\share\a", r"C:\repo", None, "/host/share/a"),
    ],
)
def test_logged(given, cwd, workspace, expected):
    assert logged_path(given, cwd, workspace) == expected


PATCH = "*** Begin Patch\n*** Update File: a\n*** Move to: b\n+*** Add File: no\n*** Delete File: c"


@pytest.mark.parametrize(
    ("tool", "arguments", "reads", "writes"),
    [
        ("Read", {"file_path": "a"}, ["a"], []),
        ("Write", {"path": "a"}, [], ["a"]),
        ("NotebookEdit", {"notebook_path": "a", "new_source": "b"}, [], ["a"]),
        ("Grep", {"pattern": "/etc"}, ["."], []),
        ("Glob", {"pattern": "/etc/**/*.conf"}, ["/etc/"], []),
        ("Glob", {"pattern": "*/../../*", "path": "src"}, ["src/../../"], []),
        ("Bash", {"command": "rm a", "cwd": "b"}, [], []),
        ("apply_patch", PATCH, [], ["a", "b", "c"]),
        ("shell", {"command": ["apply_patch", PATCH]}, [], ["a", "b", "c"]),
        ("bash", {"command": "ls", "cwd": "b"}, [], []),
        (
            "shell",
            {"command": ["apply_patch", PATCH], "workdir": "/w"},
            [],
            ["/w/a", "/w/b", "/w/c"],
        ),
        ("shell", {"cmd": f"cd 'd' && apply_patch <<E\n{PATCH}\nE"}, [], ["d/a", "d/b", "d/c"]),
        ("NotebookEdit", {"notebook_path": "a", "new_source": '{"path": "b"}'}, [], ["a"]),
        ("Grep", {"pattern": '{"path": "a"}', "file_path": "b"}, ["."], []),
        ("mcp__fs__read_multiple_files", {"paths": ["a", "b"]}, ["a", "b"], []),
        ("mcp__fs__move_file", {"source": "a", "destination": "b"}, [], ["a", "b"]),
        ("mcp__ide__getDiagnostics", {"uri": "file:///a"}, ["/a"], []),
        ("view", {"path": "a", "outputFile": "b"}, ["a"], ["b"]),
        ("new", {"edits": [{"PaTh": "a"}], "xpath": "/b", "profile": "c"}, [], ["a"]),
        ("new", {"url": "file:///a%20b", "content": '{"files": ["c"]}'}, [], ["/a b"]),
        ("new", {"options": '{"path": "a"}'}, [], ["a"]),
    ],
)
def test_tool_paths(tool, arguments, reads, writes):
    assert tool_paths(tool, arguments) == (reads, writes)


def test_the_users_rules_decide():
    rules = [parse_path_rule(r) for r in ("li*:file=read", "lint:source=none", "lint:to=Write")]
    arguments = {"file": "a", "source": "b", "To": "c"}
    assert mcp_tool_paths("lint", arguments, rules) == (["a"], ["c"])
    assert mcp_tool_paths("Bash", arguments, rules) == ([], ["a", "b"])
    with pytest.raises(UsageError, match="TOOL:ARGUMENT"):
        parse_path_rule("file=read")
