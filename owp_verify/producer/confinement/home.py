"""A private home folder for a confined program, made of links to what is in the real one.

Tools find their settings through the links, and can create files beside them. Caches start
empty, so nothing that a confined program downloads or builds is run by an unconfined one later.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from owp_verify.producer.confinement.files import replace_file, walk
from owp_verify.producer.confinement.mechanisms.access import all_except, is_within

_CACHES = """
    .cache .npm .bun/install/cache .cargo/git .cargo/registry .gradle/caches .gradle/daemon
    .gradle/native .gradle/wrapper .ivy2 .local/share/pnpm/store .m2/repository .nuget/packages
    .yarn/berry go/pkg Library/Caches
""".split()  # noqa: SIM905
# Programs and data that are installed in the cache folder, and that tools do not fetch again.
_INSTALLED = "Cypress huggingface ms-playwright node puppeteer pypoetry/virtualenvs torch"
_CACHE_VARIABLES = """
    XDG_CACHE_HOME XDG_RUNTIME_DIR GOCACHE GOMODCACHE NPM_CONFIG_CACHE PIP_CACHE_DIR UV_CACHE_DIR
    YARN_CACHE_FOLDER
""".split()  # noqa: SIM905


class ClientState(NamedTuple):
    """What an agent's client keeps on disk. A relative path is relative to the workspace."""

    writable: Sequence[Path] = ()  # folders for its sessions and its login, such as ~/.claude
    settings: Sequence[Path] = ()  # files and folders that must stay as they are, or stay absent
    nests_sandbox: bool = False  # whether it runs its tools in a bubblewrap of its own


class PrivateHome:
    """The private home in `folder`, with stand-ins for the client's folders."""

    def __init__(self, folder: Path, client: ClientState | None = None) -> None:
        client = client or ClientState()
        self.folder, self._real = folder, Path.home()
        self._writable = list(client.writable)
        self._settings = [path for path in client.settings if path.is_absolute()]

    def create(self, hidden: Sequence[Path]) -> list[Path]:
        """Fill the folder, and return the real paths that have to be writable.

        Those are the folders within the client's, apart from its settings. The program gets
        copies of the settings files, so it may change them without any lasting effect.
        """
        self.folder.mkdir()
        for folder in self._writable:
            folder.mkdir(parents=True, exist_ok=True)
            self._stand_in(folder).mkdir(parents=True, exist_ok=True)
        caches = [self._real / name for name in _CACHES]
        kept_apart = [*caches, *self._writable, *self._settings]
        entries = [each for folder in self._writable for each in self._entries(folder)]
        installed = [self._real / ".cache" / name for name in _INSTALLED.split()]
        fixed = [path.resolve() for path in self._settings]
        for path in (*_around(self._real, kept_apart), *entries, *installed, *self._settings):
            if os.path.exists(path) and not is_within(path.resolve(), hidden):
                is_state = path in entries and not is_within(path.resolve(), fixed)
                self._add(path, is_state=is_state)
        real = [path.resolve() for path in entries if path.is_dir(follow_symlinks=False)]
        return [part for path in real for part in all_except(path, fixed)]

    def environment(self, outer: Mapping[str, str], temporary: Path) -> dict[str, str]:
        """Return `outer`, changed to lead to this home and to the private temporary folder."""
        moved = {str(path): str(self._stand_in(path)) for path in self._writable}
        kept = {
            name: moved.get(value.rstrip("/"), value)
            for name, value in outer.items()
            if name.upper() not in _CACHE_VARIABLES
        }
        temporaries = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temporary))
        return kept | temporaries | {"HOME": str(self.folder)}

    def save(self) -> None:
        """Copy to the client's real folders the files that it made or replaced in the stand-ins."""
        for folder in self._writable:
            stand_in = self._stand_in(folder)
            if stand_in.resolve() != stand_in or not stand_in.is_dir():
                continue  # the program put a link there, which must not be followed
            for name, entry in walk(stand_in):
                path = folder / name
                if not entry.is_file(follow_symlinks=False) or _is_database(path):
                    continue
                if is_within(path, self._settings) or path.is_symlink() or path.is_dir():
                    continue
                # Another session may have renewed the login meanwhile, so the newer file wins.
                if not path.exists() or entry.stat().st_mtime_ns > path.stat().st_mtime_ns:
                    with suppress(NotADirectoryError):
                        replace_file(Path(entry.path), folder, name)

    def _entries(self, folder: Path) -> list[Path]:
        return [path for path in _around(folder, self._settings) if not _is_database(path)]

    def _stand_in(self, path: Path) -> Path:
        if path.is_relative_to(self._real):
            return self.folder / path.relative_to(self._real)
        return self.folder / ".elsewhere" / path.relative_to(path.anchor)

    def _add(self, path: Path, *, is_state: bool) -> None:
        link = self._stand_in(path)
        if os.path.lexists(link) or not link.parent.resolve().is_relative_to(self.folder):
            return
        link.parent.mkdir(parents=True, exist_ok=True)
        if path in self._settings and path.is_file():
            path.copy(link, preserve_metadata=True)
        elif is_state and path.is_file(follow_symlinks=False):
            # A client would resolve a symbolic link, and fail to put its lock file beside the
            # target. Through a hard link, a renewed login still reaches other sessions at once.
            try:
                link.hardlink_to(path)
            except OSError:
                path.copy(link, preserve_metadata=True)
        else:
            link.symlink_to(path)


def _around(folder: Path, excluded: Iterable[Path]) -> list[Path]:
    """Return the entries of `folder`, and of each folder on the way to an excluded path."""
    inside = {path for path in excluded if path.is_relative_to(folder)}
    on_the_way = {parent for path in inside for parent in path.parents}
    found: list[Path] = []
    for parent in {folder} | {each for each in on_the_way if each.is_relative_to(folder)}:
        if parent == folder or not is_within(parent, inside - {folder}):
            with suppress(OSError):
                found += set(parent.iterdir()) - inside - on_the_way
    return found


def _is_database(path: Path) -> bool:
    """SQLite writes its journal beside the real file, which is not allowed. Each stays private."""
    return ".sqlite" in path.name
