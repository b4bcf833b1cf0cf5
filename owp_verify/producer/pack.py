"""Writing a bundle file from any source, exactly as the source has it."""

import os
from pathlib import Path
from typing import IO, NamedTuple

from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, UsageError
from bundle_format.limits import DEFAULT_LIMITS, Limits
from bundle_format.members import on_disk
from bundle_format.strict_json import encode
from bundle_format.wire import v01_order
from bundle_format.writer import Piece, extended, piece, write_tar
from owp_verify.demands import PathName, read_demands
from owp_verify.producer.files import new_file
from owp_verify.profiles.v01.workspace import manifest_of
from owp_verify.sources import open_bundle
from owp_verify.verdict import Finding, Report, Verdict, worst
from owp_verify.verify import new_audit, verify_bundle, verify_input

_SOURCE_NAME = "source/base.owpsrc"


class Packed(NamedTuple):
    """A written bundle, and what verifying it with its Maintainer's key will give."""

    bundle_id: str
    verdict: Verdict
    findings: list[Finding]
    report: Report  # as verified without any key


def pack(
    source: PathName,
    output: PathName,
    *,
    evidence_root: PathName | None = None,
    candidate: PathName | None = None,
    source_archive: PathName | None = None,
    overwrite: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> Packed:
    if os.path.exists(output) and os.path.samefile(source, output):
        raise UsageError(f"{output} is the source; write the bundle to another file")
    root = None if evidence_root is None else os.fspath(evidence_root)
    additions = []
    if candidate is not None:
        additions.append(_candidate_manifest(source, root, candidate, limits))
    if source_archive is not None:
        size = os.path.getsize(source_archive)
        additions.append(Piece("source", on_disk(_SOURCE_NAME, os.fspath(source_archive), size)))
    with (
        open_bundle(source, limits, root) as bundle,
        new_file(Path(output), overwrite=overwrite) as file,
    ):
        if additions and bundle.manifest.profile != v01_order.PROFILE:
            raise UsageError("--candidate and --source-archive are for OpenWorkProof 0.1 evidence")
        packed = _write(extended(bundle, additions) if additions else bundle, file)
        _refuse_to_launder(bundle)
        if source_archive and any(finding.where == _SOURCE_NAME for finding in packed.findings):
            raise UsageError(
                f"{source_archive} is not the source archive that the work order names"
            )
    return packed


def write_bundle(bundle: Bundle, output: PathName, *, overwrite: bool = False) -> Packed:
    with new_file(Path(output), overwrite=overwrite) as file:
        packed = _write(bundle, file)
        _refuse_to_launder(bundle)
    return packed


def _write(bundle: Bundle, file: IO[bytes]) -> Packed:
    write_tar(bundle, file.write)
    file.seek(0)
    report = verify_input(file, read_demands(limits=bundle.limits))
    findings = [finding for finding in report.findings if finding.code != "no-anchor"]
    verdict = worst([Verdict.VERIFIED, *(finding.kind.verdict for finding in findings)])
    return Packed(bundle.id, verdict, findings, report)


def _refuse_to_launder(bundle: Bundle) -> None:
    """A fresh tar would hide a fault of the tar that it was copied from."""
    recorded = [(damage.code, damage.where, damage.message) for damage in bundle.manifest.damage]
    for fault in bundle.finish():
        if fault.code != "part-missing" and fault.args not in recorded:
            problem = f"{fault.message}; hand this bundle over as it is, packing would hide that"
            raise FormatError(fault.code, fault.where, problem)


def _candidate_manifest(
    source: PathName, evidence_root: str | None, folder: PathName, limits: Limits
) -> Piece:
    demands = read_demands(candidate=folder, limits=limits)
    with open_bundle(source, limits, evidence_root) as bundle:
        delivered = verify_bundle(bundle, "", demands, new_audit(demands)).candidate
    if delivered is None or delivered.commit is None or demands.checkout is None:
        raise UsageError("the history names no finished candidate, so --candidate has none to list")
    if "candidate" not in delivered.compared:
        raise UsageError(f"{folder} does not hold the files of the candidate {delivered.commit}")
    manifest = manifest_of(demands.checkout.files, delivered.commit)
    return piece("candidate-manifest", "candidate-manifest.json", encode(manifest))
