"""Fetching from `origin` and pushing to it. The team's commands use the network only here.

Git runs in the user's own environment, since that holds the credentials and the way to the server.
"""

import os
import subprocess
import sys
from typing import NamedTuple

from bundle_format.errors import UsageError
from owp_verify.git.clone import Clone

NAME = "origin"
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
_FETCHED_REF = "refs/owp/fetched"
_LONGEST_MESSAGE = 1000


class RemoteError(UsageError):
    """Git could not reach the remote, or the remote refused."""


class Heads(NamedTuple):
    """What the remote has at this moment."""

    default: str | None  # the name of its default branch
    tips: dict[str, str]  # the commit of that branch, and of each other that was asked for


def tracking_ref(branch: str) -> str:
    """The full name of the ref in which a clone keeps the remote's branch."""
    return f"refs/remotes/{NAME}/{branch}"


class Remote:
    """The remote `origin` of a clone."""

    def __init__(self, clone: Clone) -> None:
        self.clone = clone
        if not clone.git("config", "--get", f"remote.{NAME}.url", no=1):
            raise UsageError(f"this clone has no remote {NAME}; run `git remote add {NAME} URL`")

    def heads(self, *branches: str) -> Heads:
        """Ask for the default branch, and for the tips of these branches."""
        wanted = {f"refs/heads/{branch}": branch for branch in branches}
        listed = self._git("read from", "ls-remote", "--symref", NAME, "HEAD", *wanted)
        default, tips = None, {}
        for value, _, ref in (line.partition("\t") for line in listed.split("\n")):
            if ref == "HEAD" and value.startswith("ref: refs/heads/"):
                default = value.removeprefix("ref: refs/heads/")
            elif ref == "HEAD" and default:
                tips[default] = value
            elif ref in wanted and not value.startswith("ref: "):
                tips[wanted[ref]] = value
        return Heads(default, tips)

    def fetch(self, *branches: str, with_default: bool = False) -> Heads:
        """Bring the tracking refs of these branches up to date. One that is absent is left out."""
        heads = self.heads(*branches)
        wanted = {*branches, heads.default} if with_default else branches
        refs = {branch: tracking_ref(branch) for branch in heads.tips if branch in wanted}
        known = self.clone.refs(*refs.values()) if refs else {}
        stale = [branch for branch, ref in refs.items() if known.get(ref) != heads.tips[branch]]
        if stale:
            self._fetch(*(f"+refs/heads/{branch}:{refs[branch]}" for branch in stale))
            known = self.clone.refs(*refs.values())
        return Heads(heads.default, {branch: known[ref] for branch, ref in refs.items()})

    def fetch_objects(self, branch: str) -> None:
        """Get a branch's commits and move no ref, so that a lease of the user's stays as it is."""
        self._fetch(f"refs/heads/{branch}")

    def fetch_commit(self, source: str) -> str:
        """Fetch a commit by its id or by a ref that is no branch, and return its id."""
        self._fetch(f"+{source}:{_FETCHED_REF}")
        return self.clone.commit(_FETCHED_REF)

    def push_code(self, commit: str, branch: str, *, replacing: str | None = None) -> None:
        """Push a commit as `git push` would, with the user's hooks, which Git LFS needs.

        With `replacing`, the branch is overwritten, but only if that commit is still its tip.
        """
        lease = [f"--force-with-lease=refs/heads/{branch}:{replacing}"] if replacing else []
        self._git("push to", "push", "--quiet", *lease, NAME, f"{commit}:refs/heads/{branch}")

    def push_quietly(self, commit: str, branch: str) -> None:
        """Fast-forward a branch to a commit, with no hook, tag or submodule."""
        options = ("--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
        self._git("push to", *_NO_HOOKS, "push", *options, NAME, f"{commit}:refs/heads/{branch}")

    def _fetch(self, *refspecs: str) -> None:
        options = ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"]
        options += ["--no-auto-gc", "--refmap="]
        self._git("fetch from", *_NO_HOOKS, "fetch", *options, NAME, *refspecs)

    def _git(self, action: str, *arguments: str) -> str:
        no_questions = {} if sys.stdin.isatty() else {"GIT_TERMINAL_PROMPT": "0"}
        done = subprocess.run(
            ["git", "-c", "advice.pushUpdateRejected=false", *arguments],
            cwd=self.clone.root,
            env=os.environ | no_questions | {"GIT_DIR": str(self.clone.git_dir)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if done.returncode:
            said = " ".join((done.stdout + done.stderr).decode(errors="replace").split())
            raise RemoteError(f"git could not {action} {NAME}: {said[:_LONGEST_MESSAGE]}")
        return os.fsdecode(done.stdout)
