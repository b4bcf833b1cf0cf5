"""Reading OpenWorkProof's single evidence file as a bundle. SPEC 6.9."""

from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from bundle_format import strict_json
from bundle_format.archive.members import Intake, in_memory
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.strict_json import Members
from owp_verify.sources.owp_history_pieces import Objects, to_bundle
from owp_verify.sources.repeats import note_repeated_member

_IGNORED_MEMBERS = {"schema_version", "metadata", "public_keys", "verification_steps"}
_NULL = Raw(b"null")


class _Reference(Struct):
    path: Annotated[str, Meta(max_length=4096)]


class _Evidence(Struct):
    reference: _Reference
    payload_b64: bytes


class _File(Struct):
    work_order: Raw = _NULL
    effective_grants: list[Raw] = []
    grant_attempts: list[Raw] = []
    receipts: list[Raw] = []
    composition_reports: list[Raw] = []
    acceptance_receipt: Raw = _NULL
    acceptance_rejection_receipt: Raw = _NULL
    committed_evidence: list[_Evidence] = []


def read(raw: bytes, members: Members, intake: Intake) -> Bundle:
    """Return the bundle for an evidence file. `raw` has no layout; `members` is its top level."""
    try:
        file = strict_json.decode(raw, _File)
    except msgspec.DecodeError as error:
        raise FormatError("archive-damaged", "input", f"is malformed: {error}") from None
    lists = (file.effective_grants, file.grant_attempts, file.receipts, file.composition_reports)
    intake.count("input", len(raw), members=sum(map(len, lists)) + len(file.committed_evidence))
    for name in sorted(members.keys() - _IGNORED_MEMBERS - set(_File.__struct_fields__)):
        intake.refuse(name, "is no member of an evidence file, and another reader may heed it")
    _note_unsigned_repeats(raw, members, intake)
    objects = Objects(
        work_orders=_present(file.work_order),
        grants=_lines(file.effective_grants),
        refused_grants=_lines(file.grant_attempts),
        reports=_lines(file.composition_reports),
        evidence=[in_memory(e.reference.path, e.payload_b64) for e in file.committed_evidence],
        receipts=_lines(file.receipts),
        decisions=_present(file.acceptance_receipt, file.acceptance_rejection_receipt),
    )
    return to_bundle(objects, intake)


def _lines(objects: list[Raw]) -> list[bytes]:
    return [strict_json.canonical_or_verbatim(bytes(one)) for one in objects]


def _present(*objects: Raw) -> list[bytes]:
    return _lines([one for one in objects if one != _NULL])


def _note_unsigned_repeats(raw: bytes, members: Members, intake: Intake) -> None:
    """Look for repeated members outside the signed records, where packing would lose them."""
    # The file is longer than its distinct members only if the top level repeats or escapes a name.
    length = 1 + sum(len(strict_json.encode(name)) + len(members[name]) + 2 for name in members)
    if length == len(raw):
        unsigned = members.keys() & {*_IGNORED_MEMBERS, "committed_evidence"}
        raw = strict_json.encode({name: members[name] for name in unsigned})
    note_repeated_member(raw, "input", intake)
