"""What every attachment does before a tool runs: resolve its paths, ask the job, note its reads."""

import os
import stat
from collections.abc import Sequence
from hashlib import file_digest
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.signatures.signing import Signer
from bundle_format.values import current_time
from owp_verify.producer.job import Answer, Job
from owp_verify.producer.job.private_keys import key_places
from owp_verify.producer.live.tool_paths import ToolPaths
from owp_verify.producer.paths import StrPath, logged_path, resolved_paths
from owp_verify.replay.grants import Action, covers, decide

_MOST_PATHS = 4096  # that a receipt holds


class Admission(NamedTuple):
    call: int  # its receipt
    refusal: str | None  # None if the call may go ahead


class Reserved(NamedTuple):
    """A place that no grant opens, because the recording depends on it."""

    path: StrPath
    what: str
    may_read: bool = False
    may_search_above: bool = True  # whether a tool may read a folder that holds it


class Gate:
    """One agent's way into a job. With `agent`, its requests are signed."""

    def __init__(
        self,
        job: Job,
        *,
        grant: str | None = None,
        agent: Signer | None = None,
        keys: StrPath | None = None,
    ) -> None:
        self.job = job
        self.workspace = os.path.realpath(job.required_workspace())
        self.grant_id = job.acting_grant(grant, agent).id
        self.reserved = [Reserved(job.folder, "the job folder")]
        if keys is not None:
            self.reserved += [
                Reserved(place, "the key folder", may_search_above=False)
                for place in key_places(keys)
                if place == Path(keys) or place.is_symlink()
            ]
        self._agent = agent

    def admit(
        self, tool: str, arguments: object, named: ToolPaths, cwd: StrPath, label: str | None = None
    ) -> Admission:
        """Record a call, and each file that it is about to read as a document."""
        paths = self.resolve(named, cwd)
        with self.job.batch():
            answer = self.job.ask(
                tool,
                arguments,
                reads=paths.reads,
                writes=paths.writes,
                grant=self.grant_id,
                agent=self._agent,
                label=label,
            )
            if not answer:
                return Admission(answer.sequence, refusal_text(answer))
            call = answer.sequence
            refusal = self.trespass(paths) or self._use_files(named.reads, cwd, call)
            if refusal:
                self.job.record_outcome(call, "blocked", reason=refusal)
            return Admission(call, refusal)

    def still_admits(self, tool: str, named: ToolPaths, cwd: StrPath) -> bool:
        """Whether a call that was admitted, and paid for, may go on now."""
        paths, state = self.resolve(named, cwd), self.job.state
        action = Action(
            actor=state.grants[self.grant_id].holder,
            grant=self.grant_id,
            tool=tool,
            reads=paths.reads,
            writes=paths.writes,
            until=current_time(),
        )
        return not (state.closing or self.trespass(paths) or decide(state.grants, action, 0).denial)

    def resolve(self, named: ToolPaths, cwd: StrPath) -> ToolPaths:
        if max(map(len, named)) > _MOST_PATHS:
            raise UsageError(f"a call may read or write at most {_MOST_PATHS} paths")
        reads, writes = (
            [path for given in paths for path in resolved_paths(given, cwd, self.workspace)]
            for paths in named
        )
        return ToolPaths(list(dict.fromkeys(reads)), list(dict.fromkeys(writes)))

    def trespass(self, paths: ToolPaths) -> str | None:
        """Why resolved paths are refused whatever the grant says, if they are."""
        for place in self.reserved:
            # Some file systems take any letter case for the same name.
            reserved = os.path.realpath(place.path).casefold()
            for path in paths.writes if place.may_read else (*paths.writes, *paths.reads):
                full = self.on_disk(path).casefold()
                if covers([reserved], full):
                    return f"{path} is part of {place.what}, which no grant opens"
                reaches_in = path in paths.writes or not place.may_search_above
                if reaches_in and not place.may_read and covers([full], reserved):
                    return f"{path} holds {place.what}; name a narrower path, or move that folder"
        return None

    def on_disk(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.workspace, path))

    def use_document(
        self,
        name: str,
        content: bytes | tuple[str, int],
        *,
        alias: str,
        path: str | None,
        call: int | None,
    ) -> str | None:
        """Record a document, and say why it may not be used, if so.

        `alias` is the name that it was asked for by. Rules on that name hold too, so that
        putting a link in a pinned file's place gains nothing.
        """
        names = [name, alias] if alias != name and self.job.terms.rules_for(alias) else [name]
        for each in names:
            answer = self.job.record_read(each, content, path=path, grant=self.grant_id, call=call)
            if not answer:
                return refusal_text(answer)
        return None

    def spelled(self, given: str, cwd: StrPath) -> str:
        """A path in a receipt's form, with its links left as they are."""
        return logged_path(os.path.expanduser(given), os.path.realpath(cwd), self.workspace)

    def _use_files(self, reads: Sequence[str], cwd: StrPath, call: int) -> str | None:
        for given in reads:
            for path in resolved_paths(given, cwd, self.workspace):
                if (content := self._content_of(path)) is None:
                    continue
                alias = self.spelled(given, cwd)
                if refusal := self.use_document(path, content, alias=alias, path=path, call=call):
                    return refusal
        return None

    def _content_of(self, path: str) -> bytes | tuple[str, int] | None:
        if (file := open_regular(self.on_disk(path))) is None:
            return None
        with file:
            size = os.fstat(file.fileno()).st_size
            if self.job.order.record_content and size <= DEFAULT_LIMITS.part_bytes:
                return file.read()
            return file_digest(file, "sha256").hexdigest(), file.tell()


def refusal_text(answer: Answer) -> str:
    text = f"denied in receipt {answer.sequence} ({answer.denial}): {answer.reason}"
    if answer.denial == "APPROVAL_DENIED":
        text += f". After `owp-bundle approve {answer.sequence}`, the same call goes ahead once"
    return text


def open_regular(path: StrPath) -> BufferedReader | None:
    """None for what is absent or no regular file. A link is not followed, nor a pipe waited on."""
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return None
    except FileNotFoundError, NotADirectoryError:
        return None
    flags = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    return open(path, "rb", opener=lambda name, usual: os.open(name, usual | flags))
