"""A clone's history, for the gate and the audit. The clone may be bare.

Objects are read through an empty repository of ours, so that no setting, attribute, graft or
replace ref of the clone can change what we see.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.git_trees import Trees
from bundle_format.values import to_time
from owp_verify.git.repository import Repository, run_git

_GIT = ("git", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}", "--no-pager")
_CACHED_TREES = 512
_COMMITS_WALKED_HERE = 200  # past this, starting git is faster
_COMMIT_FORMAT = "--format=%H%x00%T%x00%P%x00%an%x00%ct%x00%s"
_HEADER = re.compile(rb"tree ([0-9a-f]+)\n(?:parent ([0-9a-f]+)\n)?")
_BRANCH_PREFIX = re.compile("refs/(?:heads|remotes/[^/]+)/")
# What git needs in order to find a repository, or to read one that another user owns.
_PASSED_ON = (
    "GIT_DIR",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_KEY_",
    "GIT_CONFIG_VALUE_",
)


class Commit(NamedTuple):
    """A commit. Its author, time and subject are whatever its maker chose to write."""

    id: str
    tree: str
    parents: tuple[str, ...]
    author: str
    committed_at: str
    subject: str


@contextmanager
def open_clone(folder: str | os.PathLike[str] = ".") -> Iterator[Clone]:
    """Open the repository that holds `folder`. Refuses one that lacks history or objects."""
    with ExitStack() as stack:
        clone = Clone(Path(folder), stack)
        clone.refuse_incomplete()
        yield clone


class Clone(Repository):
    """A repository of which only refs and objects are read."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        asked = ("rev-parse", "--absolute-git-dir", "--is-inside-work-tree", "--show-cdup")
        git_dir, is_in_tree, *up = os.fsdecode(git_in(folder, *asked)).split("\n")
        self.git_dir = Path(git_dir)
        self.is_bare = is_in_tree != "true"
        super().__init__(self.git_dir if self.is_bare else (folder / up[0]).resolve(), stack)
        self._ancestors = lru_cache(maxsize=_CACHED_TREES)(self.descends)

    def git(self, *arguments: str, given: bytes = b"", no: int | None = None) -> bytes:
        """Run git in the clone itself. `no` is an exit code that means an empty answer."""
        return git_in(self.root, f"--git-dir={self.git_dir}", *arguments, given=given, no=no)

    def _theirs(self, *arguments: str, no: int | None = None) -> bytes:
        return self.git(*arguments, no=no)

    def refuse_incomplete(self) -> None:
        """Raise UsageError if the clone lacks history or files, and say how to get them."""
        if self.is_shallow():
            raise UsageError(
                "this clone is shallow; run `git fetch --unshallow` to get its history"
            )
        if self.is_partial():
            raise UsageError(
                "this clone is partial, so it lacks some files; run `git clone` without --filter"
            )

    def is_partial(self) -> bool:
        """Whether the clone was made with a filter, and would fetch objects on demand."""
        pattern = r"^(extensions\.partialclone|remote\..*\.promisor)$"
        return bool(self.git("config", "--get-regexp", pattern, no=1))

    def branch_name(self, revision: str) -> str | None:
        """The short name of the local or remote branch that a revision names, if it names one."""
        asked = ("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", revision)
        ref = os.fsdecode(self.git(*asked, no=128)).strip()
        return _BRANCH_PREFIX.sub("", ref, count=1) if _BRANCH_PREFIX.match(ref) else None

    def refs(self, *names: str) -> dict[str, str]:
        """The commit of each of these fully qualified refs that exists."""
        listed = self.git("for-each-ref", "--format=%(objecttype) %(objectname) %(refname)", *names)
        rows = (line.split(" ", 2) for line in os.fsdecode(listed).splitlines())
        return {ref: commit for kind, commit, ref in rows if kind == "commit" and ref in names}

    def first_parent_line(self, head: str, stop: str | None = None) -> list[Commit]:
        """The commits on `head`'s first-parent line that `stop` lacks, oldest first."""
        revisions = [head, f"^{stop}"] if stop else [head]
        return self._log("--first-parent", "--reverse", *revisions)

    def describe(self, commit: str) -> Commit:
        """One commit, by its id."""
        return self._log("--max-count=1", commit)[0]

    def is_ancestor(self, ancestor: str, commit: str) -> bool:
        """Whether `ancestor` is `commit` or lies in its history. False for an unknown id."""
        if ancestor == commit:
            return True
        return self.tree_of(ancestor) is not None and self._ancestors(commit, ancestor)

    def trees_since(self, ancestor: str, commit: str) -> list[str] | None:
        """The tree of `ancestor`, then of each later commit on the first-parent line of `commit`.

        None if `ancestor` is not in that commit's history.
        """
        trees, current = [], commit
        for _ in range(_COMMITS_WALKED_HERE):
            found = _HEADER.match(self._read(current, "commit") or b"")
            if found is None:
                return None
            trees.append(found[1].decode())
            if current == ancestor:
                return trees[::-1]
            if found[2] is None:
                break
            current = found[2].decode()
        if not (ancestor and self.is_ancestor(ancestor, commit)):
            return None
        return [
            one.tree for one in (self.describe(ancestor), *self.first_parent_line(commit, ancestor))
        ]

    def tree_of(self, commit: str) -> str | None:
        """A commit's tree, or None if the clone has no such commit."""
        found = _HEADER.match(self._read(commit, "commit") or b"")
        return found[1].decode() if found else None

    def blob(self, git_id: str, most_bytes: int | None = None) -> bytes | None:
        """A blob's content, or None if the clone lacks it or it is larger than `most_bytes`."""
        return self._read(git_id, "blob", most_bytes)

    @cached_property
    def trees(self) -> Trees:
        """The clone's tree objects."""
        return Trees(lambda tree: self._read(tree, "tree"), most_cached=_CACHED_TREES)

    def files_at(self, commit: str) -> Iterator[tuple[str, str]]:
        """The path and id of each regular file in a commit."""
        listing = self._ours("ls-tree", "-r", "-z", "--full-tree", commit)
        for git_id, path in re.findall(rb"(?:^|\0)100\d+ blob (\w+)\t([^\0]*)", listing):
            yield os.fsdecode(path), git_id.decode()

    def files_ever(self, tips: Sequence[str], *folders: str) -> Iterator[tuple[str, str]]:
        """The path and id of each regular file that any commit behind `tips` added or changed.

        Every parent is followed, so a file that was later deleted or merged away is still listed.
        """
        options = (
            "--format=",
            "--raw",
            "-z",
            "--no-abbrev",
            "--no-renames",
            "--root",
            "--full-history",
        )
        listing = self._ours("log", *options, "--diff-merges=first-parent", *tips, "--", *folders)
        for git_id, path in re.findall(rb":\d+ 100\d+ \w+ (\w+) [AMT]\0([^\0]*)\0", listing):
            yield os.fsdecode(path), git_id.decode()

    def merge_text(self, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
        """Merge three texts with git's default options. None for a conflict or a binary file."""
        if any(b"\0" in text[:8000] for text in (base, ours, theirs)):
            return None
        paths = [self._git_dir / f"merge-{side}" for side in ("ours", "base", "theirs")]
        for path, text in zip(paths, (ours, base, theirs), strict=True):
            path.write_bytes(text)
        isolated = {"PATH": os.environ.get("PATH", ""), "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", f"--git-dir={self._git_dir}", "merge-file", "--stdout", *map(str, paths)]
        done = subprocess.run(command, env=isolated, capture_output=True, check=False)
        return None if done.returncode else done.stdout

    def _log(self, *arguments: str) -> list[Commit]:
        lines = self._ours("rev-list", "--no-commit-header", _COMMIT_FORMAT, *arguments, "--")
        rows = (line.split("\0", 5) for line in lines.decode(errors="replace").split("\n") if line)
        return [
            Commit(commit, tree, tuple(parents.split()), author, _time(seconds), subject)
            for commit, tree, parents, author, seconds, subject in rows
        ]

    def _read(self, git_id: str, kind: str, most_bytes: int | None = None) -> bytes | None:
        found = self.objects.find(git_id, kind, any_kind=True) if git_id else None
        if found is None:
            return None
        if most_bytes is not None and found.size > most_bytes:
            for _ in found.chunks:  # git has begun to send it
                pass
            return None
        return b"".join(found.chunks)


def _time(seconds: str) -> str:
    return to_time(min(int(seconds or 0), 253_402_300_799))  # the end of the year 9999


def git_in(folder: Path, *arguments: str, given: bytes = b"", no: int | None = None) -> bytes:
    """Run git in a folder, with no hooks and no network."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_PASSED_ON)
    }
    environment |= {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}
    return run_git([*_GIT, "-C", str(folder), *arguments], environment, folder, given=given, no=no)
