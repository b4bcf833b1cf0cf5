"""Finds the tool calls that are written in a script of Codex's `exec` tool.

The script is never run. Arguments are read only where they are plain literals or constants.
"""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?(?:\*/|\Z)
    | ( "(?:[^"\\\n]++|\\.)*+"? | '(?:[^'\\\n]++|\\.)*+'? | `(?:[^`\\]++|\\.)*+`?
      | [\w$]+ | => | \S )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_KEYWORDS: dict[str, object] = {"true": True, "false": False, "null": None}
_CONTROL_FLOW = {"if", "for", "while", "switch", "catch", "function", "=>", "?", "&", "|", "return"}
_LONGEST_SCRIPT = 1 << 20
_DEEPEST_LITERAL = 16


class CallSite(NamedTuple):
    """A place at which a script calls a tool."""

    tool: str  # empty if the script works out which tool to call
    arguments: object  # None if the script works them out
    is_certain: bool = False  # no branch, loop or function comes before it


def call_sites(script: str) -> list[CallSite]:
    """List each use of the `tools` object, in the order of the text."""
    if len(script) > _LONGEST_SCRIPT:
        return [CallSite("", None)]
    tokens = [*filter(None, _TOKEN.findall(script)), "", "", "", ""]
    constants: dict[str, object] = dict(_KEYWORDS)
    sites, is_certain = [], True
    for at, token in enumerate(tokens):
        if token in _CONTROL_FLOW:
            is_certain = False
        elif token == "const" and tokens[at + 2] == "=":
            constants[tokens[at + 1]] = _whole_literal(tokens, at + 3, constants)
        elif token == "tools" and tokens[at + 1 : at + 4 : 2] == [".", "("]:
            arguments = {} if tokens[at + 4] == ")" else _whole_literal(tokens, at + 4, constants)
            sites.append(CallSite(tokens[at + 2], arguments, is_certain))
        elif (token == "tools" and tokens[at + 1] != ":") or _calls_in_template(token):
            sites.append(CallSite("", None))
    return sites


def _calls_in_template(token: str) -> bool:
    return token.startswith("`") and re.search(r"\$\{\s*(?:await\s+)?tools\b", token) is not None


def _whole_literal(tokens: list[str], at: int, constants: dict[str, object]) -> object:
    """Return the value that starts at a token, or None if it is part of a longer expression."""
    try:
        value, end = _literal(tokens, at, constants, 0)
        after = tokens[end]
    except LookupError, ValueError:
        return None
    return value if after in ("", ";", ",", ")") or after.isidentifier() else None


def _literal(
    tokens: list[str], at: int, constants: dict[str, object], depth: int
) -> tuple[object, int]:
    token = tokens[at]
    if token not in ("[", "{"):
        if token[0] in "\"'`":
            return _string(token), at + 1
        value = int(token) if token[0].isdigit() else constants[token]
        if value is None and token != "null":
            raise ValueError("a constant that the script works out")
        return value, at + 1
    if depth > _DEEPEST_LITERAL:
        raise ValueError("nested too deeply")
    names, values, end = [], [], "]" if token == "[" else "}"
    at += 1
    while tokens[at] != end:
        if end == "}":
            names.append(_string(tokens[at]) if tokens[at][0] in "\"'" else tokens[at])
            at += 2 if tokens[at + 1] == ":" else 0  # `{cmd}` is short for `{cmd: cmd}`
        value, at = _literal(tokens, at, constants, depth + 1)
        values.append(value)
        if tokens[at] not in (",", end):
            raise ValueError("an expression")
        at += tokens[at] == ","
    return dict(zip(names, values, strict=True)) if end == "}" else values, at + 1


def _string(token: str) -> str:
    if token[-1] != token[0] or (token[0] == "`" and re.search(r"(?<!\\)\$\{", token)):
        raise ValueError("no plain string")
    text = _ESCAPE.sub(_unescaped, token[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescaped(escape: re.Match[str]) -> str:
    if digits := escape[1] or escape[2]:
        return chr(int(digits, 16))
    if escape[3] == "u":
        raise ValueError("an escape that is not read here")
    return _ESCAPED.get(escape[3], escape[3])
