"""The paths of a logged call, in the form that receipts have."""

from collections.abc import Sequence
from functools import lru_cache

from bundle_format.errors import UsageError
from bundle_format.members import printable
from owp_verify.producer.ledgers.protocol import Call
from owp_verify.producer.paths import logged_path
from owp_verify.producer.tool_paths import PathRule, tool_paths


class Places:
    def __init__(self, workspace: str | None, root: str | None, rules: Sequence[PathRule]) -> None:
        """`root` is where the workspace was when the log was written, if not where it is now."""
        self._root, self._rules = root or workspace, rules
        self._is_settled = root is not None or workspace is None
        self._spelled = lru_cache(maxsize=16384)(self._spell)

    def of(self, call: Call) -> tuple[list[str], list[str]]:
        if call.folder and not self._is_settled:
            self._settle(call.folder)
        reads, writes = call.reads, call.writes
        if not (reads or writes):
            reads, writes = tool_paths(call.tool, call.arguments, self._rules)
        spelled, folder = self._spelled, call.folder
        return [spelled(path, folder) for path in reads], [spelled(path, folder) for path in writes]

    def _spell(self, path: str, folder: str | None) -> str:
        return printable(logged_path(path, folder, self._root))

    def _settle(self, folder: str) -> None:
        """A guess could move a write into the tree, or blame the agent for every path."""
        assert self._root is not None
        is_inside = logged_path(folder, None, self._root)[0] != "/"
        if not is_inside and logged_path(self._root, None, folder)[0] == "/":
            raise UsageError(
                f"the agent worked in {folder}, and the workspace is {self._root}; say with --root "
                "which folder was the top of the repository then"
            )
        self._is_settled = True
