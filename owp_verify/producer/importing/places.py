"""The paths of a logged call, in the form that receipts have."""

from collections.abc import Sequence
from functools import lru_cache

from bundle_format.archive.members import printable
from bundle_format.errors import UsageError
from owp_verify.producer.clients.tool_paths import PathRule, is_file_tool, tool_paths
from owp_verify.producer.ledgers.protocol import Call
from owp_verify.producer.paths import logged_path
from owp_verify.producer.secrets import mask_text


class Places:
    def __init__(self, workspace: str | None, root: str | None, rules: Sequence[PathRule]) -> None:
        """`root` is where the workspace was when the log was written, if not where it is now."""
        self._root, self._rules = root or workspace, rules
        self._is_settled = root is not None or workspace is None
        self._has_inside, self._outside = False, ""
        self._spelled = lru_cache(maxsize=16384)(self._spell)

    def of(self, call: Call) -> tuple[list[str], list[str]]:
        if call.folder and not self._is_settled:
            self._settle(call.folder)
        stated = call.reads or call.writes
        arguments = call.arguments
        if stated and not is_file_tool(call.tool):
            # The log's own word goes before a guess from the names of arguments.
            arguments = {"path": arguments.get("path")} if isinstance(arguments, dict) else None
        named = tool_paths(call.tool, arguments, self._rules)
        spelled, folder = self._spelled, call.folder
        reads, writes = ([spelled(path, folder) for path in paths] for paths in named)
        if not stated:
            return reads, writes
        known = [[spelled(path, folder) for path in paths] for paths in (call.reads, call.writes)]
        seen = {*known[1]} if is_file_tool(call.tool) else {*known[0], *known[1]}
        more_reads = [path for path in reads if path not in known[0]]
        return known[0] + more_reads, known[1] + [path for path in writes if path not in seen]

    def refuse_foreign_log(self) -> None:
        """Call at the log's end. With no path in the workspace, it may be of another machine."""
        if not self._is_settled and self._outside and not self._has_inside:
            raise self._needs_root(f"every path of the log is like {mask_text(self._outside)}")

    def _spell(self, path: str, folder: str | None) -> str:
        if folder is None:  # nothing shows the system, and a table may well come from Windows
            path = path.replace("\\", "/") if path[:2] != "\\\\" else path
        spelled = printable(logged_path(path, folder, self._root))
        if spelled[0] == "/":
            self._outside = self._outside or spelled
        else:
            self._has_inside = True
        return spelled

    def _settle(self, folder: str) -> None:
        """A guess could move a write into the tree, or blame the agent for every path."""
        assert self._root is not None
        is_inside = logged_path(folder, None, self._root)[0] != "/"
        if not is_inside and logged_path(self._root, None, folder)[0] == "/":
            raise self._needs_root(f"the agent worked in {folder}")
        self._is_settled = True

    def _needs_root(self, sign: str) -> UsageError:
        return UsageError(
            f"{sign}, and the workspace is {self._root}; say with --root which folder was the top "
            "of the repository then"
        )
