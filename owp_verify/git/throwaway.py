"""Throw-away git directories, in which an agent can commit without touching the real one.

Git never runs in a throw-away directory once the agent has had it. Its objects, refs and index
are copied to a clean directory, and the real repository fetches from that, with fsck.
"""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec import Struct

from bundle_format.errors import UsageError, shortened

_HARMLESS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}", "-c", "gc.auto=0")
_FIXED = {"LC_ALL": "C", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "file"}
_FIXED |= {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_DEFAULT_REF_FORMAT": "files"}
_ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_INHERITED = re.compile(
    r"user\.(name|email)|(branch|filter|remote|submodule)\..*|index\.sparse"
    r"|core\.(autocrlf|eol|filemode|ignorecase|precomposeunicode|sparsecheckout.*|symlinks)"
)
# The agent has no key to sign with, and repacking would copy the borrowed objects.
_OVERRIDES = "[commit]\ngpgsign=false\n[tag]\ngpgsign=false\n[gc]\nauto=0\n"
_OVERRIDES += "[core]\nbare=false\nfsmonitor=false\n[maintenance]\nauto=false\n"
_DATA = re.compile(
    r"HEAD|index|sharedindex\.\w+|packed-refs|refs/(heads/.+|tags/.+|stash)"
    r"|objects/([0-9a-f]{2}/[0-9a-f]+|pack/[\w-]+\.(pack|idx))"
)
_LFS_OBJECT = re.compile(r"lfs/objects/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{64}")
_SUBMODULE_ENTRY = re.compile(r"(?:^|\0)160000 \w+ 0\t([^\0]+)")
_KEPT_REFS = "refs/owp-kept"


class RefusedWork(Exception):
    """What the agent left in its git directory is damaged, or does not pass fsck."""


class Setting(NamedTuple):
    """One entry of git's configuration, and the file that it comes from."""

    file: Path | None
    name: str
    value: str


def read_settings(tree: Path) -> list[Setting]:
    """Return the configuration that applies in `tree`, or nothing if git is not installed."""
    if not shutil.which("git"):
        return []
    fields = _git(tree, "config", "--list", "--show-origin", "-z").split("\0")[:-1]
    settings = []
    for origin, entry in zip(fields[::2], fields[1::2], strict=True):
        name, has_value, value = entry.partition("\n")
        file = tree / origin.removeprefix("file:") if origin.startswith("file:") else None
        settings.append(Setting(file, name, value if has_value else "true"))
    return settings


def git_folders(tree: Path) -> list[Path]:
    """Return a working tree's own git directory and the shared one, or nothing if it has none."""
    if not os.path.lexists(tree / ".git"):
        return []
    found = _git(tree, "--git-dir=.git", "rev-parse", "--git-dir", "--git-common-dir")
    return [(tree / line).resolve() for line in found.splitlines()]


def create_throwaways(tree: Path, folder: Path, settings: Sequence[Setting]) -> list[Throwaway]:
    """Create one in `folder` for the repository at `tree`, then one for each submodule in use."""
    if not (folders := git_folders(tree)):
        return []
    real = (f"--git-dir={folders[0]}", f"--work-tree={tree}")
    throwaway = Throwaway(
        tree=str(tree),
        folder=str(folder),
        own_dir=str(folders[0]),
        common_dir=str(folders[1]),
        object_format=_git(tree, *real, "rev-parse", "--show-object-format"),
        branch=_git(tree, *real, "symbolic-ref", "--quiet", "HEAD", no=1),
        refs=_refs(tree, *real),
    )
    throwaway._fill(settings)
    found = [throwaway]
    if (tree / ".gitmodules").exists():
        names = _SUBMODULE_ENTRY.findall(_git(tree, *real, "ls-files", "--stage", "-z"))
        for number, inner in enumerate(tree / name for name in names):
            if inner.resolve() == inner and os.path.lexists(inner / ".git"):
                found += create_throwaways(inner, folder / str(number), read_settings(inner))
    return found


class Throwaway(Struct):
    """One throw-away git directory, and how the real repository stood when it was made."""

    tree: str
    folder: str
    own_dir: str
    common_dir: str
    object_format: str
    branch: str  # its full name; empty if HEAD is detached
    refs: dict[str, str]  # with HEAD, unless there is no commit yet

    @property
    def git_dir(self) -> Path:
        """The directory that the agent may write."""
        return Path(self.folder, "git")

    def write_pointer(self, path: Path) -> None:
        """Write a `.git` file that leads to this directory."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"gitdir: %b\n" % os.fsencode(self.git_dir))

    def borrow_objects_from(self, objects: Path) -> None:
        """Say at which path the agent will see the real repository's objects."""
        _write(self.git_dir / "objects/info/alternates", f"{objects}\n")

    def guarded_settings(self) -> list[Setting]:
        """Return the real repository's configuration, with its hooks' path made absolute."""
        return [
            each._replace(value=str(Path(self.tree, os.path.expanduser(each.value))))
            if each.name == "core.hookspath"
            else each
            for each in read_settings(Path(self.tree))
        ]

    def _init(self, git_dir: Path) -> None:
        options = ("--quiet", "--bare", "--template=", f"--object-format={self.object_format}")
        _git(git_dir.parent, "init", *options, str(git_dir), isolated=True)
        _write(git_dir / "objects/info/alternates", f"{self.common_dir}/objects\n")
        if (shallow := Path(self.common_dir, "shallow")).exists():
            shallow.copy(git_dir / "shallow")

    def _fill(self, settings: Sequence[Setting]) -> None:
        Path(self.folder).mkdir(parents=True)
        self._init(git_dir := self.git_dir)
        inherited = [_config_entry(each) for each in settings if _INHERITED.fullmatch(each.name)]
        with (git_dir / "config").open("ab") as config:
            config.write(os.fsencode("".join(inherited) + _OVERRIDES))
        named = [f"{value} {name}\n" for name, value in self.refs.items() if name != "HEAD"]
        _write(git_dir / "packed-refs", "".join(named))
        _write(git_dir / "HEAD", f"ref: {self.branch}\n" if self.branch else self.refs["HEAD"])
        (git_dir / "info").mkdir()
        own = ("index", "sharedindex.*", "info/sparse-checkout", "MERGE_*")
        shared = ("info/exclude", "info/attributes")
        for source, patterns in ((Path(self.own_dir), own), (Path(self.common_dir), shared)):
            for file in (file for pattern in patterns for file in source.glob(pattern)):
                shutil.copy2(file, git_dir / file.relative_to(source))

    def bring_back(self) -> list[str]:
        """Bring the real branch and index to where the agent left its own, and return notes.

        No other branch is changed. Commits that the branch cannot take are kept under new refs.
        The working tree is neither read nor written, so no attribute or filter has any effect.
        """
        if not self.git_dir.exists():
            return []
        with TemporaryDirectory(dir=self.folder) as scratch:
            self._init(clean := Path(scratch, "clean"))
            (empty := Path(scratch, "empty")).mkdir()
            real = _Git(empty, Path(self.own_dir), isolated=False)
            try:
                self._copy_data(clean)
                refs = _refs(empty, f"--git-dir={clean}")
                staged = _staged_commit(_Git(empty, clean, isolated=True))
                new = {name: value for name, value in refs.items() if self.refs.get(name) != value}
                real.fetch(clean, {*new.values(), *filter(None, [staged])})
                for name in new.keys() & {"HEAD", self.branch}:
                    if real.run("cat-file", "-t", new[name]) != "commit":
                        raise RefusedWork(f"{name} is not a commit")
            except UsageError as error:
                raise RefusedWork(str(error)) from None
            return self._update(real, refs, new, staged)

    def _copy_data(self, clean: Path) -> None:
        for name, file in _regular_files(self.git_dir):
            if _DATA.fullmatch(name):
                (clean / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, clean / name)
            elif _LFS_OBJECT.fullmatch(name) and not (kept := Path(self.common_dir, name)).exists():
                with file.open("rb") as content:
                    if hashlib.file_digest(content, "sha256").hexdigest() == file.name:
                        kept.parent.mkdir(parents=True, exist_ok=True)
                        file.move(kept)

    def _update(
        self, real: _Git, refs: dict[str, str], new: dict[str, str], staged: str
    ) -> list[str]:
        ref, start = self.branch or "HEAD", self.refs.get("HEAD", "")
        tip, head, notes = refs.get(ref, start), refs.get("HEAD", ""), []
        # An agent that went on in a branch of its own has still worked for this one.
        if head and head != tip and (not tip or real.run("merge-base", tip, head, no=1) == tip):
            tip = head
        if head != tip:
            notes.append(f"the agent left {ref} in {self.tree}; the files are as it left them")
        current = real.run("rev-parse", "--quiet", "--verify", ref, no=1)
        checked_out = real.run("symbolic-ref", "--quiet", "HEAD", no=1) == self.branch
        if current in (start, tip) and checked_out:
            if tip != current:
                real.run("update-ref", "--no-deref", "-m", "agent's commits", ref, tip, current)
            if staged or tip:
                real.run("read-tree", "--reset", "--no-recurse-submodules", staged or tip)
            current = tip
        elif tip != start:
            notes.append(f"{ref} was changed in {self.tree} meanwhile, so it stays as it is")
        for value, name in {value: name for name, value in new.items()}.items():
            if value != current:
                kept = f"{_KEPT_REFS}/{token_hex(4)}/{name.removeprefix('refs/')}"
                real.run("update-ref", kept, value)
                notes.append(f"the agent's {name!r} is kept as {kept!r}")
        return notes


class _Git(NamedTuple):
    """A git directory, used with an empty working tree."""

    empty: Path
    git_dir: Path
    isolated: bool

    def run(self, *arguments: str, no: int | None = None, given: str = "") -> str:
        places = (f"--git-dir={self.git_dir}", f"--work-tree={self.empty}")
        return _git(self.empty, *places, *arguments, no=no, given=given, isolated=self.isolated)

    def fetch(self, source: Path, commits: set[str]) -> None:
        if commits:
            strict = ("-c", "fetch.fsckObjects=true", "-c", "protocol.version=2")
            options = ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc"]
            options += ["--no-write-fetch-head", "--stdin"]
            self.run(*strict, "fetch", *options, str(source), given="\n".join(commits) + "\n")


def _staged_commit(clean: _Git) -> str:
    """Return a commit of what the index holds, or nothing if the index has conflicts."""
    if not (clean.git_dir / "index").exists() or not (tree := clean.run("write-tree", no=128)):
        return ""
    head = clean.run("rev-parse", "--quiet", "--verify", "HEAD", no=1)
    if head and tree == clean.run("rev-parse", "HEAD^{tree}"):
        return head
    author = ("-c", "user.name=owp-bundle", "-c", "user.email=owp-bundle@localhost")
    return clean.run(*author, "commit-tree", "-m", "index", *(("-p", head) if head else ()), tree)


def _refs(folder: Path, *places: str) -> dict[str, str]:
    rows = (
        line.split(" ") for line in _git(folder, *places, "show-ref", "--head", no=1).split("\n")
    )
    wanted = ("HEAD", "refs/heads/", "refs/remotes/", "refs/tags/", "refs/stash")
    return {row[1]: row[0] for row in rows if row[-1].startswith(wanted)}


def _regular_files(root: Path) -> Iterator[tuple[str, Path]]:
    def fail(error: OSError) -> None:
        raise error

    for folder, _, names in root.walk(on_error=fail):
        for file in (folder / name for name in names):
            if file.is_file(follow_symlinks=False):
                yield file.relative_to(root).as_posix(), file


def _config_entry(setting: Setting) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'

    section, _, rest = setting.name.partition(".")
    subsection, _, key = rest.rpartition(".")
    header = f"{section} {quoted(subsection)}" if subsection else section
    return f"[{header}]\n{key}={quoted(setting.value)}\n"


def _write(path: Path, text: str) -> None:
    path.write_bytes(os.fsencode(text))


def _git(
    folder: Path, *arguments: str, no: int | None = None, given: str = "", isolated: bool = False
) -> str:
    """Run git and return its output. `no` is an exit code that means an empty answer."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith("GIT_CONFIG_")
    }
    environment |= _FIXED | (_ISOLATED if isolated else {})
    # Reading the configuration runs nothing, and our overrides would appear in it.
    command = ["git", "-C", str(folder), *(() if arguments[0] == "config" else _HARMLESS)]
    try:
        done = subprocess.run(
            [*command, *arguments], env=environment, input=os.fsencode(given), capture_output=True
        )
    except FileNotFoundError:
        raise UsageError(f"reading {folder} needs git, and git is not on PATH") from None
    if done.returncode not in (0, no):
        raise UsageError(
            f"git: {shortened(' '.join(done.stderr.decode(errors='replace').split()), 500)!r}"
        )
    return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")
