"""Diff headers and canonical patches. What a patch changes, its headers must have shown."""

from collections.abc import Iterator

from fixtures.builder import repository
from owp_verify.profiles.owp_history.diff_headers import scan
from owp_verify.profiles.owp_history.patches import PatchError, apply_patch

_LONG = b"".join(b"line %d\n" % number for number in range(30))
_BEFORE = {**repository.SOURCE, "src/long.txt": _LONG}
_SOURCE = {path: (repository.mode_of(file), bytes(file)) for path, file in _BEFORE.items()}
_AFTER = (
    {**repository.FIXED, "src/long.txt": _LONG},
    _BEFORE | repository.STILL_BROKEN,
    _BEFORE | {"src/long.txt": _LONG.replace(b" 2\n", b" two\n").replace(b"line 25\n", b"")},
)
_OTHER_FORMS = (
    b'diff --git "a/src/\\303\\251" "b/src/\\303\\251"\nold mode 100644\nnew mode 100755\n',
    b"diff --git a/x b/y\nsimilarity index 100%\nrename from x\nrename to y\ncopy to z\n",
    b"Binary files a/src/slug.py and /dev/null differ\nIndex: src/slug.py\n",
    b"diff -u -r old/src/slug.py new/src/slug.py\n--- x 2026-01-05 09:00:00\n+++ y\t2026\n"
    b"@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+b\n",
    b"*** a/src/slug.py\n--- b/src/slug.py\n***************\n*** 1,2 ****\n--- 1,2 ----\n",
)


def run(data: bytes) -> None:
    """Apply one diff, and assert that it changes only files that its headers name."""
    named = scan(data, ())
    scan(data, ["src/slug.py"])
    try:
        patched = apply_patch(_SOURCE, data, named.undeclared)
    except PatchError:
        return
    changed = {path for path in {*_SOURCE, *patched} if _SOURCE.get(path) != patched.get(path)}
    assert changed <= set(named.undeclared), "a file changed that no header names"
    for path in changed & patched.keys():
        assert repository.git_id("blob", patched[path][1]).encode() in data, "an unnamed content"


def seeds() -> Iterator[bytes]:
    """Yield canonical patches, and diffs with other forms of header."""
    yield from (repository.diff(_BEFORE, after) for after in _AFTER)
    yield from _OTHER_FORMS
