"""A clone's history, for the gate and the audit. The clone may be bare.

Objects are read through an empty repository of ours, so that no setting, attribute, graft or
replace ref of the clone can change what we see.
"""

import os
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.git_trees import Difference, Trees, empty_tree
from bundle_format.values import to_time
from owp_verify.git.repository import Repository, run_git

_GIT = ("git", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}", "--no-pager")
# With its defaults, git takes 300 MB to list the history of a long evidence branch.
_MEMORY_LIMITS = (
    *("-c", "core.packedGitLimit=96m", "-c", "core.packedGitWindowSize=8m"),
    *("-c", "core.deltaBaseCacheLimit=32m"),
)
_CACHED_TREES = 512
_CACHED_COMMITS = 4096
_COMMITS_WALKED_HERE = 200  # past this, starting git is faster
_COMMIT_FORMAT = "--format=%H%x00%T%x00%P%x00%an%x00%ct%x00%s"
_HEADER = re.compile(rb"tree ([0-9a-f]+)\n(?:parent ([0-9a-f]+)\n)?")
# These match every row, whatever its mode. Otherwise a file's name could pass for the next row.
_LISTED_FILE = re.compile(rb"(\d+) \w+ (\w+)\t([^\0]*)\0")
_CHANGED_FILE = re.compile(rb":\d+ (\d+) \w+ (\w+) \w\0([^\0]*)\0")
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
        self._descends = lru_cache(maxsize=_CACHED_COMMITS)(self.descends)
        self._tree_and_parent = lru_cache(maxsize=_CACHED_COMMITS)(self._read_tree_and_parent)
        self._known: dict[str, Commit] = {}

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

    def _command(self, git_dir: Path, *arguments: str, tree: Path | None = None) -> list[str]:
        return super()._command(git_dir, *_MEMORY_LIMITS, *arguments, tree=tree)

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
        return self.tree_of(ancestor) is not None and self._descends(commit, ancestor)

    def trees_since(self, ancestor: str, commit: str) -> list[str] | None:
        """The tree of `ancestor`, then of each later commit on the first-parent line of `commit`.

        None if `ancestor` is not in that commit's history.
        """
        trees, current = [], commit
        for _ in range(_COMMITS_WALKED_HERE):
            tree, parent = self._tree_and_parent(current)
            if tree is None:
                return None
            trees.append(tree)
            if current == ancestor:
                return trees[::-1]
            if parent is None:
                break
            current = parent
        if not (ancestor and self.is_ancestor(ancestor, commit)):
            return None
        return [
            one.tree for one in (self.describe(ancestor), *self.first_parent_line(commit, ancestor))
        ]

    def tree_of(self, commit: str) -> str | None:
        """A commit's tree, or None if the clone has no such commit."""
        return self._tree_and_parent(commit)[0]

    def remember(self, commits: Iterable[Commit]) -> None:
        """Keep commits that were listed before, so that git is not asked for them again."""
        self._known = {commit.id: commit for commit in commits}

    def blob(
        self, git_id: str, most_bytes: int | None = None, starts: tuple[bytes, ...] = (b"",)
    ) -> bytes | None:
        """A blob's content, or None if the clone lacks it.

        One that exceeds `most_bytes`, or begins with none of `starts`, gives None too, and is
        never held in memory.
        """
        return self._read(git_id, "blob", most_bytes, starts)

    @cached_property
    def trees(self) -> Trees:
        """The clone's tree objects."""
        return _RecentTrees(lambda tree: self._read(tree, "tree"))

    def files_at(self, commit: str, *folders: str) -> Iterator[tuple[str, str]]:
        """The path and id of each regular file in a commit, or in some of its folders."""
        listing = self._ours("ls-tree", "-r", "-z", "--full-tree", commit, "--", *folders)
        return _regular_files(_LISTED_FILE, listing)

    def files_outside(self, commit: str, folder: str) -> Iterator[tuple[str, str]]:
        """The path and id of each regular file in a commit, but for those in one folder."""
        sides = (empty_tree(self.object_format), commit)
        listing = self._ours("diff-tree", "-r", "-z", *sides, "--", f":(exclude){folder}")
        return _regular_files(_CHANGED_FILE, listing)

    def has_more_commits(self, tips: Sequence[str], count: int) -> bool:
        """Whether the history behind `tips` has more than so many commits."""
        return bool(self._ours("rev-list", f"--skip={count}", "--max-count=1", *tips, "--"))

    def files_ever(
        self, tips: Sequence[str], *pathspecs: str, most_commits: int = -1
    ) -> Iterator[tuple[str, str]]:
        """The path and id of each regular file that any commit behind `tips` added or changed.

        Every parent is followed, so a file that was later deleted or merged away is still listed.
        """
        walk = ("--full-history", "--diff-merges=first-parent", f"--max-count={most_commits}")
        rows = ("--format=", "--raw", "-z", "--no-abbrev", "--no-renames", "--root")
        listing = self._ours("log", *walk, *rows, *tips, "--", *pathspecs)
        return _regular_files(_CHANGED_FILE, listing)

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

    def _read_tree_and_parent(self, commit: str) -> tuple[str | None, str | None]:
        if known := self._known.get(commit):
            return known.tree, next(iter(known.parents), None)
        if (found := _HEADER.match(self._read(commit, "commit") or b"")) is None:
            return None, None
        return found[1].decode(), found[2].decode() if found[2] else None

    def _read(
        self,
        git_id: str,
        kind: str,
        most_bytes: int | None = None,
        starts: tuple[bytes, ...] = (b"",),
    ) -> bytes | None:
        found = self.objects.find(git_id, kind, any_kind=True) if git_id else None
        if found is None or (most_bytes is not None and found.size > most_bytes):
            return None
        first = next(found.chunks, b"")
        return b"".join([first, *found.chunks]) if first.startswith(starts) else None


class _RecentTrees(Trees):
    """Trees that remember the last few comparisons, since judging a step repeats them."""

    def __init__(self, load: Callable[[str], bytes | None]) -> None:
        super().__init__(load, most_cached=_CACHED_TREES)
        self._differences = lru_cache(maxsize=16)(super().differences)

    def differences(self, old_tree: str, new_tree: str) -> list[Difference]:
        """Every path whose entry differs, sorted."""
        return list(self._differences(old_tree, new_tree))


def _regular_files(row: re.Pattern[bytes], listing: bytes) -> Iterator[tuple[str, str]]:
    for found in row.finditer(listing):
        if found[1].startswith(b"100"):
            yield os.fsdecode(found[3]), found[2].decode()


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
