"""Which paths a call reads and writes, and which programs it runs, from its tool and arguments.

Paths are returned as the tool was given them. `producer/paths.py` converts them to the form that
receipts have. A shell command names no paths: what it wrote shows in the candidate.
"""

import json
import ntpath
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from bundle_format.errors import UsageError
from owp_verify.producer.clients.claude_code import CLAUDE_CODE
from owp_verify.producer.clients.client import NONE, READ, WRITE, Client, FileTool
from owp_verify.producer.clients.codex import CODEX
from owp_verify.producer.clients.gemini_cli import GEMINI_CLI
from owp_verify.replay.roots import matches
lazy from owp_verify.producer.clients.shell import programs

# For a call from an unknown client. Other agents copy these names, in any case.
_SHELLS = {name.lower() for name in CLAUDE_CODE.shells | CODEX.shells | GEMINI_CLI.shells} - {
    "monitor"
}
_COMMAND_ARGUMENTS = ("command", "cmd")
# Names of tools that certainly take a path, and of those that probably do.
_FILE_TOOL_NAME = re.compile(
    r"(?:write|edit|create|delete|remove|move|copy|rename|append|save|update|read)(?:to|text)?"
    r"(?:files?|dir|directory|folder)\Z|^(?:write|edit|(?:apply)?patch|file(?:write|edit|read))\Z"
)
_FILE_WORD = re.compile(r"(?<!pro)file|dir(?:ector|s?\Z)|folder|(?<!dis)patch|editor|^replace\Z")
# Tools that only read: those of MCP's reference filesystem server, of agents, and the usual names.
_READERS = {
    "read_file",
    "read_text_file",
    "read_media_file",
    "read_multiple_files",
    "list_directory",
    "list_directory_with_sizes",
    "directory_tree",
    "search_files",
    "get_file_info",
    *("view_image", "list_dir", "grep_files", "readmcpresourcetool", "getdiagnostics"),
    *("read", "view", "cat", "ls", "grep", "glob", "list_files"),
}
# Both match names in lower case without separators, since servers differ in what they accept.
_PATH_ARGUMENT = re.compile(
    r"(?:(?<!^x)(?<!json)path|(?<!^pro)file|dir|folder|(?:file|dir|folder|path)name)s?\Z"
    r"|director(?:y|ies)\Z|cwd\Z|^(?:sources?|src|destination|dest|dst)\Z"
)
_TEXT_ARGUMENT = re.compile(
    r"(?:contents?|text|string|str|body|data|code|message|newsource|pattern)\Z"
)
# Cached, because the same few names recur in every call of a log.
_holds_path = lru_cache(maxsize=256)(_PATH_ARGUMENT.search)
_holds_text = lru_cache(maxsize=256)(_TEXT_ARGUMENT.search)
_OUTPUTS = ("out", "dest", "dst", "save")
_PATCH_START = "*** Begin Patch"
_PATCH_COMMAND = re.compile(r"""\s*(?:cd\s+("[^"]+"|'[^']+'|\S+)\s*&&\s*)?apply_?patch""")
_PATCH_HEADER = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)")
_FILE_URI = re.compile(r"file:(?://[^/]*)?(?:/(?=[A-Za-z]:/)|(?=/))([^?#]*)", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?\[{]")


class ToolPaths(NamedTuple):
    """The paths that a call reads and writes."""

    reads: list[str]
    writes: list[str]


class CallSummary(NamedTuple):
    """What a call's tool and arguments show."""

    paths: ToolPaths
    paths_known: bool  # False if the call may touch a file that its arguments do not show
    programs: list[str]  # of a shell command


class PathRule(NamedTuple):
    """The user says that one argument of a tool is a read path, a written path or neither."""

    tool: str  # a name, or a prefix followed by `*`
    argument: str
    direction: str  # READ, WRITE, or NONE for an argument that is no path


def parse_path_rule(text: str) -> PathRule:
    """Parse `TOOL:ARGUMENT=read`, `=write` or `=none`."""
    subject, _, direction = text.rpartition("=")
    tool, _, argument = subject.rpartition(":")
    rule = PathRule(tool.strip(), argument.strip(), direction.strip().lower())
    if not (rule.tool and rule.argument) or rule.direction not in (READ, WRITE, NONE):
        raise UsageError(f"{text!r} is not TOOL:ARGUMENT=read, =write or =none")
    return rule


def summarize_call(
    tool: str,
    arguments: object,
    rules: Sequence[PathRule] = (),
    client: Client | None = None,
    *,
    is_missing: bool = False,
) -> CallSummary:
    """Find a call's paths and programs, and whether the paths could be read at all.

    `is_missing` says that the call had arguments which a log left out or cut short. Then its paths
    are known only if the tool never has any.
    """
    paths = tool_paths(tool, arguments, rules, client)
    if is_shell(tool, client):
        return CallSummary(paths, True, _programs(arguments))
    has_paths = bool(paths.reads or paths.writes)
    is_known = (has_paths and not is_missing) or _is_pathless(tool, rules, client)
    if not (is_known or is_missing):
        is_known = not _needs_path(tool, arguments, client)
    return CallSummary(paths, is_known, [])


def tool_paths(
    tool: str, arguments: object, rules: Sequence[PathRule] = (), client: Client | None = None
) -> ToolPaths:
    """Find the paths of a call. A tool that the client does not have is taken as an MCP tool.

    Without a `client`, Claude Code's tool names apply, since no other client gives them another
    meaning.
    """
    if file_tool := (client or CLAUDE_CODE).file_tools.get(tool):
        return _collected(_file_tool_paths(file_tool, arguments))
    if is_shell(tool, client):
        return ToolPaths([], _patched_by_command(arguments))
    if _is_pathless(tool, rules, client):
        return ToolPaths([], [])
    return mcp_tool_paths(tool, arguments, rules)


def is_shell(tool: str, client: Client | None = None) -> bool:
    """Whether the tool runs a command."""
    return tool in (client or CLAUDE_CODE).shells or (not client and tool.lower() in _SHELLS)


def is_file_tool(tool: str, client: Client | None = None) -> bool:
    """Whether we know for certain which of the tool's arguments is read or written."""
    return tool in (client or CLAUDE_CODE).file_tools


def mcp_tool_paths(tool: str, arguments: object, rules: Sequence[PathRule] = ()) -> ToolPaths:
    """Guess the paths from the names of the arguments, at any depth.

    A path counts as written unless the tool is known to only read, or one of the `rules` says so.
    """
    stated = {_plain(r.argument): r.direction for r in rules if matches([r.tool], tool)}
    short_name = _short_name(tool)
    found: list[tuple[str, str]] = []
    for name, text in _strings(arguments):
        uri_path = None if _holds_text(name) else file_uri_path(text)
        usual = READ if short_name in _READERS and not name.startswith(_OUTPUTS) else WRITE
        if name in stated or uri_path or _holds_path(name):
            found.append((stated.get(name, usual), uri_path or text))
            if uri_path and _holds_path(name) and "/../" in text:
                # A tool that knows no URIs takes it for a relative path, which `..` can lead out.
                found.append((stated.get(name, usual), text))
        elif "patch" in short_name or text.lstrip().startswith(_PATCH_START):
            found += [(WRITE, path) for path in patch_paths(text)]
    return _collected(found)


def patch_paths(patch: str) -> list[str]:
    """List the files that a patch in the `apply_patch` format adds, changes, moves or deletes."""
    headers = (_PATCH_HEADER.match(line.strip()) for line in patch.split("\n"))
    return list(dict.fromkeys(header[1].strip() for header in headers if header))


def file_uri_path(text: str) -> str | None:
    """Return the path of a `file:` URI, or None for any other text."""
    uri = _FILE_URI.match(text)
    return unquote(uri[1], errors="surrogateescape") if uri else None


def _is_pathless(tool: str, rules: Sequence[PathRule], client: Client | None) -> bool:
    """The user can say so of any tool but a client's file tools, with `TOOL:*=none`."""
    if tool in (client or CLAUDE_CODE).pathless_tools:
        return True
    is_stated = any(rule[1:] == ("*", NONE) and matches([rule.tool], tool) for rule in rules)
    return is_stated and not is_file_tool(tool, client)


def _needs_path(tool: str, arguments: object, client: Client | None) -> bool:
    """Whether a call in which no path was found must have had one."""
    name = _short_name(tool)
    if is_file_tool(tool, client) or _FILE_TOOL_NAME.search(_plain(name)):
        return True
    return not isinstance(arguments, dict) and (name in _READERS or bool(_FILE_WORD.search(name)))


def _short_name(tool: str) -> str:
    return tool.rpartition("__")[2].lower()


def _programs(arguments: object) -> list[str]:
    command = arguments
    if isinstance(arguments, dict):
        command = next((arguments[name] for name in _COMMAND_ARGUMENTS if name in arguments), None)
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        return programs(command)
    return programs(command) if isinstance(command, str) else []


def _file_tool_paths(tool: FileTool, arguments: object) -> Iterator[tuple[str, str]]:
    """Also take the usual other names of the argument, which logs and older clients have."""
    names = {_plain(tool.argument), "path"}
    if not tool.is_search:
        names |= {"filepath", "absolutepath"}
    strings = list(_strings(arguments))
    paths = [text for name, text in strings if name in names and text]
    patterns = [text for name, text in strings if name == tool.pattern]
    if not paths and tool.is_search and isinstance(arguments, dict):
        paths = ["."]
    for path in paths:
        # Only `read_many_files` has several patterns, and it has no folder beside them.
        for pattern in (patterns if len(paths) == 1 else patterns[:1]) or [""]:
            yield tool.direction, _glob_root(path, pattern)


def _patched_by_command(arguments: object) -> list[str]:
    """Codex also sends its patches as a shell command: `[cd FOLDER &&] apply_patch PATCH`."""
    strings = list(_strings(arguments))
    command = next(filter(None, (_PATCH_COMMAND.match(text) for _, text in strings)), None)
    if command is None:
        return []
    start = posixpath.join(dict(strings).get("workdir", ""), (command[1] or "").strip("\"'"))
    paths = patch_paths("\n".join(text for _, text in strings))
    return [path if ntpath.isabs(path) else posixpath.join(start, path) for path in paths]


def _glob_root(folder: str, pattern: str) -> str:
    """Return the folder that a pattern cannot leave: its steps before the first wildcard."""
    fixed = _WILDCARD.split(pattern, maxsplit=1)[0]
    start = fixed if fixed == pattern else fixed[: fixed.rfind("/") + 1]
    climb = "../" * len(re.findall(r"(?<![^/{,])\.\.(?![^/},])", pattern[len(start) :]))
    if re.match(r"[/~]|[A-Za-z]:[\\/]", start):
        return start + climb
    return f"{folder}/{start}{climb}" if start or climb else folder


@lru_cache(maxsize=256)
def _plain(name: str) -> str:
    return re.sub(r"[-_. ]", "", name).casefold()


def _strings(arguments: object) -> Iterator[tuple[str, str]]:
    """Yield each string of the arguments, in order, with the name of the member it is in."""
    pending = [("", arguments)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, str):
            yield name, value
            # Servers built on the Python SDK also take a list or an object as JSON in a string.
            if value.lstrip().startswith(("[", "{")) and not _holds_text(name):
                with suppress(ValueError, RecursionError):
                    pending.append((name, json.loads(value)))
        elif isinstance(value, dict):
            pending += [(_plain(key), member) for key, member in reversed(value.items())]
        elif isinstance(value, list):
            pending += [(name, item) for item in reversed(value)]


def _collected(found: Iterable[tuple[str, str]]) -> ToolPaths:
    unique = dict.fromkeys(found)
    reads, writes = ([path for way, path in unique if way == d and path] for d in (READ, WRITE))
    return ToolPaths(reads, writes)
