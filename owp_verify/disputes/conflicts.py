"""Checking the input against other parties' bundles and signed records. SPEC 10.

Only records that are validly signed by a key that counts for the input are believed. They can add
findings, and never establish a claim.
"""

from bundle_format.archive.members import printable
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, shortened
from bundle_format.limits import LABEL_LENGTH
from owp_verify.codes import CODES
from owp_verify.disputes import histories, objections
from owp_verify.disputes.histories import Trail
from owp_verify.disputes.other import Conflict, Other
from owp_verify.disputes.records import OPEN_V2, OWP_HISTORY, Dialect, HistoryLine, dialect_of
from owp_verify.options import Requirements
from owp_verify.replay.context import Context
from owp_verify.sources import open_bundle
from owp_verify.sources.catalog import Catalog
from owp_verify.trust import timestamps
from owp_verify.trust.keys import Trust, is_unlisted, key_faults
from owp_verify.verdict import TIMESTAMP_ROLE, OtherBundle
lazy from owp_verify.disputes import packages

__all__ = ["Trail", "check"]

_SINGLE_RECORD_ROLES = ("decision", "withdrawal", "result", "retraction")
_VERIFICATION_ROLES = ("verification-decision", "arm-result")


def check(
    bundle: Bundle, trail: Trail, context: Context, requirements: Requirements
) -> list[OtherBundle]:
    """Add the findings that the files under `--against` prove, and say what each contributed."""
    dialect, catalogs = dialect_of(bundle), requirements.against
    unreadable = [one for catalog in catalogs for one in _report_unreadable(context, catalog)]
    is_unread = dialect is OPEN_V2 and not context.open_rounds  # a limit stopped its replay
    if dialect is None or context.order is None or is_unread:
        reason = "All of it: the input has no valid work order and history to compare it with."
        return [OtherBundle(input=printable(one.name), left=[reason]) for one in catalogs]
    dispute = _Dispute(bundle, dialect, trail, context, requirements.trust)
    summaries: list[OtherBundle] = []
    others: list[Other] = []
    for catalog in catalogs:
        related = [Other(file, context) for file in catalog.about(dispute.subjects)]
        others += related
        summaries += [other.summary for other in related]
        if rest := len(catalog.files) - len(related):
            summaries.append(_unrelated(catalog, rest))
    dispute.settle(others)
    return summaries + unreadable


def _report_unreadable(context: Context, catalog: Catalog) -> list[OtherBundle]:
    """A file that cannot be read might have held a withdrawal, so it prevents VERIFIED."""
    summaries: list[OtherBundle] = []
    for name, problem in catalog.unreadable.items():
        context.findings.add("against-unreadable", printable(name), problem)
        if len(summaries) < context.settings.limits.findings_per_code:
            summaries.append(OtherBundle(input=printable(name), left=["What could not be read."]))
    return summaries


def _unrelated(catalog: Catalog, count: int) -> OtherBundle:
    """One entry for all files about other work, so that a report does not grow with the folder."""
    name, first = printable(catalog.name), catalog.files[0]
    if len(catalog.files) == 1 and first.name == catalog.name:
        left = "All of it: none of its records is about this work."
        return OtherBundle(input=name, bundle_id=first.bundle_id, left=[left])
    return OtherBundle(input=name, left=[f"{count:,} file(s) with no record about this work."])


class _Dispute:
    def __init__(
        self, bundle: Bundle, dialect: Dialect, trail: Trail, context: Context, trust: Trust
    ) -> None:
        self._bundle = bundle
        self._dialect = dialect
        self._context = context
        self._trust = trust
        self._rounds = trail.rounds()
        change = context.delivery.change if context.delivery else None
        self.subjects = [*self._rounds, *([change.id] if change else [])]

    def settle(self, others: list[Other]) -> None:
        """Read the other bundles, and turn their conflicts into findings."""
        bundle, context = self._bundle, self._context
        for other in others:
            try:
                self._read(other)
            except FormatError as fault:
                context.findings.add("against-unreadable", other.summary.input, str(fault))
        if context.open_rounds:
            objections.add_failed_checks(bundle, context, others, self._counts)
            if self._dialect is OPEN_V2:
                objections.add_for_this_change(bundle, context, others, self._counts)
        for other in others:
            if other.refused:
                other.leave(f"{other.refused} record(s) out of order, or not signed for this work.")
            for conflict in other.conflicts:
                self._add_finding(other, conflict)
            if not other.conflicts:
                other.leave("Nothing that was read in it conflicts with the input.")

    def _read(self, other: Other) -> None:
        context, limits = self._context, self._context.settings.limits
        with open_bundle(other.path, limits) as bundle:
            latest = self._read_records(bundle, other)
        if self._dialect is not OPEN_V2:
            [(order, ours)] = self._rounds.items()
            later_head = latest[order].head if latest else None
            other.conflicts += objections.on_this_history(
                context, self._dialect, ours.chain, later_head, other
            )
        if self._dialect is OWP_HISTORY and other.records.get("retraction"):
            other.conflicts += packages.retractions(context, other)
        if self._dialect is OWP_HISTORY and any(map(bundle.parts, _VERIFICATION_ROLES)):
            other.leave("Whether its verification decisions follow from their results: verify it.")
            with open_bundle(other.path, limits) as bundle:
                other.conflicts += packages.objections(self._bundle, context, bundle)
        for order, line in latest.items():
            place = f"{self._rounds[order].prefix}receipt {line.receipt.sequence}"
            other.leave(f"That it goes on to {place}: verify it for what that adds.")
        if latest:
            with open_bundle(other.path, limits) as bundle:
                other.conflicts += histories.later_faults(context, self._rounds, latest, bundle)

    def _read_records(self, bundle: Bundle, other: Other) -> dict[str, HistoryLine]:
        """Compare the receipts, and keep the other records. Returns where histories go on to."""
        context = self._context
        wanted = {"receipts", *_SINGLE_RECORD_ROLES, TIMESTAMP_ROLE}
        bundle.skim({part.role for part in bundle.manifest.parts} - wanted)
        latest = histories.compare(context, self._rounds, self._dialect, bundle, other)
        bundle.skim(["receipts"])
        for part in bundle.manifest.parts:
            is_record = (
                part.role in _SINGLE_RECORD_ROLES and part.size <= bundle.limits.record_bytes
            )
            if is_record and (raw := bundle.read(part)):
                other.records.setdefault(part.role, []).append(raw)
        aside = context.aside()
        timestamps.check(bundle, aside, self._trust.authorities)
        other.existed_by = aside.existed_by
        if faults := bundle.finish():
            other.leave(f"What is damaged or withheld in it, first of all {faults[0]}.")
        return latest

    def _doubt(self, other: Other, role: str, key_id: str, at: str) -> str | None:
        """Why a key does not count for a record, or None if it does.

        A stolen key could have made either side, so both must be proven to be from its own time.
        """
        proven = [other.existed_by, self._context.existed_by]
        both_by = max(filter(None, proven)) if all(proven) else None
        for _, problem in key_faults(self._trust, role, key_id, at, at, both_by):
            return problem
        # Otherwise taking an expired key out of the trust file would turn UNKNOWN into REFUTED.
        return "is not one that you gave" if is_unlisted(self._trust, role, key_id) else None

    def _counts(self, other: Other, role: str, key_id: str, at: str) -> bool:
        return self._doubt(other, role, key_id, at) is None

    def _add_finding(self, other: Other, conflict: Conflict) -> None:
        context, taken = self._context, other.summary.taken
        message = f"{conflict.message} (shown by {other.summary.input})"
        if doubt := self._doubt(other, conflict.role, conflict.key_id, conflict.signed_at):
            claims = conflict.claims or CODES[conflict.code].claims
            message += f"; but the {conflict.role} key {doubt}"
            context.findings.add("conflict-undated", conflict.where, message, claims=claims)
        else:
            signer = conflict.signer or conflict.key_id
            # A finding that was taken over from replay keeps its actor, which can be nobody.
            actor = conflict.actor if conflict.signer else signer
            context.findings.add(
                conflict.code,
                conflict.where,
                message,
                signer=signer,
                actor=actor,
                receipt=conflict.receipt,
                claims=conflict.claims,
            )
        if len(taken) < context.settings.limits.findings_per_code:
            taken.append(shortened(f"{conflict.where}: {conflict.message}", LABEL_LENGTH))
