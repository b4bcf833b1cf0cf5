"""Admission of a live call: resolve its paths, ask the job, and record the files that it reads.

SPEC.md 13 has the rules.
"""

import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from hashlib import file_digest
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.files import PathName, open_regular
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.signatures.signing import Signer
from bundle_format.values import current_time
from owp_verify.producer.clients import READ, WRITE
from owp_verify.producer.clients.tool_paths import ToolPaths
from owp_verify.producer.job import Answer, Job
from owp_verify.producer.job.private_keys import key_places
from owp_verify.producer.paths import logged_path, resolved_paths
from owp_verify.profiles.open.versions import V1
from owp_verify.replay.grants import Action, decide
from owp_verify.replay.roots import covers

_MOST_PATHS = 4096  # in one receipt

type Content = bytes | tuple[str, int]  # a document's bytes, or its digest and size
# Takes a resolved path and READ or WRITE. Returns the receipt's path, or None to leave it out.
type PathMapping = Callable[[str, str], str | None]


class Admitted(NamedTuple):
    """The answer to a call."""

    call: int  # the number of its receipt
    refusal: str | None  # None if the call may go ahead


class Reserved(NamedTuple):
    """A file or folder that is refused under any grant, because the recording depends on it."""

    path: PathName
    what: str
    may_read: bool = False
    may_search_above: bool = True  # whether a tool may read a folder that contains it


class _File(NamedTuple):
    """A file that is about to be read."""

    name: str  # its path in the receipt
    alias: str  # the path that it was asked for by, with links unresolved
    location: str
    digest: tuple[str, int] | None  # None if its bytes go into the bundle


class Admission:
    """Admits or denies the calls of one agent, and records them in a job.

    With `agent`, each request is signed with that key. `keys` is a key folder to keep the agent
    out of. `workspace` is where the agent works, if that is a copy of the job's workspace.
    """

    def __init__(
        self,
        job: Job,
        *,
        grant: str | None = None,
        agent: Signer | None = None,
        keys: PathName | None = None,
        workspace: PathName | None = None,
    ) -> None:
        self.job = job
        self.workspace = os.path.realpath(workspace or job.required_workspace())
        self.grant_id = job.acting_grant(grant, agent).id
        self.reserved = [Reserved(job.folder, "the job folder")]
        if keys is not None:
            self.reserved += [
                Reserved(place, "the key folder", may_search_above=False)
                for place in key_places(keys)
                if place == Path(keys) or place.is_symlink()
            ]
        self.map_path: PathMapping = lambda path, _direction: path
        self._agent = agent

    def admit(
        self,
        tool: str,
        arguments: object,
        named: ToolPaths,
        cwd: PathName,
        labels: Callable[[int], Sequence[str]] = lambda _call: (),
        *,
        paths_known: bool = True,
        subagent: str | None = None,
        programs: Sequence[str] = (),
    ) -> Admitted:
        """Record a call, and record each file that it is about to read as a document.

        `labels(call)` gives the labels to store with an allowed call. Files are hashed before the
        ledger is locked, so that a large one delays no other call.
        """
        paths = self.resolve(named, cwd)
        recorded, trespass = self._mapped(paths), self.trespass(paths)
        files = [] if trespass else list(self._files(named.reads, cwd, tool))
        with self.job.batch():
            answer = self.job.ask(
                tool,
                arguments,
                reads=recorded.reads,
                writes=recorded.writes,
                grant=self.grant_id,
                agent=self._agent,
                paths_known=paths_known or self.job.terms.version is V1,  # which cannot say so
                subagent=subagent,
                programs=programs,
            )
            if not answer:
                return Admitted(answer.sequence, refusal_text(answer))
            call = answer.sequence
            if refusal := trespass or self._use_files(files, call):
                self.job.record_outcome(call, "blocked", reason=refusal)
            else:
                for label in labels(call):
                    self.job.store.label(label, call)
            return Admitted(call, refusal)

    def admit_files(self, given: Sequence[str], cwd: PathName) -> str | None:
        """Record files that the client reads without a call. Return why one is refused, or None."""
        paths = self.resolve(ToolPaths(list(given), []), cwd)
        return self.trespass(paths) or self._use_files(list(self._files(given, cwd, None)), None)

    def would_refuse(self, tool: str, named: ToolPaths, cwd: PathName) -> str | None:
        """Return why the grant would refuse a call now, quotas aside, or None. Records nothing."""
        paths = self.resolve(named, cwd)
        return self.trespass(paths) or self._grant_refusal(tool, self._mapped(paths))

    def resolve(self, named: ToolPaths, cwd: PathName) -> ToolPaths:
        """Resolve the paths that a call names to every place that they can lead to."""
        if max(map(len, named)) > _MOST_PATHS:
            raise UsageError(f"a call may read or write at most {_MOST_PATHS} paths")
        reads, writes = (
            [path for given in paths for path in resolved_paths(given, cwd, self.workspace)]
            for paths in named
        )
        return ToolPaths(list(dict.fromkeys(reads)), list(dict.fromkeys(writes)))

    def trespass(self, paths: ToolPaths) -> str | None:
        """Return why resolved paths reach a reserved place, or None if they do not."""
        for place in self.reserved:
            checked = paths.writes if place.may_read else (*paths.writes, *paths.reads)
            # Some file systems ignore letter case.
            reserved = os.path.realpath(place.path).casefold() if checked else ""
            for path in checked:
                full = self.on_disk(path).casefold()
                if covers([reserved], full):
                    return f"{path} is part of {place.what}, which no grant opens"
                reaches_in = path in paths.writes or not place.may_search_above
                if reaches_in and not place.may_read and covers([full], reserved):
                    return f"{path} holds {place.what}; name a narrower path, or move that folder"
        return None

    def outer_write_roots(self) -> list[Path]:
        """Return the grant's write roots that lie outside the workspace, and exist."""
        roots = filter(os.path.isabs, self.job.grant(self.grant_id).write_roots)
        places = (Path(re.sub(r"^/~(?=/|\Z)", "~", root)).expanduser().resolve() for root in roots)
        # A root above the workspace would make its repository and the user's settings writable.
        return [p for p in places if p.exists() and not Path(self.workspace).is_relative_to(p)]

    def on_disk(self, path: str) -> str:
        """Return the absolute form of a resolved path."""
        return os.path.normpath(os.path.join(self.workspace, path))

    def use_document(
        self, name: str, content: Content, *, alias: str, path: str | None, call: int | None
    ) -> str | None:
        """Record a document. Return why it may not be used, or None.

        `alias` is the name that it was asked for by. Rules for that name apply too, so that
        replacing a pinned file with a link does not get around the pin.
        """
        names = [name, alias] if alias != name and self.job.terms.rules_for(alias) else [name]
        for each in names:
            answer = self.job.record_read(each, content, path=path, grant=self.grant_id, call=call)
            if not answer:
                return refusal_text(answer)
        return None

    def spelled(self, given: str, cwd: PathName) -> str:
        """Return a path in a receipt's form, without resolving its links."""
        return logged_path(os.path.expanduser(given), os.path.realpath(cwd), self.workspace)

    def _mapped(self, paths: ToolPaths) -> ToolPaths:
        reads, writes = (
            list(dict.fromkeys(filter(None, (self.map_path(path, direction) for path in each))))
            for each, direction in zip(paths, (READ, WRITE), strict=True)
        )
        return ToolPaths(reads, writes)

    def _grant_refusal(self, tool: str | None, paths: ToolPaths) -> str | None:
        with self.job.snapshot():
            grants = self.job.state.grants
            action = Action(
                actor=grants[self.grant_id].holder,
                grant=self.grant_id,
                tool=tool,
                reads=paths.reads,
                writes=paths.writes,
                until=current_time(),
            )
            ruling = decide(grants, action, 0)
        return ruling.reason if ruling.denial else None

    def _files(self, reads: Sequence[str], cwd: PathName, tool: str | None) -> Iterator[_File]:
        for given in reads:
            for path in resolved_paths(given, cwd, self.workspace):
                name, location = self.map_path(path, READ), self.on_disk(path)
                if name is None:
                    continue
                try:
                    file = _open_resolved(location)
                except PermissionError:
                    continue  # the tool cannot read it either
                if file is None:
                    continue
                with file:
                    size = os.fstat(file.fileno()).st_size
                    is_kept = self.job.order.record_content and size <= DEFAULT_LIMITS.part_bytes
                    # Do not hash a file for a call that the grant is about to deny.
                    is_denied = tool is not None and self._grant_refusal(
                        tool, ToolPaths([name], [])
                    )
                    digest = None if is_kept or is_denied else _digest(file)
                alias = self.map_path(self.spelled(given, cwd), READ) or name
                yield _File(name, alias, location, digest)

    def _use_files(self, files: Sequence[_File], call: int | None) -> str | None:
        for name, alias, location, digest in files:
            if (content := digest or self._content_of(location)) is None:
                continue
            if refusal := self.use_document(name, content, alias=alias, path=name, call=call):
                return refusal
        return None

    def _content_of(self, location: str) -> Content | None:
        if (file := _open_resolved(location)) is None:
            return None
        with file:
            is_small = os.fstat(file.fileno()).st_size <= DEFAULT_LIMITS.part_bytes
            return file.read() if is_small else _digest(file)


def refusal_text(answer: Answer) -> str:
    """Return the sentence that tells an agent why its call was denied."""
    text = f"denied in receipt {answer.sequence} ({answer.denial}): {answer.reason}"
    if answer.denial == "APPROVAL_DENIED":
        text += (
            f". Ask the user to run `owp-bundle approve {answer.sequence}` in another terminal. "
            "The call then goes ahead once, if you repeat it with exactly the same arguments"
        )
    return text


def _open_resolved(path: str) -> BufferedReader | None:
    """Open a regular file by its resolved path, unless a folder on the way is now a link.

    A confined agent could otherwise swap in a link, and have us read a file that it cannot.
    """
    if os.open not in os.supports_dir_fd:
        return open_regular(path)
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    with ExitStack() as stack:
        folder = None
        name = os.path.basename(path)
        try:
            for step in Path(path).parent.parts:
                folder = os.open(step, flags, dir_fd=folder)
                stack.callback(os.close, folder)
            if not stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
                return None
        except FileNotFoundError, NotADirectoryError:
            return None
        return open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb")


def _digest(file: BufferedReader) -> tuple[str, int]:
    return file_digest(file, "sha256").hexdigest(), file.tell()
