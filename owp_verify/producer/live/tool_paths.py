"""Which paths a call reads and writes, from the tool's name and arguments.

Paths come back as the tool was given them; `paths.py` brings them into a receipt's form.
A shell command names no paths. The candidate's difference from the base covers what it wrote.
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
from owp_verify.replay.grants import matches

READ, WRITE, NONE = "read", "write", "none"

# Claude Code's own tools, each with the argument that holds its path.
_BUILT_IN = {
    "Read": ("file_path", READ),
    "NotebookRead": ("notebook_path", READ),
    "LS": ("path", READ),
    "LSP": ("filePath", READ),
    "Glob": ("path", READ),
    "Grep": ("path", READ),
    "Write": ("file_path", WRITE),
    "Edit": ("file_path", WRITE),
    "MultiEdit": ("file_path", WRITE),
    "NotebookEdit": ("notebook_path", WRITE),
}
_SEARCHES = ("Glob", "Grep")
_SHELLS = {"bash", "powershell", "shell", "shell_command", "local_shell", "exec_command"}
_NAME_NO_PATH = {"TodoWrite", "ExitPlanMode", "AskUserQuestion", "StructuredOutput"}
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
# Both apply to names in lower case without separators, since servers differ in what they accept.
_PATH_ARGUMENT = re.compile(
    r"(?:(?<!^x)(?<!json)path|(?<!^pro)file|dir|folder|(?:file|dir|folder|path)name)s?\Z"
    r"|director(?:y|ies)\Z|cwd\Z|^(?:sources?|src|destination|dest|dst)\Z"
)
_TEXT_ARGUMENT = re.compile(
    r"(?:contents?|text|string|str|body|data|code|message|newsource|pattern)\Z"
)
# One name stands for every item of a list, and recurs in every row.
_holds_path = lru_cache(maxsize=256)(_PATH_ARGUMENT.search)
_holds_text = lru_cache(maxsize=256)(_TEXT_ARGUMENT.search)
_OUTPUTS = ("out", "dest", "dst", "save")
_PATCH_START = "*** Begin Patch"
_PATCH_COMMAND = re.compile(r"""\s*(?:cd\s+("[^"]+"|'[^']+'|\S+)\s*&&\s*)?apply_?patch""")
_PATCH_HEADER = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)")
_FILE_URI = re.compile(r"file:(?://[^/]*)?(?:/(?=[A-Za-z]:/)|(?=/))([^?#]*)", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?\[{]")


class ToolPaths(NamedTuple):
    reads: list[str]
    writes: list[str]


class PathRule(NamedTuple):
    """The user's word on what one argument of a tool is."""

    tool: str  # a name, or a prefix followed by `*`
    argument: str
    direction: str  # READ, WRITE, or NONE for an argument that is no path


def parse_path_rule(text: str) -> PathRule:
    """From `TOOL:ARGUMENT=read`, `=write` or `=none`."""
    subject, _, direction = text.rpartition("=")
    tool, _, argument = subject.rpartition(":")
    rule = PathRule(tool.strip(), argument.strip(), direction.strip().lower())
    if not (rule.tool and rule.argument) or rule.direction not in (READ, WRITE, NONE):
        raise UsageError(f"{text!r} is not TOOL:ARGUMENT=read, =write or =none")
    return rule


def tool_paths(tool: str, arguments: object, rules: Sequence[PathRule] = ()) -> ToolPaths:
    """For any tool of a coding agent. One that is not known here is taken as an MCP tool."""
    if is_built_in(tool):
        return _collected(_built_in(tool, arguments))
    if tool.lower() in _SHELLS:
        return ToolPaths([], _patched_by_command(arguments))
    if tool in _NAME_NO_PATH:
        return ToolPaths([], [])
    return mcp_tool_paths(tool, arguments, rules)


def is_built_in(tool: str) -> bool:
    """Whether it is known for certain which of the tool's arguments is read or written."""
    return tool in _BUILT_IN


def mcp_tool_paths(tool: str, arguments: object, rules: Sequence[PathRule] = ()) -> ToolPaths:
    """By argument names, at any depth. A path of unknown direction counts as a write."""
    stated = {_plain(r.argument): r.direction for r in rules if matches([r.tool], tool)}
    short_name = tool.rpartition("__")[2].lower()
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
    """The files that a patch in the `apply_patch` format adds, changes, moves or deletes."""
    headers = (_PATCH_HEADER.match(line.strip()) for line in patch.split("\n"))
    return list(dict.fromkeys(header[1].strip() for header in headers if header))


def file_uri_path(text: str) -> str | None:
    uri = _FILE_URI.match(text)
    return unquote(uri[1], errors="surrogateescape") if uri else None


def _built_in(tool: str, arguments: object) -> Iterator[tuple[str, str]]:
    """A log may have the path under another spelling, or more than one."""
    name, direction = _BUILT_IN[tool]
    names = {"path"} if tool in _SEARCHES else {_plain(name), "path", "filepath"}
    paths = [text for key, text in _strings(arguments) if key in names and text]
    pattern = arguments.get("pattern") if isinstance(arguments, dict) else None
    for path in paths or ["."] * (tool in _SEARCHES and isinstance(arguments, dict)):
        yield direction, _glob_root(path, pattern) if tool == "Glob" else path


def _patched_by_command(arguments: object) -> list[str]:
    """Codex also sends its patches as a shell command: `[cd FOLDER &&] apply_patch PATCH`."""
    strings = list(_strings(arguments))
    command = next(filter(None, (_PATCH_COMMAND.match(text) for _, text in strings)), None)
    if command is None:
        return []
    start = posixpath.join(dict(strings).get("workdir", ""), (command[1] or "").strip("\"'"))
    paths = patch_paths("\n".join(text for _, text in strings))
    return [path if ntpath.isabs(path) else posixpath.join(start, path) for path in paths]


def _glob_root(folder: str, pattern: object) -> str:
    """The folder that a pattern cannot leave: its steps before the first wildcard."""
    if not isinstance(pattern, str):
        return folder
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
    """Each string in the arguments, in order, with the name of the nearest member around it."""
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
