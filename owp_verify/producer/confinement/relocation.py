"""Making a copy of a project refer to itself, for mechanisms that cannot mount it in its place.

Virtual environments and node_modules hold the project's absolute path: in editable installs, in
the first line of scripts, and in links. Left alone, a copy would run the original's code.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from owp_verify.producer.confinement.files import copy_paths, walk

_HOLDS_PATHS = re.compile(
    r"(^|/)(\.?bin/[^/]+|pyvenv\.cfg|site-packages/[^/]*(\.pth|\.egg-link|editable[^/]*\.py))$"
)
_LARGEST_SCRIPT = 1 << 20


class Relocation:
    """Replaces the paths of folders with the paths of their copies."""

    def __init__(self, moved: Mapping[Path, Path]) -> None:
        self._moved = {str(old): str(new) for old, new in moved.items()}
        choices = "|".join(map(re.escape, sorted(self._moved, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![\w.-])({choices})(?![\w.@+~-])")

    def text(self, text: str) -> str:
        """Return `text` with each moved folder's path replaced."""
        return self._pattern.sub(lambda found: self._moved[found[0]], text)

    def environment(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return the variables with their values changed, as PATH and PYTHONPATH need."""
        return {name: self.text(value) for name, value in environment.items()}

    def apply(self, root: Path, names: Iterable[str]) -> None:
        """Rewrite those of the named files that belong to installed packages and hold paths.

        The project's own files are never changed.
        """
        environments: dict[str, bool] = {}

        def is_installed(folder: str) -> bool:
            if folder not in environments:
                parent, _, last = folder.rpartition("/")
                environments[folder] = (
                    last == "node_modules"
                    or (root / folder / "pyvenv.cfg").exists()
                    or (bool(folder) and is_installed(parent))
                )
            return environments[folder]

        for name in names:
            if is_installed(name.rpartition("/")[0]):
                self._rewrite(f"{root}/{name}")

    def _rewrite(self, name: str) -> None:
        if os.path.islink(name):
            if (target := self.text(old := os.readlink(name))) != old:
                os.unlink(name)
                os.symlink(target, name)
        elif _HOLDS_PATHS.search(name) and (old := _script(Path(name))) != (new := self.text(old)):
            mode = os.stat(name).st_mode
            os.unlink(name)  # it may be read-only, or share its content with another file
            Path(name).write_bytes(os.fsencode(new))
            os.chmod(name, mode)


def relocate(
    workspace: Path, copy: Path, scratch: Path, environment: Mapping[str, str]
) -> dict[Path, Path]:
    """Make `copy` stand for `workspace`, and return each moved folder with its new place.

    A virtual environment on PATH that lies elsewhere is copied into `scratch` too, if the
    workspace is installed in it.
    """
    moved = {workspace: copy}
    for number, outside in enumerate(_environments_using(workspace, environment)):
        (parent := scratch / f"environment-{number}").mkdir()
        copy_paths([outside], outside.parent, parent)
        moved[outside] = parent / outside.name
    relocation = Relocation(moved)
    for folder in moved.values():
        relocation.apply(folder, [name for name, _ in walk(folder)])
    return moved


def _environments_using(workspace: Path, environment: Mapping[str, str]) -> Sequence[Path]:
    search = environment.get("PATH", "").split(os.pathsep)
    folders = {Path(each).parent for each in search if os.path.isabs(each)}
    return [
        folder
        for folder in sorted(folders)
        if os.path.exists(folder / "pyvenv.cfg")
        and not folder.is_relative_to(workspace)
        and any(
            _HOLDS_PATHS.search(str(file)) and str(workspace) in _script(file)
            for file in folder.glob("lib/*/site-packages/*")
        )
    ]


def _script(path: Path) -> str:
    """Return the text of a small text file, and nothing for any other entry."""
    if not path.is_file() or path.stat().st_size > _LARGEST_SCRIPT:
        return ""
    return "" if b"\0" in (content := path.read_bytes()) else os.fsdecode(content)
