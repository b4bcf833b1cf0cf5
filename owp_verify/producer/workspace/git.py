"""Reading a repository whose config, hooks, attributes and index flags an agent may have set.

Only refs and the index are read through the repository itself. Everything else goes through an
empty repository of ours that borrows its objects, so that none of its settings apply.
"""

import hashlib
import os
import re
import stat
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from bundle_format.errors import UsageError
from bundle_format.git_objects import EXECUTABLE_MODE, FILE_MODE
from bundle_format.limits import CHUNK_BYTES

Listing = dict[str, tuple[str, str]]  # a mode and an object id, by path

_WAIT_SECONDS = 300  # a pipe in the place of a file would hold git up for ever
_NO_NAMES = frozenset(("", ".", "..", ".git"))
# Python, the Finder and Claude Code leave these unasked, and few repositories ignore them all.
_LITTER = b"__pycache__/\n.DS_Store\n**/.claude/settings.local.json\n"
_HARMLESS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}", "--no-pager")
_ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


def is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


@contextmanager
def open_repository(root: Path) -> Iterator["Repository"]:
    with TemporaryDirectory(prefix="owp-git-") as scratch:
        repository = Repository(root, Path(scratch))
        try:
            yield repository
        finally:
            repository.stop_reading()


class Repository:
    def __init__(self, root: Path, scratch: Path) -> None:
        self.root = root
        self._scratch = scratch
        self._reader: subprocess.Popen[bytes] | None = None
        asked = ("--show-object-format", "--git-path", "objects", "--git-path", "info/exclude")
        lines = os.fsdecode(self._theirs("rev-parse", *asked)).splitlines()
        self.object_format = lines[0]
        self._objects, self._exclude_file = root / lines[1], root / lines[2]

    def resolve(self, revision: str) -> str | None:
        asked = ("--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        return self._theirs("rev-parse", *asked, may_fail=True).decode().strip() or None

    def local_excludes(self) -> bytes:
        """The ignore rules that stand outside the tree: ours, the user's, the repository's."""
        named = self._theirs("config", "--path", "core.excludesFile", may_fail=True).rstrip(b"\n")
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
        files = (self.root / os.fsdecode(named) if named else usual, self._exclude_file)
        return _LITTER + b"".join(file.read_bytes() + b"\n" for file in files if file.is_file())

    def tracked_and_untracked(self, excludes: bytes) -> tuple[Listing, list[str]]:
        """The paths that `git add -A` would look at. A nested repository ends in a slash."""
        staged = self._theirs("ls-files", "--stage", "-z")
        tracked = {}
        for row in _fields(staged):
            columns, _, path = row.partition("\t")
            mode, entry_id, stage = columns.split()
            if stage != "0":
                raise UsageError(f"{self.root} has a merge conflict in {path}; resolve it first")
            tracked[self._valid(path)] = (mode, entry_id)
        self._ours("read-tree", "--empty")
        self._ours("update-index", "-z", "--index-info", given=staged)
        (rules := self._scratch / "excludes").write_bytes(excludes)
        ignoring = ("--exclude-per-directory=.gitignore", f"--exclude-from={rules}")
        return tracked, _fields(self._ours("ls-files", "--others", "-z", *ignoring))

    def files_of(self, commit: str) -> Listing:
        """Unlike `git ls-tree`, this holds each tree to its id."""
        row = re.compile(rb"(?s)([0-7]+) ([^\0]+)\0(.{%d})" % (len(commit) // 2))
        files, folders = {}, [("", self.whole(commit)[5 : 5 + len(commit)].decode())]
        for prefix, tree in folders:
            for octal, name, entry_id in row.findall(self.whole(tree)):
                path, mode = self._valid(prefix + os.fsdecode(name)), int(octal, 8)
                if stat.S_ISDIR(mode):
                    folders.append((f"{path}/", entry_id.hex()))
                elif stat.S_ISREG(mode):
                    files[path] = (EXECUTABLE_MODE if mode & 0o100 else FILE_MODE, entry_id.hex())
                else:
                    files[path] = (f"{mode:o}", entry_id.hex())
        return files

    def conversions(self, commit: str, paths: Iterable[str]) -> dict[str, str]:
        """What the commit's own attributes do to a file at checkout: "crlf" or "lfs"."""
        self._ours("read-tree", commit)
        given = b"".join(os.fsencode(path) + b"\0" for path in paths)
        asked = ("check-attr", "--cached", "-z", "--stdin", "eol", "filter")
        fields = _fields(self._ours(*asked, given=given))
        found = zip(fields[::3], fields[2::3], strict=True)
        return {path: value for path, value in found if value in ("crlf", "lfs")}

    def whole(self, entry_id: str) -> bytes:
        if (chunks := self.content(entry_id)) is None:
            raise UsageError(f"{self.root} lacks the git object {entry_id}")
        return b"".join(chunks)

    def content(self, entry_id: str) -> Iterator[bytes] | None:
        """None if the object is absent. Read it to its end before asking for another."""
        if self._reader is None:
            self._reader = subprocess.Popen(
                self._command(self._git_dir, "cat-file", "--batch"),
                env=_environment() | _ISOLATED,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        assert self._reader.stdin and self._reader.stdout
        os.write(self._reader.stdin.fileno(), f"{entry_id}\n".encode())
        header = self._reader.stdout.readline().split()
        if header[1:] == [b"missing"]:
            return None
        if len(header) != 3:
            raise self._damaged(entry_id)
        return self._body(self._reader.stdout, entry_id, header[1], int(header[2]))

    def stop_reading(self) -> None:
        if self._reader:
            with self._reader as reader:
                reader.kill()
            self._reader = None

    def _body(self, stream: IO[bytes], entry_id: str, kind: bytes, size: int) -> Iterator[bytes]:
        """Git hands out whatever is stored under an id, without hashing it."""
        hasher = hashlib.new(self.object_format, b"%b %d\0" % (kind, size))
        while size and (chunk := stream.read(min(size, CHUNK_BYTES))):
            size -= len(chunk)
            hasher.update(chunk)
            yield chunk
        stream.read(1)
        if hasher.hexdigest() != entry_id:
            raise self._damaged(entry_id)

    def _damaged(self, entry_id: str) -> UsageError:
        return UsageError(f"the git object {entry_id} in {self.root} is damaged; see `git fsck`")

    def _valid(self, path: str) -> str:
        if not _NO_NAMES.isdisjoint(path.split("/")):
            raise UsageError(f"git lists the invalid path {path} in {self.root}")
        return path

    @cached_property
    def _git_dir(self) -> Path:
        folder = self._scratch / "git"
        made = ("init", "--quiet", "--template=", f"--object-format={self.object_format}")
        self._run(self._command(folder, *made), _environment() | _ISOLATED)
        (folder / "objects/info/alternates").write_bytes(os.fsencode(self._objects) + b"\n")
        return folder

    def _theirs(self, *arguments: str, may_fail: bool = False) -> bytes:
        command = self._command(self.root / ".git", *arguments)
        return self._run(command, _environment(), may_fail=may_fail)

    def _ours(self, *arguments: str, given: bytes = b"") -> bytes:
        no_attributes = ("-c", f"core.attributesFile={os.devnull}")
        command = self._command(self._git_dir, *no_attributes, *arguments)
        return self._run(command, _environment() | _ISOLATED, given)

    def _command(self, git_dir: Path, *arguments: str) -> list[str]:
        places = ("-C", str(self.root), f"--git-dir={git_dir}", f"--work-tree={self.root}")
        return ["git", *places, *_HARMLESS, *arguments]

    def _run(
        self, command: list[str], env: dict[str, str], given: bytes = b"", may_fail: bool = False
    ) -> bytes:
        try:
            done = subprocess.run(
                command, env=env, input=given, capture_output=True, timeout=_WAIT_SECONDS
            )
        except FileNotFoundError:
            raise UsageError(f"{self.root} is a git repository, and git is not on PATH") from None
        except subprocess.TimeoutExpired:
            raise UsageError(f"git did not read {self.root} within {_WAIT_SECONDS} s") from None
        said = done.stderr.decode(errors="replace").strip()
        # Git only warns of a folder that it cannot open, and would leave its files out.
        if (done.returncode and not may_fail) or "could not open directory" in said:
            raise UsageError(f"git cannot read {self.root}: {said[:500]}")
        return done.stdout


def _environment() -> dict[str, str]:
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "OWP_"))}
    # Fetching a missing object would run whatever the repository names as its transport.
    never_fetch = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
    return kept | never_fetch | {"GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C"}


def _fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
