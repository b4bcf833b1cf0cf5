"""Converting a path, as a tool was given it, to the form that receipts have.

That form is relative inside the workspace, `.` for its root, and absolute outside it.
"""

import ntpath
import os
import posixpath
import re

from bundle_format.errors import UsageError, shortened
from bundle_format.files import PathName

_PATH_CHARACTERS = 4096  # the most that a receipt holds
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_GIT_BASH_DRIVE = re.compile(r"/([A-Za-z])(?:/|\Z)")
# Stands in for a folder that a log does not name. No path holds a NUL.
_UNNAMED = "/\0"


def resolved_path(given: str, cwd: PathName, workspace: PathName) -> str:
    """Return where `given` leads on this machine, through `~`, `..` and links, even dangling."""
    return _real(os.path.join(cwd, _expanded(given)), workspace)


def resolved_paths(given: str, cwd: PathName, workspace: PathName) -> list[str]:
    """Return every place that a tool could take `given` for. The first is `resolved_path`.

    Tools differ: some drop `link/..` before they open a path, and some do not expand `~`.
    """
    spellings = [os.path.join(cwd, _expanded(given))]
    if given.startswith("~") and os.path.lexists(os.path.join(cwd, given.split("/")[0])):
        spellings.append(os.path.join(cwd, given))
    spellings += [os.path.normpath(spelling) for spelling in spellings]
    return list(dict.fromkeys(_real(spelling, workspace) for spelling in dict.fromkeys(spellings)))


def logged_path(given: str, cwd: str | None, workspace: str | None) -> str:
    """Convert a path from another machine's log, by its spelling alone.

    `cwd` and `workspace` are that machine's, and each defaults to the other. Outside the
    workspace, `C:\\a` becomes `/C:/a`, and `~/a` becomes `/~/a` since the home is not known.
    """
    given = given.replace("\0", "\\0")
    workspace = workspace or cwd or _UNNAMED
    is_windows = any(_WINDOWS_ROOT.match(path) for path in (workspace, cwd or "", given))
    flavour = ntpath if is_windows else posixpath
    spell = _windows_spelling if is_windows else _posix_spelling
    root = flavour.join(_UNNAMED, spell(workspace))
    full = flavour.join(root, spell(cwd or ""), spell(given))
    steps, root_steps = (_steps(flavour.normpath(path), is_windows) for path in (full, root))
    fold = str.lower if is_windows else str
    if list(map(fold, steps[: len(root_steps)])) == list(map(fold, root_steps)):
        return "/".join(steps[len(root_steps) :]) or "."
    return "/" + "/".join(step for step in steps if step != _UNNAMED[1:])


def _expanded(given: str) -> str:
    if len(given) > _PATH_CHARACTERS:
        raise UsageError(
            f"the path {shortened(given, 200)!r} has over {_PATH_CHARACTERS} characters"
        )
    if "\0" in given:
        raise UsageError(f"the path {shortened(given, 200)!r} holds a NUL")
    return os.path.expanduser(given)


def _real(path: str, workspace: PathName) -> str:
    try:
        real, root = os.path.realpath(path), os.path.realpath(workspace)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the path {shortened(path, 200)!r} cannot be resolved: {error}") from None
    return logged_path(real, None, root)


def _posix_spelling(path: str) -> str:
    return f"/{path}" if path == "~" or path.startswith("~/") else path


def _windows_spelling(path: str) -> str:
    if drive := _GIT_BASH_DRIVE.match(path):
        return f"{drive[1]}:/{path[drive.end() :]}"
    path = path.replace("\\", "/")
    if path[:8].upper() == "//?/UNC/":
        return f"//{path[8:]}"
    return _posix_spelling(path.removeprefix("//?/"))


def _steps(normal: str, is_windows: bool) -> list[str]:
    if is_windows:
        normal = re.sub("^([A-Za-z]):", lambda drive: f"{drive[1].upper()}:/", normal)
        normal = normal.replace("\\", "/")
    return [step for step in normal.split("/") if step not in ("", ".", "..")]
