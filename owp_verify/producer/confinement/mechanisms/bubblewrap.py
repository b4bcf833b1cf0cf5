"""bubblewrap, which gives a program its own view of the file system and of the processes."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from owp_verify.producer.confinement.mechanisms import landlock
from owp_verify.producer.confinement.mechanisms.access import Access, Restrictions

_BASE = (
    *("--die-with-parent", "--unshare-pid", "--unshare-ipc"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
_TMP = Path("/tmp")
_IN_TMP = re.compile(r"""(?<![\w.])/tmp/[^/:\s'"]+""")


def problem() -> str | None:
    """Return why bubblewrap cannot be used here, or None if it can."""
    return _try() if _program() else "bubblewrap is not installed"


def has_overlays() -> bool:
    """Return whether this bubblewrap and this kernel can mount an overlay."""
    return _try("--overlay-src", "/usr/bin", "--tmp-overlay", "/usr/bin") is None


def restrictions(access: Access, mentioned: Iterable[str]) -> Restrictions:
    """Enforce `access` with mounts.

    The program gets an empty /tmp. Entries of the real one stay readable if `access` or a text in
    `mentioned`, such as an argument or a variable, names them.
    """
    mounts = _mounts(access, mentioned)
    options = [*_BASE]
    if os.getuid() == 0:
        options += ["--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE"]
    for path in sorted(mounts):  # a folder sorts before what is in it
        options += [*mounts[path], str(path)]
    for path in mounts:
        if mounts[path] == ["--tmpfs"] and path != _TMP:
            options += ["--remount-ro", str(path)]
    found = landlock.isolation_only(access)
    found.wrapper = [str(_program()), *options, "--"]
    return found


def _mounts(access: Access, mentioned: Iterable[str]) -> dict[Path, list[str]]:
    """Return bubblewrap's option for each mount point, without its last argument."""
    listed = [*access.writable, *access.read_only, *access.writable_mounts]
    named = {name for text in (*mentioned, *map(str, listed)) for name in _IN_TMP.findall(text)}
    mounts = {_TMP: ["--tmpfs"]}
    mounts |= {Path(name): ["--ro-bind-try", name] for name in named if os.path.exists(name)}
    mounts |= {path: ["--bind", str(path)] for path in access.writable}
    mounts |= {path: ["--ro-bind", str(path)] for path in access.read_only if path.exists()}
    mounts |= {path: ["--overlay-src", str(path), "--tmp-overlay"] for path in access.overlays}
    mounts |= {path: ["--bind", str(shown)] for path, shown in access.writable_mounts.items()}
    mounts |= {path: ["--ro-bind", str(shown)] for path, shown in access.read_only_mounts.items()}
    replaced = {_TMP, *access.writable_mounts, *access.read_only_mounts}
    for path in sorted(access.hidden):
        nearest = next((each for each in (path, *path.parents) if each in mounts), None)
        if nearest not in replaced and os.path.exists(path):
            mounts[path] = ["--tmpfs"] if path.is_dir() else ["--ro-bind", os.devnull]
            replaced.add(path)
    return mounts


@cache
def _program() -> str | None:
    return shutil.which("bwrap")


@cache
def _try(*options: str) -> str | None:
    command = [str(_program()), *_BASE, *options, "/bin/sh", "-c", ":"]
    done = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True)
    said = " ".join(done.stderr.decode(errors="replace").split())
    return f"bubblewrap does not work here ({said})" if done.returncode else None
