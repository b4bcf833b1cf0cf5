"""Finding a job's workspace, also after the two folders were moved or copied.

The ledger remembers where both were. If the job folder is now elsewhere, the workspace may have
come along or stayed behind. Where that is unclear the user has to say, because checking and
closing the wrong workspace cannot be undone.
"""

import os
import sqlite3
from contextlib import closing

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from owp_verify.producer.job.store import Store, is_job, ledger_in

# Git's ignore rules from outside the tree, as they were at the start, so that no later rule hides
# a file. Only a job in a git repository has this setting.
EXCLUDES_SETTING = "excludes"
_WORKSPACE_SETTING = "workspace"
_FOLDER_SETTING = "job-folder"  # a ledger of format 1 lacks it
_WAY_ON = "name its workspace with `owp-bundle start --relocate FOLDER`"


def remember_location(store: Store, folder: PathName, workspace: PathName) -> None:
    """Note where the job folder and its workspace are now."""
    store.set(_FOLDER_SETTING, os.fsencode(os.path.realpath(folder)))
    store.set(_WORKSPACE_SETTING, os.fsencode(os.path.realpath(workspace)))


def is_location_current(store: Store, folder: PathName) -> bool:
    """Whether the job folder is where the ledger remembers it."""
    return _path(store, _FOLDER_SETTING) == os.path.realpath(folder)


def find_workspace(store: Store, folder: PathName) -> str | None:
    """Return the workspace's absolute path, or None if the job has none.

    Raises UsageError if it is missing, unclear, or belongs to the job that this one is a copy of.
    """
    if (old_workspace := _path(store, _WORKSPACE_SETTING)) is None:
        return None
    here = os.path.realpath(folder)
    old_folder = _path(store, _FOLDER_SETTING) or here
    found = [old_workspace] if os.path.isdir(old_workspace) else []
    if old_folder != here:
        if (along := _moved_along(store, old_workspace, old_folder, here)) and along not in found:
            found.append(along)
        if old_workspace in found and _is_same_job(store, old_folder):
            found.remove(old_workspace)
            if not found:
                raise UsageError(
                    f"the job {folder} is a copy of {old_folder}, which works in {old_workspace}; "
                    f"use the original, or for this copy {_WAY_ON}"
                )
    if not found:
        raise UsageError(
            f"the workspace of the job {folder} is no longer at {old_workspace}; "
            f"move it back, or {_WAY_ON}"
        )
    if len(found) > 1:
        raise UsageError(
            f"the job {folder} has moved, and may mean {' or '.join(found)}; {_WAY_ON}"
        )
    return found[0]


def is_same_kind(store: Store, workspace: PathName) -> bool:
    """Whether `workspace` is a folder, and is a git repository just if the job began in one."""
    was_git = store.setting(EXCLUDES_SETTING) is not None
    return os.path.isdir(workspace) and os.path.lexists(os.path.join(workspace, ".git")) == was_git


def _moved_along(store: Store, old_workspace: str, old_folder: str, folder: str) -> str | None:
    """The folder that lies from the job as the workspace used to, if it could be the workspace."""
    try:
        path = os.path.realpath(os.path.join(folder, os.path.relpath(old_workspace, old_folder)))
    except ValueError:  # they were on different Windows drives
        return None
    return path if is_same_kind(store, path) else None


def _is_same_job(store: Store, other_folder: str) -> bool:
    if not is_job(other_folder):
        return False
    try:
        other = Store(ledger_in(other_folder))
        with closing(other.sql):
            return other.setting("work-order") == store.setting("work-order")
    except sqlite3.Error, UsageError:
        return True  # it may be, so leave its workspace alone


def _path(store: Store, setting: str) -> str | None:
    value = store.setting(setting)
    return None if value is None else os.fsdecode(value)
