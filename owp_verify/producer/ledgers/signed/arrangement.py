"""Arranges a history's objects, and the files that they cite, as the parts of a bundle."""

import os
from collections.abc import Iterable, Iterator

from msgspec import Struct

from bundle_format.archive.members import Intake, Member, in_memory, on_disk
from bundle_format.bundle import Bundle
from bundle_format.errors import UsageError
from bundle_format.values import Digest
from owp_verify.producer.job.export import job_bundle
from owp_verify.producer.ledgers.signed.spool import Spool
from owp_verify.profiles.open.rules import evidence_part_name
from owp_verify.profiles.open.trees import BASE, CANDIDATE, ListedTree
from owp_verify.replay.candidate import differing_paths
from owp_verify.sources.owp_history_pieces import Objects, cited_paths, to_bundle
from owp_verify.sources.signed_objects import ObjectHeader, read_header


class CitedFiles:
    """Finds the files that a history cites, in the ledger itself or in a folder."""

    def __init__(self, spool: Spool, root: str | None, home: str | None, intake: Intake) -> None:
        self._spool, self._root, self._home, self._intake = spool, root, home, intake

    def named(self, *names: str) -> list[Member]:
        """Return the files with these names. A missing one is left out."""
        return [file for name in names if (file := self._find(name))]

    def _find(self, name: str) -> Member | None:
        if file := self._spool.file(name):
            return file
        # The root may be the folder evidence/ itself, or the one that holds it.
        places = [(self._root, name.removeprefix("evidence/")), (self._root or self._home, name)]
        for folder, relative in places:
            if folder and (path := _plain_file(folder, relative)):
                file = on_disk(name, path, os.path.getsize(path))
                self._intake.count(name, file.size)
                return file
        return None


def _plain_file(folder: str, relative: str) -> str | None:
    """Find a regular file. The name comes from the ledger, so `..` and links are not followed."""
    steps = relative.split("/")
    if "\0" in relative or any(step in ("", ".", "..") for step in steps):
        return None
    for step in steps:
        if os.path.basename(step) != step:
            return None
        folder = os.path.join(folder, step)
        if os.path.islink(folder):
            raise UsageError(f"{folder} is a link, which is never followed")
    return folder if os.path.isfile(folder) else None


def owp_history(spool: Spool, files: CitedFiles, intake: Intake) -> Bundle:
    """Arrange an OpenWorkProof 0.1 history."""
    receipts = list(spool.lines())
    cited = [name for name in cited_paths(receipts) if name.startswith("evidence/")]
    objects = Objects(
        work_orders=spool.objects("work-order"),
        grants=spool.objects("grants"),
        reports=spool.objects("reports"),
        evidence=files.named(*cited),
        receipts=receipts,
        decisions=spool.objects("decision"),
        withdrawals=spool.objects("withdrawal"),
    )
    return to_bundle(objects, intake)


def open_history(spool: Spool, files: CitedFiles, intake: Intake) -> Bundle:
    """Arrange a history of version 1 of the open profile."""
    bundle = job_bundle(_OpenHistory(spool, files, intake))
    bundle.limits = intake.limits
    return bundle


class _Cited(Struct):
    sha256: str


class _Result(Struct):
    evidence: list[_Cited] = []


class _OpenHistory:
    """Has the interface of a job's store, so that the same code exports both."""

    def __init__(self, spool: Spool, files: CitedFiles, intake: Intake) -> None:
        self.lines = spool.lines
        self._order, *other_orders = spool.objects("work-order")
        evidence, closings = citations(self.lines())
        candidate = closings[-1].get("candidate", dict, None) if closings else None
        sides = (BASE,) if candidate is None else (BASE, CANDIDATE)
        trees = files.named(*(f"{side}.tree.json" for side in sides))
        self._parts = {
            "work-order": [in_memory("work-order.json", order) for order in other_orders],
            "decision": [in_memory("decision.json", line) for line in spool.objects("decision")],
            "withdrawal": [
                named_by_digest("withdrawal", line) for line in spool.objects("withdrawal")
            ],
            "tree": trees,
            "commit": files.named(f"{CANDIDATE}.commit") if (candidate or {}).get("commit") else [],
            "file": files.named(*_changed_files(trees, intake)),
            "evidence": files.named(*map(evidence_part_name, evidence)),
        }

    def setting(self, name: str) -> bytes | None:
        return self._order if name == "work-order" else None

    def parts(self, role: str) -> list[Member]:
        return self._parts.get(role, [])


def citations(lines: Iterable[bytes]) -> tuple[set[str], list[ObjectHeader]]:
    """Return the digests of all evidence that these objects cite, and the closing records."""
    evidence: set[str] = set()
    closings = []
    for line in lines:
        if b'"sha256"' in line or b'"candidate"' in line:
            header = read_header(line)
            cited = header.get("evidence", list[_Cited], [])
            cited += header.get("result", _Result, _Result()).evidence
            evidence.update(file.sha256 for file in cited)
            if header.get("candidate", dict, None) is not None:
                closings.append(header)
    return evidence, closings


def named_by_digest(role: str, line: bytes) -> Member:
    """A result, decision or withdrawal under the name that a job gives its part."""
    return in_memory(f"{role}s/{read_header(line).get('digest', Digest, 'unnamed')}.json", line)


def _changed_files(trees: list[Member], intake: Intake) -> Iterator[str]:
    try:
        base, candidate = (ListedTree(tree.read(intake.limits)).entries for tree in trees)
    except ValueError:  # one is absent or is no manifest, which the verifier reports
        return
    for path in differing_paths(base, candidate):
        for side, entries in ((BASE, base), (CANDIDATE, candidate)):
            if path in entries:
                yield f"{side}/{path}"
