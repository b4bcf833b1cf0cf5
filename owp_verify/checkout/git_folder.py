"""A checkout's settings and untracked files, read without starting git."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dulwich.repo import Repo

from bundle_format.errors import UsageError
from owp_verify.checkout.patterns import IgnoreRules
from owp_verify.checkout.settings import Settings, is_on, outer_excludes
from owp_verify.checkout.walker import every_path


class GitFolder(NamedTuple):
    """What a checkout's `.git` says, apart from its index."""

    settings: Settings
    is_sparse: bool
    untracked: list[str]  # and not ignored; a nested repository ends in a slash


def read_git_folder(root: str, tracked: Collection[str]) -> GitFolder:
    """Read the configuration and ignore rules of the checkout at `root`."""
    try:
        with Repo(root) as repository:
            stack, info = repository.get_config_stack(), Path(repository.commondir(), "info")
    except Exception as error:  # dulwich has no common base for its errors
        raise UsageError(f"cannot read the git configuration of {root}: {error}") from None

    def config(name: str) -> str | None:
        *section, key = name.split(".")
        with suppress(KeyError):
            return os.fsdecode(stack.get(tuple(section), key))
        return None

    def read(path: str) -> bytes:
        file = Path(root, path)
        return file.read_bytes() if file.is_file(follow_symlinks=False) else b""

    return GitFolder(
        Settings.read(root, info, config),
        is_on(config("core.sparsecheckout")),
        _untracked(root, tracked, IgnoreRules(read, outer_excludes(root, info, config))),
    )


def _untracked(root: str, tracked: Collection[str], rules: IgnoreRules) -> list[str]:
    with_files, unentered = {path.rpartition("/")[0] for path in tracked}, []

    def enters(folder: str) -> bool:
        if folder.rpartition("/")[2] == ".git" or folder in tracked:
            return False
        if folder not in with_files and rules.is_ignored(folder, is_folder=True):
            return False
        is_nested = folder not in with_files and os.path.lexists(f"{root}/{folder}/.git")
        if is_nested or not os.access(f"{root}/{folder}", os.R_OK):
            unentered.append(f"{folder}/")
            return False
        return True

    paths = (path for path in every_path(root, enters) if path not in tracked and path != ".git")
    return [path for path in paths if not rules.is_ignored(path)] + unentered
