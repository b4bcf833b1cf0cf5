"""Which files a diff names in any form of header, and the grammar of the canonical patch."""

import random
import shutil
import subprocess

import pytest

from fixtures.builder.job import Job
from fixtures.builder.repository import diff, git_id, mode_of
from owp_verify.profiles.owp_history.diff_headers import Headers, scan
from owp_verify.profiles.owp_history.patches import PatchError, apply_patch
from tests.support.owp_history_tables import assert_finding, codes, judge

HUNK = "@@ -1 +1 @@\n-a\n+b\n"
OWN = f"diff --git a/src/a b/src/a\n--- a/src/a\n+++ b/src/a\n{HUNK}"
FORMS = {
    "git": "diff --git a/{0} b/{0}\n",
    "git, source only": "diff --git a/{0} b/src/a\n",
    "diff -ru": "diff -r -u a/{0} b/{0}\n",
    "mode": "diff --git a/{0} b/{0}\nold mode 100644\nnew mode 100755\n",
    "unified, old": "--- a/{0}\n+++ b/src/a\n" + HUNK,
    "unified, new": "--- /dev/null\n+++ b/{0}\n@@ -0,0 +1 @@\n+a\n",
    "unified, dated": "--- a/{0}\t2026-01-05 09:00:00 +0000\n",
    "unified, with a remark": "--- a/{0}\t(revision 5)\n",
    "context": "*** a/{0}\n--- b/src/a\n***************\n*** 1,2 ****\n--- 1,2 ----\n",
    "index": "Index: a/{0}\n====\n",
    "index, no blank": "Index:a/{0}\n",
    "forwarded": "- - --- a/{0}\n",
    "rename from": "rename from {0}\nrename to src/a\n",
    "rename to": "rename from src/a\nrename to {0}\n",
    "rename new": "rename new {0}\n",
    "copy from": "copy from {0}\n",
    "copy to": "copy to {0}\n",
    "binary": "Binary files a/{0} and b/{0} differ\n",
    "binary, new": "Files /dev/null and b/{0} differ\n",
    "quoted": 'diff --git "a/{0}" "b/{0}"\n',
    "CRLF": "--- a/{0}\r\n+++ b/{0}\r\n",
    "indented": "  --- a/{0}\n",
    "mail": "X+++ b/{0}\n",
    "after an overlong hunk": "@@ -1,9 +1,9 @@\n-a\n--- a/{0}\n+++ b/{0}\n",
    "after an overlong hunk and text": "@@ -1,2 +1,2 @@\n--- a/{0}\n+++ b/{0}\ntext\n \n",
    "in a hunk with too many removals": "@@ -0,0 +1 @@\n--- a/{0}\n+a\n",
    "in a hunk with too many additions": "@@ -1 +0,0 @@\n+++ b/{0}\n-a\n",
    "in a hunk that counts the file's end": "@@ -1,2 +1,2 @@\n--- a/{0}\n+++ b/{0}\n",
    "in a hunk without a header": "\n@@ -1 +1 @@\n--- a/{0}\n+++ b/{0}\n" + HUNK,
    "after a full hunk": "@@ -1,2 +1,2 @@\n a\n\n--- a/{0}\n",
}
# Tools disagree on which file these name.
DOUBTFUL_FORMS = {
    "git, no prefix": "diff --git {0} {0}\n",
    "no prefix": "--- {0}\t2026-01-05 09:00:00 +0000\n",
    "context, no prefix": "*** {0}\n",
    "index, no prefix": "Index: {0}\n====\n",
    "dated after a blank": "+++ b/{0} 2026-01-05 09:00:00 +0000\n",
    "a date in a name": "+++ b/{0} 2020-01-01 x/evil.py\n",
    "more before the date": "+++ b/{0}\t/evil.py\t2026-01-05 09:00:00\n",
    "a blank at the end": "+++ b/{0} \n",
    "a CR inside": "+++ b/{0}\rx\n",
    "a tab in a rename": "rename to {0}\tx\n",
}


def judged(text):
    patch = text if isinstance(text, bytes) else text.encode()
    return judge(Job().start().patch(diff=patch, targets=["src/a"]).tests().finish())


def assert_touches(report, path):
    says = f"touches {path}, but"
    assert_finding(report, "patch-outside-targets", says, signer="sidecar", actor="developer")


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_header_is_held_to_the_declared_paths(form):
    assert codes(judged(OWN + form.format("src/a"))) == set()
    assert_touches(judged(OWN + form.format("ci/run")), "ci/run")


@pytest.mark.parametrize("form", DOUBTFUL_FORMS.values(), ids=DOUBTFUL_FORMS)
def test_doubtful_header_refutes_only_if_every_reading_does(form):
    assert codes(judged(OWN + form.format("src/a"))) == {"patch-header-unreadable"}
    assert_touches(judged(OWN + form.format("ci/run")), "ci/run")


def test_git_touches_only_declared_files_where_the_headers_pass(tmp_path):
    chance, passed = random.Random(1), 0
    ends = [" ", "\t", "\r", "\x1c", "/x", "x", '"', "2026-01-05", " 09:00:00", " +0000", "(1)"]

    def name(usual):
        prefix = chance.choice([usual] * 5 + ["", "new/"])
        return f"{prefix}src/a" + "".join(chance.choices(ends, k=chance.choice([0, 0, 1, 2, 3])))

    for _ in range(1500):
        git = f"diff --git {name('a/')} {name('b/')}\n"
        start = chance.choice(["", git + "new file mode 100644\n"])
        created = f"{start}--- /dev/null\n+++ {name('b/')}\n@@ -0,0 +1 @@\n+a\n"
        moved = f"{git}rename from {name('')}\nrename to {name('')}\n"
        patch = chance.choice([created, created, moved]).encode()
        if scan(patch, ["src/a"]) == Headers():
            command = ["git", "apply", "--numstat", "-z"]
            done = subprocess.run(command, input=patch, cwd=tmp_path, capture_output=True)
            passed += not done.returncode
            assert done.returncode or done.stdout.split(b"\t", 2)[2] == b"src/a\0", patch
    assert passed > 100


@pytest.mark.skipif(not shutil.which("patch"), reason="patch is not installed")
def test_patch_touches_no_other_file_where_the_headers_pass(tmp_path):
    chance, passed = random.Random(1), 0
    (tmp_path / "other").write_text("a\n")
    marks = ["---", "+++", "***", "Index:", "diff --git", "Prereq:", "Index", "--"]
    junk = ["", "", " ", " ", "\t", "X", "- ", "\v", "\f", "\r", "-", '"']
    for _ in range(1500):
        before, after = ("".join(chance.choices(junk, k=chance.randint(1, 2))) for _ in "12")
        name = chance.choice(["a/other", '"a/other"', "a/other b/other"])
        patch = f"{before}{chance.choice(marks)}{after}{name}\n{HUNK}".encode()
        if passed < 400 and scan(patch, ["src/a"]) == Headers():
            passed += 1
            subprocess.run(["patch", "-p1", "-t"], input=patch, cwd=tmp_path, capture_output=True)
            assert (tmp_path / "other").read_text() == "a\n", patch
    assert passed == 400


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ('+++ "b/src/\\303\\244\\t"\n', "src/ä\t"),
        ("+++ b/src/a b\n", "src/a b"),
        ("\ufeff--- a/ci/run\n", "ci/run"),
        ("rename to b/src/a\n", "b/src/a"),
        ("+++ b/src/../src/a\n", "src/../src/a"),
        ("+++ /src/a\n", "/src/a"),
        ("+++ ../src/a\n", "../src/a"),
        ("+++ b/src/a\x1c\n", "src/a\x1c"),
        ('+++ "b/src/a 2026-01-05"\n', "src/a 2026-01-05"),
        ("+++ b\n", "b"),
        ("+++ b/SRC/a\n", "SRC/a"),
    ],
)
def test_name_is_read_exactly(text, path):
    assert_touches(judged(text), path)


@pytest.mark.parametrize(
    "text",
    [
        "0123456789",
        OWN + "@@ -5,2 +5 @@\n same\n--- a/the last line removed\n",
        OWN + "@@ -5 +5 @@\n--- a/a removed line\n+++ b/an added line\n",
        OWN
        + "@@ -5,3 +5,3 @@\n--- a/removed\n\\ No newline\n\r\n+++ b/added\n diff --git a/x b/x\n",
        '+++ "b/\\163rc/a"\n',
        '+++ "b/src/a"\tr1 of 2026-01-05\n',
        "---\nA commit message.\n",
        b"\xff\xfe\n" + OWN.encode(),
    ],
)
def test_text_that_names_no_other_file_passes(text):
    assert codes(judged(text)) == set()


@pytest.mark.parametrize(
    "text",
    [
        "diff --git a/x y b/x y\n",
        '+++ "b/src/a\n',
        '--- \v"a/ci/run"\n',
        "+++ new/src/a\n",
        "*** Update File: ci/run\n",
        "diff --cc ci/run\n",
    ],
)
def test_header_that_cannot_be_read_is_unknown(text):
    report = judged(OWN + text)
    assert (report.verdict.name, codes(report)) == ("UNKNOWN", {"patch-header-unreadable"})


def test_declared_path_may_end_in_another_declared_path():
    job = Job().start().patch(diff=b"+++ src/src/a\n", targets=["src/a", "src/src/a"])
    assert codes(judge(job.tests().finish())) == set()


@pytest.mark.parametrize("start", ["***************", " @@ -1 +1 @@", "1c1", "2,3d", "a"])
def test_a_hunk_after_one_of_another_kind_hides_no_header(start):
    hiding = "+++ b/src/a\n@@ -1 +1 @@\n diff --git a/ci/run b/ci/run\n"
    assert codes(judged(f" 1 file changed\n{hiding}")) == set()
    assert codes(judged(f"{start}\n{OWN}")) == set()
    assert codes(judged(f"{start}\n{hiding}")) == {"patch-header-unreadable"}


def test_a_name_without_a_folder_needs_no_prefix():
    assert scan(b"+++ README\n", ["README"]) == Headers()


def test_long_list_of_files_is_cut():
    headers = [f"+++ b/{number}\n" for number in range(12)]
    assert_finding(
        judged("".join(headers)),
        "patch-outside-targets",
        "9 and 2 more, but",
        signer="sidecar",
        actor="developer",
    )
    assert_touches(judged("".join(headers[:10])), "0, 1, 2, 3, 4, 5, 6, 7, 8, 9")


LINES = "".join(f"{number}\n" for number in range(1, 21)).encode()
BEFORE = {"src/a": LINES, "src/b": b"b\n", "only/c": b"c\n", "top": b"t\n"}
EDITED = LINES.replace(b"\n2\n", b"\ntwo\n").replace(b"19\n", b"19\nmore\n")
MODIFY = diff(BEFORE, BEFORE | {"src/a": EDITED})
CREATE = diff(BEFORE, BEFORE | {"src/n": b"n\nm\n"})
OLD_ID, NEW_ID = (git_id("blob", content).encode() for content in (LINES, EDITED))


def without(path):
    return {other: content for other, content in BEFORE.items() if other != path}


def applied(patch, targets, before=BEFORE):
    files = apply_patch({p: (mode_of(c), c) for p, c in before.items()}, patch, targets)
    return {path: content for path, (_, content) in files.items()}


def test_random_edits_apply_exactly():
    chance = random.Random(1)
    for _ in range(200):
        lines = LINES.splitlines(keepends=True)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(lines) + 1)
            new = chance.choices(
                [b"\n", b"-- x\n", b"@@\n", "é\n".encode()], k=chance.randint(1, 2)
            )
            lines[at : at + chance.randint(0, 2)] = new
        after = without("top") | {"src/a": b"".join(lines), "new": b"n\n"}
        assert applied(diff(BEFORE, after), ["new", "src/a", "top"]) == after


def by_hand(hunks, after):
    """A patch to src/a with these hunks and truthful ids."""
    return diff(BEFORE, BEFORE | {"src/a": after}).partition(b"@@")[0] + hunks


@pytest.mark.parametrize(
    ("hunks", "after"),
    [
        (b"@@ -0,0 +1 @@\n+0\n", b"0\n" + LINES),
        (b"@@ -20,0 +21 @@\n+21\n", LINES + b"21\n"),
        (b"@@ -1 +0,0 @@\n-1\n@@ -2 +0,0 @@\n-2\n", LINES[4:]),
    ],
)
def test_hunks_without_context_apply(hunks, after):
    assert applied(by_hand(hunks, after), ["src/a"])["src/a"] == after


REFUSED = {
    "BOM": (b"\xef\xbb\xbf" + MODIFY, "BOM"),
    "CRLF": (MODIFY.replace(b"\n", b"\r\n"), "CR"),
    "NUL": (MODIFY.replace(b"two", b"\0"), "NUL"),
    "no final LF": (MODIFY[:-1], "final LF"),
    "not UTF-8": (MODIFY.replace(b"two", b"\xff"), "UTF-8"),
    "form feed": (MODIFY.replace(b"two", b"\f"), "line break"),
    "line separator": (MODIFY.replace(b"two", "\u2028".encode()), "line break"),
    "no git header": (MODIFY.partition(b"\n")[2], "line 1 is no canonical"),
    "short ids": (MODIFY.replace(OLD_ID, OLD_ID[:7]), "no canonical"),
    "rename": (MODIFY.replace(b"b/src/a", b"b/src/z"), "no canonical"),
    "link": (MODIFY.replace(b"100644", b"120000"), "no canonical"),
    "text after": (MODIFY + b"Thanks\n", "no canonical"),
    "no-newline marker": (MODIFY + b"\\ No newline at end of file\n", "no canonical"),
    "function name": (MODIFY.replace(b" @@\n", b" @@ def f\n"), "too few"),
    "leading zero": (MODIFY.replace(b"@@ -1,", b"@@ -01,"), "too few"),
    "other mode": (MODIFY.replace(b"100644", b"100755"), "is not the file"),
    "other old id": (MODIFY.replace(OLD_ID, b"1" * 40), "is not the file"),
    "other new id": (MODIFY.replace(NEW_ID, b"1" * 40), "does not become"),
    "other context": (MODIFY.replace(b" 3\n", b" three\n"), "does not fit"),
    "wrong count": (MODIFY.replace(b"+1,5", b"+1,6"), "does not fit"),
    "wrong new start": (MODIFY.replace(b"+17,", b"+18,"), "does not fit"),
    "offset": (MODIFY.replace(b"-17,", b"-16,"), "does not fit"),
    "hunk without a change": (
        by_hand(b"@@ -1 +1 @@\n 1\n@@ -20,0 +21 @@\n+x\n", LINES + b"x\n"),
        "does not fit",
    ),
    "overlapping hunks": (
        by_hand(b"@@ -1 +1 @@\n-1\n+x\n@@ -1 +2 @@\n-1\n+y\n", b"x\ny\n" + LINES[2:]),
        "does not fit",
    ),
    "past the end": (by_hand(b"@@ -21,0 +21 @@\n+x\n", LINES + b"x\n"), "does not fit"),
    "no change": (
        by_hand(b"@@ -1 +1 @@\n-1\n+1\n", EDITED).replace(NEW_ID, OLD_ID),
        "does not become",
    ),
    "result with a BOM": (
        diff(BEFORE, BEFORE | {"src/a": b"\xef\xbb\xbf" + LINES}),
        "src/a has a BOM",
    ),
    "undeclared section": (MODIFY + CREATE, "not its target paths"),
    "created in two hunks": (
        CREATE.replace(b"+1,2 @@\n+n\n", b"+1 @@\n+n\n@@ -0,0 +2 @@\n"),
        "too many",
    ),
    "creates what is there": (CREATE.replace(b"src/n", b"src/a"), "is not the file"),
}


@pytest.mark.parametrize(("patch", "message"), REFUSED.values(), ids=REFUSED)
def test_patch_outside_the_grammar_is_refused(patch, message):
    with pytest.raises(PatchError, match=message):
        applied(patch, ["src/a"])


@pytest.mark.parametrize("path", ["new/n", "src", "top/n", "only/c"])
def test_patch_neither_makes_nor_empties_a_folder(path):
    after = without(path) if path in BEFORE else BEFORE | {path: b"n\n"}
    with pytest.raises(PatchError, match="folder"):
        applied(diff(BEFORE, after), [path])


def test_file_without_its_final_line_feed_cannot_be_patched():
    before = BEFORE | {"src/a": LINES + b"21"}
    patch = MODIFY.replace(OLD_ID, git_id("blob", before["src/a"]).encode())
    with pytest.raises(PatchError, match="src/a has"):
        applied(patch, ["src/a"], before)
