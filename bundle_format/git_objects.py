"""Git object ids, computed from content alone."""

import hashlib
from collections.abc import Iterable
from itertools import takewhile
from operator import eq

FILE_MODE = "100644"
EXECUTABLE_MODE = "100755"
SYMLINK_MODE = "120000"
SUBMODULE_MODE = "160000"
_HASHES = {"sha1": hashlib.sha1, "sha256": hashlib.sha256}


def object_hasher(kind: str, size: int, algorithm: str) -> hashlib._Hash:
    """A hasher that gives an object's id once it has been fed the object's `size` bytes."""
    return _HASHES[algorithm](b"%b %d\0" % (kind.encode(), size))


def object_id(kind: str, body: bytes, algorithm: str = "sha1") -> str:
    """The id of a git object with this content."""
    hasher = object_hasher(kind, len(body), algorithm)
    hasher.update(body)
    return hasher.hexdigest()


def tree_id(
    files: Iterable[tuple[str, str, str]],
    algorithm: str = "sha1",
    made: dict[str, bytes] | None = None,
) -> str:
    """The id of the tree that holds these (path, mode, object id) entries.

    `made` gets the body of that tree and of each one inside it, by id.
    """
    # Git orders a folder as if its name ended in a slash, which is the order of whole paths.
    open_folders: list[bytes] = []
    bodies: list[list[bytes]] = [[]]

    def finish() -> str:
        folder_id = object_id("tree", body := b"".join(bodies.pop()), algorithm)
        if made is not None:
            made[folder_id] = body
        return folder_id

    def close_folder() -> None:
        folder_id = finish()
        bodies[-1].append(b"40000 %b\0%b" % (open_folders.pop(), bytes.fromhex(folder_id)))

    rows = ((path.encode(errors="surrogateescape"), mode, id_) for path, mode, id_ in files)
    for path, mode, entry_id in sorted(rows):
        *folders, name = path.split(b"/")
        if open_folders != folders:
            shared = sum(takewhile(bool, map(eq, open_folders, folders, strict=False)))
            while len(open_folders) > shared:
                close_folder()
        for folder in folders[len(open_folders) :]:
            open_folders.append(folder)
            bodies.append([])
        bodies[-1].append(b"%b %b\0%b" % (mode.encode(), name, bytes.fromhex(entry_id)))
    while open_folders:
        close_folder()
    return finish()


def commit_names_tree(commit: bytes, tree: str) -> bool:
    """Whether a commit object has this tree."""
    return commit.startswith(b"tree %b\n" % tree.encode())


def parents_of(commit: bytes) -> list[str]:
    """The ids of a commit object's parents."""
    header = takewhile(lambda line: line.startswith(b"parent "), commit.split(b"\n")[1:])
    return [line.removeprefix(b"parent ").decode(errors="replace") for line in header]


def format_of(git_id: str) -> str:
    """The hash function behind an object id, told by its length."""
    return "sha1" if len(git_id) == 40 else "sha256"
