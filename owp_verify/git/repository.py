"""Reading a repository whose config, hooks, attributes and index flags an agent may have set.

Only refs and the index are read through the repository itself. Everything else goes through an
empty repository of ours that borrows its objects, so that none of its settings apply. The recorder
and the CI gate both read git this way.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from bundle_format.errors import UsageError, shortened
from owp_verify.checkout.settings import outer_excludes
from owp_verify.checkout.walker import Staged
from owp_verify.git.object_reader import NO_NAMES, ObjectReader

_WAIT_SECONDS = 300  # a pipe in the place of a file would hold git up for ever
_HARMLESS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}", "--no-pager")
_LITTLE_MEMORY = ("-c", "core.packedGitWindowSize=16m", "-c", "core.packedGitLimit=64m")
_STAGED_STAT = re.compile(r"([^\0]*)\0.*\n  mtime: (\d+):(\d+)\n.*\n.*\n  size: (\d+)\t.*\n")
_ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
# Git only warns of these, and would leave the folder's files out, or take a tag for the branch.
_GRAVE_WARNINGS = {
    "could not open directory": "make it readable, or ignore it",
    "' is ambiguous": "write the name in full, as in refs/remotes/origin/main",
}


def is_repository(folder: Path) -> bool:
    """Whether a folder is the top of a git working tree."""
    return os.path.lexists(folder / ".git")


@contextmanager
def open_repository(root: Path) -> Iterator[Repository]:
    """Open the repository whose working tree has this top."""
    with ExitStack() as stack:
        yield Repository(root, stack)


class Repository:
    """A git repository, read without running anything that it names."""

    def __init__(self, root: Path, stack: ExitStack) -> None:
        self.root = root
        self._stack = stack
        asked = ("--show-object-format", "--git-path", "objects", "--git-path", "info")
        lines = os.fsdecode(self._theirs("rev-parse", *asked)).splitlines()
        self.object_format = lines[0]
        self._object_folder, self.info_folder = root / lines[1], root / lines[2]

    @cached_property
    def objects(self) -> ObjectReader:
        """The reader of its objects."""
        batch = subprocess.Popen(
            self._command(self._git_dir, *_LITTLE_MEMORY, "cat-file", "--batch"),
            env=_environment() | _ISOLATED,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._stack.enter_context(batch)
        self._stack.callback(batch.kill)
        return ObjectReader(batch, self.object_format, self.root, self._object_folder)

    # History

    def resolve(self, revision: str) -> str | None:
        """The commit that a name stands for."""
        asked = ("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        return _line(self._theirs("-c", "core.warnAmbiguousRefs=true", *asked, no=128))

    def commit(self, revision: str) -> str:
        """As `resolve`, but raises UsageError if there is no such commit."""
        if (found := self.resolve(revision)) is None:
            raise UsageError(f"the repository has no commit {revision!r}; fetch it first")
        return found

    def is_shallow(self) -> bool:
        """Whether the clone lacks some of its history."""
        return _line(self._theirs("rev-parse", "--is-shallow-repository")) == "true"

    def merge_bases(self, one: str, other: str) -> list[str]:
        """The best common ancestors of two commits."""
        return self._ours("merge-base", "--all", one, other, no=1).decode().split()

    def descends(self, commit: str, ancestor: str) -> bool:
        """Whether `commit` is `ancestor`, or has it in its history."""
        return self.merge_bases(commit, ancestor) == [ancestor]

    def merged_tree(self, target: str, head: str) -> str | None:
        """The tree that merging gives, or None for a conflict. No .gitattributes applies."""
        (nowhere := self._git_dir / "empty").mkdir(exist_ok=True)
        return _line(self._ours("merge-tree", "--write-tree", target, head, tree=nowhere, no=1))

    # The working tree

    @cached_property
    def config(self) -> dict[str, str]:
        """The settings that git would use here, by their names in lower case."""
        chosen = {
            name: value for name, value in os.environ.items() if name.startswith("GIT_CONFIG_")
        }
        command = self._command(self.root / ".git", "config", "--list", "-z")
        rows = (
            row.partition("\n")
            for row in _fields(run_git(command, _environment() | chosen, self.root))
        )
        return {name.lower(): value if has_value else "true" for name, has_value, value in rows}

    def local_excludes(self) -> bytes:
        """The ignore rules that stand outside the tree: ours, the user's, the repository's."""
        return outer_excludes(str(self.root), self.info_folder, self.config.get)

    def tracked_and_untracked(self, excludes: bytes) -> tuple[dict[str, Staged], list[str]]:
        """The paths that `git add -A` would look at. A nested repository ends in a slash."""
        rows, tracked = _fields(self._theirs("ls-files", "--stage", "-t", "-z")), {}
        for row in rows:
            columns, _, path = row.partition("\t")
            tag, mode, entry_id, stage = columns.split()
            if stage != "0":
                raise UsageError(f"{self.root} has a merge conflict in {path}; resolve it first")
            if not NO_NAMES.isdisjoint(path.split("/")):
                raise UsageError(f"git lists the invalid path {path} in {self.root}")
            tracked[path] = Staged(mode, entry_id, tag == "S")
        (self._git_dir / "index").unlink(missing_ok=True)
        untagged = os.fsencode("".join(f"{row[2:]}\0" for row in rows))
        self._ours("update-index", "-z", "--index-info", given=untagged)
        (self._git_dir / "excludes").write_bytes(excludes)
        return tracked, self._others()

    def ignored(self) -> list[str]:
        """The top-most ignored paths, under the rules last given to `tracked_and_untracked`."""
        paths: list[str] = []
        for path in sorted(self._others("--ignored", "--directory")):
            if not (paths and paths[-1].endswith("/") and path.startswith(paths[-1])):
                paths.append(path)
        return [path.removesuffix("/") for path in paths]

    def unchanged_since_staged(self, paths: Collection[str]) -> set[str]:
        """Those of `paths` that still have the size and time that git's index noted for them."""
        unchanged = set()
        for row in _STAGED_STAT.finditer(os.fsdecode(self._theirs("ls-files", "--debug", "-z"))):
            if row[1] in paths:
                status, nanoseconds = os.lstat(self.root / row[1]), int(row[3])
                seconds, rest = divmod(status.st_mtime_ns, 10**9)
                is_same = (seconds, status.st_size % 2**32) == (int(row[2]), int(row[4]))
                if is_same and nanoseconds in (0, rest):
                    unchanged.add(row[1])
        return unchanged

    def copy_history(self, tree: Path) -> None:
        """Give another working tree a `.git` with copies of the objects, refs and index.

        The configuration, which can hold a token, and the hooks are not copied.
        """
        self._create(folder := tree / ".git", tree)
        shutil.copytree(self._object_folder, folder / "objects", dirs_exist_ok=True)
        if (shallow := self._object_folder.with_name("shallow")).is_file():
            shutil.copy(shallow, folder)
        refs = self._theirs("for-each-ref", "--format=%(objectname) %(refname)")
        (folder / "packed-refs").write_bytes(refs)
        branch = self._theirs("symbolic-ref", "--quiet", "HEAD", no=1)
        (folder / "HEAD").write_bytes(
            b"ref: " + branch if branch else self._theirs("rev-parse", "HEAD")
        )
        command = self._command(folder, "update-index", "-z", "--index-info", tree=tree)
        staged = self._theirs("ls-files", "--stage", "-z")
        run_git(command, _environment() | _ISOLATED, self.root, given=staged)

    def lfs_object(self, sha256: str) -> Path:
        """Where Git LFS keeps the content with this digest, if it has fetched it."""
        return self._object_folder.with_name("lfs") / "objects" / sha256[:2] / sha256[2:4] / sha256

    def _others(self, *options: str) -> list[str]:
        rules = ("--exclude-per-directory=.gitignore", f"--exclude-from={self._git_dir}/excludes")
        return _fields(self._ours("ls-files", "--others", "-z", *rules, *options))

    # Running git

    @cached_property
    def _git_dir(self) -> Path:
        folder = Path(self._stack.enter_context(TemporaryDirectory(prefix="owp-git-")))
        self._create(folder, self.root)
        (folder / "objects/info/alternates").write_bytes(os.fsencode(self._object_folder) + b"\n")
        return folder

    def _create(self, git_dir: Path, tree: Path) -> None:
        made = ("init", "--quiet", "--template=", f"--object-format={self.object_format}")
        run_git(self._command(git_dir, *made, tree=tree), _environment() | _ISOLATED, self.root)

    def _theirs(self, *arguments: str, no: int | None = None) -> bytes:
        return run_git(
            self._command(self.root / ".git", *arguments), _environment(), self.root, no=no
        )

    def _ours(
        self, *arguments: str, given: bytes = b"", tree: Path | None = None, no: int | None = None
    ) -> bytes:
        no_attributes = ("-c", f"core.attributesFile={os.devnull}")
        command = self._command(self._git_dir, *no_attributes, *arguments, tree=tree)
        return run_git(command, _environment() | _ISOLATED, self.root, given=given, no=no)

    def _command(self, git_dir: Path, *arguments: str, tree: Path | None = None) -> list[str]:
        tree = tree or self.root
        places = ("-C", str(tree), f"--git-dir={git_dir}", f"--work-tree={tree}")
        return ["git", *places, *_HARMLESS, *arguments]


def run_git(
    command: list[str],
    env: dict[str, str],
    root: Path,
    *,
    given: bytes = b"",
    no: int | None = None,
) -> bytes:
    """`no` is the exit code with which this command says no. The answer is then empty."""
    try:
        done = subprocess.run(
            command, env=env, input=given, capture_output=True, timeout=_WAIT_SECONDS
        )
    except FileNotFoundError:
        raise UsageError(f"reading {root} needs git, and git is not on PATH") from None
    except subprocess.TimeoutExpired:
        raise UsageError(f"git did not read {root} within {_WAIT_SECONDS} s") from None
    said = " ".join(done.stderr.decode(errors="replace").split())
    for warning, advice in _GRAVE_WARNINGS.items():
        if warning in said:
            raise UsageError(
                f"git cannot read {root}: {shortened(said, 500).rstrip('.')}; {advice}"
            )
    if done.returncode not in (0, no):
        raise UsageError(f"git cannot read {root}: {shortened(said, 500)}")
    return b"" if done.returncode else done.stdout


def _environment() -> dict[str, str]:
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "OWP_"))}
    # Fetching a missing object would run whatever the repository names as its transport.
    never_fetch = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
    return kept | never_fetch | {"GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C"}


def _line(output: bytes) -> str | None:
    return output.decode().strip() or None


def _fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
