"""A team's trust file, read from a commit, so that a change under review cannot rewrite it."""

import posixpath

from msgspec import structs

from bundle_format.errors import UsageError
from bundle_format.git_objects import EXECUTABLE_MODE, FILE_MODE
from bundle_format.limits import MIB
from owp_verify.git.clone import Clone
from owp_verify.trust.keys import Trust
from owp_verify.trust.trust_file import parse_trust_file

DEFAULT_TRUST = ".github/owp/trust.toml"


def trust_at(clone: Clone, commit: str, path: str = DEFAULT_TRUST) -> Trust | None:
    """The trust file at `path` in a commit, or None if the commit has none.

    Its policy protects the file itself and every key file that it names.
    """
    tree, used = clone.tree_of(commit), []

    def read(name: str) -> bytes | None:
        used.append(name := posixpath.normpath(name))
        entry = clone.trees.entry_at(tree, name) if tree else None
        is_file = entry is not None and entry.mode in (FILE_MODE, EXECUTABLE_MODE)
        return clone.blob(entry.id, 64 * MIB) if entry and is_file else None

    def read_key_file(name: str) -> bytes:
        if (content := read(posixpath.join(posixpath.dirname(path), name))) is None:
            raise UsageError(f"the commit {commit[:12]} has no file {used[-1]}")
        return content

    if (content := read(path)) is None:
        return None
    trust = parse_trust_file(
        content, f"{path} in {commit[:12]}", read_key_file, protected=[used[0]]
    )
    if trust.policy is None:
        return trust
    protected = tuple(dict.fromkeys([*trust.policy.protected, *used]))
    return structs.replace(
        trust, policy=structs.replace(trust.policy, protected=protected, files=tuple(used))
    )
