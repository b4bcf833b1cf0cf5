"""The names of the programs that a shell command runs, without their arguments.

The names tell a reviewer what a call was about. They prove nothing, since a program can start any
other. Arguments may hold secrets, so a word is left out unless it is clearly a program's name.
"""

import re
from collections.abc import Iterator, Sequence

_MOST_PROGRAMS = 32
_DEEPEST_NESTING = 8
_WORDS_KEPT = 16
_TOKEN = re.compile(
    r"""(?:[ \t\r]|\\\n)+ | \#[^\n]* | \(\([^()]*+\)\)
    | <<-?[ \t]*(?P<heredoc>[^\s<>;&|()]+)
    | (?P<redirect>[0-9]*+(?:<<<|&>>?|[<>][>&|]?)(?!\())
    | (?P<separator>;;&?|;&|&&|\|[|&]?|[;&\n()`]|[$<>]\((?!\())
    | (?P<word>(?:[^\s;&|()<>`'"\\$]++ | \\. | \$'(?:[^'\\]|\\.)*+'? | '[^']*+'?
        | "(?:\$\(cat[ ]<<-?['"]?(?P<end>\w+).*?(?:\n\s*(?P=end)\n|\Z)
            | \$\((?:[^()"']++ | '[^']*+'? | "(?:[^"\\]|\\.)*+"? | \([^()]*+\)?)*+\)?
            | [^"\\] | \\.)*+"?
        | \$\(\([^()]*+\)\) | \$\{[^}]*+\}? | \$(?!\() | (?<==)\([^()]*+\))++)""",
    re.VERBOSE | re.DOTALL,
)
_NAME = re.compile(r"[A-Za-z0-9_][\w.+-]{0,63}", re.ASCII)
_ASSIGNMENT = re.compile(r"\w+(?:\[[^]]*\])?\+?=")
_SCRIPT_OPTION = re.compile(r"-[a-z]*c")
_BEFORE_COMMAND = {"!", "{", "if", "then", "elif", "else", "while", "until", "do", "time"}
_NOT_COMMANDS = {"for", "select", "case", "function", "fi", "done", "esac"}
_SHELLS = {"sh", "bash", "zsh", "dash", "ksh"}
# These run the command that follows. After an option it is unclear which word that is.
_WRAPPERS = {"sudo", "env", "nohup", "nice", "exec", "command", "xargs", "timeout"}


def programs(command: str | Sequence[str]) -> list[str]:
    """List the programs of a POSIX command line, or of a list of words, in order and once each.

    `cd src && TOKEN=x /usr/bin/make test | tail -5` gives `cd`, `make` and `tail`.
    """
    found: dict[str, None] = {}
    for name in _in_script(command, 0) if isinstance(command, str) else _in_words(command, 0):
        found[name] = None
        if len(found) == _MOST_PROGRAMS:
            break
    return list(found)


def _in_script(script: str, depth: int) -> Iterator[str]:
    if depth < _DEEPEST_NESTING:
        for words in _simple_commands(script):
            yield from _in_words(words, depth)


def _in_words(words: Sequence[str], depth: int) -> Iterator[str]:
    remaining, name = iter(words), ""
    for word in remaining:
        is_duration = name == "timeout" and word[:1].isdigit()
        if word in _BEFORE_COMMAND or is_duration or _ASSIGNMENT.match(word):
            continue
        name = word.rpartition("/")[2]
        if word in _NOT_COMMANDS or word.startswith("-") or not _NAME.fullmatch(name):
            return
        yield name
        if name in _SHELLS and _SCRIPT_OPTION.fullmatch(next(remaining, "")):
            yield from _in_script(next(remaining, ""), depth + 1)
        if name not in _WRAPPERS:
            return


def _simple_commands(script: str) -> Iterator[list[str]]:
    """Split a script into the words of each command, without redirections and here-documents."""
    words: list[str] = []
    outer: list[tuple[str, list[str]]] = []  # the commands that an open `(` or backtick is inside
    heredocs: list[str] = []
    position, is_target, is_case_pattern = 0, False, False
    while token := _TOKEN.search(script, position):
        position, mark = token.end(), token["separator"]
        if token["heredoc"]:
            heredocs.append(_unquoted(token["heredoc"]))
        elif token["redirect"]:
            is_target = True
        elif token["word"]:
            if not is_target:
                words.append(_unquoted(token["word"]))
            is_target = False
            if words[-3::2] == ["case", "in"] or words == ["esac"]:
                words, is_case_pattern = [], words != ["esac"]
        elif mark and is_case_pattern:
            words, is_case_pattern = [], mark != ")"
        elif mark:
            closes = bool(outer) and mark == outer[-1][0]
            if mark == "(" and len(words) == 1 and script.startswith(")", position):
                words, position = [], position + 1  # `name()` defines a function
                continue
            if not closes and mark[-1] in "(`":
                # In the command around it, this stands for a word that we cannot know.
                outer.append((")" if mark[-1] == "(" else "`", [*words[:_WORDS_KEPT], "$"]))
                words = []
                continue
            yield words
            words = outer.pop()[1] if closes else []
            is_case_pattern = mark in (";;", ";;&", ";&")
            if mark == "\n":
                position, heredocs = _after_heredocs(script, position, heredocs), []
    yield words


def _after_heredocs(script: str, position: int, ends: list[str]) -> int:
    for end in ends:
        last_line = re.compile(rf"^\t*{re.escape(end)}$", re.MULTILINE).search(script, position)
        position = last_line.end() if last_line else len(script)
    return position


def _unquoted(word: str) -> str:
    return word[1:-1] if word[0] in "'\"" and word[-1] == word[0] else word.removeprefix("\\")
