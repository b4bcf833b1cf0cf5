"""Writes out evidence and what the agent read, byte for byte and under readable names."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from bundle_format.archive.members import Intake, on_disk
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, shortened
from bundle_format.wire.readproof import STATEMENT_ROLE
from owp_verify.disputes.records import OWP_HISTORY, Dialect, dialect_of, rounds_of
from owp_verify.inspection.embedded import embedded_documents
from owp_verify.inspection.entries import entries, own_results
from owp_verify.inspection.target_folder import TargetFolder

_RECORD_ROLES = {"work-order", "grants", "receipts", "reports", "result", "decision", "withdrawal"}
_FOLDER_OF_ROLE = {"file": "changed/", "tree": "trees/", "change": "trees/", "commit": "trees/"}
Names = dict[str, dict[str, None]]  # for each digest, the names that it is to get, in order


class Extracted(NamedTuple):
    """A file that was written, or the fault that prevented it."""

    name: str  # inside the target folder, once written
    fault: FormatError | None = None


def extract(bundle: Bundle, target: Path) -> Iterator[Extracted]:
    """Write a bundle's files into the new or empty folder `target`, and yield each result.

    A file is kept only if it has the digest that its receipt, or else the manifest, states.
    """
    folder, budget = TargetFolder(target), Intake(bundle.limits)
    dialect = dialect_of(bundle)
    bundle.skim(_RECORD_ROLES - {"receipts", "result"} if dialect else ())
    names = _cited_names(bundle, dialect) if dialect else {}
    cited = set(names)
    parts = [p for p in bundle.manifest.parts if not (dialect and p.role in _RECORD_ROLES)]
    for part in parts:
        if not (dialect and part.role == "evidence"):
            name = _FOLDER_OF_ROLE.get(part.role, "") + part.name
            names.setdefault(part.sha256, {})[name] = None
        elif part.sha256 not in cited:
            names.setdefault(part.sha256, {})[f"uncited/{part.name}"] = None
    for part in {part.sha256: part for part in parts}.values():
        wanted = list(names.pop(part.sha256))
        budget.count("the files to extract", part.size * len(wanted), len(wanted))
        try:
            if (chunks := bundle.chunks(part, last=True)) is None:
                continue
            first = folder.write(wanted[0], part.sha256[:8], chunks)
        except FormatError as fault:
            yield Extracted(wanted[0], fault)
            continue
        yield Extracted(first.relative_to(target).as_posix())
        written = on_disk(wanted[0], str(first), part.size)
        for name in wanted[1:]:
            yield _write(folder, name, part.sha256, written.chunks())
        if part.role == STATEMENT_ROLE:
            yield from _write_embedded(folder, written.read(bundle.limits))
    for name in (name for wanted in names.values() for name in wanted):
        yield Extracted(name, FormatError("part-missing", name, "is cited, but is not listed"))
    yield from (Extracted(fault.where, fault) for fault in bundle.finish())


def _write_embedded(folder: TargetFolder, statement: bytes) -> Iterator[Extracted]:
    try:
        documents = dict.fromkeys(embedded_documents(statement))
    except ValueError as error:
        yield Extracted(
            "read", FormatError("version-unsupported", "statement", shortened(str(error), 200))
        )
        return
    for uri, digest, content, is_altered in documents:
        name = _read_name(uri)
        if content is not None:
            yield _write(folder, name, digest, [content])
        elif is_altered:
            yield Extracted(name, FormatError("part-altered", uri, "does not have its digest"))


def _write(folder: TargetFolder, name: str, digest: str, chunks: Iterable[bytes]) -> Extracted:
    return Extracted(folder.write(name, digest[:8], chunks).relative_to(folder.root).as_posix())


def _cited_names(bundle: Bundle, dialect: Dialect) -> Names:
    """Name each evidence file after the receipt or result that cites it."""
    names: Names = {}
    rounds = rounds_of(bundle, dialect)
    for number, (_, segments) in enumerate(rounds, 1):
        folder = f"evidence/round-{number}" if len(rounds) > 1 else "evidence"
        for entry in filter(None, (entry for _, entry in entries(bundle, dialect, segments))):
            for file in entry.evidence:
                if dialect is OWP_HISTORY:
                    name = file.name
                elif entry.document:
                    name = _read_name(file.name)
                else:
                    name = f"{folder}/{entry.sequence:06}-{entry.event}/{file.name}"
                names.setdefault(file.sha256, {})[name] = None
    for result in own_results(bundle, dialect):
        for log in result.evidence:
            name = f"evidence/result-{result.digest[:12]}/{log.name}"
            names.setdefault(log.sha256, {})[name] = None
    return names


def _read_name(document: str) -> str:
    """The path under `read/` for a document: its name without the URI scheme."""
    return "read/" + document.split("://", 1)[-1]
