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
    return read_trust_at(clone, commit, path, [])


def read_trust_at(clone: Clone, commit: str, path: str, used: list[str]) -> Trust | None:
    """As `trust_at`. It adds each path that it looks at to `used`, also if it then raises."""
    tree = clone.tree_of(commit)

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


def limited_to(trust: Trust, pinned: Trust) -> Trust:
    """A repository's trust, in which a key counts only as far as the auditor's file agrees.

    The auditor's revocations and leavers apply too, and only the auditor's timestamp authorities.
    """
    keys = [key for key in trust.keys if key.role is None or key.revoked_at]
    keys += [structs.replace(key, role=None) for key in pinned.keys if key.revoked_at]
    keys += [
        structs.replace(
            key,
            valid_from=max(filter(None, (key.valid_from, own.valid_from)), default=None),
            valid_until=min(filter(None, (key.valid_until, own.valid_until)), default=None),
            left=own.left or key.left,
        )
        for key in trust.keys
        for own in pinned.entries_by_id.get(key.key_id, ())
        if key.role and own.role == key.role
    ]
    return structs.replace(trust, keys=tuple(keys), authorities=pinned.authorities).as_of(trust.at)
