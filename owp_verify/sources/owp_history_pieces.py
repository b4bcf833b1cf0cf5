"""An OpenWorkProof 0.1 history as a bundle, the same from every store, faults and all."""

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
    """A history's objects, each as `canonical_or_verbatim` gives it."""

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
    """The little that packing needs to know of an object. It judges none of it."""

    digest: str | None = None
    candidate_grant_digest: str | None = None
    policy_decision: str | None = None
    evidence_refs: list[_Reference] = []


def cited_paths(receipts: Iterable[bytes]) -> list[str]:
    return sorted({ref.path for receipt in receipts for ref in _sort_keys(receipt).evidence_refs})


def to_bundle(objects: Objects, intake: Intake) -> Bundle:
    return assemble(PROFILE, list(to_pieces(objects, intake)), damage_of(intake), intake.limits)


def damage_of(intake: Intake) -> list[Damage]:
    """The wrapper's faults, so that a packed bundle gets the verdict of what it was packed from."""
    return [
        Damage(
            code=fault.code,
            where=shortened(printable(fault.where), LABEL_LENGTH),
            message=shortened(fault.message, LABEL_LENGTH),
        )
        for fault in intake.faults
    ]


def to_pieces(objects: Objects, intake: Intake) -> Iterator[Piece]:
    for order in objects.work_orders:
        yield piece("work-order", "work-order.json", order)
    if grants := _grant_prefix(objects, intake):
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


def _grant_prefix(objects: Objects, intake: Intake) -> list[bytes]:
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
