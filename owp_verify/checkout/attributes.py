"""Which conversion git's attributes give a path. The rules are those of gitattributes(5)."""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from owp_verify.checkout.conversions import Conversion
from owp_verify.checkout.patterns import Matcher, compile_pattern
from owp_verify.checkout.settings import Settings

ATTRIBUTES_FILE = ".gitattributes"
_LINE = re.compile(rb'\s*(?:"((?:[^"\\]|\\.)*)"|([^\s#]\S*))(.*)', re.DOTALL)
_MACRO = b"[attr]"
_CONVERTING = {"text", "crlf", "eol", "ident", "filter", "working-tree-encoding"}

type _Value = str | bool | None  # None takes an attribute back to unspecified
type _States = list[tuple[str, _Value]]


class _Rule(NamedTuple):
    matches: Matcher
    states: _States


class Attributes:
    """The attributes of one tree. `read` returns a file's content, or b"" if there is none."""

    def __init__(self, read: Callable[[str], bytes], settings: Settings) -> None:
        self._read, self._settings = read, settings
        outer = (settings.users_attributes, read(ATTRIBUTES_FILE), settings.local_attributes)
        self._macros: dict[str, _States] = {"binary": [("text", False)]}
        for pattern, states in (line for content in outer for line in _lines(content)):
            if pattern.startswith(_MACRO):
                self._macros[os.fsdecode(pattern.removeprefix(_MACRO))] = states
        users, top, self._local = (self._rules(content, "") for content in outer)
        self._by_folder = {"": top + users}

    def conversion(self, path: str) -> Conversion:
        """How git converts the regular file at `path`."""
        values: dict[str, _Value] = {}
        name = os.fsencode(path)
        for rule in (*self._local, *self._rules_in(path.rpartition("/")[0])):
            if rule.matches(name):
                self._fill(values, rule.states)
        text = values.get("text")
        if text not in (True, False, "auto", "input"):
            text = values.get("crlf")  # its older name
        eol, encoding = values.get("eol"), values.get("working-tree-encoding")
        has_eol, driver = eol in ("lf", "crlf"), values.get("filter")
        if text not in (True, False, "auto", "input"):
            text = has_eol or (self._settings.normalizes and "auto")
        writes_crlf = eol == "crlf" if has_eol else text != "input" and self._settings.writes_crlf
        return Conversion(
            is_text=bool(text),
            guesses=text == "auto",
            writes_crlf=bool(text) and writes_crlf,
            ident=values.get("ident") is True,
            lfs=driver == "lfs",
            filter=driver.lower() if isinstance(driver, str) and driver != "lfs" else None,
            encoding=encoding if isinstance(encoding, str) and encoding else None,
        )

    def _fill(self, values: dict[str, _Value], states: _States) -> None:
        """Add the states that no stronger rule has set."""
        for name, value in reversed(states):
            if name not in values:
                values[name] = value
                if value is True:
                    self._fill(values, self._macros.get(name, []))

    def _rules_in(self, folder: str) -> list[_Rule]:
        """The rules for the files of a folder, the strongest first."""
        if folder not in self._by_folder:
            own = self._rules(self._read(f"{folder}/{ATTRIBUTES_FILE}"), folder)
            self._by_folder[folder] = own + self._rules_in(folder.rpartition("/")[0])
        return self._by_folder[folder]

    def _rules(self, content: bytes, folder: str) -> list[_Rule]:
        rules = []
        for pattern, states in _lines(content):
            matters = any(name in _CONVERTING or name in self._macros for name, _ in states)
            if matters and not pattern.startswith((_MACRO, b"!")):
                rules.append(_Rule(compile_pattern(pattern, folder), states))
        return rules[::-1]


def _lines(content: bytes) -> Iterator[tuple[bytes, _States]]:
    for line in content.removeprefix(codecs.BOM_UTF8).split(b"\n"):
        if found := _LINE.match(line):
            with suppress(UnicodeError):
                pattern = found[2] or found[1].decode("unicode_escape").encode("latin-1")
                yield pattern, [_state(os.fsdecode(word)) for word in found[3].split()]


def _state(word: str) -> tuple[str, _Value]:
    name, has_value, value = word.partition("=")
    if word[0] in "-!":
        return name[1:], False if word[0] == "-" else None
    return name, value if has_value else True
