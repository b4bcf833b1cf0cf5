"""Reading the records of a job that has one Acceptor, for every profile. SPEC 6.7, 7.5."""

from bundle_format.bundle import Bundle
from bundle_format.signatures.signing import Signed
from owp_verify.replay.context import Context
from owp_verify.replay.records import Keys, RecordKind, read_record

LATER_WITHDRAWAL = "That the Acceptor has not withdrawn since: a bundle shows only its own past."


def read_each[R: Signed](
    bundle: Bundle, context: Context, role: str, kind: RecordKind[R], keys: Keys
) -> list[R]:
    """Read one record from each part of a role, and return those that `keys` signed."""
    found: dict[str, R] = {}
    for part in bundle.parts(role):
        raw = bundle.read(part)
        record = None if raw is None else read_record(context, raw, kind, keys, role)
        if record is not None and found.setdefault(record.digest, record) is not record:
            context.findings.add("record-repeated", role, "is in the bundle twice")
    context.acceptor_records += found.values()
    return list(found.values())


def report_unmatched(context: Context, receipts_decided_on: int) -> None:
    """Report a genuine decision about another history. Anyone could have put it here."""
    problem = (
        f"is about a history of {receipts_decided_on} receipts "
        f"other than the {context.history.receipts} in this bundle"
    )
    context.findings.add("decision-unmatched", "decision", problem)


def report_undecided(bundle: Bundle, context: Context) -> None:
    """Add the finding for a bundle that lists no decision."""
    if not bundle.parts("decision"):
        context.findings.add(
            "not-accepted", "decision", "the bundle holds no decision by the Acceptor"
        )
