"""Opening any supported input as a bundle.

OpenWorkProof and Readproof inputs are converted in memory to the bundle that `pack` would write, so
all later steps know only bundles.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO

from bundle_format.archive import containers
from bundle_format.archive.containers import Stream
from bundle_format.archive.members import Intake, Member, in_memory, is_litter
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, UsageError
from bundle_format.limits import DEFAULT_LIMITS, Limits
from bundle_format.manifest import BLOB_FOLDER, FORMAT_MARK, MANIFEST_NAME, parse_manifest
from owp_verify.sources import json_file, package_layers
lazy from owp_verify.sources import package
lazy from owp_verify.sources.ledger import read_archived_ledger, read_ledger

BUNDLE_SUFFIXES = (".owp.tar", ".owp.tar.gz", ".owp.tar.xz", ".owp.tar.bz2", ".owp.tar.zst")
_SQLITE_MAGIC = b"SQLite format 3\0"
_LEDGER_NAME = re.compile(r"(?!\._).*\.(?:sqlite3?|db)", re.IGNORECASE)
_MOST_TOP_FOLDERS = 256
_MANIFEST = re.compile(rf"([^/]+/)?{re.escape(MANIFEST_NAME)}")


@contextmanager
def open_bundle(
    source: str | os.PathLike[str] | IO[bytes],
    limits: Limits = DEFAULT_LIMITS,
    evidence_root: str | None = None,
) -> Iterator[Bundle]:
    """Open a path or a binary stream as a bundle, whichever supported form it has.

    `evidence_root` is a ledger's evidence folder, if that is not beside it. Raises FormatError for
    input that is not evidence, and UsageError for a path that cannot be opened.
    """
    intake = Intake(limits)
    with ExitStack() as files:
        try:
            if not isinstance(source, str | os.PathLike):
                bundle = _from_stream(Stream.of_file(source), intake, 0)
            elif ledger := ledger_at(os.fspath(source)):
                bundle = read_ledger(ledger, evidence_root, intake)
            elif os.path.isdir(source):
                bundle = _from_members(
                    containers.folder_members(os.fspath(source), intake), intake, 0
                )
            else:
                bundle = _from_stream(
                    Stream.of_file(files.enter_context(open(source, "rb"))), intake, 0
                )
        except OSError as error:
            raise _unreadable(error) from None
        yield bundle


def is_one_input(folder: str) -> bool:
    """Whether a folder is itself a bundle, ledger or package, rather than a folder of many."""
    try:
        names = [name for name in os.listdir(folder) if not is_litter([name])]
        top = os.path.join(folder, names[0]) if len(names) == 1 else ""
        if os.path.isdir(top) and not os.path.islink(top):
            folder = top

        def exists(name: str) -> bool:
            return os.path.lexists(os.path.join(folder, name))

        if exists(MANIFEST_NAME) or exists(BLOB_FOLDER) or package_layers.layer_of(exists):
            return True
        return len(_ledgers_in(folder)) == 1
    except OSError:
        return False


def _unreadable(error: OSError) -> UsageError:
    return UsageError(f"cannot read {error.filename or 'the input'}: {error.strerror}")


def ledger_at(path: str) -> str | None:
    """Return the SQLite ledger that a path is or holds, or None. A package's is not returned."""
    if not os.path.isdir(path):
        return path if _is_sqlite(path) else None

    def exists(name: str) -> bool:
        return os.path.lexists(os.path.join(path, name))

    if exists(MANIFEST_NAME) or package_layers.has_manifest(exists):
        return None
    ledgers = _ledgers_in(path)
    if len(ledgers) > 1:
        raise _several_ledgers()
    return ledgers[0] if ledgers else None


def _ledgers_in(folder: str) -> list[str]:
    names = filter(_LEDGER_NAME.fullmatch, sorted(os.listdir(folder)))
    paths = (os.path.join(folder, name) for name in names)
    return [path for path in paths if not os.path.islink(path) and _is_sqlite(path)]


def _is_sqlite(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb", buffering=0) as file:
        return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC


def _from_stream(stream: Stream, intake: Intake, depth: int) -> Bundle:
    """Recognise a stream by its first bytes. `depth` counts the layers unwrapped so far."""
    intake.limits.enforce("wrappers", depth, "input")
    if (members := containers.archive_members(stream, intake)) is not None:
        return _from_members(members, intake, depth)
    if inner := containers.decompressed(stream, intake.limits):
        return _from_stream(inner, intake, depth + 1)
    if json_file.looks_like_json(stream.head):
        return json_file.read(stream.read_all(intake, "part_bytes"), intake)
    if stream.head.startswith(_SQLITE_MAGIC):
        problem = "is a SQLite ledger inside a stream; give the path of the file or its folder"
    elif not stream.head.strip(b"\0"):
        problem = "is empty"
    else:
        problem = "is no bundle, evidence file or ledger"
    raise FormatError("not-a-bundle", "input", problem)


def _from_members(members: Iterable[Member], intake: Intake, depth: int) -> Bundle:
    """Look for a bundle's manifest among the members. Without one, try the other formats."""
    remaining = iter(members)
    passed: list[Member] = []
    for member in remaining:
        if match := _MANIFEST.fullmatch(member.name):
            raw = intake.read(member)
            if FORMAT_MARK in raw:
                manifest = parse_manifest(raw, intake.limits)
                return Bundle(manifest, chain(passed, remaining), intake, match[1] or "")
            member = in_memory(member.name, raw)
        passed.append(intake.hold(member))
    return _from_files({member.name: member for member in passed}, intake, depth)


def _from_files(files: dict[str, Member], intake: Intake, depth: int) -> Bundle:
    """Open files that have no bundle manifest: a package, a ledger, or one wrapped file."""
    if foreign := _from_foreign_files(_without_top_folder(files), intake):
        return foreign
    if any(BLOB_FOLDER in name for name in files):
        if any(map(_MANIFEST.fullmatch, files)):
            raise FormatError("manifest-invalid", MANIFEST_NAME, "is not a bundle's manifest")
        raise FormatError("part-missing", MANIFEST_NAME, "is not beside the bundle's parts")
    if len(files) == 1:
        return _from_stream(Stream.of_member(*files.values()), intake, depth + 1)
    if intake.faults:
        raise intake.faults[0]
    problem = "holds files, but no bundle" if files else "holds no file"
    raise FormatError("not-a-bundle", "input", problem)


def _without_top_folder(files: dict[str, Member]) -> dict[str, Member]:
    """Remove the folders that all names start with, which an archiver may have added."""
    top = ""

    def exists(name: str) -> bool:
        return top + name in files

    first, last = min(files, default=""), max(files, default="")
    for step in first.split("/", _MOST_TOP_FOLDERS)[:-1]:
        if package_layers.layer_of(exists) or not last.startswith(f"{top}{step}/"):
            break
        top += f"{step}/"
    return {name.removeprefix(top): file for name, file in files.items()} if top else files


def _from_foreign_files(files: dict[str, Member], intake: Intake) -> Bundle | None:
    """Return the bundle for an OpenWorkProof package or ledger, or None if these are neither."""
    layer = package_layers.layer_of(files.__contains__)
    manifest = files.get(MANIFEST_NAME)
    if not layer and manifest and package_layers.DELIVERY_MARK in intake.read(manifest):
        layer = package_layers.DELIVERY
    ledgers = [
        name
        for name, file in files.items()
        if "/" not in name
        and _LEDGER_NAME.fullmatch(name)
        and Stream.of_member(file).head.startswith(_SQLITE_MAGIC)
    ]
    if layer and (layer.manifest in files or not ledgers):
        return package.read(files, layer, intake)
    if len(ledgers) > 1:
        raise _several_ledgers()
    if ledgers and any(name.endswith(BUNDLE_SUFFIXES) for name in files):
        problem = "holds a ledger and a bundle; unpack it, so that each is judged"
        raise FormatError("not-a-bundle", "input", problem)
    if ledgers:
        return read_archived_ledger(files, ledgers[0], intake)
    return None


def _several_ledgers() -> FormatError:
    return FormatError("not-a-bundle", "folder", "holds several ledgers; name one of them")
