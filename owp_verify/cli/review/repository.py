"""A git repository, read from its objects alone.

A checkout or `git archive` would obey the change's own .gitattributes, which can hide a file.
"""

import os
import subprocess
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import IO, NamedTuple

from bundle_format.errors import UsageError
from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.members import exactly
from owp_verify.checkout import submodule
from owp_verify.replay.candidate import File, Tree


class Entry(NamedTuple):
    mode: str
    object_id: str
    size: int


class Repository:
    def __init__(self, folder: str) -> None:
        self._git = ["git", "--no-replace-objects", "-C", folder]
        self.root = os.fsdecode(self._run("rev-parse", "--show-toplevel").removesuffix(b"\n"))

    def find(self, revision: str) -> str | None:
        return self._ask("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")

    def commit(self, revision: str) -> str:
        if (found := self.find(revision)) is None:
            raise UsageError(f"the repository has no commit {revision!r}; fetch it first")
        return found

    def fetch(self, source: str) -> str:
        """The commit that origin has for a full ref name or an id, with all of its history."""
        deepen = ["--unshallow"] if self.is_shallow() else []
        self._run("fetch", "-q", "--no-tags", "--no-recurse-submodules", *deepen, "origin", source)
        return self.commit("FETCH_HEAD")

    def is_shallow(self) -> bool:
        return self._ask("rev-parse", "--is-shallow-repository") == "true"

    def merge_base(self, one: str, other: str) -> str | None:
        return self._ask("merge-base", one, other)

    def merged_tree(self, target: str, head: str) -> str | None:
        """None if the two conflict."""
        return self._ask("merge-tree", "--write-tree", target, head)

    def entries(self, tree: str) -> dict[str, Entry]:
        entries = {}
        for line in self._run("ls-tree", "-r", "-z", "-l", "--full-tree", tree).split(b"\0")[:-1]:
            about, _, raw_path = line.partition(b"\t")
            mode, _, object_id, size = about.decode().split()
            path = raw_path.decode(errors="surrogateescape")
            if path in entries:
                raise UsageError(f"the tree of {tree} lists {path} twice")
            entries[path] = Entry(mode, object_id, int(size) if size.isdecimal() else 0)
        return entries

    def save(self, entry: Entry, path: Path) -> None:
        with path.open("wb") as file:
            self._run("cat-file", "blob", entry.object_id, into=file)

    def files(self, entries: Mapping[str, Entry]) -> Tree:
        files = {}
        command, pipe = [*self._git, "cat-file", "--batch"], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe) as git:
            assert git.stdin and git.stdout
            for path, entry in entries.items():
                if entry.mode == SUBMODULE_MODE:
                    files[path] = submodule(entry.object_id)
                    continue
                git.stdin.write(entry.object_id.encode() + b"\n")
                git.stdin.flush()
                if git.stdout.readline().split()[1:] != [b"blob", b"%d" % entry.size]:
                    raise UsageError(f"the repository lacks the content of {path}")
                hasher = sha256()
                for chunk in exactly(git.stdout.read, entry.size, path):
                    hasher.update(chunk)
                git.stdout.readline()
                files[path] = File(entry.mode, hasher.hexdigest(), entry.size)
        return files

    def _ask(self, *arguments: str) -> str | None:
        """None where git says no: with status 1, or for a name that it does not know."""
        done = subprocess.run([*self._git, *arguments], capture_output=True)
        if done.returncode > 1 and arguments[0] != "rev-parse":
            raise _failure(arguments[0], done.stderr)
        return None if done.returncode else done.stdout.decode().strip()

    def _run(self, *arguments: str, into: IO[bytes] | None = None) -> bytes:
        pipe = subprocess.PIPE
        done = subprocess.run([*self._git, *arguments], stdout=into or pipe, stderr=pipe)
        if done.returncode:
            raise _failure(arguments[0], done.stderr)
        return done.stdout


def _failure(verb: str, said: bytes) -> UsageError:
    return UsageError(f"git {verb} failed: {said.decode(errors='replace').strip()[:500]}")
