"""Finds the paths of a logged call, and converts them to the form that receipts have."""

import os
import re
import tempfile
from collections.abc import Sequence
from functools import lru_cache

from bundle_format.archive.members import printable
from bundle_format.errors import UsageError
from owp_verify.producer.clients import CLIENTS, READ, WRITE, Client
from owp_verify.producer.clients.tool_paths import (
    CallSummary,
    PathRule,
    ToolPaths,
    is_file_tool,
    summarize_call,
)
from owp_verify.producer.ledgers.protocol import Call
from owp_verify.producer.ledgers.text.json_text import is_cut_short
from owp_verify.producer.paths import logged_path
from owp_verify.producer.secrets import mask_text

# A log names neither the home nor the temporary folder, so they are recognised by their spelling.
_HOME = re.compile(r"/(?:(?:var/)?home/[^/]+|(?:[A-Z]:/)?Users/[^/]+|root|~)(?=/|\Z)")
_TEMPORARY = re.compile(
    r"(?:/private)?/(?:tmp|var/folders/[^/]+/[^/]+/T)(?=/)|/[A-Z]:/Users/[^/]+/AppData/Local/Temp"
)
_HOME_OF_LOG = re.compile(r"(.+)/\.(?:claude|codex|gemini)/")


class Places:
    """Converts the paths of one log, by their spelling alone."""

    def __init__(
        self, workspace: str | None, root: str | None, rules: Sequence[PathRule], log: str
    ) -> None:
        """`root` is where the workspace was when the log was written, if not where it is now."""
        self.housekeeping = 0  # how many paths were left out as the client's own
        self._root, self._rules = root or workspace, rules
        self._is_root_certain = root is not None or workspace is None
        self._has_inside, self._first_outside = False, ""
        self._spelled = lru_cache(maxsize=16384)(self._spell)
        home_of_log = _HOME_OF_LOG.match(os.path.abspath(log))
        self._local_home = home_of_log[1] if home_of_log else os.path.expanduser("~")
        self._home_of_root = _HOME.match(logged_path(self._root or "/", None, "/\0"))

    def of(self, call: Call) -> CallSummary:
        """Return what a call touches, with paths relative to the workspace if they are inside."""
        if call.folder and not self._is_root_certain:
            self._check_root(call.folder)
        is_stated, arguments = bool(call.reads or call.writes), call.arguments
        is_missing = call.arguments_missing or is_cut_short(arguments)
        summary = summarize_call(
            call.tool, arguments, self._rules, call.client, is_missing=is_missing
        )
        if not is_stated:
            return summary._replace(paths=self._converted(summary.paths, call))
        is_certain = is_file_tool(call.tool, call.client)
        if not is_certain:
            # The paths that the log states go before a guess from the names of arguments.
            column = {"path": arguments.get("path")} if isinstance(arguments, dict) else None
            named = summarize_call(call.tool, column, self._rules, call.client).paths
            summary = summary._replace(paths=named)
        reads, writes = self._converted(ToolPaths([*call.reads], [*call.writes]), call)
        more = self._converted(summary.paths, call)
        no_new_writes = {*writes} if is_certain else {*reads, *writes}
        reads += [path for path in more.reads if path not in reads]
        writes += [path for path in more.writes if path not in no_new_writes]
        return CallSummary(ToolPaths(reads, writes), not is_missing, summary.programs)

    def refuse_foreign_log(self) -> None:
        """At the log's end, ask for `--root` if none of its paths was in the workspace."""
        if not self._is_root_certain and self._first_outside and not self._has_inside:
            example = mask_text(self._first_outside)
            raise self._needs_root(f"every path of the log is like {example}")

    def _converted(self, paths: ToolPaths, call: Call) -> ToolPaths:
        converted, client = ToolPaths([], []), call.client.command if call.client else None
        for direction, given, kept in zip((READ, WRITE), paths, converted, strict=True):
            for path in given:
                if spelled := self._spelled(path, call.folder, client, direction):
                    kept.append(spelled)
                else:
                    self.housekeeping += 1
        return converted

    def _spell(self, path: str, folder: str | None, command: str | None, way: str) -> str | None:
        """Convert one path. None means that it is the client's own."""
        client = CLIENTS.get(command or "")
        if folder is None:  # nothing shows the system, and a table may well come from Windows
            path = path.replace("\\", "/") if path[:2] != "\\\\" else path
        spelled = printable(logged_path(path, folder, self._root))
        if spelled[0] != "/":
            self._has_inside = True
            return client.outside_worktree(spelled) if client else spelled
        if client and self._is_housekeeping(client, spelled, way):
            return None
        self._first_outside = self._first_outside or spelled
        return spelled

    def _is_housekeeping(self, client: Client, path: str, direction: str) -> bool:
        if client.owns(path, direction, self._local_home, tempfile.gettempdir()):
            return True
        home, temporary = _HOME.match(path), _TEMPORARY.match(path)
        if home and home[0] != "/~":
            home = self._home_of_root or home  # another user's home is never the client's
        return client.owns(
            path, direction, home[0] if home else "/~", temporary[0] if temporary else "/tmp"
        )

    def _check_root(self, folder: str) -> None:
        """Ask for `--root` if the agent worked elsewhere.

        A guess could move an outside write into the tree, or blame the agent for every path.
        """
        assert self._root is not None
        is_inside = logged_path(folder, None, self._root)[0] != "/"
        if not is_inside and logged_path(self._root, None, folder)[0] == "/":
            raise self._needs_root(f"the agent worked in {folder}")
        self._is_root_certain = True

    def _needs_root(self, sign: str) -> UsageError:
        return UsageError(
            f"{sign}, and the workspace is {self._root}; say with --root which folder was the top "
            "of the repository then"
        )
