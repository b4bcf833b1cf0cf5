"""Comparing the caller's files with a candidate that is a git tree, as in version 2."""

import os
from collections.abc import Iterator, Mapping

from bundle_format.git_objects import SUBMODULE_MODE, format_of, tree_id
from bundle_format.git_trees import FOLDER_MODE, Entry, InvalidTree, Trees
from owp_verify.checkout.walker import SPECIAL_MODE
from owp_verify.checkout.working_tree import OwnFiles
from owp_verify.replay.candidate import Delivery, File


class GitTreeMatch:
    """The outcome of one comparison. If `is_match` is false, `differences` says why."""

    def __init__(self, delivery: Delivery, own: OwnFiles) -> None:
        assert delivery.tree
        self._delivery, self._own, self._format = delivery, own, format_of(delivery.tree)
        self._changed = {
            one.path: one.new
            for one in (delivery.change.differences if delivery.change else ())
            if one.new
        }
        self._bodies: dict[str, bytes] = {}
        self.is_match = False
        for entries in own.git_trees(self._format, {p: e.id for p, e in self._changed.items()}):
            self._entries = entries
            self._special = [path for path, entry in entries.items() if entry.mode == SPECIAL_MODE]
            rows = ((path, *entry) for path, entry in entries.items() if entry.mode != SPECIAL_MODE)
            self._tree = tree_id(rows, self._format, self._bodies)
            if self._tree == delivery.tree and not self._special:
                self.is_match = True
                break

    def unchecked_and_wrong(self) -> tuple[list[str], list[str]]:
        """After a match: the changed files that are absent, and those with another SHA-256."""
        absent, wrong = [], []
        for path, listed in (self._delivery.files or {}).items():
            if listed.mode == SUBMODULE_MODE:
                continue
            if (file := self._own.stored_file(path, self._entries[path], self._format)) is None:
                absent.append(path)
            elif file != File.of(listed):
                wrong.append(path)
        return absent, wrong

    def differences(self) -> list[str]:
        """Name each path that differs, with how. The proof lists only the folders that changed."""
        found = dict(self._folder_differences())
        found |= dict.fromkeys(self._special, "no plain file")
        return [f"{path} ({how})" for path, how in sorted(found.items())]

    def _folder_differences(self) -> Iterator[tuple[str, str]]:
        change, ours = self._delivery.change, Trees(self._bodies.get)
        proven = change.trees if change else Trees(lambda tree: None)
        unstaged = self._own.unstaged(self._entries)
        folders = [("", self._delivery.tree or "", self._tree)]
        for prefix, delivered_id, own_id in folders:
            try:
                delivered, own = proven.listing(delivered_id), ours.listing(own_id)
            except InvalidTree:
                yield from self._unlisted(prefix, unstaged)
                continue
            for name in {name for name, _ in delivered.items() ^ own.items()}:
                theirs, mine = delivered.get(name), own.get(name)
                if theirs and mine and theirs.mode == mine.mode == FOLDER_MODE:
                    folders.append((f"{prefix}{name}/", theirs.id, mine.id))
                else:
                    is_folder = all(e.mode == FOLDER_MODE for e in (theirs, mine) if e)
                    yield prefix + name + "/" * is_folder, self._how(prefix + name, theirs, mine)

    def _unlisted(
        self, prefix: str, unstaged: Mapping[str, Entry | None]
    ) -> Iterator[tuple[str, str]]:
        """For a folder that the proof does not list, git's index shows the likely cause."""
        if inside := [path for path in unstaged if path.startswith(prefix)]:
            for path in inside:
                how = self._how(path, unstaged[path], self._entries.get(path))
                yield path, f"{how}, going by git's index"
        else:
            yield prefix or "./", "something in this folder, whose files the bundle does not list"

    def _how(self, path: str, delivered: Entry | None, own: Entry | None) -> str:
        if own is None:
            return why_absent(self._own, path)
        if delivered is None:
            return "only in the folder"
        if delivered.id == own.id:
            return f"mode {own.mode}, not {delivered.mode}"
        listed = (self._delivery.files or {}).get(path)
        is_endings = listed and self._own.differs_in_line_endings_only(path, File.of(listed))
        return "line endings" if is_endings else "content"


def why_absent(own: OwnFiles, path: str) -> str:
    """Say why the caller's files lack a path."""
    is_there = os.path.lexists(os.path.join(own.root, path))
    return "not tracked by git, or no plain file" if is_there else "not in the folder"
