"""Writing a bundle file from any source. Parts are copied unchanged, or else withheld."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from bundle_format.archive.members import on_disk
from bundle_format.bundle import Bundle
from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS, Limits
from bundle_format.manifest import MANIFEST_NAME
from bundle_format.strict_json import encode
from bundle_format.wire import owp_history_order
from bundle_format.writer import Piece, extended, piece
from owp_verify.options import PathName, read_requirements
from owp_verify.pipeline import new_context, verify_bundle, verify_input
from owp_verify.producer.job.files import new_file
from owp_verify.producer.packing.allowances import JobBundle, remembered
from owp_verify.producer.packing.bundle_copy import (
    Copier,
    Progress,
    Withheld,
    refuse_damaged_source,
)
from owp_verify.producer.packing.screen import Screen, refuse_unmatched
from owp_verify.sources import open_bundle
from owp_verify.verdict import Finding, Report, Verdict, worst
lazy from owp_verify.producer.job import Job, is_job
lazy from owp_verify.producer.ledgers.signed.assembly import is_signed_ledger, open_signed_ledger
lazy from owp_verify.producer.packing.job_files import allow
lazy from owp_verify.profiles.owp_history.workspace import manifest_of

_SOURCE_NAME = "source/base.owpsrc"
_PACKAGE_PROFILE = "openworkproof/package"


class Packed(NamedTuple):
    """A written bundle, and what verifying it with its Maintainer's key will give."""

    bundle_id: str
    verdict: Verdict
    findings: list[Finding]
    report: Report  # as verified without any key
    withheld: list[Withheld]


def pack(
    source: PathName,
    output: PathName,
    *,
    evidence_root: PathName | None = None,
    candidate: PathName | None = None,
    source_archive: PathName | None = None,
    query: str | None = None,
    ledger_format: str | None = None,
    allow_secrets: Sequence[str] = (),
    overwrite: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    progress: Progress | None = None,
) -> Packed:
    """Write the history in a job, an evidence file, a ledger or a database as a bundle file.

    A part that holds a credential is withheld, unless `allow_secrets` has PART or PART:LINE.
    """
    refuse_to_replace([source], output)
    root = None if evidence_root is None else os.fspath(evidence_root)
    opened = partial(_open_source, os.fspath(source), root, query, ledger_format, limits)
    additions = []
    if candidate is not None:
        additions.append(_candidate_manifest(opened(), candidate, limits))
    if source_archive is not None:
        size = os.path.getsize(source_archive)
        additions.append(Piece("source", on_disk(_SOURCE_NAME, os.fspath(source_archive), size)))
    with opened() as bundle, new_file(Path(output), overwrite=overwrite) as file:
        whole = _extended(bundle, additions) if additions else bundle
        packed = write_copies({"": whole}, file, allow_secrets=allow_secrets, progress=progress)
        refuse_damaged_source("", bundle)
        if source_archive and any(
            finding.where == _SOURCE_NAME and finding.code != "part-missing"
            for finding in packed.findings
        ):
            raise UsageError(
                f"{source_archive} is not the source archive that the work order names"
            )
    return packed


def write_bundle(
    bundle: Bundle,
    output: PathName,
    *,
    copied_from: Bundle | None = None,
    allow_secrets: Sequence[str] = (),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Packed:
    """Write a bundle to a file, without the parts that hold credentials.

    A job remembers `allow_secrets` for its later bundles. `copied_from` is the bundle that
    `bundle` extends: damage in it stops the writing, since the new file would hide it.
    """
    with new_file(Path(output), overwrite=overwrite) as file:
        packed = write_copies({"": bundle}, file, allow_secrets=allow_secrets, progress=progress)
        refuse_damaged_source("", copied_from or bundle)
    return packed


def write_copies(
    copies: Mapping[str, Bundle],
    file: IO[bytes],
    *,
    withhold: Collection[str] = (),
    allow_secrets: Sequence[str] = (),
    progress: Progress | None = None,
) -> Packed:
    """Scan, write and verify one bundle. Every bundle file is written here, so all are scanned."""
    name, bundle = next(iter(copies.items()))
    parts = [part.name for part in bundle.manifest.parts]
    if job := bundle.job if isinstance(bundle, JobBundle) else None:
        if allow_secrets:
            allow(job, allow_secrets, parts)
            limits, bundle = bundle.limits, JobBundle.of(job)  # it may have gained files
            bundle.limits, copies = limits, {name: bundle}
        allow_secrets = remembered(job)
    else:
        refuse_unmatched(allow_secrets, [MANIFEST_NAME, *parts])
    screen = Screen(bundle.manifest, allow_secrets, bundle.limits)
    withheld = Copier(copies, file, progress).write(screen, withhold)
    file.seek(0)
    report = verify_input(file, read_requirements(limits=bundle.limits))
    findings = [finding for finding in report.findings if finding.code != "no-anchor"]
    verdict = worst([Verdict.VERIFIED, *(finding.kind.verdict for finding in findings)])
    return Packed(bundle.id, verdict, findings, report, withheld)


def refuse_to_replace(sources: Sequence[PathName], output: PathName) -> None:
    """Refuse to overwrite a source, since the new bundle may lack parts that only it has."""
    for source in filter(os.path.exists, sources):
        if os.path.exists(output) and os.path.samefile(source, output):
            raise UsageError(f"{output} is the source; write the bundle to another file")


@contextmanager
def _open_source(
    source: str, root: str | None, query: str | None, ledger_format: str | None, limits: Limits
) -> Iterator[Bundle]:
    if is_job(source):
        with Job(source) as job:
            bundle: Bundle = job.bundle()
            bundle.limits = limits
            yield bundle
    elif is_signed_ledger(source, query=query, ledger_format=ledger_format):
        with open_signed_ledger(
            source, query=query, ledger_format=ledger_format, evidence_root=root, limits=limits
        ) as bundle:
            yield bundle
    else:
        with open_bundle(source, limits, root) as bundle:
            yield bundle


def _extended(bundle: Bundle, additions: list[Piece]) -> Bundle:
    if bundle.manifest.profile not in (owp_history_order.PROFILE, _PACKAGE_PROFILE):
        raise UsageError("--candidate and --source-archive are for OpenWorkProof 0.1 evidence")
    if bundle.parts("timestamp"):
        raise UsageError(
            "this bundle has a timestamp, which would not cover an added part; "
            "pack its source with these options, then timestamp the result"
        )
    return extended(bundle, additions)


def _candidate_manifest(
    source: AbstractContextManager[Bundle], folder: PathName, limits: Limits
) -> Piece:
    requirements = read_requirements(candidate=folder, limits=limits)
    with source as bundle:
        delivered = verify_bundle(bundle, "", requirements, new_context(requirements)).candidate
    if delivered is None or delivered.commit is None or requirements.checkout is None:
        raise UsageError("the history names no finished candidate, so --candidate has none to list")
    if "candidate" not in delivered.compared:
        raise UsageError(f"{folder} does not hold the files of the candidate {delivered.commit}")
    manifest = manifest_of(requirements.checkout.files, delivered.commit)
    return piece("candidate-manifest", "candidate-manifest.json", encode(manifest))
