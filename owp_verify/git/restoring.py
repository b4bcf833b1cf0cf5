"""Writing a tree that a clone lacks into it, such as a job's candidate after a rebase."""

import os
from collections.abc import Callable

from bundle_format.errors import UsageError
from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.git_trees import FOLDER_MODE, Entry, InvalidTree, Trees
from owp_verify.git.clone import Clone

_KINDS = {FOLDER_MODE: "tree", SUBMODULE_MODE: "commit"}


def restore_tree(
    clone: Clone, tree: str, trees: Trees, read: Callable[[str], bytes | None]
) -> None:
    """Give the clone every object of a tree. `trees` and `read` supply those that it lacks."""
    try:
        _restore(clone, {"": Entry(FOLDER_MODE, tree)}, trees, read)
    except InvalidTree as error:
        raise UsageError(f"cannot rebuild the tree {tree}: {error}; record a new round") from None


def _restore(
    clone: Clone, entries: dict[str, Entry], trees: Trees, read: Callable[[str], bytes | None]
) -> None:
    asked = "".join(f"{entry.id}\n" for entry in entries.values()).encode()
    answers = clone.git("cat-file", "--batch-check", given=asked).splitlines()
    for (name, entry), answer in zip(entries.items(), answers, strict=True):
        if entry.mode == SUBMODULE_MODE or not answer.endswith(b" missing"):
            continue
        if entry.mode == FOLDER_MODE:
            _restore(clone, listing := trees.listing(entry.id), trees, read)
            rows = "".join(
                f"{mode} {_KINDS.get(mode, 'blob')} {git_id}\t{child}\0"
                for child, (mode, git_id) in listing.items()
            )
            written = clone.git("mktree", "-z", "--missing", given=os.fsencode(rows))
        elif (content := read(entry.id)) is not None:
            written = clone.git("hash-object", "-w", "--no-filters", "--stdin", given=content)
        else:
            raise InvalidTree(f"the file {name} is neither in this clone nor in the bundle")
        if written.decode().strip() != entry.id:
            raise InvalidTree(f"git gives {entry.id} another id")
