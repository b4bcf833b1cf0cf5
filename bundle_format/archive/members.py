"""Files inside an archive or folder: reading them within the limits, and checking their names."""

from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator
from hashlib import sha256
from itertools import pairwise

from msgspec import Struct

from bundle_format.errors import FormatError, shortened
from bundle_format.limits import CHUNK_BYTES, LABEL_LENGTH, Limits

_OS_METADATA_FILES = frozenset({".DS_Store", "Thumbs.db"})


class Member(Struct):
    """One file in an archive or folder. `chunks()` reads its content."""

    name: str
    size: int
    chunks: Callable[[], Iterator[bytes]]
    rereadable: bool = True  # otherwise `chunks` works once, and only until the next member
    sha256: str | None = None  # of the content, where that has been computed

    def read(self, limits: Limits) -> bytes:
        """Return the whole content, within the limit `part_bytes`."""
        limits.enforce("part_bytes", self.size, self.name)
        return b"".join(self.chunks())

    def digest(self) -> str:
        """Return the content's SHA-256 in hex. The first call reads the content."""
        if self.sha256 is None:
            hasher = sha256()
            for chunk in self.chunks():
                hasher.update(chunk)
            self.sha256 = hasher.hexdigest()
        return self.sha256


def in_memory(name: str, content: bytes) -> Member:
    """Return a member with this content."""
    return Member(name, len(content), lambda: iter((content,)))


def on_disk(name: str, path: str, size: int) -> Member:
    """Return a member that reads the file at `path` when its content is needed."""

    def chunks() -> Iterator[bytes]:
        with open(path, "rb", buffering=0) as file:
            yield from exactly(file.read, size, name)

    return Member(name, size, chunks)


def exactly(read: Callable[[int], bytes], size: int, where: str) -> Generator[bytes]:
    """Yield `size` bytes in chunks. Raises FormatError if the input ends before that."""
    while size:
        chunk = read(min(size, CHUNK_BYTES))
        if not chunk:
            raise FormatError("archive-truncated", where, "is cut short")
        size -= len(chunk)
        yield chunk


class Intake:
    """Counts what one input has used of its limits, and collects the faults in its containers."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.faults: list[FormatError] = []
        self._members = 0
        self._total_bytes = 0
        self._held_bytes = 0
        self._parsed_bytes = 0
        self._name_bytes = 0

    def count(self, where: str, size: int, members: int = 1) -> None:
        """Count members and their bytes against the limits `members` and `total_bytes`."""
        self._members += members
        self._total_bytes += size
        if self._members > self.limits.members or self._total_bytes > self.limits.total_bytes:
            self.limits.enforce("members", self._members, printable(where))
            self.limits.enforce("total_bytes", self._total_bytes, printable(where))

    def count_name(self, name: str) -> None:
        """Count a member's name against the limit `index_bytes`."""
        self._name_bytes += len(name)
        self.limits.enforce("index_bytes", self._name_bytes, "archive")

    def count_parsed(self, where: str, size: int) -> None:
        """Count content that will be held whole against `part_bytes` and `parsed_bytes`."""
        self._parsed_bytes += size
        self.limits.enforce("part_bytes", size, where)
        self.limits.enforce("parsed_bytes", self._parsed_bytes, where)

    def read(self, member: Member) -> bytes:
        """Return a member's whole content, counted as parsed."""
        self.count_parsed(member.name, member.size)
        return b"".join(member.chunks())

    def add_fault(self, code: str, where: str, problem: str) -> None:
        """Record a fault that does not stop the reading."""
        self.limits.enforce("faults", len(self.faults) + 1, "input")
        where, problem = shortened(where, LABEL_LENGTH), shortened(problem, LABEL_LENGTH)
        self.faults.append(FormatError(code, where, problem))

    def refuse(self, name: str, problem: str) -> None:
        """Record that a member is left out because readers could disagree about it."""
        self.add_fault("archive-ambiguous", printable(name), problem)

    def hold(self, member: Member) -> Member:
        """Return a member that can be read later, buffering its content if it comes from a stream.

        Past the limit `buffer_bytes` only the digest is kept, and reading raises FormatError.
        """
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
    """Checks the names in one container: each must occur once and stay inside the root."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._files: set[str] = set()
        self._folders: set[str] = set()
        self._litter: set[str] = set()

    def admit(self, written: str, *, is_folder: bool = False) -> str | None:
        """Return a file's normalised name, or None for a folder, litter or a refused name."""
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
        """Refuse names used for both a file and a folder, since extractors keep either one."""
        folders = (f"{name}/" for name in self._folders)
        for name in files_used_as_folders(sorted([*self._files, *self._litter, *folders])):
            self._intake.refuse(name, "is both a file and a folder")


def files_used_as_folders(sorted_paths: list[str]) -> Iterator[str]:
    """Yield each path that is also a folder of another path, such as `a` beside `a/b`.

    This searches the sorted list, since listing each path's folders takes quadratic time.
    """
    for path, following in pairwise(sorted_paths):
        if following.startswith(path):
            at = bisect_left(sorted_paths, folder := path + "/")
            if at < len(sorted_paths) and sorted_paths[at].startswith(folder):
                yield path


def is_litter(steps: list[str]) -> bool:
    """Whether a path, split at its slashes, is metadata that macOS or Windows adds to folders."""
    return steps[-1].startswith("._") or steps[-1] in _OS_METADATA_FILES or "__MACOSX" in steps


def printable(name: str) -> str:
    """Escape the surrogates that stand for a file name's undecodable bytes."""
    return name.encode(errors="backslashreplace").decode()
