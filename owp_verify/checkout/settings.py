"""The settings of a git checkout that make its files differ from what git stores."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Self

from msgspec import Struct

# Python, the Finder and Claude Code leave these unasked, and few repositories ignore them all.
_LITTER = b"__pycache__/\n.DS_Store\n**/.claude/settings.local.json\n"

type Config = Callable[[str], str | None]  # a setting's value, by its name in lower case


class Settings(Struct, frozen=True):
    """The defaults are those of a plain checkout on Linux."""

    normalizes: bool = False  # core.autocrlf treats any file that looks like text as text
    writes_crlf: bool = False  # in text files without an `eol` attribute
    has_modes: bool = True  # the executable bit on the disk counts
    has_links: bool = True
    has_lfs: bool = False
    users_attributes: bytes = b""  # weaker than the tree's own
    local_attributes: bytes = b""  # stronger than the tree's own

    @classmethod
    def read(cls, root: str, info_folder: Path, config: Config) -> Self:
        """Read them from git's configuration, and from the attribute files outside the tree."""
        autocrlf, eol = config("core.autocrlf"), (config("core.eol") or "native").lower()
        is_native_crlf = eol == "crlf" or (eol == "native" and os.name == "nt")
        files = (
            _users_file(root, config("core.attributesfile"), "attributes"),
            info_folder / "attributes",
        )
        users, local = (file.read_bytes() if file.is_file() else b"" for file in files)
        return cls(
            normalizes=is_on(autocrlf),
            writes_crlf=str(autocrlf).lower() != "input" if is_on(autocrlf) else is_native_crlf,
            has_modes=is_on(config("core.filemode"), default=True) and os.name != "nt",
            has_links=is_on(config("core.symlinks"), default=True),
            has_lfs=bool(config("filter.lfs.process") or config("filter.lfs.clean")),
            users_attributes=users,
            local_attributes=local,
        )


def outer_excludes(root: str, info_folder: Path, config: Config) -> bytes:
    """The ignore rules that stand outside the tree: ours, the user's, the repository's."""
    files = (_users_file(root, config("core.excludesfile"), "ignore"), info_folder / "exclude")
    return _LITTER + b"".join(file.read_bytes() + b"\n" for file in files if file.is_file())


def is_on(value: str | None, *, default: bool = False) -> bool:
    """Read a switch of git's configuration."""
    return default if value is None else value.lower() not in ("", "0", "false", "no", "off")


def _users_file(root: str, named: str | None, usual_name: str) -> Path:
    """The user's file of attributes or ignore rules: the one that is named, or the usual one."""
    if named:
        return Path(root, os.path.expanduser(named))
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(folder, "git", usual_name)
