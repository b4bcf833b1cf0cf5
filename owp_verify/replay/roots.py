"""Whether a root covers a path, and whether a pattern matches a name. SPEC 1."""

import re
from collections.abc import Sequence

WHOLE_TREE = "."

# On Windows a backslash separates steps too, and a path can start with one or with a drive.
_LEAVES_ROOT = re.compile(r"(?:^|[/\\])\.\. *(?:[/\\]|$)|^\\|^[A-Za-z]:")
# NTFS reads all of these as `.git`. Git's is_ntfs_dotgit refuses the same names.
_GIT_FOLDER = re.compile(r"(?:^|[/\\])(?:\.git|git~1)[. ]*(?:[/\\:]|\Z)", re.IGNORECASE | re.ASCII)
# HFS+ ignores these characters in a name, and so does git's is_hfs_dotgit.
_IGNORED_BY_HFS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def covers(roots: Sequence[str], path: str) -> bool:
    """Whether `path` is one of the roots or lies inside one, on every operating system."""
    for root in roots:
        if root == WHOLE_TREE:
            if path[0] != "/" and path[:5].lower() not in (".git", ".git/"):
                break
        elif path.startswith(root) and (root == "/" or path[len(root) : len(root) + 1] in "/"):
            break
    else:
        return False
    is_plain = "\\" not in path and ":" not in path and ".." not in path
    return is_plain or not _LEAVES_ROOT.search(path)


def covers_write(roots: Sequence[str], path: str) -> bool:
    """As `covers`, but a git folder in the tree is covered only by a root inside a git folder.

    Whoever can write there can make git run a command.
    """
    if path[0] != "/" and is_in_git_folder(path):
        roots = [root for root in roots if is_in_git_folder(root)]
    return covers(roots, path)


def is_in_git_folder(path: str) -> bool:
    """Whether some file system would read a step of the path as `.git`."""
    if not path.isascii():
        path = _IGNORED_BY_HFS.sub("", path)
    return "git" in path.lower() and _GIT_FOLDER.search(path) is not None


def matches(patterns: Sequence[str], name: str) -> bool:
    """Whether a pattern is this name, or is a prefix of it followed by `*`.

    `name` may be a pattern itself, which then has to be no wider.
    """
    for pattern in patterns:  # `any` would take twice as long, for every receipt
        if pattern == name or (pattern[-1] == "*" and name.startswith(pattern[:-1])):
            return True
    return False
