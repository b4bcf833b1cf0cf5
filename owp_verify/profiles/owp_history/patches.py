"""Applying OpenWorkProof's canonical text patch, a strict subset of git's diffs. SPEC 6.8."""

import re
from collections.abc import Mapping

from bundle_format.git_objects import object_id
from owp_verify.profiles.owp_history.workspace import folders_of

Files = Mapping[str, tuple[str, bytes]]  # mode and content, by path

_ID, _NO_ID, _MODE = "(?!0{40})[0-9a-f]{40}", "0{40}", "(?P<mode>100644|100755)"
_OLD, _NEW = f"(?P<old>{_ID})", f"(?P<new>{_ID})"
_START = r"diff --git a/(?P<path>\S+) b/(?P=path)\n"
_HEADERS = [
    re.compile(_START + header)
    for header in (
        rf"index {_OLD}\.\.{_NEW} {_MODE}\n--- a/(?P=path)\n\+\+\+ b/(?P=path)\n",
        rf"new file mode {_MODE}\nindex {_NO_ID}\.\.{_NEW}\n--- /dev/null\n\+\+\+ b/(?P=path)\n",
        rf"deleted file mode {_MODE}\nindex {_OLD}\.\.{_NO_ID}\n"
        r"--- a/(?P=path)\n\+\+\+ /dev/null\n",
    )
]
_NUMBER = "(0|[1-9][0-9]{0,8})"
_HUNK = re.compile(rf"@@ -{_NUMBER}(?:,{_NUMBER})? \+{_NUMBER}(?:,{_NUMBER})? @@\n((?:[-+ ].*\n)+)")
_OTHER_LINE_BREAKS = re.compile("[\v\f\x1c-\x1e\x85\u2028\u2029]")


class PatchError(Exception):
    """A patch is not canonical, or does not apply exactly. The message says why."""


def apply_patch(source: Files, diff: bytes, targets: list[str]) -> Files:
    """Return the files after the patch, whose sections must be `targets` in that order."""
    text = _text(diff, "the patch")
    if _OTHER_LINE_BREAKS.search(text):
        raise PatchError("the patch holds a line break other than LF")
    files, paths, position = dict(source), [], 0
    while position < len(text):
        header = next(filter(None, (form.match(text, position) for form in _HEADERS)), None)
        if header is None:
            raise PatchError(f"line {text.count(chr(10), 0, position) + 1} is no canonical header")
        hunks, position = [], header.end()
        while hunk := _HUNK.match(text, position):
            hunks.append(hunk)
            position = hunk.end()
        paths.append(header["path"])
        _apply_section(files, header.groupdict(), hunks)
    if paths != targets:
        raise PatchError("its sections are not its target paths, in order")
    _check_layout(source, files)
    return files


def _apply_section(
    files: dict[str, tuple[str, bytes]], header: dict[str, str], hunks: list[re.Match[str]]
) -> None:
    """Apply one file's hunks to `files`, and check the blob ids in its header."""
    path, mode, old_id, new_id = (
        header["path"],
        header["mode"],
        header.get("old"),
        header.get("new"),
    )
    old_mode, before = files.pop(path, (None, b""))
    found = (old_mode, object_id("blob", before)) if old_mode else None
    if found != ((mode, old_id) if old_id else None):
        raise PatchError(f"{path} is not the file that its header describes")
    if not hunks or (len(hunks) > 1 and not (old_id and new_id)):
        raise PatchError(f"{path} has too few or too many hunks")
    after = _apply_hunks(_text(before, path) if old_id else "", hunks, path).encode()
    if (object_id("blob", after) if after else None) != new_id or after == before:
        raise PatchError(f"{path} does not become the file that its header describes")
    if new_id:
        _text(after, path)
        files[path] = (mode, after)


def _apply_hunks(before: str, hunks: list[re.Match[str]], path: str) -> str:
    lines = before.split("\n")[:-1]
    result: list[str] = []
    taken = 0
    for hunk in hunks:
        old_start, old_count, new_start, new_count = (int(n or 1) for n in hunk.groups()[:4])
        body = hunk[5].split("\n")[:-1]
        old = [line[1:] for line in body if line[0] != "+"]
        new = [line[1:] for line in body if line[0] != "-"]
        start = old_start - bool(old_count)
        result += lines[taken:start]
        if (
            (len(old), len(new)) != (old_count, new_count)
            or all(line[0] == " " for line in body)
            or not taken <= start <= len(lines)
            or lines[start : start + old_count] != old
            or new_start != len(result) + bool(new_count)
        ):
            raise PatchError(f"the hunk at line {old_start} of {path} does not fit")
        result += new
        taken = start + old_count
    return "".join(line + "\n" for line in result + lines[taken:])


def _check_layout(source: Files, patched: Files) -> None:
    """Refuse a patch that creates or empties a folder, or puts a file in a folder's place."""
    before, after = ({f for path in files for f in folders_of(path)} for files in (source, patched))
    if before != after or not before.isdisjoint(patched):
        raise PatchError("it creates, empties or replaces a folder")


def _text(content: bytes, what: str) -> str:
    """Decode a patch or a file, which must be plain UTF-8 with LF line endings."""
    try:
        text = content.decode()
    except UnicodeDecodeError:
        raise PatchError(f"{what} is not UTF-8") from None
    if text.startswith("\ufeff") or "\0" in text or "\r" in text or not text.endswith("\n"):
        raise PatchError(f"{what} has a BOM, a NUL or a CR, or lacks its final LF")
    return text
