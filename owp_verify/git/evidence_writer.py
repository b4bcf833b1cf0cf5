"""Adding files to a branch of the remote, with no checkout and no index.

Each attempt builds one commit on the remote's present tip, and pushes it without force. If somebody
else pushed first, the remote refuses, and the next attempt starts from their commit.
"""

import random
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from bundle_format.errors import UsageError
from owp_verify.git.clone import Clone
from owp_verify.git.remote import Remote, RemoteError, tracking_ref

_MOST_LOST_RACES = 100
_MOST_OTHER_FAILURES = 4  # a lock that another writer holds looks like any other refusal
_LONGEST_PAUSE = 1.0  # seconds
_IDENTITY = {"user.name": "owp-bundle", "user.email": "owp-bundle@localhost"}


class Added(NamedTuple):
    """The outcome of adding files."""

    tip: str  # a commit of the remote's branch that has them all
    is_new: bool  # False if it had them already


def add_files(remote: Remote, branch: str, files: Mapping[str, bytes], message: str) -> Added:
    """Add files, given by their paths, to the remote's branch. Creates the branch if need be."""
    clone = remote.clone
    blobs = {
        path.encode(): clone.git("hash-object", "-w", "--no-filters", "--stdin", given=content)
        for path, content in files.items()
    }
    tip = None
    lost_races = other_failures = 0
    while True:
        earlier_tip = tip
        try:
            tip = remote.fetch(branch).tips.get(branch)
            return _add_on(remote, branch, tip, blobs, message)
        except RemoteError:
            if tip == earlier_tip:
                other_failures += 1
            else:
                lost_races, other_failures = lost_races + 1, 0
            if lost_races == _MOST_LOST_RACES or other_failures == _MOST_OTHER_FAILURES:
                raise
        # A random pause keeps the same writers from meeting again.
        time.sleep(random.uniform(0, min(0.1 * 2 ** (lost_races + other_failures), _LONGEST_PAUSE)))


def _add_on(
    remote: Remote, branch: str, tip: str | None, blobs: Mapping[bytes, bytes], message: str
) -> Added:
    clone = remote.clone
    old_tree = clone.tree_of(tip) if tip else None
    tree = _tree_with(clone, old_tree, blobs)
    if tip and tree == old_tree:
        return Added(tip, is_new=False)
    arguments = ("commit-tree", "--no-gpg-sign", *(["-p", tip] if tip else []), tree)
    commit = clone.git(*_missing_identity(clone), *arguments, given=message.encode())
    commit_id = commit.decode().strip()
    remote.push_quietly(commit_id, branch)
    # Git leaves this ref alone in a single-branch clone. If it has moved, that was a newer fetch.
    with suppress(UsageError):
        clone.git("update-ref", tracking_ref(branch), commit_id, *([tip] if tip else []))
    return Added(commit_id, is_new=True)


def _tree_with(clone: Clone, tree: str | None, blobs: Mapping[bytes, bytes]) -> str:
    """Write a tree that has these blobs too. Only the folders on their paths are read.

    Junk that has taken one of the names is replaced. The branch's history still holds it.
    """
    listed = clone.git("ls-tree", "-z", "--full-tree", tree) if tree else b""
    rows = (row.partition(b"\t") for row in listed.split(b"\0")[:-1])
    entries = {name: entry for entry, _, name in rows}
    folders: dict[bytes, dict[bytes, bytes]] = {}
    for path, blob in blobs.items():
        name, is_folder, rest = path.partition(b"/")
        if is_folder:
            folders.setdefault(name, {})[rest] = blob
        else:
            entries[name] = b"100644 blob " + blob.strip()
    for name, inside in folders.items():
        _, is_tree, old = entries.get(name, b"").partition(b" tree ")
        new = _tree_with(clone, old.decode() if is_tree else None, inside)
        entries[name] = b"040000 tree " + new.encode()
    given = b"".join(b"%b\t%b\0" % (entry, name) for name, entry in entries.items())
    return clone.git("mktree", "-z", "--missing", given=given).decode().strip()


def _missing_identity(clone: Clone) -> list[str]:
    """Options that give the commit an author where git knows none, as on a CI runner."""
    return [
        word
        for key, value in _IDENTITY.items()
        if not clone.git("config", "--get", key, no=1).strip()
        for word in ("-c", f"{key}={value}")
    ]
