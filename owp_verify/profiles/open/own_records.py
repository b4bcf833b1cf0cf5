"""Reading results, decisions and withdrawals that are parts of their own. SPEC 7.9."""

from collections.abc import Collection, Sequence

from bundle_format.bundle import Bundle
from bundle_format.signatures.signing import SSH_ALGORITHM, Bound, Signed, is_weak_key
from bundle_format.values import from_base64url
from owp_verify.replay.context import Context
from owp_verify.replay.records import (
    Keys,
    RecordKind,
    explain_unreadable,
    explain_unsigned,
    is_authentic,
)
from owp_verify.replay.work_order import keys_by_id
from owp_verify.verdict import Party
lazy from bundle_format.signatures.ssh import parse_signature


def stated_key(record: Signed) -> Keys:
    """The key that a record of version 2 carries, unless that is weak."""
    keys = keys_by_id([getattr(record, "public_key", "")])
    return {key_id: key for key_id, key in keys.items() if not is_weak_key(key)}


def read_own_records[R: Bound](
    bundle: Bundle, context: Context, role: str, kind: RecordKind[R]
) -> tuple[list[R], bool]:
    """The validly signed records of one role, each once, and whether that is all that are listed.

    Anyone can sign one. The caller decides whose records count.
    """
    records: dict[str, R] = {}
    has_all = True
    for part in bundle.parts(role):
        raw = bundle.read(part)
        record = kind.try_decode(raw, context.settings.limits) if raw is not None else None
        if raw is not None and record is None:
            explain_unreadable(context, raw, kind, lambda _: {}, role)
        elif raw and record and is_authentic(record, raw, keys := stated_key(record)):
            records.setdefault(record.digest, record)
            continue
        elif record:
            explain_unsigned(context, record, keys, role)
        has_all = False
    context.has_every_record &= has_all
    return list(records.values()), has_all


def count_signature(context: Context, record: Signed, role: str, at: str) -> None:
    """Count a record for its signer, who becomes a party if no work order has named them."""
    key_id = record.signer_key_id
    if all((party.role, party.key_id) != (role, key_id) for party in context.parties):
        policy = context.settings.policy
        name = policy.person(key_id) if policy else role
        context.parties.append(Party(role=role, name=name, key_id=key_id))
    context.signed(key_id, at)
    note_touch(context, record)


def note_touch(context: Context, record: Signed) -> None:
    """For a FIDO key, record whether it was touched for this and every other signature."""
    if str(record.signature_alg) != SSH_ALGORITHM:
        return
    touched = parse_signature(from_base64url(record.signature)).was_touched
    for party in context.parties:
        if party.key_id == record.signer_key_id and touched is not None:
            party.touched = touched and party.touched is not False


def note_ignored(context: Context, ignored: Sequence[Signed], what: str) -> None:
    """Say that some valid records were left out, since their signers do not count."""
    if ignored:
        context.findings.note(f"Anything by {len(ignored)} {what} whose signer does not count.")


def counted[R: Signed](records: Sequence[R], signers: Collection[str]) -> tuple[list[R], list[R]]:
    """The records by these signers, and the others."""
    return (
        [record for record in records if record.signer_key_id in signers],
        [record for record in records if record.signer_key_id not in signers],
    )
