"""Choosing which of a workspace's ignored files a check is given.

They are no part of the candidate, so a check gets only what its toolchain needs: installed
dependencies, and what installing the project itself has built.
"""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from owp_verify.producer.workspace.snapshots import Workspace

_DEPENDENCY_FOLDERS = ("node_modules", ".yarn", ".pnp.*", ".pixi")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_BUILT_BY_INSTALLING = ("*.egg-info", "*.so", "*.pyd", "_version.py")


def ignored_for_check(workspace: Workspace, *, everything: bool) -> list[str]:
    """The top-most ignored paths that hold dependencies, or with `everything` all of them."""
    ignored = workspace.ignored()
    if everything:
        return ignored
    search = [Path(os.path.realpath(each)) for each in os.get_exec_path() if os.path.isabs(each)]
    installed = [
        path
        for path in ignored
        if _is_named(path, _DEPENDENCY_FOLDERS)
        or any(os.path.lexists(f"{workspace.root}/{path}/{mark}") for mark in _ENVIRONMENT_MARKS)
        or any(folder.is_relative_to(f"{workspace.root}/{path}") for folder in search)
    ]
    has_environment = installed or any((folder.parent / "pyvenv.cfg").exists() for folder in search)
    built = [path for path in ignored if has_environment and _is_named(path, _BUILT_BY_INSTALLING)]
    return list(dict.fromkeys(installed + built))


def _is_named(path: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(path.rpartition("/")[2], pattern) for pattern in patterns)
