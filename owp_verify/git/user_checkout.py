"""The user's own checkout, as `owp-bundle run` reads and changes it.

Git runs here with the user's identity and configuration, but never with hooks, since a project
may keep its hooks among the files that an agent can write.
"""

import os
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple, Self

from bundle_format.errors import UsageError

# Runs a command at the top of the checkout, and returns its exit code and its two outputs.
type Runner = Callable[[Sequence[str]], tuple[int, bytes, bytes]]

REMOTE = "origin"
_GIT = ["git", "--no-replace-objects", "--no-optional-locks"]
_GIT += ["-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor="]
_GIT += ["-c", "maintenance.auto=false", "-c", "gc.auto=0", "-c", "log.showSignature=false"]
_PASSED_ON = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_")
_USUAL_TARGETS = ("main", "master")
_UNFINISHED = {"rebase-merge": "rebase", "rebase-apply": "rebase", "BISECT_LOG": "bisect"}
# Entries of a branch's reflog. Git does not translate them.
_MADE_ANEW = r"^\S+@\{(\d+)\} (\w+) branch: (?:Created from|Reset to) "
_RENAMED = r"^\S+ \w+ Branch: renamed refs/heads/(\S+) to "


class Target(NamedTuple):
    """The branch that changes are for."""

    name: str
    tip: str


class Authored(NamedTuple):
    """A commit, and who it says wrote it."""

    id: str
    email: str
    author: str
    subject: str


class Creation(NamedTuple):
    """When a local branch was last made, and at which commit."""

    seconds: int
    commit: str


class UserCheckout:
    """One working tree. With `runner`, git runs through that, such as inside a confinement."""

    def __init__(self, top: Path, runner: Runner | None = None) -> None:
        self.top = top
        self._runner = runner or self._run_directly

    @classmethod
    def around(cls, folder: Path) -> Self:
        """Find the working tree that holds `folder`.

        This runs no git: an agent that was cut off may have left a program of that name on PATH.
        """
        for top in (folder := folder.resolve(), *folder.parents):
            if os.path.lexists(top / ".git"):
                return cls(top)
        raise UsageError(f"{folder} is not inside a git repository")

    def git(self, *arguments: str, no: int | None = None) -> str:
        """Run git and return its output. `no` is an exit code that means an empty answer."""
        code, output, errors = self._runner([*_GIT, *arguments])
        if code not in (0, no):
            said = " ".join((errors or output).decode(errors="replace").split())
            raise UsageError(f"git failed in {self.top}: {said[-500:]}")
        return "" if code else os.fsdecode(output).removesuffix("\n")

    def _run_directly(self, command: Sequence[str]) -> tuple[int, bytes, bytes]:
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_PASSED_ON)
        }
        try:
            done = subprocess.run(
                command,
                cwd=self.top,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except FileNotFoundError:
            raise UsageError("this command needs git, and git is not on PATH") from None
        return done.returncode, done.stdout, done.stderr

    def branch(self) -> str | None:
        """The name of the branch that is checked out, or None if HEAD is detached."""
        return self.git("symbolic-ref", "--quiet", "HEAD", no=1).removeprefix("refs/heads/") or None

    def branches(self) -> dict[str, str]:
        """The commit of each local branch and each branch of the remote, by its full name."""
        wanted = ("refs/heads", f"refs/remotes/{REMOTE}")
        listed = self.git("for-each-ref", "--format=%(refname) %(objectname)", *wanted)
        return {ref: tip for ref, _, tip in (row.partition(" ") for row in listed.split("\n"))}

    def resolve(self, revision: str) -> str | None:
        """The commit that a revision names, or None if the clone lacks it."""
        return self.git("rev-parse", "--quiet", "--verify", f"{revision}^{{commit}}", no=1) or None

    def target(self) -> Target:
        """The remote's default branch as last fetched, or the local one if there is no remote.

        Git knows the default only in a clone that was made from it. Elsewhere it is taken to be
        main or master, or the remote's only branch.
        """
        branches, remote = self.branches(), f"refs/remotes/{REMOTE}/"
        refs = [self.git("symbolic-ref", "--quiet", f"{remote}HEAD", no=1)]
        refs += [remote + name for name in _USUAL_TARGETS]
        fetched = [ref for ref in branches if ref.startswith(remote) and "/owp/" not in ref]
        refs += fetched if len(fetched) == 1 else []
        refs += [f"refs/heads/{name}" for name in _USUAL_TARGETS]
        for ref in refs:
            if ref and ref in branches:
                return Target(ref.removeprefix(remote).removeprefix("refs/heads/"), branches[ref])
        raise UsageError(
            "cannot tell which branch the work is for; push the project's default branch, "
            f"then run `git remote set-head {REMOTE} --auto`"
        )

    def merge_base(self, one: str, other: str) -> str | None:
        """The latest commit that two commits share, or None if the clone has none."""
        return self.git("merge-base", one, other, no=1) or None

    def contains(self, commit: str, ancestor: str) -> bool:
        """Whether `ancestor` is `commit` or lies in its history. False if the clone lacks it."""
        return bool(self.resolve(ancestor)) and self.merge_base(commit, ancestor) == ancestor

    def creation(self, branch: str) -> Creation | None:
        """How a branch was last made, or None if its reflog no longer says."""
        found = re.search(_MADE_ANEW, self._reflog(branch), re.MULTILINE)
        return Creation(int(found[1]), found[2]) if found else None

    def former_names(self, branch: str) -> list[str]:
        """The names that a branch was renamed from, the latest first."""
        return re.findall(_RENAMED, self._reflog(branch), re.MULTILINE)

    def _reflog(self, branch: str) -> str:
        options = ("--walk-reflogs", "--date=unix", "--format=%gd %H %gs")
        return self.git("log", *options, f"refs/heads/{branch}", "--")

    def user_email(self) -> str:
        """The address in the user's commits. Raises UsageError if git knows none."""
        if found := re.search("<(.*)>", self.git("var", "GIT_AUTHOR_IDENT", no=128)):
            return found[1]
        raise UsageError("git does not know who you are; set user.name and user.email")

    def commits_since(self, earlier: str | None, target: str) -> list[Authored]:
        """HEAD's commits that neither `target` nor `earlier` has, also in rebased form."""
        revisions = ["HEAD"]
        if earlier and self.resolve(earlier):
            revisions = ["--right-only", "--cherry-pick", f"{earlier}...HEAD"]
        options = ("--reverse", "--no-commit-header", "--format=%H%x00%ae%x00%an%x00%s")
        listed = self.git("rev-list", *options, *revisions, f"^{target}", "--")
        return [Authored(*row.split("\0", 3)) for row in listed.split("\n") if row]

    def refuse_unfinished(self) -> None:
        """Refuse a checkout in the middle of a rebase, or with a conflict that is not resolved."""
        own_folder = Path(self.git("rev-parse", "--absolute-git-dir"))
        for marker, operation in _UNFINISHED.items():
            if (own_folder / marker).exists():
                raise UsageError(f"a git {operation} is in progress; finish it or abort it first")
        if conflicts := self.git("ls-files", "--unmerged", "-z"):
            path = conflicts.partition("\t")[2].partition("\0")[0]
            raise UsageError(f"{path} has a merge conflict; resolve it and `git add` it first")

    def start_branch(self, name: str) -> None:
        """Make a branch at HEAD and check it out. No file changes."""
        self.git("branch", "--no-track", name, "HEAD")
        self.git("symbolic-ref", "-m", f"checkout: moving to {name}", "HEAD", f"refs/heads/{name}")

    def has_own_filters(self) -> bool:
        """Whether adding a file may run a program other than git-lfs, such as nbstripout."""
        listed = self.git("config", "--get-regexp", r"^filter\..*\.(clean|process)$", no=1)
        return any(row.split()[1:2] != ["git-lfs"] for row in listed.splitlines())

    def commit_all(
        self, message: str, excludes: bytes, *, may_sign: bool, scratch: Path | None = None
    ) -> list[str]:
        """Commit whatever is uncommitted, and return those paths. This also concludes a merge.

        `excludes` are the ignore rules from outside the tree, and `scratch` is a folder that git
        can read. With `may_sign`, the commit is signed if the user's configuration says so.
        """
        with NamedTemporaryFile(dir=scratch) as rules:
            rules.write(excludes)
            rules.flush()
            self.git("-c", f"core.excludesFile={rules.name}", "add", "--all")
        listed = self.git("diff-index", "--cached", "--name-only", "-z", "HEAD", "--")
        if listed or self.resolve("MERGE_HEAD"):
            options = ["--quiet", "--cleanup=whitespace", *([] if may_sign else ["--no-gpg-sign"])]
            self.git("commit", *options, f"--message={message}")
        return listed.split("\0")[:-1]
