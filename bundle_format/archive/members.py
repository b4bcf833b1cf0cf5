"""A file inside an archive or folder, and the rules that every container's names obey."""

from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator
from hashlib import sha256
from itertools import pairwise

from msgspec import Struct

from bundle_format.errors import FormatError
from bundle_format.limits import CHUNK_BYTES, LABEL_LENGTH, Limits

_LITTER_FILES = frozenset({".DS_Store", "Thumbs.db"})


class Member(Struct):
    name: str
    size: int
    chunks: Callable[[], Iterator[bytes]]
    rereadable: bool = True  # otherwise `chunks` works once, and only until the next member
    sha256: str | None = None  # of the content, where that has been computed

    def read(self, limits: Limits) -> bytes:
        limits.enforce("part_bytes", self.size, self.name)
        return b"".join(self.chunks())

    def digest(self) -> str:
        if self.sha256 is None:
            hasher = sha256()
            for chunk in self.chunks():
                hasher.update(chunk)
            self.sha256 = hasher.hexdigest()
        return self.sha256


def in_memory(name: str, content: bytes) -> Member:
    return Member(name, len(content), lambda: iter((content,)))


def on_disk(name: str, path: str, size: int) -> Member:
    def chunks() -> Iterator[bytes]:
        with open(path, "rb", buffering=0) as file:
            yield from exactly(file.read, size, name)

    return Member(name, size, chunks)


def exactly(read: Callable[[int], bytes], size: int, where: str) -> Generator[bytes]:
    while size:
        chunk = read(min(size, CHUNK_BYTES))
        if not chunk:
            raise FormatError("archive-truncated", where, "is cut short")
        size -= len(chunk)
        yield chunk


class Intake:
    """One input's budget, and the faults found in its containers so far."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.faults: list[FormatError] = []
        self._members = 0
        self._total_bytes = 0
        self._held_bytes = 0
        self._parsed_bytes = 0
        self._name_bytes = 0

    def count(self, where: str, size: int, members: int = 1) -> None:
        self._members += members
        self._total_bytes += size
        if self._members > self.limits.members or self._total_bytes > self.limits.total_bytes:
            self.limits.enforce("members", self._members, printable(where))
            self.limits.enforce("total_bytes", self._total_bytes, printable(where))

    def count_name(self, name: str) -> None:
        self._name_bytes += len(name)
        self.limits.enforce("index_bytes", self._name_bytes, "archive")

    def count_parsed(self, where: str, size: int) -> None:
        self._parsed_bytes += size
        self.limits.enforce("part_bytes", size, where)
        self.limits.enforce("parsed_bytes", self._parsed_bytes, where)

    def read(self, member: Member) -> bytes:
        self.count_parsed(member.name, member.size)
        return b"".join(member.chunks())

    def add_fault(self, code: str, where: str, problem: str) -> None:
        self.limits.enforce("faults", len(self.faults) + 1, "input")
        self.faults.append(FormatError(code, where[:LABEL_LENGTH], problem[:LABEL_LENGTH]))

    def refuse(self, name: str, problem: str) -> None:
        self.add_fault("archive-ambiguous", printable(name), problem)

    def hold(self, member: Member) -> Member:
        """Make a member readable later. Past the buffer's limit only its digest survives."""
        if member.rereadable:
            return member
        if self._held_bytes + member.size <= self.limits.buffer_bytes:
            self._held_bytes += member.size
            return in_memory(member.name, b"".join(member.chunks()))

        def dropped() -> Iterator[bytes]:
            limit = f"buffer_bytes={self.limits.buffer_bytes}"
            problem = f"came out of order in a stream, past the limit {limit}; unpack it first"
            raise FormatError("limit-exceeded", member.name, problem)

        return Member(member.name, member.size, dropped, sha256=member.digest())


class Names:
    """Admits the names of one container: each once, inside the root, and none of them litter."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._files: set[str] = set()
        self._folders: set[str] = set()
        self._litter: set[str] = set()

    def admit(self, written: str, *, is_folder: bool = False) -> str | None:
        """The normal form of a file's name, or None where the member is to be passed over."""
        self._intake.count_name(written)
        steps = [step for step in written.split("/") if step not in ("", ".")]
        name = "/".join(steps)
        if written.startswith("/") or ".." in steps or "\\" in name or "\0" in name:
            self._intake.refuse(written, "has a path that can leave the root")
        elif name != printable(name) or not (name or is_folder):
            self._intake.refuse(written, "has a name that is empty or not UTF-8")
        elif written.endswith("/.") and not is_folder:
            self._intake.refuse(written, "is a file with the name of a folder")
        elif name in self._files or (name in self._folders and not is_folder):
            self._intake.refuse(name, "occurs twice")
        elif is_folder:
            self._folders.add(name)
        elif is_litter(steps):
            self._litter.add(name)
        else:
            self._files.add(name)
            return name
        return None

    def finish(self) -> None:
        """Of `a` and `a/b`, an extractor keeps whichever it likes."""
        folders = (f"{name}/" for name in self._folders)
        for name in files_used_as_folders(sorted([*self._files, *self._litter, *folders])):
            self._intake.refuse(name, "is both a file and a folder")


def files_used_as_folders(sorted_paths: list[str]) -> Iterator[str]:
    """Listing each path's folders would cost the square of its length."""
    for path, following in pairwise(sorted_paths):
        if following.startswith(path):
            at = bisect_left(sorted_paths, folder := path + "/")
            if at < len(sorted_paths) and sorted_paths[at].startswith(folder):
                yield path


def is_litter(steps: list[str]) -> bool:
    return steps[-1].startswith("._") or steps[-1] in _LITTER_FILES or "__MACOSX" in steps


def printable(name: str) -> str:
    """A file name without the surrogates that stand for undecodable bytes."""
    return name.encode(errors="backslashreplace").decode()
