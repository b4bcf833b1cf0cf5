"""Which files a diff names, in any form of header that git or patch would act on."""

import codecs
import re
from collections.abc import Collection, Iterator

from msgspec import Struct

_HUNK = re.compile(r"@@ -[0-9]+(?:,([0-9]{1,9}))? \+[0-9]+(?:,([0-9]{1,9}))? @@")
_QUOTED = r'"(?:[^"\\]|\\(?:[0-3][0-7][0-7]|[abtnvfr"\\]))*"'
_NAME = rf'{_QUOTED}|[^\s"]+'
_ONE_NAME = re.compile(
    rf"(?:(?:---|\+\+\+|\*\*\*|Index:)[ \t]++|(?P<bare>(?:rename|copy) (?:from|to|old|new) ))"
    rf'(?P<name>{_QUOTED}|[^\t"]+?)(?:\t.*|(?<! ) ++[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}} .*)?'
)
_TWO_NAMES = (
    re.compile(rf"diff (?:-\S+ )*(?!-)({_NAME}) ({_NAME})"),
    re.compile(rf"(?:Binary f|F)iles ({_NAME}) and ({_NAME}) differ"),
)
_HEADER_START = re.compile(
    r"(?:---|\+\+\+|\*\*\*|Index:)[ \t]+\S|diff |(?:rename|copy) (?:from|to|old|new) |Binary files "
)
_CONTEXT_RANGE = re.compile(r"(?:\*\*\*|---) [0-9]+(?:,[0-9]+)? (?:\*{4}|-{4})")


class Headers(Struct):
    undeclared: list[str] = []
    unreadable: list[str] = []


def scan(diff: bytes, declared: Collection[str]) -> Headers:
    found = Headers()
    for line in _outside_hunks(diff.decode("latin-1").removeprefix("\xef\xbb\xbf").split("\n")):
        # patch also acts on a diff that is indented, or quoted in a mail with X.
        line = line.lstrip(" \tX").rstrip()
        if _CONTEXT_RANGE.fullmatch(line):
            continue
        paths = _paths_in(line, declared)
        if paths is not None:
            found.undeclared += [path for path in paths if path not in declared]
        elif _HEADER_START.match(line):
            found.unreadable.append(line[:200])
    found.undeclared = list(dict.fromkeys(found.undeclared))
    return found


def _outside_hunks(lines: list[str]) -> Iterator[str]:
    """Only a hunk that has the lines it counts is passed over, so that none can hide a header."""
    index = 0
    while index < len(lines):
        hunk = _HUNK.match(lines[index])
        index += 1
        if hunk:
            index = _end_of_hunk(lines, index, int(hunk[1] or 1), int(hunk[2] or 1)) or index
        else:
            yield lines[index - 1]


def _end_of_hunk(lines: list[str], index: int, old: int, new: int) -> int | None:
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
    if match := _ONE_NAME.fullmatch(line):
        names = [_unquote(match["name"])]
        if match["bare"]:
            return names
        if line.startswith("***") and " " in names[0]:
            return None  # prose, or the header of a format that is not a diff
    elif match := _TWO_NAMES[0].fullmatch(line) or _TWO_NAMES[1].fullmatch(line):
        names = [_unquote(name) for name in match.groups()]
    else:
        return None
    paths = []
    for name in names:
        prefix, _, rest = name.partition("/")
        if prefix in ("a", "b"):
            paths.append(rest)
        elif name not in declared and rest in declared and prefix not in ("", ".."):
            return None  # `new/src/x.py` is `src/x.py` or another file, as the tool chooses
        elif name != "/dev/null":
            paths.append(name)
    return paths


def _unquote(name: str) -> str:
    if name.startswith('"'):
        name = codecs.decode(name[1:-1].encode("latin-1"), "unicode_escape")
    return name.encode("latin-1").decode(errors="replace")
