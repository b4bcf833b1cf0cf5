"""Finding every file that a diff would change, so that none escapes the declared paths.

This covers each form of header that git or patch acts on, not just git's own. SPEC 6.6.
"""

import codecs
import re
from collections.abc import Collection, Iterator

from msgspec import Struct

from bundle_format.errors import shortened

_HUNK = re.compile(r"@@ -[0-9]+(?:,([0-9]{1,9}))? \+[0-9]+(?:,([0-9]{1,9}))? @@")
# How a unified, context, normal or ed hunk starts.
_ANY_HUNK = re.compile(r"[ \tX]*+(?:- )*+(?:@@ -|\*{8}|[0-9,]*+(?:[acdi][0-9,]*+|s/\.//)\s*$)")
_QUOTED = r'"(?:[^"\\]|\\(?:[0-3][0-7][0-7]|[abtnvfr"\\]))*"'
_NAME = rf'{_QUOTED}|[^\s"]+'
# patch also takes a diff that a mail has quoted as RFC 934 says.
_MARK = r"(?:(?:(?:- )*+---|\+\+\+|\*\*\*)[ \t]|Index:)"
_MOVE = re.compile(rf'(?:rename|copy) (?:from|to|old|new) ({_QUOTED}|[^"]+)')
_ONE_NAME = re.compile(rf'{_MARK}[ \t]*+({_QUOTED}|[^\t"]++)(?:\t(.*))?')
_DATE = re.compile("[0-9]-[0-9]{2}-[0-9]")
_TIMESTAMP = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}(?: [0-9:.]+(?: [-+][0-9:]+)?)?")
_TWO_NAMES = (
    re.compile(rf"diff (?:-\S+ )*(?!-)({_NAME}) ({_NAME})"),
    re.compile(rf"(?:Binary f|F)iles ({_NAME}) and ({_NAME}) differ"),
)
_HEADER_START = re.compile(
    rf"{_MARK}[ \t]*+.|diff |(?:rename|copy) (?:from|to|old|new) |Binary files "
)
_CONTEXT_RANGE = re.compile(r"(?:\*\*\*|---) [0-9]+(?:,[0-9]+)? (?:\*{4}|-{4})")


class Headers(Struct):
    """What is wrong with a diff: paths that were not declared, and headers that are ambiguous."""

    undeclared: list[str] = []
    unreadable: list[str] = []


def scan(diff: bytes, declared: Collection[str]) -> Headers:
    """Compare the files that a diff names with the `declared` paths."""
    found = Headers()
    lines = diff.decode("latin-1").removeprefix("\xef\xbb\xbf").split("\n")
    for line, is_outside_hunks in _possible_headers(lines):
        # patch also acts on a diff that is indented, or quoted in a mail with X.
        line = line.lstrip(" \tX").removesuffix("\r")
        if _CONTEXT_RANGE.fullmatch(line):
            continue
        paths = _paths_in(line, declared)
        undeclared = [path for path in paths or () if path not in declared]
        if undeclared and is_outside_hunks:
            found.undeclared += undeclared
        elif undeclared or (paths is None and _HEADER_START.match(line)):
            found.unreadable.append(shortened(line, 200))
    found.undeclared = list(dict.fromkeys(found.undeclared))
    return found


def _possible_headers(lines: list[str]) -> Iterator[tuple[str, bool]]:
    """Yield each line that a tool could take for a header, and whether it is outside all hunks.

    Lines inside a well-formed hunk are skipped. But after a hunk whose end we cannot find, a tool
    may have lost its place, so from then on those lines are yielded too.
    """
    index, expects_hunk, hunks_were_clear = 0, False, True
    while index < len(lines):
        line, index = lines[index], index + 1
        hunk = _HUNK.match(line) if expects_hunk else None
        if hunk and (end := _end_of_hunk(lines, index, int(hunk[1] or 1), int(hunk[2] or 1))):
            yield from (
                (inside, False) for inside in ([] if hunks_were_clear else lines[index:end])
            )
            index = end
        else:
            expects_hunk = line.startswith("+++ ")
            hunks_were_clear = hunks_were_clear and not _ANY_HUNK.match(line)
            yield line, True


def _end_of_hunk(lines: list[str], index: int, old: int, new: int) -> int | None:
    """Return the index after a hunk with `old` and `new` lines, or None if the counts are wrong."""
    while old or new:
        mark = lines[index].removesuffix("\r")[:1] if index < len(lines) - 1 else "end"
        if mark not in ("", " ", "-", "+", "\\"):
            return None
        old -= mark in ("", " ", "-")
        new -= mark in ("", " ", "+")
        if old < 0 or new < 0:
            return None
        index += 1
    return index


def _paths_in(line: str, declared: Collection[str]) -> list[str] | None:
    """Return the paths that a header names.

    Returns None if the line is no header, or if tools could disagree on whether a path is declared.
    """
    if match := _MOVE.fullmatch(line):
        readings = [_possible_names(match[1])]
    elif match := _ONE_NAME.fullmatch(line):
        name, remark = match.groups("")
        if line.startswith("***") and " " in name:
            return None  # prose, or the header of a format that is not a diff
        if name[0] != '"' and _DATE.search(remark) and not _TIMESTAMP.fullmatch(remark):
            name += f"\t{remark}"  # before a date, git takes everything for the name
        readings = [_possible_paths(name)]
    elif match := _TWO_NAMES[0].fullmatch(line) or _TWO_NAMES[1].fullmatch(line):
        readings = [_possible_paths(name) for name in match.groups()]
    else:
        return None
    if any(len({path in declared for path in paths}) > 1 for paths in readings):
        return None
    return [paths[0] for paths in readings if paths]


def _possible_paths(written: str) -> list[str]:
    """Return each path that some tool takes a header's name for, the likeliest first."""
    paths = []
    for name in _possible_names(written):
        prefix, slash, rest = name.partition("/")
        if prefix in ("a", "b") and slash:
            paths.append(rest)
        elif slash and prefix not in ("", ".."):
            paths += [name, rest]  # `patch -p0` keeps the first step, and `git apply` drops it
        elif name != "/dev/null":
            paths.append(name)
    return paths


def _possible_names(written: str) -> list[str]:
    """Return each way to read a name, since tools differ on where an unquoted one ends."""
    word = re.split("[ \t\r]", written, maxsplit=1)[0]
    tail = written[len(word) :]
    if written[0] != '"' and (tail.isspace() or _DATE.search(tail) or re.search("[\t\r]", tail)):
        return [_unquote(word), _unquote(written)]
    return [_unquote(written)]


def _unquote(name: str) -> str:
    if name.startswith('"'):
        name = codecs.decode(name[1:-1].encode("latin-1"), "unicode_escape")
    return name.encode("latin-1").decode(errors="replace")
