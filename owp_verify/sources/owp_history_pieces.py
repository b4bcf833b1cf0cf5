"""Building the bundle for an OpenWorkProof 0.1 history.

The same records give the same bundle from a file, a ledger or any other store. Faulty records are
kept as they are, for the profile to report.
"""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from bundle_format.archive.members import Intake, Member, printable
from bundle_format.bundle import Bundle
from bundle_format.errors import shortened
from bundle_format.limits import LABEL_LENGTH
from bundle_format.manifest import Damage
from bundle_format.strict_json import try_decode
from bundle_format.wire.owp_history_order import PROFILE
from bundle_format.writer import Piece, assemble, json_lines, piece, receipt_segments


class Objects(Struct, kw_only=True):
    """A history's records, each in the form that `canonical_or_verbatim` returns."""

    work_orders: list[bytes] = []
    grants: list[bytes] = []
    refused_grants: list[bytes] | None = None  # None where the store does not keep them apart
    reports: list[bytes] = []
    evidence: list[Member] = []
    receipts: list[bytes] = []
    decisions: list[bytes] = []
    withdrawals: list[bytes] = []


class _Reference(Struct):
    path: str = ""


class _SortKeys(Struct):
    """The few members that packing needs to order records and find their files."""

    digest: str | None = None
    candidate_grant_digest: str | None = None
    policy_decision: str | None = None
    evidence_refs: list[_Reference] = []


def cited_paths(receipts: Iterable[bytes]) -> list[str]:
    """Return the paths of all evidence files that these receipts cite, sorted."""
    return sorted({ref.path for receipt in receipts for ref in _sort_keys(receipt).evidence_refs})


def to_bundle(objects: Objects, intake: Intake) -> Bundle:
    """Return the bundle of these records, with the faults in `intake` as its damage."""
    return assemble(PROFILE, list(to_pieces(objects, intake)), damage_of(intake), intake.limits)


def damage_of(intake: Intake) -> list[Damage]:
    """Return the container's faults as damage, so that packing does not improve the verdict."""
    return [
        Damage(
            code=fault.code,
            where=shortened(printable(fault.where), LABEL_LENGTH),
            message=shortened(fault.message, LABEL_LENGTH),
        )
        for fault in intake.faults
    ]


def to_pieces(objects: Objects, intake: Intake) -> Iterator[Piece]:
    """Yield the parts of a 0.1 bundle in the order of SPEC 6."""
    for order in objects.work_orders:
        yield piece("work-order", "work-order.json", order)
    if grants := _ordered_grants(objects, intake):
        yield piece("grants", "grants.jsonl", json_lines(grants))
    if objects.reports:
        yield piece("reports", "reports.jsonl", json_lines(objects.reports))
    for file in sorted(objects.evidence, key=lambda file: file.name):
        yield Piece("evidence", file)
    yield from receipt_segments(objects.receipts)
    for decision in objects.decisions:
        yield piece("decision", "decision.json", decision)
    for number, withdrawal in enumerate(sorted(objects.withdrawals), 1):
        yield piece("withdrawal", f"withdrawals/{number}.json", withdrawal)


def _ordered_grants(objects: Objects, intake: Intake) -> list[bytes]:
    """Sort issued and refused grants by their receipts, and check that each is filed rightly."""
    issuances = [
        _sort_keys(line) for line in objects.receipts if b'"candidate_grant_digest"' in line
    ]
    order = {issuance.candidate_grant_digest: index for index, issuance in enumerate(issuances)}
    refused = objects.refused_grants
    placed = []
    for decision, grants in (("allow", objects.grants), ("deny", refused or [])):
        for grant in grants:
            index = order.get(_sort_keys(grant).digest, len(issuances))
            placed.append((index, grant))
            if (
                refused is not None
                and index < len(issuances)
                and issuances[index].policy_decision != decision
            ):
                intake.refuse("grants", "one is filed as issued or refused against its receipt")
    return [grant for _, grant in sorted(placed)]


def _sort_keys(raw: bytes) -> _SortKeys:
    return try_decode(raw, _SortKeys) or _SortKeys()
