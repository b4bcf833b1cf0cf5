"""The path patterns of `.gitignore` and `.gitattributes`, as gitignore(5) describes them.

The work under review writes these files. So they are matched with re2, where no pattern can take
exponential time.
"""

import os
import re
from collections.abc import Callable
from io import BytesIO
from typing import NamedTuple

lazy import re2
lazy from dulwich.ignore import read_ignore_patterns
lazy from dulwich.wildmatch import MalformedPattern, translate

type Matcher = Callable[[bytes], object]


def compile_pattern(pattern: bytes, folder: str) -> Matcher:
    """A test for whole paths, from a pattern of a file in `folder`. A bad one matches nothing."""
    options = re2.Options()
    options.encoding, options.dot_nl, options.log_errors = re2.Options.Encoding.LATIN1, True, False
    start = re.escape(os.fsencode(f"{folder}/")) if folder else b""
    start += b"" if b"/" in pattern else b"(?:.*/)?"
    try:
        matcher: Matcher = re2.compile(
            start + translate(pattern.removeprefix(b"/")), options
        ).fullmatch
    except MalformedPattern, re2.error:
        return lambda path: None
    return matcher


class _Rule(NamedTuple):
    matches: Matcher
    ignores: bool
    folders_only: bool


class IgnoreRules:
    """Which paths git ignores.

    `read` returns a file of the tree, or b"". `outer` has the rules from outside it.
    """

    def __init__(self, read: Callable[[str], bytes], outer: bytes) -> None:
        self._read = read
        self._outer = outer
        self._rules: dict[str, list[_Rule]] = {}
        self._folders = {"": False}

    def is_ignored(self, path: str, *, is_folder: bool = False) -> bool:
        """Whether a rule ignores the path, or a folder above it."""
        folder, name = path.rpartition("/")[0], os.fsencode(path)
        if folder not in self._folders:
            self._folders[folder] = self.is_ignored(folder, is_folder=True)
        if self._folders[folder]:
            return True
        applying = (rule for rule in self._rules_in(folder) if is_folder or not rule.folders_only)
        return next((rule.ignores for rule in applying if rule.matches(name)), False)

    def _rules_in(self, folder: str) -> list[_Rule]:
        if folder not in self._rules:
            above = self._rules_in(folder.rpartition("/")[0]) if folder else _rules(self._outer, "")
            own = self._read(f"{folder}/.gitignore".removeprefix("/"))
            self._rules[folder] = _rules(own, folder) + above
        return self._rules[folder]


def _rules(content: bytes, folder: str) -> list[_Rule]:
    """The rules of one file, the strongest first."""
    rules = []
    for line in read_ignore_patterns(BytesIO(content)):
        matches = compile_pattern(line.removeprefix(b"!").removesuffix(b"/"), folder)
        rules.append(_Rule(matches, not line.startswith(b"!"), line.endswith(b"/")))
    return rules[::-1]
